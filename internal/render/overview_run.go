package render

import (
	"cmp"
	"math"
	"slices"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/sys/activity"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Records is what an agent knows and its engine does not.
type Records struct {
	Began  float64                   // when it began to run
	Runs   []state.Run               // of the last day at least
	Last   map[string]*state.Summary // by URL
	Totals activity.Totals
	// Keys are to be kept out of the overview.
	Keys []wire.Secret
}

// RunOverview describes a running agent.
func RunOverview(e *engine.Engine, r Records, now float64) *Overview {
	host := e.Host()
	v := &Overview{Command: "run", Time: int64(now), Notice: output.OrNull(restWords[e.Resting(now)]), Findings: statusFindings(e, r.Last, now)}
	if len(e.Projects()) == 0 {
		v.Notice = new(noProjectWords)
	}
	v.Devices = output.List(host.Devices, func(d probe.Device) DeviceOverview { return cardOverview(&d) })
	v.Devices = append(v.Devices, cpuOverview(host.System.CPUModel, e.CPUs(), int64(host.System.Memory)))
	for _, t := range e.Tasks() {
		v.addTask(e, t, now)
	}
	v.explainDevices(e, now)
	v.Projects = output.List(e.Projects(), func(p *engine.Project) ProjectOverview {
		notes := projectNotes(p.Paused, p.NoNewWork, p.NextRequest()-now)
		if len(p.NoWorkFor) > 0 {
			notes = append(notes, "no work for "+words.And(output.List(p.NoWorkFor, words.Resource)))
		}
		if p.Detaching {
			notes = append(notes, "detaching")
		}
		return ProjectOverview{URL: p.URL, Name: cmp.Or(p.Name, p.URL), Tasks: p.Held(), Notes: notes, Last: exchangeOverview(r.Last[p.URL])}
	})

	stretches := v.runStretches(e, r, now)
	v.Window = activity.WindowFor(stretches, now)
	for _, run := range r.Runs {
		for _, id := range orCPU(run.Cards) {
			if run.Outcome == state.Failed {
				v.failed(id, run.End)
			}
		}
	}
	return v.finish(stretches, r.Totals, r.Keys)
}

func orCPU(cards []string) []string {
	if len(cards) == 0 {
		return []string{activity.CPU}
	}
	return cards
}

func cardIDs(cards []*probe.Device) []string {
	return output.List(cards, func(d *probe.Device) string { return d.ID })
}

func (v *Overview) addTask(e *engine.Engine, t *engine.Task, now float64) {
	if t.Stage != state.Received && t.Stage != state.Ready {
		return
	}
	devices := []string{activity.CPU}
	if t.Running() {
		devices = orCPU(cardIDs(t.Cards()))
	} else if t.Usage.Resource != wire.CPU {
		devices = cardIDs(e.Candidates(t))
	}
	left := math.Round(t.Remaining(now))
	for _, id := range devices {
		switch d := v.device(id); {
		case d == nil: // it has gone from under its task
		case t.Running():
			d.State = DeviceWorking
			d.Running = append(d.Running, RunningTask{t.Name, cmp.Or(t.Owner().Name, t.Project), words.Version(t.Version), t.Fraction, new(left)})
		default:
			d.Queued, d.QueuedSeconds = d.Queued+1, d.QueuedSeconds+left
		}
	}
}

// explainDevices says of each device without a task why it has none.
func (v *Overview) explainDevices(e *engine.Engine, now float64) {
	var starved []*DeviceOverview
	host, used := e.Host(), cardIDs(e.Cards())
	for i := range v.Devices {
		d := &v.Devices[i]
		switch card := host.Device(d.ID); {
		case d.State == DeviceWorking:
		case card != nil && !card.Usable():
			cause, _ := card.WhyUnusable()
			d.State, d.Why = DeviceUnused, []string{cause}
		case card != nil && !slices.Contains(used, d.ID):
			d.State, d.Why = DeviceUnused, []string{"cc_config.xml has it ignored"}
		case e.Settings().Cards[d.ID].Paused:
			d.State, d.Why = DevicePaused, []string{"you have paused it; `fetchagent resume --card " + d.ID + "` goes on"}
		case e.Resting(now) != "":
			d.State = DevicePaused
		case d.Queued > 0:
			d.Why = []string{"its tasks wait for their files, for a free CPU or for memory"}
		case e.Call() != nil:
			d.Why = []string{"a request is under way"}
		default:
			starved = append(starved, d)
		}
	}
	if len(starved) == 0 || len(e.Projects()) == 0 {
		return
	}
	s, decision := e.Plan(nil, fetch.Named, now)
	for _, a := range decision.Asks {
		ask := plannedAsk(s, a)
		for _, d := range starved {
			if d.Resource == a.Resource && slices.Contains(orCPU(ask.Devices), d.ID) {
				d.Why = append(d.Why, plannedProject(&s.Projects[a.Project])+": "+ask.Reason)
			}
		}
	}
}

func (v *Overview) runStretches(e *engine.Engine, r Records, now float64) (stretches []activity.Stretch) {
	oldest := r.Began
	add := func(cards []string, cpus, start, end float64) {
		load := 1.0
		if len(cards) == 0 {
			load = cmp.Or(cpus, 1)
		}
		for _, id := range orCPU(cards) {
			stretches = append(stretches, activity.Stretch{Device: id, Start: start, End: end, Load: load})
		}
		oldest = min(oldest, start)
	}
	for _, run := range r.Runs {
		add(run.Cards, run.CPUs, run.Start, run.End)
	}
	for _, t := range e.Running() {
		add(cardIDs(t.Cards()), t.Occupies("").CPUs, t.StartedAt(), now)
	}
	// Every run is recorded, so since the oldest a device without one had no task.
	for _, d := range v.Devices {
		stretches = append(stretches, activity.Stretch{Device: d.ID, Start: oldest, End: now})
	}
	return stretches
}
