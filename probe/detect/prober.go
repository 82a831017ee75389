package detect

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/internal/opencl"
)

// mostPatience bounds how far a [Prober] raises the timeout.
const mostPatience = 2 * time.Minute

// Prober probes one machine time and again, and gives a driver that was slow
// more time. It is not safe for concurrent use.
type Prober struct {
	last     []probe.Observation
	patience time.Duration
}

// Probe is [Probe] with twice the timeout after each probe that ran into it.
func (p *Prober) Probe(ctx context.Context, o Options) (probe.Host, error) {
	return p.probe(cmp.Or(o.Timeout, DefaultTimeout), func(timeout time.Duration) (probe.Host, error) {
		o.Timeout = timeout
		return Probe(ctx, o)
	})
}

func (p *Prober) probe(least time.Duration, ask func(timeout time.Duration) (probe.Host, error)) (probe.Host, error) {
	for again := false; ; again = true {
		p.patience = max(p.patience, least)
		h, err := ask(p.patience)
		if err != nil {
			return h, err
		}
		late := slices.DeleteFunc(slices.Clone(h.Observations), func(o probe.Observation) bool { return o.Outcome != probe.TimedOut })
		if len(late) > 0 {
			p.patience = min(2*p.patience, mostPatience)
		}
		// A driver that is only busy must not take its cards away.
		if again || !slices.ContainsFunc(late, p.hadCards) {
			p.last = h.Observations
			return h, nil
		}
	}
}

func (p *Prober) hadCards(o probe.Observation) bool {
	return slices.ContainsFunc(p.last, func(old probe.Observation) bool {
		return old.Source == o.Source && old.Driver == o.Driver && len(old.Cards) > 0
	})
}

// OpenCLEnv returns the variables that show a program one of this machine's OpenCL drivers, and no other.
func OpenCLEnv(driver string) []string {
	if driver == "" {
		return nil
	}
	for _, d := range opencl.Drivers() {
		if d.Name == driver {
			return d.Env
		}
	}
	return nil
}

// OpenCLLibraries returns those of this machine's OpenCL drivers that are registered by their paths.
func OpenCLLibraries() (paths []string) {
	for _, d := range opencl.Drivers() {
		if filepath.IsAbs(d.Library) {
			paths = append(paths, d.Library)
		}
	}
	return paths
}
