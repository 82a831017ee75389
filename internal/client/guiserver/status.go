package guiserver

import (
	"context"
	"maps"
	"slices"

	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/client/api"
)

var modeNumbers = map[api.Mode]int{api.Always: 1, api.Auto: 2, api.Never: 3}

func suspension(h api.Hold) guirpc.Suspension { return guirpc.Suspension(h.Reason.SuspendReason()) }

func status(_ *session, s *api.Snapshot, _ request) reply {
	mode := func(name string, a api.Activity) reply {
		m := s.Modes[a]
		return slices.Concat(
			element(name+"_mode", modeNumbers[m.Mode]), element(name+"_mode_perm", modeNumbers[m.Lasting]), element(name+"_mode_delay", max(m.Until-s.Now, 0)),
		)
	}
	const online = 0 // the others are for dial-up
	return within("cc_status",
		element("network_status", online),
		element("", guirpc.Status{Tasks: suspension(s.Limits.Computing), GPUs: suspension(s.Limits.GPUs), Network: suspension(s.Limits.Network)}),
		mode("task", api.Computing), mode("gpu", api.GPUs), mode("network", api.Network),
		element("disallow_attach", s.Access.NoAttach), element("simple_gui_only", s.Access.SimpleViewOnly),
		element("max_event_log_lines", s.Access.LogLines),
	)
}

type transfer struct {
	Project     string `boinc:"project_url"`
	ProjectName string `boinc:"project_name"`
	Name        string `boinc:"name"`
	Size        int64  `boinc:"nbytes"`
	Sticky      bool   `boinc:"sticky,flag"`
	Status      int    `boinc:"status"`
	Waiting     struct {
		Failures int     `boinc:"num_retries"`
		FirstTry float64 `boinc:"first_request_time"`
		NextTry  float64 `boinc:"next_request_time"`
		Done     int64   `boinc:"last_bytes_xferred"`
		Upload   bool    `boinc:"is_upload"`
	} `boinc:"persistent_file_xfer"`
	Moving *movement `boinc:"file_xfer"`
}

type movement struct {
	Done      int64   `boinc:"bytes_xferred"`
	Speed     float64 `boinc:"xfer_speed"`
	Remaining float64 `boinc:"estimated_xfer_time_remaining,omit"`
}

func titles(s *api.Snapshot) map[string]string {
	byURL := map[string]string{}
	for i := range s.Projects {
		byURL[s.Projects[i].URL] = s.Projects[i].Title()
	}
	return byURL
}

func transfers(_ *session, s *api.Snapshot, _ request) reply {
	title := titles(s)
	return within("file_transfers", each("file_transfer", s.Transfers, func(t *api.Transfer) transfer {
		out := transfer{Project: t.Project, ProjectName: title[t.Project], Name: t.Name, Size: t.Size, Sticky: t.Sticky}
		out.Waiting.Failures, out.Waiting.NextTry, out.Waiting.Done, out.Waiting.Upload = t.Failures, t.NextTry, t.Done, t.Upload
		if t.Setback != nil {
			out.Waiting.FirstTry = t.Setback.Since
		}
		if t.Active {
			if out.Moving = (&movement{Done: t.Done, Speed: t.Speed}); t.Speed > 0 {
				out.Moving.Remaining = float64(max(t.Size-t.Done, 0)) / t.Speed
			}
		}
		return out
	}))
}

func traffic(_ *session, s *api.Snapshot, _ request) reply {
	type day struct {
		Day  int   `boinc:"when"`
		Up   int64 `boinc:"up"`
		Down int64 `boinc:"down"`
	}
	days := each("dx", s.Limits.Traffic, func(t *api.Traffic) day { return day(*t) })
	slices.Reverse(days)
	return within("daily_xfers", days)
}

func getDiskUsage(ctx context.Context, c *session, _ request) (reply, error) {
	d, err := c.agent.Disk(ctx)
	var projects reply
	own := d.Used
	for _, url := range slices.Sorted(maps.Keys(d.Projects)) {
		own -= d.Projects[url]
		projects = append(projects, within("project", leaf("master_url", url), element("disk_usage", d.Projects[url]))...)
	}
	return within("disk_usage_summary", projects,
		element("d_total", d.Total), element("d_free", d.Free), element("d_boinc", max(own, 0)), element("d_allowed", d.Allowed),
	), err
}
