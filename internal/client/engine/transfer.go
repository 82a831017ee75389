package engine

import (
	"slices"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// How many tasks have transfers under way: for one project in one direction, and in all.
const (
	transfersPerProject = 4
	transfersInAll      = 12
)

// uploadPatience is how long after a task's end its upload is still tried.
const uploadPatience = 90 * day

// transferQueue may hold tasks that have since moved on, which are skipped.
type transferQueue struct {
	waiting []*Task
	active  int
}

func (q *transferQueue) push(t *Task) { q.waiting = append(q.waiting, t) }

// startTransfers returns when the next backoff ends.
func (e *Engine) startTransfers(now float64) float64 {
	next := never
	for _, p := range e.projects {
		next = min(next, e.drain(&p.uploads, p.Uploads, state.Uploading, Upload, now))
	}
	for _, p := range e.projects {
		if !p.Paused && e.settings.Modes.Computing.At(now) != state.Never {
			next = min(next, e.drain(&p.downloads, p.Downloads, state.Received, Download, now))
		}
	}
	return next
}

func (e *Engine) drain(q *transferQueue, retry state.Retry, stage state.Stage, kind Kind, now float64) float64 {
	most := transfersPerProject
	if retry.Failures > 0 {
		most = 1 // until one gets through
	}
	for len(q.waiting) > 0 && q.active < most && e.transfers < transfersInAll {
		t := q.waiting[0]
		if t.Stage == stage && retry.At > now {
			return retry.At
		}
		if q.waiting = q.waiting[1:]; t.Stage == stage {
			t.transfer = true
			q.active++
			e.transfers++
			e.emit(kind, t)
		}
	}
	return never
}

// TransferFailure is why a task's files did not all move.
type TransferFailure struct {
	Message    string
	Permanent  bool
	RetryAfter float64 // seconds that the server asked for
}

// settle ends a transfer, and reports whether it is to be tried again.
func (e *Engine) settle(t *Task, q *transferQueue, retry *state.Retry, f *TransferFailure, now float64) (again bool) {
	t.transfer = false
	q.active--
	e.transfers--
	switch {
	case t.Stage == state.Done: // aborted meanwhile
		t.project.reportAt = min(t.project.reportAt, e.reportTime(t, now))
	case f != nil && !f.Permanent:
		first := 15.0
		if e.cfg.UntilIdle {
			first = 0.25
		}
		if retry.At <= now { // transfers that fail together count once
			retry.At = now + e.cfg.Policy.RetryPause(first, retry.Failures)*(1+e.cfg.Random())/2
			retry.Failures++
		}
		retry.At = max(retry.At, now+f.RetryAfter)
		e.saveProject(t.project)
		return true
	case f == nil && retry.Failures > 0:
		retry.Failures = 0
		e.saveProject(t.project)
		e.planSoon(now)
	}
	return false
}

// Downloaded answers [Download]; f is nil on success.
func (e *Engine) Downloaded(t *Task, f *TransferFailure, now float64) {
	p := t.project
	switch again := e.settle(t, &p.downloads, &p.Downloads, f, now); {
	case t.Stage != state.Received:
	case again:
		p.downloads.push(t)
	case f != nil:
		e.abort(t, wire.DownloadFailed, boinc.ExitDownloadFailed, f.Message, now)
		e.closeWay(t, f.Message, hour, now)
	default:
		t.Stage = state.Ready
		e.stickyArrived(t)
		e.saveTask(t)
		e.enqueue(t, now)
	}
}

// Uploaded answers [Upload]; f is nil on success.
func (e *Engine) Uploaded(t *Task, f *TransferFailure, now float64) {
	p := t.project
	switch again := e.settle(t, &p.uploads, &p.Uploads, f, now); {
	case t.Stage != state.Uploading:
	case again && now < t.End.At+uploadPatience:
		p.uploads.push(t)
	case f != nil:
		e.abort(t, wire.UploadFailed, boinc.ExitUploadFailed, f.Message, now)
	default:
		e.uploaded(t, now)
	}
}

func (e *Engine) uploaded(t *Task, now float64) {
	p := t.project
	p.History = p.History.Finished(e.cfg.Policy, t.Usage.Resource)
	// Under a limit on tasks in progress, its report makes room for another.
	p.passed = slices.DeleteFunc(p.passed, func(w way) bool { return w.resource == t.Usage.Resource })
	e.advance(t, state.Done, now)
}
