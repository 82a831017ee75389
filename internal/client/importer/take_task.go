package importer

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
	"github.com/fetchagent/fetchagent/internal/client/runner"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/datadir"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func (p *projectIn) takeTask(r *datadir.Result, sent *wire.Task) error {
	p.serial++
	usage := sent.Usage()
	t := &state.Task{
		TaskID: state.TaskID{Project: p.ours.URL}, Serial: p.serial, Stage: state.Ready, Deadline: r.Deadline + p.ours.Skew,
		Version: sent.Version.VersionID, Usage: fetch.UsageOf(usage), GPURAM: sent.Version.GPURAM, Memory: sent.Workunit.MemoryBound,
		FLOP: sent.Workunit.FLOP, FLOPS: cmp.Or(usage.FLOPS, 1e9*max(usage.CPUs+10*usage.GPUs(), 1)),
		Anonymous: p.anonymous, Carrier: sent.Carries(), Inputs: names(sent.Workunit.Inputs), Outputs: names(r.Outputs),
	}
	if usage.GPUs() > 0 {
		t.Description = p.fetchedFor(usage.Resource())
	} else if sent.App.NonCPUIntensive || p.ours.NonCPUIntensive {
		t.Usage.CPUs = 0
	}
	changes := &p.order.Changes
	changes.Tasks = append(changes.Tasks, t)
	refusal := runner.Check(sent)
	// Without these two the stock client would drop it, and say nothing to the project.
	described := sent.Workunit.Name != "" && (t.Carrier || len(sent.Version.Files) > 0)
	if sent.Damage = nil; described {
		changes.Specs = append(changes.Specs, state.Spec{Serial: t.Serial, Project: t.Project, Task: sent})
	}
	if r.ReadyToReport || r.State >= stock.ComputeError || t.Carrier && len(t.Outputs) > 0 {
		return p.takeEnd(t, r)
	}
	p.task(t, r)
	if !described {
		t.Stage, t.Inputs, t.Outputs = state.Done, nil, nil
		t.End = &state.End{At: t.ReceivedAt, State: wire.ComputeError, ExitStatus: boinc.ExitCannotStart, Message: fmt.Sprint("the stock client's record of it is incomplete: ", refusal)}
		p.evidence.incomplete = append(p.evidence.incomplete, t)
		return nil
	}
	if t.Carrier {
		t.Stage = state.Received
		return nil
	}
	p.await(t, sent, refusal)
	return p.takeSlot(t, r, sent)
}

// fetchedFor describes the cards that the stock client asked for work with, less what changes with drivers and load.
func (p *projectIn) fetchedFor(r wire.Resource) *coproc.Description {
	d := coproc.Describe(r, p.contents.Coprocs.Of(r))
	if d.CUDA {
		return &coproc.Description{Resource: r, Memory: d.Memory, ComputeCapability: d.ComputeCapability}
	}
	d.UsableMemory, d.DriverVersion, d.CALVersion, d.OpenCLRevision = 0, 0, 0, 0
	return &d
}

// await has a task wait for the files that it lacks. One that the agent cannot run waits for export.
func (p *projectIn) await(t *state.Task, sent *wire.Task, refusal error) {
	for _, name := range slices.Concat(p.version(&sent.Version).Files, t.Inputs) {
		switch f := p.records[name]; {
		case f == nil:
		case f.Signed && f.Signature == "":
			refusal = cmp.Or(refusal, errors.New("its program is not signed"))
		case f.State == state.Wanted:
			t.Stage = state.Received
		}
	}
	if refusal == nil {
		return
	}
	if !t.Paused {
		t.Paused, p.kept.Held = true, append(p.kept.Held, t.TaskID)
	}
	p.evidence.unrunnable = append(p.evidence.unrunnable, unrunnable{t, refusal.Error()})
}

func (p *projectIn) takeSlot(t *state.Task, r *datadir.Result, sent *wire.Task) error {
	a := r.Active
	if a == nil || !p.stock.Has(datadir.SlotDir(a.Slot)) {
		return nil
	}
	from := datadir.SlotDir(a.Slot)
	t.Started, t.Elapsed, t.CPUSeconds, t.Fraction = true, cmp.Or(a.Elapsed, a.CPUSeconds), a.CPUSeconds, a.Fraction
	carried := runner.Carried{PeakMemory: a.Memory}
	carried.Checkpoint = runner.Progress{Times: runner.Times{CPUSeconds: a.CPUSeconds, ElapsedSeconds: t.Elapsed}, FractionDone: a.Fraction}
	for _, name := range t.Outputs {
		if f := p.files[name]; f != nil && f.Uploaded {
			carried.Sent = append(carried.Sent, p.record(f, state.Sent).File)
		}
	}
	deed, content := store.Owner{Project: t.Project, Task: t.Name}.Deed()
	more := map[string][]byte{deed: content}
	has := func(name string) bool { return p.stock.Has(filepath.Join(from, name)) }
	// An application may delete its copies, but a client that was killed may not have made them all.
	if t.Elapsed > 0 && has(appipc.InitDataFile) || runner.Furnished(sent, has) {
		name, content, err := carried.Record()
		if err != nil {
			return err
		}
		more[name] = content
	}
	p.carriage = append(p.carriage, carriage{from: from, to: p.slotFor(a.Slot), skip: clientsOwn, more: more})
	return nil
}

func (p *projectIn) takeEnd(t *state.Task, r *datadir.Result) (err error) {
	end := &state.End{State: wire.ResultState(r.State)}
	t.End, t.Stage, t.Started = end, state.Done, true
	p.task(t, r)
	end.Message, end.Stderr = r.Said()
	if !slices.Contains([]stock.TaskState{stock.ComputeError, stock.Aborted, stock.UploadFailed}, r.State) {
		if end.State, t.Fraction = wire.Uploaded, 1; !r.ReadyToReport && r.State != stock.Uploaded {
			t.Stage = state.Uploading
		}
	}
	end.At = cmp.Or(end.At, t.ReceivedAt)
	for _, ref := range r.Outputs {
		switch f := p.files[ref.Name]; {
		case f == nil || !filepath.IsLocal(f.Name):
		case f.Uploaded:
			if end.Outputs = append(end.Outputs, f.File); f.Status == datadir.Present || t.Stage == state.Uploading {
				p.record(f, state.Sent)
			}
		case t.Stage == state.Uploading && len(f.UploadURLs) > 0 && (f.Status == datadir.Present || !ref.Optional):
			// One that has gone missing is found so when its turn comes, and is computed again.
			if f.MD5 == "" && p.stock.Has(p.path(f.Name)) {
				f.MD5, err = p.sum(f.Name)
			}
			end.Outputs = append(end.Outputs, p.record(f, state.Unsent).File)
		case f.Status == datadir.Present:
			p.record(f, state.Present)
		}
	}
	return err
}
