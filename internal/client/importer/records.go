package importer

import (
	"cmp"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/datadir"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// The records that both clients have are paired here field by field, so that each pair is named once for both directions.

// translator copies towards the agent, or away from it.
type translator struct {
	inward bool
	skew   float64 // how far the agent's clock is ahead of the wall clock
}

func pair[T any](tr translator, ours, theirs *T) {
	if tr.inward {
		*ours = *theirs
	} else {
		*theirs = *ours
	}
}

// instant pairs two times, of which 0 is none.
func (tr translator) instant(ours, theirs *float64) {
	switch pair(tr, ours, theirs); {
	case *ours == 0:
	case tr.inward:
		*ours += tr.skew
	default:
		*theirs -= tr.skew
	}
}

// A credit a day is this many operations a second.
const creditFLOPS = 1e9 / 200

func (tr translator) project(ours *state.Project, theirs *datadir.Project) {
	a, tally := &ours.Account, &ours.Tally
	pairs(tr, map[*string]*string{
		&ours.URL: &theirs.URL, &ours.Name: &theirs.Name, &ours.CodeSignKey: &theirs.CodeSignKey,
		&a.UserName: &theirs.UserName, &a.TeamName: &theirs.TeamName, &a.Venue: &theirs.Venue,
		&a.CPID: &theirs.CPID, &a.EmailHash: &theirs.EmailHash, &a.ProjectPreferences: &theirs.Preferences,
		&ours.About.PublicID: &theirs.PublicID,
	})
	pairs(tr, map[*int64]*int64{&ours.HostID: &theirs.HostID, &ours.Seqno: &theirs.Seqno, &a.UserID: &theirs.UserID, &a.TeamID: &theirs.TeamID})
	pairs(tr, map[*int]*int{&tally.Succeeded: &theirs.Succeeded, &tally.Failed: &theirs.Failed})
	pairs(tr, map[*float64]*float64{
		&a.CPIDTime:         &theirs.CPIDTime,
		&a.UserCredit.Total: &theirs.UserCredit, &a.UserCredit.Average: &theirs.UserAverage,
		&a.HostCredit.Total: &theirs.HostCredit, &a.HostCredit.Average: &theirs.HostAverage,
		&tally.CPUSeconds: &theirs.CPUSeconds, &tally.CPUCredit: &theirs.CPUCredit,
		&tally.GPUSeconds: &theirs.GPUSeconds, &tally.GPUCredit: &theirs.GPUCredit,
	})
	pairs(tr, map[*bool]*bool{
		&ours.Paused: &theirs.Suspended, &ours.NoNewWork: &theirs.NoNewWork, &ours.DetachWhenDone: &theirs.DetachWhenDone,
		&ours.Ended: &theirs.Ended, &ours.NonCPUIntensive: &theirs.NonCPUIntensive, &ours.WantsWorkload: &theirs.WantsWorkload,
	})
	pair(tr, &ours.Schedulers, &theirs.Schedulers)
	pair(tr, &ours.ProjectFiles, &theirs.ProjectFiles)
	tr.instant(&ours.NotBefore, &theirs.NotBefore)
	tr.instant(&ours.ContactBy, &theirs.ContactBy)
	tr.instant(&ours.RecentAt, &theirs.RecentAt)
}

func pairs[T any](tr translator, all map[*T]*T) {
	for ours, theirs := range all {
		pair(tr, ours, theirs)
	}
}

func (tr translator) projectIn(theirs *datadir.Project) *state.Project {
	p := &state.Project{RecentWork: theirs.RecentCredit * creditFLOPS, Skew: tr.skew}
	for _, d := range theirs.Days {
		p.About.Days = append(p.About.Days, state.Day{
			Start: d.Start, User: state.Credit{Total: d.UserCredit, Average: d.UserAverage}, Host: state.Credit{Total: d.HostCredit, Average: d.HostAverage},
		})
	}
	for _, link := range theirs.Links {
		p.About.Links = append(p.About.Links, state.Link(link))
	}
	for _, app := range theirs.Apps {
		p.About.AppTitles = append(p.About.AppTitles, state.AppTitle{App: app.Name, Title: cmp.Or(app.Title, app.Name)})
	}
	if tr.project(p, theirs); theirs.Managed {
		p.Managed = &state.Managed{Share: theirs.ManagerShare, NoNewWork: p.NoNewWork, DetachWhenDone: p.DetachWhenDone}
		for _, name := range theirs.ForbiddenByManager {
			r, _ := wire.ResourceOfType(name)
			p.Managed.NoWorkFor = append(p.Managed.NoWorkFor, r)
		}
	}
	return p
}

func (tr translator) projectOut(ours *state.Project, key wire.Secret) *datadir.Project {
	p := &datadir.Project{Key: key, RecentCredit: ours.RecentWork / creditFLOPS, TricklesPending: len(ours.Trickles) > 0}
	tr.project(ours, p)
	// Slots name the project's folder, so only an address that keeps it can be passed on.
	if boinc.ProjectDirName(ours.Master()) == boinc.ProjectDirName(ours.URL) {
		p.URL = ours.Master()
	}
	for _, d := range ours.About.Days {
		p.Days = append(p.Days, datadir.Day{Start: d.Start, UserCredit: d.User.Total, UserAverage: d.User.Average, HostCredit: d.Host.Total, HostAverage: d.Host.Average})
	}
	if p.MasterPagePending = len(p.Schedulers) == 0; p.HostID == 0 {
		p.Pending = stock.FirstContact
	}
	if ours.Detaching {
		p.DetachWhenDone = true
	}
	p.NoNewWork = p.NoNewWork || p.DetachWhenDone
	prefs, _ := appconfig.ReadProjectPreferences(p.Preferences, p.Venue) // those that cannot be read count as none
	p.Forbidden = prefs.Forbidden
	if m := ours.Managed; m != nil {
		p.Managed, p.ManagerShare = true, m.Share
		for _, r := range m.NoWorkFor {
			p.ForbiddenByManager = append(p.ForbiddenByManager, r.Type())
		}
	}
	return p
}

func (tr translator) manager(ours *state.Manager, theirs *datadir.Manager) {
	pairs(tr, map[*string]*string{
		&ours.URL: &theirs.URL, &ours.Name: &theirs.Name, &ours.SigningKey: &theirs.SigningKey,
		&ours.Login: &theirs.Login, &ours.UserName: &theirs.UserName, &ours.TeamName: &theirs.TeamName,
		&ours.Opaque: &theirs.Opaque, &ours.PreviousCPID: &theirs.PreviousCPID,
	})
	pairs(tr, map[*bool]*bool{&ours.Dynamic: &theirs.Dynamic, &ours.NoProjectNotices: &theirs.NoProjectNotices})
	pairs(tr, map[*[]int]*[]int{&ours.KeywordsYes: &theirs.Keywords.Yes, &ours.KeywordsNo: &theirs.Keywords.No})
	tr.instant(&ours.NextContact, &theirs.NextContact)
}

func (tr translator) managerIn(theirs *datadir.Manager, venue string) (*state.Manager, wire.Secret) {
	m := &state.Manager{Venue: venue}
	if tr.manager(m, theirs); theirs.Authenticator != "" {
		m.Login = ""
	}
	return m, cmp.Or(theirs.Authenticator, theirs.PasswordHash)
}

func (tr translator) managerOut(ours *state.Manager, secret wire.Secret) *datadir.Manager {
	m := new(datadir.Manager)
	if tr.manager(ours, m); m.Login == "" {
		m.Authenticator = secret
	} else {
		m.PasswordHash = secret
	}
	return m
}

var modes = map[stock.Mode]state.Mode{stock.Always: state.Always, stock.ByPreferences: "", stock.Never: state.Never}

// modes leaves out those that are only for a time, as the stock client does when it stops.
func (tr translator) modes(ours *state.Modes, theirs *datadir.Settings) {
	for own, other := range map[*state.Switch]*stock.Mode{&ours.Computing: &theirs.RunMode, &ours.GPUs: &theirs.GPUMode, &ours.Network: &theirs.NetworkMode} {
		if tr.inward {
			*own = state.Switch{Lasting: modes[*other]}
			continue
		}
		*other = stock.ByPreferences
		for number, name := range modes {
			if name == own.Lasting {
				*other = number
			}
		}
	}
}

func (tr translator) task(ours *state.Task, theirs *datadir.Result) {
	pair(tr, &ours.Name, &theirs.Name)
	pair(tr, &ours.Paused, &theirs.Suspended)
	pair(tr, &ours.ReportAtOnce, &theirs.ReportImmediately)
	tr.instant(&ours.ReceivedAt, &theirs.Received)
	if end := ours.End; end != nil {
		pair(tr, &end.ExitStatus, &theirs.ExitStatus)
		pairs(tr, map[*float64]*float64{&ours.Elapsed: &theirs.Elapsed, &end.CPUSeconds: &theirs.CPUSeconds})
		pairs(tr, map[*int64]*int64{&end.PeakMemory: &theirs.PeakMemory, &end.PeakDisk: &theirs.PeakDisk})
		tr.instant(&end.At, &theirs.Completed)
	}
}
