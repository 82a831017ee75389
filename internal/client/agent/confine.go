package agent

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/runner"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/sys/confine"
)

// Confine implements [api.Agent].
func (a *Agent) Confine(_ context.Context, o api.Confine) (view api.Confined, err error) {
	for _, path := range slices.Concat(o.Read, o.Write) {
		if !filepath.IsAbs(path) {
			return view, fmt.Errorf("%q is not an absolute path", path)
		}
	}
	_, err = a.change(func(_ *api.Changed, now float64) error {
		p, err := a.findProject(o.Project)
		if err != nil {
			return err
		}
		if o.Default || o.Lifted || len(o.Read)+len(o.Write) > 0 {
			c := p.Confinement
			if o.Default {
				c = state.Confinement{}
			}
			union := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
			a.engine.SetConfinement(p, state.Confinement{Lifted: o.Lifted, Read: union(c.Read, o.Read), Write: union(c.Write, o.Write)}, now)
		}
		view = api.Confined{URL: p.URL, Confinement: api.Confinement(p.Confinement), Unconfined: a.unconfined()}
		return nil
	})
	return view, err
}

// unconfined says why no project's applications are confined, if so.
func (a *Agent) unconfined() *api.Unconfined {
	if a.Unconfined {
		return &api.Unconfined{Chosen: true, Why: "the setting confine is false"}
	} else if err := confine.Available(); err != nil && CanRun() == nil {
		return &api.Unconfined{Why: err.Error(), Impossible: runtime.GOOS != "linux"}
	}
	return nil
}

func (a *Agent) confinementOf(p *engine.Project) *runner.Confinement {
	if p.Confinement.Lifted || a.unconfined() != nil {
		return nil
	}
	return &runner.Confinement{Read: p.Confinement.Read, Write: p.Confinement.Write}
}
