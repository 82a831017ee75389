package diagnose

import (
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/telemetry"
	"github.com/fetchagent/fetchagent/probe"
)

// Roster is as much of a client as it takes to say which of our cards its tasks were given. It keeps no part of the state file.
type Roster struct {
	bare telemetry.Scene
	// cards has only those, and each only with what [Diagnosis.cardsNumbered] reads.
	cards Diagnosis
	// doubtful has the IDs of the cards that were paired with ours by their order alone.
	doubtful []string
	started  map[[2]string]telemetry.Task // by project and name
}

// RosterOf returns nil unless the evidence has a probe of this machine.
func RosterOf(e *Evidence) *Roster {
	if e.Probed == nil || !e.Local {
		return nil
	}
	d := &Diagnosis{Evidence: e}
	d.readClientConfig()
	d.findCards()
	prefs := &e.Dir.Preferences.Stock
	r := &Roster{bare: telemetry.Scene{Host: *e.Probed, Throttled: min(prefs.CPUUsageLimitPct, prefs.IdleCPUUsagePct) < 100}, started: map[[2]string]telemetry.Task{}}
	r.bare.AllowedCPUs = prefs.UsableCPUs(e.Dir.Host.CPUs, true)
	for _, c := range d.Cards {
		ours := e.Probed.Device(c.ID)
		if ours == nil || c.Gone || slices.ContainsFunc(d.Doubles, func(double Double) bool { return double.Card == c }) {
			continue
		}
		if c.Unused != "" {
			r.bare.Resting = append(r.bare.Resting, ours.ID)
		}
		r.cards.Cards = append(r.cards.Cards, &Card{Device: &probe.Device{ID: ours.ID, Vendor: ours.Vendor, StockNumber: c.StockNumber}, Unused: c.Unused})
		if !slices.ContainsFunc(e.Seen.Devices, func(seen probe.Device) bool { return samePlace(&seen, ours) }) {
			r.doubtful = append(r.doubtful, ours.ID)
		}
	}
	if e.Live != nil {
		for _, t := range e.Live.Active {
			r.learn(e.Dir.Project(t.Project), t.Name)
		}
	}
	return r
}

func (r *Roster) learn(p *stock.Project, name string) {
	if p == nil {
		return
	}
	if i := slices.IndexFunc(p.Tasks, func(t stock.Task) bool { return t.Name == name }); i >= 0 {
		known := telemetry.Task{App: strings.Clone(p.Tasks[i].App)}
		if v := p.Tasks[i].Version; v != nil {
			known.Need = v.GPURAM
		}
		r.started[[2]string{strings.Clone(p.URL), strings.Clone(name)}] = known
	}
}

// Scene takes the client's active tasks. One whose card is not known is there with none, so that its memory is not called another program's.
func (r *Roster) Scene(active []guirpc.Task) telemetry.Scene {
	s := r.bare
	for _, t := range active {
		gpuType, _, numbers := t.GPUs()
		if gpuType == "" || t.Active == nil || t.Active.PID <= 0 || t.Active.State == 0 {
			continue
		}
		task := r.started[[2]string{t.Project, t.Name}]
		task.Project, task.Name, task.PID, task.Elapsed = t.Project, t.Name, t.Active.PID, t.Active.Elapsed
		task.Still = !t.Running() || t.Active.State != guirpc.Executing
		for _, c := range r.cards.cardsNumbered(gpuType, numbers) {
			task.Cards, task.Doubtful = append(task.Cards, c.ID), slices.Contains(r.doubtful, c.ID)
		}
		s.Tasks = append(s.Tasks, task)
	}
	return s
}
