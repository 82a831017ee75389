package web

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/sys/activity"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// OfAgent returns the source for a running agent.
func OfAgent(a api.Agent) Source {
	return func(ctx context.Context) (*Overview, error) {
		s, err := a.Snapshot(ctx)
		if err != nil {
			return nil, err
		}
		past, err := a.History(ctx, api.History{Since: s.Now - activity.Day})
		if err != nil {
			return nil, err
		}
		return RunOverview(s, past.Runs), nil
	}
}

// NoProjectWords says why nothing computes.
const NoProjectWords = "No project is attached. Start with `fetchagent attach URL`."

// RunOverview describes the agent, and why each device is not at work.
func RunOverview(s *api.Snapshot, runs []api.Run) *Overview {
	v := &Overview{Command: "run", Time: int64(s.Now), Notice: output.OrNull(s.Limits.Notice(s.Now)), Findings: slices.Clone(s.Findings)}
	if len(s.Projects) == 0 {
		v.Notice = new(NoProjectWords)
	}
	v.Devices = output.List(s.Host.Devices, func(d probe.Device) DeviceOverview { return CardOverview(&d) })
	v.Devices = append(v.Devices, CPUOverview(s.Host.System.CPUModel, s.Devices[len(v.Devices)].Count, int64(s.Host.System.Memory)))
	titles := map[string]string{}
	v.Projects = output.List(s.Projects, func(p api.Project) ProjectOverview {
		titles[p.URL] = p.Title()
		return projectOverview(&p, s.Now)
	})
	for i := range s.Tasks {
		v.addTask(&s.Tasks[i], titles[s.Tasks[i].Project])
	}
	for i := range v.Devices {
		if d := &v.Devices[i]; d.State != DeviceWorking {
			d.State, d.Why = explain(s, &s.Devices[i], d.Why)
		}
	}

	stretches := stretches(s, runs)
	v.Window = activity.WindowFor(stretches, s.Now)
	for _, run := range runs {
		for _, id := range orCPU(run.Cards) {
			if run.Outcome == api.RunFailed {
				v.Failed(id, run.End)
			}
		}
	}
	return v.Finish(stretches, s.Totals)
}

func projectOverview(p *api.Project, now float64) ProjectOverview {
	v := ProjectOverview{URL: p.URL, Name: p.Title(), Tasks: p.Tasks, Notes: ProjectNotes(p.Paused, p.NoNewWork, p.NextRequest-now)}
	if len(p.NoWorkFor) > 0 {
		v.Notes = append(v.Notes, "no work for "+words.And(output.List(p.NoWorkFor, words.Resource)))
	}
	if p.Detaching {
		v.Notes = append(v.Notes, "detaching")
	}
	if p.Last != nil {
		x := *p.Last // copied, as Finish edits its text
		x.Messages, x.Asked, x.Came = slices.Clone(x.Messages), slices.Clone(x.Asked), slices.Clone(x.Came)
		if v.Last = &x; x.Error != nil {
			x.Error = new(*x.Error)
		}
	}
	return v
}

func orCPU(cards []string) []string {
	if len(cards) == 0 {
		return []string{activity.CPU}
	}
	return cards
}

var (
	obstacleWords = map[api.Obstacle]string{
		api.ProjectPaused: "the project of its tasks is paused",
		api.AtLimit:       "its tasks wait under a max_concurrent of app_config.xml",
		api.NoMemory:      "its tasks wait for memory",
		api.NoCPU:         "its tasks wait for CPUs that GPU tasks are using",
		api.NoCard:        "its tasks need more cards than are free",
	}
	waitWords = map[api.TaskState]string{
		api.TaskReceived:  "its tasks wait for their files",
		api.TaskPostponed: "its tasks have asked to be run later",
		api.TaskNoCard:    "its tasks need a further card, which is not there",
	}
)

func (v *Overview) addTask(t *api.Task, project string) {
	devices := t.Cards
	if t.Running != nil {
		devices = orCPU(t.Running.Cards)
	} else if t.Resource == wire.CPU {
		devices = orCPU(nil)
	}
	left, why := math.Round(t.Remaining), cmp.Or(waitWords[t.State], obstacleWords[t.Obstacle])
	if t.Obstacle == api.ProjectPaused {
		why = obstacleWords[t.Obstacle] // which stops its downloads too
	}
	for _, id := range devices {
		switch d := v.device(id); {
		case d == nil: // it has gone from under its task
		case t.Running != nil:
			d.State, d.Why = DeviceWorking, []string{}
			d.Running = append(d.Running, RunningTask{t.Name, project, words.Version(t.Version), t.Fraction, new(left)})
		case t.Queued():
			d.Queued, d.QueuedSeconds = d.Queued+1, d.QueuedSeconds+left
			if d.State != DeviceWorking && why != "" && !slices.Contains(d.Why, why) {
				d.Why = append(d.Why, why)
			}
		}
	}
}

// explain says why a device has no task, given what its queued tasks wait for.
func explain(s *api.Snapshot, d *api.Device, waits []string) (DeviceState, []string) {
	switch card := s.Host.Device(d.ID); {
	case card != nil && !card.Usable():
		cause, _ := card.WhyUnusable()
		return DeviceUnused, []string{cause}
	case d.Ignored:
		return DeviceUnused, []string{"cc_config.xml has it ignored"}
	case d.Paused:
		return DevicePaused, []string{"you have paused it; `fetchagent resume --card " + d.ID + "` goes on"}
	case card != nil && s.Modes[api.GPUs].Mode == api.Never:
		return DevicePaused, []string{"you have paused all GPUs; `fetchagent resume --gpus` goes on"}
	case d.Hold.Reason != "":
		return DevicePaused, []string{"it does no work " + d.Hold.Words(s.Now)}
	case s.Rest != "":
		return DevicePaused, []string{}
	case len(waits) > 0:
		return DeviceIdle, waits
	case s.Asking != "":
		return DeviceIdle, []string{"a request is under way"}
	case s.Offline:
		return DeviceIdle, []string{"no work can be fetched, as the network may not be used " + s.Limits.Network.Words(s.Now)}
	}
	basis := s.Plan.Basis
	basis.Now = s.Now // so that waits count down
	for _, a := range s.Plan.Asks {
		if a.Resource == d.Resource && (a.Class == fetch.None || hasCard(&basis, a.Cards, d.ID)) {
			p := &basis.Projects[a.Project]
			waits = append(waits, cmp.Or(p.Name, p.URL)+": "+words.Reason(&basis, a))
		}
	}
	return DeviceIdle, waits
}

func hasCard(s *fetch.Snapshot, cards fetch.CardSet, card string) bool {
	i := slices.IndexFunc(s.Cards, func(c fetch.Card) bool { return c.ID == card })
	return i >= 0 && cards.Has(i)
}

func stretches(s *api.Snapshot, runs []api.Run) (all []activity.Stretch) {
	oldest := s.Began
	add := func(cards []string, cpus, start, end float64) {
		load := 1.0
		if len(cards) == 0 {
			load = cmp.Or(cpus, 1)
		}
		for _, id := range orCPU(cards) {
			all = append(all, activity.Stretch{Device: id, Start: start, End: end, Load: load})
		}
		oldest = min(oldest, start)
	}
	for _, run := range runs {
		if run.End <= s.Now { // a later one is running in the snapshot
			add(run.Cards, run.CPUs, run.Start, run.End)
		}
	}
	for i := range s.Tasks {
		if r := s.Tasks[i].Running; r != nil {
			add(r.Cards, r.CPUs, r.Since, s.Now)
		}
	}
	// Every run is recorded, so since the oldest a device without one had no task.
	for _, d := range s.Devices {
		all = append(all, activity.Stretch{Device: d.ID, Start: oldest, End: s.Now})
	}
	return all
}
