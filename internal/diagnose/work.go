package diagnose

import (
	"slices"

	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/sys/activity"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Started is a task that the client says is computing.
type Started struct {
	*guirpc.Task
	Project *stock.Project
	// Held is nil until the state file has the task.
	Held *stock.Task
}

// Work is what a card, or the CPU, has to do.
type Work struct {
	Running []Started
	activity.Queue
}

// Work returns that of each card, and under nil that of the CPU.
func (d *Diagnosis) Work() map[*Card]*Work {
	work := map[*Card]*Work{nil: {}}
	for _, c := range d.Cards {
		work[c] = &Work{}
	}
	running := d.addRunning(work)
	var waiting []activity.Waiting
	for _, p := range d.Dir.Projects {
		for i := range p.Tasks {
			t := &p.Tasks[i]
			if t.Computed() || running[t] {
				continue
			}
			usage := t.Usage()
			waiting = append(waiting, activity.Waiting{Devices: d.takers(p, t.App, usage.Resource()), Seconds: p.Remaining(t)})
		}
	}
	queues := activity.Deal(waiting, func(string) bool { return false })
	work[nil].Queue = queues[activity.CPU]
	for _, c := range d.Cards {
		work[c].Queue = queues[c.ID]
	}
	return work
}

// takers returns the IDs of the devices on which the client may start an app's tasks.
func (d *Diagnosis) takers(p *stock.Project, app string, r wire.Resource) (ids []string) {
	if r == wire.CPU {
		return []string{activity.CPU}
	}
	for _, c := range d.Cards {
		if c.Resource() == r && c.Unused == "" &&
			!slices.ContainsFunc(c.Uses, func(u Use) bool { return u.Project == p && u.App == app && u.Reason == Excluded }) {
			ids = append(ids, c.ID)
		}
	}
	return ids
}

func (d *Diagnosis) addRunning(work map[*Card]*Work) map[*stock.Task]bool {
	running := map[*stock.Task]bool{}
	if d.Live == nil {
		return running
	}
	for i := range d.Live.Active {
		s := Started{Task: &d.Live.Active[i], Project: d.Dir.Project(d.Live.Active[i].Project)}
		// A task that is suspended with all the others still counts as scheduled.
		cards, halt := []*Card{nil}, d.Live.Status.Tasks
		if gpuType, _, numbers := s.GPUs(); gpuType != "" {
			cards, halt = d.cardsNumbered(gpuType, numbers), d.Suspension()
		}
		if !s.Running() || s.Project == nil || halt != 0 && halt != guirpc.Throttled {
			continue
		}
		if at := slices.IndexFunc(s.Project.Tasks, func(t stock.Task) bool { return t.Name == s.Name }); at >= 0 {
			s.Held = &s.Project.Tasks[at]
			running[s.Held] = true
		}
		for _, c := range cards {
			work[c].Running = append(work[c].Running, s)
		}
	}
	return running
}
