package guiserver

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/version"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

type credit struct {
	UserTotal   float64 `boinc:"user_total_credit"`
	UserAverage float64 `boinc:"user_expavg_credit"`
	HostTotal   float64 `boinc:"host_total_credit"`
	HostAverage float64 `boinc:"host_expavg_credit"`
}

func creditOf(user, host api.Credit) credit {
	return credit{user.Total, user.Average, host.Total, host.Average}
}

type project struct {
	URL      string `boinc:"master_url"`
	Name     string `boinc:"project_name"`
	UserName string `boinc:"user_name"`
	TeamName string `boinc:"team_name"`
	Venue    string `boinc:"host_venue"`
	// Front ends read one or the other.
	VenueAgain string `boinc:"venue,omit"`
	PublicID   string `boinc:"external_cpid"`
	UserID     int64  `boinc:"userid"`
	TeamID     int64  `boinc:"teamid"`
	HostID     int64  `boinc:"hostid"`
	credit

	Share       float64 `boinc:"resource_share"`
	Correction  float64 `boinc:"duration_correction_factor"`
	Failures    int     `boinc:"nrpc_failures"`
	NextRequest float64 `boinc:"min_rpc_time"`
	LastRequest int64   `boinc:"last_rpc_time"`
	Pending     int     `boinc:"sched_rpc_pending"`
	Succeeded   int     `boinc:"njobs_success"`
	Failed      int     `boinc:"njobs_error"`

	Asking          bool `boinc:"scheduler_rpc_in_progress,flag"`
	Paused          bool `boinc:"suspended_via_gui,flag"`
	NoNewWork       bool `boinc:"dont_request_more_work,flag"`
	Leaving         bool `boinc:"detach_when_done,flag"`
	Managed         bool `boinc:"attached_via_acct_mgr,flag"`
	Anonymous       bool `boinc:"anonymous_platform,flag"`
	NonCPUIntensive bool `boinc:"non_cpu_intensive,flag"`
	Ended           bool `boinc:"ended,flag"`

	Forbidden []string    `boinc:"no_rsc_pref"`
	Refused   []string    `boinc:"no_rsc_config"`
	Links     []wire.Link `boinc:"gui_urls>gui_url,omit"`
	Dir       string      `boinc:"project_dir"`
}

func (s *Server) project(all *api.Snapshot, p *api.Project) project {
	a, leaving := &p.Account, p.Detaching || p.DetachWhenDone
	out := project{
		URL: p.URL, Name: p.Title(), UserName: a.UserName, TeamName: a.TeamName, Venue: a.Venue, VenueAgain: a.Venue, PublicID: p.About.PublicID,
		UserID: a.UserID, TeamID: a.TeamID, HostID: p.HostID, credit: creditOf(a.UserCredit, a.HostCredit),
		Share: p.Share, Correction: 1, Failures: p.Failures, NextRequest: p.NextRequest, Succeeded: p.Succeeded, Failed: p.Failed,
		Asking: all.Asking == p.URL, Paused: p.Paused, NoNewWork: p.NoNewWork || leaving, Leaving: leaving,
		Managed: p.Managed, Anonymous: p.Anonymous, NonCPUIntensive: p.NonCPUIntensive, Ended: p.Ended,
		Forbidden: output.List(p.Forbidden, wire.Resource.Type), Refused: output.List(p.NoWorkFor, wire.Resource.Type),
		Dir: filepath.Join(s.dir, "projects", boinc.ProjectDirName(p.URL)),
	}
	for _, l := range p.About.Links {
		out.Links = append(out.Links, wire.Link(l))
	}
	if p.Last != nil {
		out.LastRequest = p.Last.Time
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.updating[p.URL] {
		const requestedByUser = 1
		out.Pending = requestedByUser
	}
	return out
}

func (s *Server) projects(all *api.Snapshot) reply {
	return each("project", all.Projects, func(p *api.Project) project { return s.project(all, p) })
}

func statistics(_ *session, s *api.Snapshot, _ request) reply {
	type day struct {
		Start float64 `boinc:"day"`
		credit
	}
	type days struct {
		URL  string `boinc:"master_url"`
		Days []day  `boinc:"daily_statistics"`
	}
	return within("statistics", each("project_statistics", s.Projects, func(p *api.Project) days {
		return days{p.URL, output.List(p.About.Days, func(d api.Day) day { return day{d.Start, creditOf(d.User, d.Host)} })}
	}))
}

func hostInfo(m *api.Machine) reply {
	return within("host_info", element("", m.Info), element("coprocs", m.Coprocs))
}

func getHostInfo(ctx context.Context, c *session, _ request) (reply, error) {
	m, err := c.agent.Machine(ctx)
	return hostInfo(&m), err
}

// getState puts each item after its parents, or readers would drop it.
func getState(ctx context.Context, c *session, _ request) (reply, error) {
	s, err := c.look(ctx)
	if err != nil {
		return nil, err
	}
	m, err := c.agent.Machine(ctx)
	if err != nil {
		return nil, err
	}
	parts := []reply{hostInfo(&m), within("time_stats", element("", m.Time), element("client_start_time", s.Began))}
	if m.Coprocs.NVIDIA != nil {
		parts = append(parts, markup("<have_cuda/>\n"))
	}
	if m.Coprocs.AMD != nil {
		parts = append(parts, markup("<have_ati/>\n"))
	}
	for i := range s.Projects {
		p := &s.Projects[i]
		parts = append(parts, element("project", c.project(s, p)), parents(p, s.Tasks), c.results(s, func(t *api.Task) bool { return t.Project == p.URL }))
	}
	parts = append(parts,
		leaf("platform_name", m.Platforms[0]), each("platform", m.Platforms, func(name *string) string { return *name }),
		element("core_client_major_version", version.ProtocolMajor), element("core_client_minor_version", version.ProtocolMinor),
		element("core_client_release", version.ProtocolRelease), c.workingPreferences(ctx, &m),
	)
	return within("client_state", parts...), nil
}

type workunit struct {
	Name    string  `boinc:"name"`
	App     string  `boinc:"app_name"`
	Version int     `boinc:"version_num"`
	FLOP    float64 `boinc:"rsc_fpops_est"`
	Memory  float64 `boinc:"rsc_memory_bound"`
}

// parents returns the apps, versions and workunits of a project's tasks.
func parents(p *api.Project, tasks []api.Task) reply {
	var apps, versions, workunits reply
	seenApps, seenVersions := map[string]bool{}, map[wire.VersionID]bool{}
	for i := range tasks {
		t := &tasks[i]
		if t.Project != p.URL {
			continue
		}
		id := t.Version
		if id.App = cmp.Or(id.App, "unknown"); !seenApps[id.App] { // a task that came damaged has none
			app := wire.App{Name: id.App, Title: id.App}
			if i := slices.IndexFunc(p.About.AppTitles, func(a api.AppTitle) bool { return a.App == id.App }); i >= 0 {
				app.Title = cmp.Or(p.About.AppTitles[i].Title, id.App)
			}
			seenApps[id.App], apps = true, append(apps, element("app", app)...)
		}
		if !seenVersions[id] {
			v := wire.AppVersion{VersionID: id, Usage: wire.Usage{CPUs: t.CPUs}}
			if t.GPUs > 0 {
				v.Coproc = &wire.CoprocUse{Type: t.Resource.Type(), Count: t.GPUs}
			}
			seenVersions[id], versions = true, append(versions, element("app_version", v)...)
		}
		workunits = append(workunits, element("workunit", workunit{workunitOf(t.Name), id.App, id.VersionNum, t.FLOP, t.Memory})...)
	}
	return slices.Concat(apps, versions, workunits)
}
