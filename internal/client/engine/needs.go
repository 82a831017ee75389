package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// resumeFiles takes up the stored files, once the tasks are held and arranged.
func (e *Engine) resumeFiles(now float64) {
	for _, p := range e.projects {
		for _, f := range p.filesByName() {
			if e.dropIfUnused(f); f.State == state.Wanted && (f.Sticky && len(f.Sources()) > 0 && p.fileUsers[f.Name] == 0 || p.shares(f.Name)) {
				f.loose = true
				e.queueTransfer(f)
			}
		}
	}
	for _, t := range e.tasks {
		switch t.Stage {
		case state.Received:
			e.awaitInputs(t, now)
		case state.Uploading:
			e.awaitOutputs(t, now)
		case state.Ready, state.Done:
		}
	}
}

func (p *Project) filesByName() []*File {
	all := make([]*File, 0, len(p.files))
	for _, f := range p.files {
		all = append(all, f)
	}
	slices.SortFunc(all, func(a, b *File) int { return strings.Compare(a.Name, b.Name) })
	return all
}

func (p *Project) shares(name string) bool {
	named := func(ref wire.FileRef) bool { return ref.Name == name }
	return slices.ContainsFunc(p.ProjectFiles, named) || slices.ContainsFunc(p.UserFiles, named)
}

// lacks returns a file that a task must wait for, if any. One that all the
// project's tasks may open is waited for only until it has once failed to come.
func (t *Task) lacks() (first *File) {
	p := t.project
	for name := range t.needs() {
		if f := p.files[name]; f != nil && !f.here() {
			return f
		}
	}
	for _, refs := range [...][]wire.FileRef{p.ProjectFiles, p.UserFiles} {
		for _, ref := range refs {
			if f := p.files[ref.Name]; f != nil && f.loose && f.Setback == nil {
				return f
			}
		}
	}
	return nil
}

// awaitInputs has the files of a task at [state.Received] fetched.
func (e *Engine) awaitInputs(t *Task, now float64) {
	p := t.project
	for name := range t.needs() {
		if f := p.files[name]; f != nil && !f.here() {
			f.State, f.waiting = state.Wanted, append(f.waiting, t)
			if e.queueTransfer(f); f.Retry.Failures > passingFailures {
				// More work would only need it too.
				p.stalledUntil = max(p.stalledUntil, now+max(hour, now-f.Setback.Since))
			}
		}
	}
	e.tryReady(t, now)
}

func (e *Engine) await(t *Task, f *File) {
	if n := len(f.waiting); n == 0 || f.waiting[n-1] != t && !slices.Contains(f.waiting, t) {
		f.waiting = append(f.waiting, t)
	}
	f.State = state.Wanted
	e.queueTransfer(f)
}

// tryReady moves a task on if it has all its files.
func (e *Engine) tryReady(t *Task, now float64) {
	if t.Stage != state.Received {
		return
	}
	if f := t.lacks(); f != nil {
		e.await(t, f) // it may have gone bad meanwhile
		return
	}
	if p := t.project; p.LostFiles > 0 {
		p.LostFiles = 0
		e.saveProject(p)
	}
	if t.Carrier {
		t.End = &state.End{At: now, State: wire.Uploaded}
		e.advance(t, state.Done, now)
		return
	}
	t.Stage = state.Ready
	e.saveTask(t)
	e.enqueue(t, now)
}

// Offer has an output of a running task sent now. [Delivered] follows.
func (e *Engine) Offer(t *Task, output wire.File) {
	if f := e.keepOutput(t, &output); f.State == state.Unsent {
		f.waiting = append(f.waiting, t)
		e.queueTransfer(f)
	} else {
		e.actions = append(e.actions, Action{Kind: Delivered, Project: t.project, Task: t, Files: []string{f.Name}})
	}
}

// keepOutput records a file that a task has made, unless it is known already.
func (e *Engine) keepOutput(t *Task, output *wire.File) *File {
	f := t.project.files[output.Name]
	switch {
	case f == nil:
		f = t.project.addFile(state.File{File: copyOf(output), Afresh: t.Redone > 0})
	case t.Carrier:
		// The file stays what it was, and gains a place to go.
		to := copyOf(output)
		f.UploadURLs, f.Certificate, f.MaxSize = to.Destinations(), to.Certificate, to.MaxSize
	case f.MD5 == output.MD5 && (f.State == state.Unsent || f.State == state.Sent):
		return f
	default:
		e.cancel(f)
		f.File.File, f.Afresh = copyOf(output), true
	}
	if e.settleAs(f, state.Unsent); len(f.Destinations()) == 0 {
		f.State = state.Present // it only stays here
	}
	return f
}

// sendOutputs begins the uploads of a task whose End is set.
func (e *Engine) sendOutputs(t *Task, now float64) {
	for i := range t.End.Outputs {
		if f := e.keepOutput(t, &t.End.Outputs[i]); !slices.Contains(t.Outputs, f.Name) {
			t.Outputs = append(t.Outputs, f.Name)
			t.project.useFiles(f.Name)
		}
	}
	e.advance(t, state.Uploading, now)
	e.awaitOutputs(t, now)
}

func (e *Engine) awaitOutputs(t *Task, now float64) {
	for _, name := range t.Outputs {
		if f := t.project.files[name]; f != nil && f.State == state.Unsent {
			f.waiting = append(f.waiting, t)
			e.queueTransfer(f)
		}
	}
	e.tryDone(t, now)
}

// tryDone moves a task on if all its outputs have gone.
func (e *Engine) tryDone(t *Task, now float64) {
	p := t.project
	if t.Stage != state.Uploading || slices.ContainsFunc(t.Outputs, func(name string) bool { return p.files[name] != nil && p.files[name].State == state.Unsent }) {
		return
	}
	if t.End.State == wire.Uploaded && !t.Carrier {
		p.History = p.History.Finished(e.cfg.Policy, t.Usage.Resource)
	}
	e.advance(t, state.Done, now)
	t.liftPass()
}

// MaxRedone is how often a task's work is thrown away for a bad file before the task is given up.
const MaxRedone = 3

// recompute starts a task over whose result has been lost or spoiled. Its inputs are still held.
func (e *Engine) recompute(t *Task, why string, now float64) {
	if t.Redone++; t.Redone > MaxRedone || t.Carrier || t.project.Detaching {
		e.abort(t, wire.UploadFailed, boinc.ExitFileMissing, why, now)
		return
	}
	for _, name := range t.Outputs {
		if f := t.project.files[name]; f != nil {
			e.cancel(f)
			e.settleAs(f, state.Present) // until the next run clears it away
		}
	}
	t.project.uploading--
	t.Stage, t.End, t.Elapsed, t.Fraction, t.Started = state.Received, nil, 0, 0, false
	t.lane = e.laneFor(t)
	e.saveTask(t)
	e.awaitInputs(t, now)
}

// refetch puts a task back to wait for the files that were found bad.
func (e *Engine) refetch(t *Task, names []string, now float64) {
	p := t.project
	for _, name := range names {
		if f := p.files[name]; f != nil && f.here() {
			e.settleAs(f, state.Wanted)
			if f.loose = p.shares(name); f.loose {
				e.queueTransfer(f)
			}
		}
	}
	t.Stage = state.Received
	e.saveTask(t)
	e.awaitInputs(t, now)
}

// doubtOthers marks the tasks under way that use a file which one has found bad.
func (e *Engine) doubtOthers(finder *Task, names []string, altered string) {
	p := finder.project
	for _, t := range p.tasks {
		if t == finder || t.End != nil || t.run == nil && t.Elapsed == 0 || t.Doubt != nil && t.Doubt.Altered != "" {
			continue
		}
		needs := slices.Collect(t.needs())
		if slices.ContainsFunc(names, func(name string) bool { return p.shares(name) || slices.Contains(needs, name) }) {
			t.Doubt = &state.Doubt{Altered: altered}
			e.saveTask(t)
		}
	}
}

// FilesFor returns what a run of the task finds in the project's directory, as it
// should be, and the further inputs that the account's preferences give it.
func (t *Task) FilesFor() (files []wire.File, inputs []wire.FileRef) {
	p := t.project
	for name := range t.needs() {
		if f := p.files[name]; f != nil && (f.Verified || !f.Signed) {
			files = append(files, f.File.File)
		}
	}
	for i, ref := range slices.Concat(p.UserFiles, p.ProjectFiles) {
		if f := p.files[ref.Name]; f != nil && f.here() {
			if files = append(files, f.File.File); i < len(p.UserFiles) {
				inputs = append(inputs, ref)
			}
		}
	}
	return files, inputs
}

// lostInput ends the tasks that wait for a file which cannot be had. A program's
// loss is its version's fault. An input's is only its own, unless it keeps happening.
func (e *Engine) lostInput(f *File, waiting []*Task, why string, now float64) {
	p := f.project
	p.LostFiles++
	e.saveProject(p)
	for _, t := range waiting {
		if t.Stage != state.Received || !slices.Contains(slices.Collect(t.needs()), f.Name) {
			continue
		}
		e.abort(t, wire.DownloadFailed, boinc.ExitDownloadFailed, why, now)
		if f.Signed {
			e.closeWay(t, why, hour, now)
		} else if p.LostFiles >= lostInARow {
			e.closeWay(t, fmt.Sprintf("%d inputs in a row could not be had, the last as %s", p.LostFiles, why), hour, now)
		}
	}
}

const lostInARow = 3
