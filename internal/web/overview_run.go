package web

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/sys/activity"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
)

// OfAgent returns the source for a running agent. See [Overview.Flags].
func OfAgent(a api.Agent, flags string) Source {
	return func(ctx context.Context) (*Overview, error) {
		s, err := a.Snapshot(ctx)
		if err != nil {
			return nil, err
		}
		past, err := a.History(ctx, api.History{Since: s.Now - activity.Day})
		if err != nil {
			return nil, err
		}
		v := RunOverview(s, past.Runs)
		v.Flags = flags
		return v, nil
	}
}

// NoProjectWords says why nothing computes.
const NoProjectWords = "No project is attached. Start with `fetchagent attach URL`."

// RunOverview describes the agent.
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
		if t := &s.Tasks[i]; t.Running != nil {
			v.addRunning(t, titles[t.Project])
		}
	}
	queues := s.Queues()
	for i, d := range s.Devices {
		v.Devices[i].Standing, v.Devices[i].Queue = d.Standing, queues[d.ID]
		if d.ID != activity.CPU { // copied, as Finish edits its text
			v.Devices[i].Sharing = &api.Sharing{Auto: d.Sharing.Auto, Tuning: slices.Clone(d.Sharing.Tuning), AppLimits: slices.Clone(d.Sharing.AppLimits)}
			v.Devices[i].Live = new(d.Live.Clone())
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

func (v *Overview) addRunning(t *api.Task, project string) {
	for _, id := range t.Devices() {
		if d := v.device(id); d != nil { // or it has gone from under its task
			d.Running = append(d.Running, RunningTask{t.Name, project, words.Version(t.Version), t.Fraction, new(math.Round(t.Remaining))})
		}
	}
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
