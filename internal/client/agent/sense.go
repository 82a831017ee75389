package agent

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/internal/sys/session"

	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/limits"
	"github.com/fetchagent/fetchagent/internal/sys/display"
	"github.com/fetchagent/fetchagent/internal/sys/input"
	"github.com/fetchagent/fetchagent/internal/sys/power"
	"github.com/fetchagent/fetchagent/internal/sys/procs"
)

// Sensors tell how the machine is used. One that is nil tells nothing, and so holds nothing back.
type Sensors struct {
	OnBattery func() bool
	Input     func(ctx context.Context, now time.Time, ignoredTerminals []string) input.Reading
	// Load returns other programs' part of the CPU time since its last call.
	Load     func() (float64, error)
	Programs func(names []string) ([]string, error)
	Displays func() map[string]bool
	Session  *session.Watcher
	// Period is the time between readings of input, and a part of that between the others; 0 is [sensePeriod].
	Period time.Duration
}

// MachineSensors returns this machine's, with its cards under sysroot if that is not "".
func MachineSensors(sysroot string) Sensors {
	sys := os.DirFS(filepath.Join(cmp.Or(sysroot, "/"), "sys"))
	return Sensors{
		OnBattery: power.OnBattery, Input: input.Machine().Read, Load: procs.MachineLoad(), Programs: procs.MachineRuns,
		Displays: func() map[string]bool { return display.Cards(sys) },
	}
}

const (
	sensePeriod = 2500 * time.Millisecond
	// The others are read once in so many periods.
	programsEvery, loadEvery, batteryEvery, displaysEvery = 2, 4, 4, 24
)

// senses is what has been read. It belongs to one goroutine.
type senses struct {
	Sensors
	limits.Readings
	// round counts periods, and taken is that of the last reading. One between periods takes only what is newly needed.
	round, taken int
	needed       limits.Needs
	// A hold outlasts its cause by one reading, so that a lull does not start every task.
	programs []string
	load     float64

	inputDoubt           string
	programsErr, loadErr error
}

// take reads what is needed and due, or has only now come to be needed.
func (s *senses) take(ctx context.Context, n limits.Needs, ignoredTerminals []string, now float64) {
	was := s.needed
	due := func(every int, before bool) bool { return !before || s.round != s.taken && s.round%every == 0 }
	if !n.Battery || s.Sensors.OnBattery == nil {
		s.Readings.OnBattery = false
	} else if due(batteryEvery, was.Battery) {
		s.Readings.OnBattery = s.Sensors.OnBattery()
	}
	if s.Session != nil {
		state := s.Session.Read()
		s.Remote, s.Sleeping = state.Remote, state.Sleeping
	}
	if n.Displays && s.Sensors.Displays != nil && due(displaysEvery, was.Displays) {
		s.Readings.Displays = s.Sensors.Displays()
	}
	if s.inputDoubt = ""; n.Input && s.Input != nil {
		r := s.Input(ctx, time.Now(), ignoredTerminals)
		if s.LastInput, s.inputDoubt = 0, r.Doubt; r.Known {
			s.LastInput = now - r.Idle.Seconds()
		}
	}
	if len(n.Programs) == 0 || s.Sensors.Programs == nil {
		s.Readings.Programs, s.programs, s.programsErr = nil, nil, nil
	} else if due(programsEvery, slices.Equal(was.Programs, n.Programs)) {
		last := s.programs
		s.programs, s.programsErr = s.Sensors.Programs(n.Programs)
		s.Readings.Programs = slices.Concat(last, s.programs)
	}
	switch {
	case !n.Load || s.Sensors.Load == nil:
		s.Readings.Load, s.load, s.loadErr = 0, 0, nil
	case !was.Load:
		_, s.loadErr = s.Sensors.Load() // it begins the first span
		s.round = 0
	case due(loadEvery, true):
		last := s.load
		s.load, s.loadErr = s.Sensors.Load()
		s.Readings.Load = max(last, s.load)
	}
	s.needed, s.taken = n, s.round
}

func (s *senses) unsensed() (all []api.Unsensed) {
	if s.inputDoubt != "" {
		all = append(all, api.Unsensed{What: api.SensedInput, Why: s.inputDoubt})
	}
	if s.programsErr != nil {
		all = append(all, api.Unsensed{What: api.SensedPrograms, Why: s.programsErr.Error()})
	}
	if s.loadErr != nil {
		all = append(all, api.Unsensed{What: api.SensedLoad, Why: s.loadErr.Error()})
	}
	return all
}

// sense gives the engine new readings, and reports whether to go on taking them.
func (a *Agent) sense(ctx context.Context, s *senses) (again bool) {
	var needs limits.Needs
	var ignored []string
	var at float64
	a.read(func(now float64) {
		needs, ignored, at = a.engine.Needs(now), a.config.Client.IgnoredTerminals, now
		again = a.config.Prefs.TransferLimitMB > 0 // which a long transfer may pass
	})
	s.take(ctx, needs, ignored, at)
	var step bool
	a.read(func(now float64) {
		step = a.engine.SetReadings(s.Readings, now) || again && len(a.transfers) > 0
		if unsensed := s.unsensed(); !slices.Equal(unsensed, a.obeying.unsensed) {
			a.obeying.unsensed = unsensed
			a.logSettings(api.Limits{Unsensed: unsensed})
		}
	})
	if step {
		a.event(func(float64) {})
	}
	return again || s.Sleeping || needs.Battery || needs.Input || needs.Load || len(needs.Programs) > 0
}

// watchUse follows the machine's use for as long as a preference depends on it.
func (a *Agent) watchUse(ctx context.Context, s *senses) {
	changed := cmp.Or(s.Session, &session.Watcher{}).Changed
	for again := true; ; again = a.sense(ctx, s) {
		wait := cmp.Or(s.Period, sensePeriod)
		if !again {
			wait = measurePeriod // larger tasks may have come
		}
		select {
		case <-ctx.Done():
			return
		case <-a.obeying.resense:
		case <-changed:
		case <-time.After(wait):
			s.round++
		}
	}
}
