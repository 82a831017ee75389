package engine

import (
	"cmp"
	"slices"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Reset gives a project's unfinished tasks back, and forgets its files and all that was learnt of
// it. The account, the host's id, finished results and the volunteer's settings stay. It returns how many tasks go back.
func (e *Engine) Reset(p *Project, now float64) (givenBack int) {
	for _, t := range e.tasks {
		if t.project == p && t.End == nil {
			givenBack, t.ReportAtOnce = givenBack+1, true
			e.abort(t, wire.Aborted, boinc.ExitAbortedByUser, "the volunteer reset the project", now)
		}
	}
	for _, v := range p.Versions {
		e.releaseFiles(p, v.Files...)
	}
	e.replaceShared(p, &p.ProjectFiles, nil, now)
	e.replaceShared(p, &p.UserFiles, nil, now)
	for _, f := range p.filesByName() {
		e.unstick(f)
	}
	p.Versions, p.History, p.UsableMemory, p.Denial, p.Trickles = nil, fetch.History{}, false, nil, nil
	p.Downloads, p.Uploads, p.stalledUntil, p.CodeSignKey = state.Retry{}, state.Retry{}, 0, ""
	p.findUntimed()
	e.Renew(p, false, now)
	e.rescheduleReport(p, now)
	return givenBack
}

// AtStake counts the tasks whose work would be lost if they were given up now, with or without those that are finished.
func (p *Project) AtStake(finishedToo bool) (n int) {
	for _, t := range p.tasks {
		if t.End == nil && t.Started || finishedToo && t.End != nil && t.End.State == wire.Uploaded {
			n++
		}
	}
	return n
}

// sentFiles lists what in a project's folder has come from it, or from its tasks as outputs.
func (p *Project) sentFiles() (names []string) {
	for name := range p.files {
		names = append(names, name)
	}
	for _, ref := range p.ProjectFiles {
		names = append(names, cmp.Or(ref.OpenName, ref.Name))
	}
	return slices.DeleteFunc(names, p.volunteersOwn)
}
