package sim

import (
	"cmp"
	"math"
	"slices"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// job is a task as it really is.
type job struct {
	task    *engine.Task
	site    *site
	version int // index into the site's versions
	// size and done are in operations. done counts up to since while it runs.
	size, done float64
	reportedAt float64
	waiting    bool
	crashed    bool

	// Of its latest run:
	run          int // counts starts and halts, which tells the end of a halted run from the real one
	since, flops float64
	usage        fetch.Usage
	on           []int // cards
	unfit        bool
	checkpointed bool
}

func (w *World) receive(s *site, t *engine.Task) {
	j := &job{task: t, site: s, version: s.version(t.Version), reportedAt: never}
	w.jobs = append(w.jobs, j)
	if t.End == nil {
		app := s.versions[j.version].app
		j.size = w.trueSize(s.index, app, s.apps[app].received, t.FLOP)
		s.apps[app].received++
		j.setWaiting(true)
	}
}

func (j *job) setWaiting(waiting bool) {
	switch {
	case waiting && !j.waiting:
		j.site.waiting[j.version]++
	case !waiting && j.waiting:
		j.site.waiting[j.version]--
	}
	j.waiting = waiting
}

func (j *job) portion() float64 { return min(j.usage.GPUs, 1) }

// start runs a task where the engine has put it, and finds out whether it can run there.
func (w *World) start(j *job) {
	abilities := j.site.versions[j.version].on
	j.usage = fetch.UsageOf(j.task.Occupies(""))
	j.since, j.flops, j.on, j.unfit, j.checkpointed = w.now, abilities[cpus].flops, j.on[:0], false, false
	for _, card := range j.task.Cards() {
		d := 1 + slices.IndexFunc(w.devices[1:], func(c *probe.Device) bool { return c.ID == card.ID })
		j.on, j.flops = append(j.on, d), j.flops+abilities[d].flops*j.portion()
		shared := w.loads[d].memory > 0
		j.unfit = j.unfit || !abilities[d].runs || shared && !fitsBoard(w.loads[d].memory+j.task.GPURAM, card)
	}
	if w.Fate != nil {
		flops, crashes := w.Fate(j.task)
		j.size, j.flops, j.unfit = j.task.FLOP, flops, j.unfit || crashes
	}
	seconds := (j.size - j.done) / j.flops
	if j.unfit {
		w.counts.UnfitStarts++
		seconds, j.flops = cmp.Or(w.FailureSeconds, failureSeconds), 0
	}
	j.setWaiting(false)
	w.running = append(w.running, j)
	w.occupy(j, 1)
	j.run++
	run := j.run
	w.after(seconds, func() {
		if j.run == run {
			w.finish(j)
		}
	})
}

func (j *job) doneAt(now float64) float64 { return min(j.done+j.flops*(now-j.since), j.size) }

// halt takes a task off its devices, if it is on any. It keeps its progress.
func (w *World) halt(j *job) {
	if i := slices.Index(w.running, j); i >= 0 {
		w.running = slices.Delete(w.running, i, i+1)
		w.occupy(j, -1)
		j.done = j.doneAt(w.now)
		j.run++
		j.setWaiting(true)
	}
}

func (w *World) finish(j *job) {
	w.halt(j)
	j.setWaiting(false)
	exit := engine.Exit{Outcome: state.Finished, End: state.End{Outputs: []wire.File{{Name: j.task.Name, UploadURLs: uploadURLs}}}}
	if j.crashed = j.unfit; j.crashed {
		exit = engine.Exit{Outcome: state.Failed, End: state.End{ExitStatus: 1, Message: "the card cannot run it"}}
	} else {
		j.done = j.size
	}
	if stock := w.config.Policy == fetch.Stock; stock && j.crashed {
		w.backOffAsStock(j.task.Owner())
	} else if stock && !j.site.down {
		exit.Outputs = nil // it looks for work only seconds later, when a small upload is done
	}
	w.Engine.Exited(j.task, exit, w.Clock())
}

// uploadURLs give each task something to upload, which an outage then holds up.
var uploadURLs = []string{"simulated"}

func (w *World) reportProgress() {
	w.progressAt = w.now + progressSeconds
	for _, j := range w.running {
		// Only the first checkpoint changes what the engine does.
		first := !j.checkpointed && !j.unfit && w.now-j.since >= progressSeconds
		j.checkpointed = j.checkpointed || first
		w.Engine.Progressed(j.task, engine.Progress{Fraction: j.doneAt(w.now) / j.size, Checkpointed: first}, w.Clock())
	}
}

// Result judges every task. One that is still held counts for the work done on
// it, unless it has missed its deadline or could no longer meet it.
func (w *World) Result() Result {
	r := Result{Counts: w.counts, Devices: w.tracks(), ProjectFLOP: make([]float64, len(w.sites))}
	for _, j := range w.running {
		j.done, j.since = j.doneAt(w.now), w.now
	}
	for _, j := range w.jobs[1:] {
		deadline, end := j.task.Deadline-Epoch, j.task.End
		switch {
		case j.crashed:
			r.Failed++
		case min(j.reportedAt, w.now) > deadline:
			r.Late++
		case end != nil && end.State != wire.Uploaded:
			r.Failed++
		case j.flops > 0 && (end != nil || w.now+(j.size-j.done)/j.flops <= deadline):
			r.ProjectFLOP[j.site.index] += j.done
			r.UsefulFLOP += j.done
			if j.reportedAt < never {
				r.Finished++
			}
		}
	}
	for _, s := range w.sites {
		r.Expired += s.expired(w.Clock())
	}
	r.ShareDistance = w.shareDistance(&r)
	return r
}

func (w *World) shareDistance(r *Result) (distance float64) {
	shares := 0.0
	for _, p := range w.Projects {
		shares += p.Share
	}
	if shares == 0 || r.UsefulFLOP == 0 {
		return 0
	}
	for i, p := range w.Projects {
		distance += math.Abs(r.ProjectFLOP[i]/r.UsefulFLOP-p.Share/shares) / 2
	}
	return distance
}
