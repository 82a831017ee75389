package engine

import (
	"cmp"
	"iter"
	"slices"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// How many files are under way in one direction, by default: for one project, and in all.
const (
	transfersPerProject = 2
	transfersInAll      = 8
)

const (
	// uploadPatience is how long after its first failure the upload of a result is still tried.
	uploadPatience = 90 * day
	// passingFailures in a row may be a passing fault.
	passingFailures = 2
	// A project whose downloads fail is not asked for work, until they have been left alone this long.
	stallMemory = 4 * hour
)

// Move is one attempt to transfer a file. The driver may read it outside its lock.
type Move struct {
	// File is a copy of the record.
	File state.File
	// Links are the further names that the file is to have in the project's directory.
	Links []string

	file      *File
	queue     *transferQueue
	cancelled bool
}

// transferQueue may hold files that have since moved on, which are skipped.
type transferQueue struct {
	// waiting holds the files that have not failed, and failing the others, each of which has a backoff of its own.
	waiting, failing []*File
	active           int
}

func (e *Engine) queueTransfer(f *File) {
	q := &f.project.downloads
	if f.State == state.Unsent {
		q = &f.project.uploads
	}
	switch {
	case f.queued || f.moving != nil:
		return
	case f.Retry.Failures > 0:
		q.failing = append(q.failing, f)
	default:
		q.waiting = append(q.waiting, f)
	}
	f.queued = true
}

// pending reports whether a file is still to be moved.
func (f *File) pending() bool {
	return f.State == state.Unsent || f.State == state.Wanted && (f.loose || slices.ContainsFunc(f.waiting, func(t *Task) bool { return t.Stage == state.Received }))
}

// startTransfers returns when the next backoff ends.
func (e *Engine) startTransfers(now float64) float64 {
	next := never
	for _, p := range e.projects {
		next = min(next, e.drain(&p.uploads, p.Uploads, Upload, now))
	}
	for _, p := range e.projects {
		if !p.Paused && e.settings.Modes.Computing.At(now) != state.Never {
			next = min(next, e.drain(&p.downloads, p.Downloads, Download, now))
		}
	}
	return next
}

func (e *Engine) drain(q *transferQueue, retry state.Retry, kind Kind, now float64) float64 {
	most := setOr(e.cfg.Client.MaxTransfersPerProject, transfersPerProject)
	if retry.Failures > 0 {
		most = 1 // until one gets through
	}
	for len(q.waiting)+len(q.failing) > 0 && q.active < most && e.moving(kind) < setOr(e.cfg.Client.MaxTransfers, transfersInAll) {
		if retry.At > now {
			return retry.At
		}
		f, at := q.take(now)
		if f == nil {
			return at
		}
		f.queued = false
		switch {
		case !f.pending():
		case (f.State == state.Unsent) != (kind == Upload):
			e.queueTransfer(f)
		default:
			e.beginMove(f, q, kind)
		}
	}
	return never
}

func (e *Engine) moving(kind Kind) (n int) {
	for _, m := range e.moves {
		if (m.File.State == state.Unsent) == (kind == Upload) {
			n++
		}
	}
	return n
}

// take returns the next file to try, or else when there will be one.
func (q *transferQueue) take(now float64) (*File, float64) {
	at := never
	for i, f := range q.failing {
		if at = min(at, f.Retry.At); at <= now {
			q.failing = slices.Delete(q.failing, i, i+1)
			return f, 0
		}
	}
	if len(q.waiting) == 0 {
		return nil, at
	}
	f := q.waiting[0]
	q.waiting = q.waiting[1:]
	return f, 0
}

func (e *Engine) beginMove(f *File, q *transferQueue, kind Kind) {
	p := f.project
	f.moving = &Move{File: f.File, file: f, queue: q}
	for _, ref := range p.ProjectFiles {
		if ref.Name == f.Name && ref.OpenName != "" && p.files[ref.OpenName] == nil {
			f.moving.Links = append(f.moving.Links, ref.OpenName)
		}
	}
	q.active++
	e.moves = append(e.moves, f.moving)
	e.actions = append(e.actions, Action{Kind: kind, Project: p, Move: f.moving})
}

func (e *Engine) cancel(f *File) {
	if m := f.moving; m != nil && !m.cancelled {
		m.cancelled = true
		e.actions = append(e.actions, Action{Kind: Cancel, Project: f.project, Move: m})
	}
}

// Moved is how an attempt ended.
type Moved struct {
	// Bytes is how far it came. After a success, that is the size of the file whose sum is MD5.
	Bytes int64
	MD5   string
	// Failure is nil on success.
	Failure *TransferFailure
}

// TransferFailure is why a file did not move.
type TransferFailure struct {
	Message string
	// Blame is [state.HostFault], or [state.FileFault] for an output that is not as it was made. Any other is the server's.
	Blame      state.Blame
	Permanent  bool
	RetryAfter float64 // seconds that the server asked for
}

// Transferred answers [Download] and [Upload].
func (e *Engine) Transferred(m *Move, result Moved, now float64) {
	f, failure := m.file, result.Failure
	p, upload := f.project, m.File.State == state.Unsent
	f.moving = nil
	m.queue.active--
	e.moves = slices.DeleteFunc(e.moves, func(o *Move) bool { return o == m })
	retry := &p.Downloads
	if upload {
		retry = &p.Uploads
	}
	outdated := f.State != m.File.State || f.MD5 != m.File.MD5 || f.Signed != m.File.Signed
	if !outdated {
		f.Moved, f.Afresh = result.Bytes, f.Afresh && result.Bytes == 0
		e.saveFile(f)
	}
	switch {
	case outdated || m.cancelled && failure != nil:
	case failure == nil:
		if retry.Failures > 0 {
			*retry = state.Retry{}
			e.saveProject(p)
			e.planSoon(now)
		}
		e.arrived(f, result, now)
	case failure.Permanent, upload && f.Setback != nil && f.outOfPatience(now):
		e.giveUpFile(f, failure, now)
	default:
		e.backOffFile(f, retry, failure, now)
	}
	if f.pending() {
		e.queueTransfer(f)
	}
}

// outOfPatience reports whether an upload that has failed again is given up. What a failed task leaves is worth only a few tries.
func (f *File) outOfPatience(now float64) bool {
	failed := func(t *Task) bool { return t.End != nil && t.End.State != wire.Uploaded }
	return now-f.project.Unwitnessed > f.Setback.Since+uploadPatience || f.Retry.Failures >= passingFailures && slices.ContainsFunc(f.waiting, failed)
}

// settleAs gives a file a state, and forgets its attempts to reach it.
func (e *Engine) settleAs(f *File, to state.FileState) {
	f.State, f.Retry, f.Setback, f.Moved = to, state.Retry{}, nil, 0
	e.saveFile(f)
}

func (e *Engine) arrived(f *File, result Moved, now float64) {
	if f.Retry.Failures > passingFailures {
		f.project.stalledUntil, e.planAt = 0, 0
	}
	if f.State == state.Unsent {
		e.settleAs(f, state.Sent)
	} else {
		f.Verified, f.Key, f.loose = f.Signed, "", false
		e.settleAs(f, state.Present)
	}
	if result.MD5 != "" {
		f.MD5, f.Size = result.MD5, result.Bytes
	}
	e.wake(f, 0, now)
}

// wake lets the tasks that waited for a file go on. One that is running is told the status of its upload.
func (e *Engine) wake(f *File, status int, now float64) {
	waiting := f.waiting
	f.waiting = nil
	for _, t := range waiting {
		if t.Stage == state.Ready && slices.Contains(t.Outputs, f.Name) {
			e.actions = append(e.actions, Action{Kind: Delivered, Project: t.project, Task: t, Files: []string{f.Name}, Status: status})
		}
		e.tryReady(t, now)
		e.tryDone(t, now)
	}
}

// backOffFile has a file wait. Only its first failure counts against the project, so that one bad file holds up no other.
func (e *Engine) backOffFile(f *File, project *state.Retry, failure *TransferFailure, now float64) {
	first := 15.0
	if e.cfg.UntilIdle {
		first = 0.25
	}
	grow := func(r *state.Retry) {
		r.At = now + e.cfg.Policy.RetryPause(first, r.Failures)*(1+e.cfg.Random())/2
		r.Failures++
	}
	// Transfers that fail together count once.
	if f.Retry.Failures == 0 && failure.Blame != state.HostFault && project.At <= now {
		grow(project)
	}
	if failure.RetryAfter > 0 {
		project.At = max(project.At, now+failure.RetryAfter)
	}
	grow(&f.Retry)
	f.Setback = f.Setback.Renewed(failure.Blame, failure.Message, now)
	e.saveProject(f.project)
	if f.loose {
		for _, t := range slices.Clone(f.waiting) {
			e.tryReady(t, now)
		}
	}
	if f.Retry.Failures == passingFailures+1 {
		e.planSoon(now)
	}
}

func (e *Engine) giveUpFile(f *File, failure *TransferFailure, now float64) {
	if f.State == state.Wanted {
		f.loose = false
		e.settleAs(f, state.Wanted)
		e.lostInput(f, f.waiting, failure.Message, now)
		e.wake(f, 0, now)
		return
	}
	e.settleAs(f, state.Present)
	for _, t := range f.waiting {
		switch {
		case t.Stage != state.Uploading:
		case t.End.State != wire.Uploaded:
			t.End.Outputs = slices.DeleteFunc(slices.Clone(t.End.Outputs), func(o wire.File) bool { return o.Name == f.Name })
		case failure.Blame == state.FileFault:
			e.recompute(t, failure.Message, now)
		default:
			e.abort(t, wire.UploadFailed, boinc.ExitUploadFailed, failure.Message, now)
		}
	}
	e.wake(f, boinc.ExitUploadFailed, now)
}

// Transfers yields the files of a project that are still to be moved, to read only.
func (e *Engine) Transfers(p *Project) iter.Seq[*File] {
	return func(yield func(*File) bool) {
		var active []*File
		for _, m := range e.moves {
			if m.file.project == p {
				active = append(active, m.file)
			}
		}
		for _, list := range [...][]*File{active, p.uploads.failing, p.uploads.waiting, p.downloads.failing, p.downloads.waiting} {
			for _, f := range list {
				if f.pending() && !yield(f) {
					return
				}
			}
		}
	}
}

// Move returns the attempt that is under way, or nil.
func (f *File) Move() *Move { return f.moving }

// NextTry returns the earliest time at which the file is tried.
func (f *File) NextTry() float64 {
	if f.State == state.Unsent {
		return max(f.Retry.At, f.project.Uploads.At)
	}
	return max(f.Retry.At, f.project.Downloads.At)
}

// Waiting returns how many tasks wait for the file.
func (f *File) Waiting() (n int) {
	for _, t := range f.waiting {
		if t.Stage == state.Received || t.Stage == state.Uploading {
			n++
		}
	}
	return n
}

// RetryTransfer ends the waits of a file and of its project's transfers. It reports whether the file is still to be moved.
func (e *Engine) RetryTransfer(f *File) bool {
	if !f.pending() {
		return false
	}
	p := f.project
	f.Retry.At, p.Downloads.At, p.Uploads.At = 0, 0, 0
	e.saveFile(f)
	e.saveProject(p)
	return true
}

// AbortTransfer gives up a file, and the tasks that wait for it. It reports whether the file was still to be moved.
func (e *Engine) AbortTransfer(f *File, now float64) bool {
	if !f.pending() {
		return false
	}
	const why = "the volunteer aborted the transfer of "
	e.cancel(f)
	if f.State == state.Unsent {
		e.giveUpFile(f, &TransferFailure{Message: why + f.Name}, now)
		return true
	}
	f.loose = false
	for _, t := range f.waiting {
		if t.Stage == state.Received && slices.Contains(slices.Collect(t.needs()), f.Name) {
			e.abort(t, wire.DownloadFailed, boinc.ExitDownloadFailed, why+f.Name, now)
		}
	}
	e.wake(f, 0, now)
	return true
}

// downloadsStalled reports whether more work from the project would only wait too.
func (p *Project) downloadsStalled(now float64) bool {
	q := &p.downloads
	return now < max(p.stalledUntil, p.heldUntil) || p.Downloads.Failures > passingFailures && len(q.waiting)+len(q.failing)+q.active > 0 && now < p.Downloads.At+stallMemory
}

// stalled reports whether a task cannot be counted on to keep a device busy.
func (t *Task) stalled(now float64) bool {
	if t.Stage != state.Received {
		return t.Setback != nil && t.Setback.Blame == state.HostFault
	}
	if p := t.project; (p.Downloads.Failures > passingFailures || len(p.downloads.failing)+p.downloads.active == 0) && p.downloadsStalled(now) {
		return true
	}
	for name := range t.needs() {
		if f := t.project.files[name]; f != nil && f.Retry.Failures > passingFailures {
			return true
		}
	}
	return false
}

// interleave orders downloads so that every lane gets its first tasks early.
func interleave(queue []*File) {
	type place struct {
		last *Task
		turn int
	}
	seen := map[*lane]place{}
	for _, f := range queue {
		if f.turn = 0; len(f.waiting) == 0 {
			continue
		}
		t := f.waiting[0]
		at := seen[t.lane]
		if at.last != t {
			at = place{t, at.turn + 1}
		}
		f.turn, seen[t.lane] = at.turn, at
	}
	if len(seen) > 1 {
		slices.SortStableFunc(queue, func(a, b *File) int { return cmp.Compare(a.turn, b.turn) })
	}
}
