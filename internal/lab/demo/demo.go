// Package demo runs the agent against the built-in project, in a temporary directory.
package demo

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/client/agent"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/lab/sim"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// inDemo calls use with an agent in a temporary directory, attached to a fresh built-in project.
func inDemo(ctx context.Context, o agent.Options, use func(*agent.Agent, *testproject.Project) error) (err error) {
	project, err := testproject.Start(testproject.Demo(), testproject.Options{})
	if err != nil {
		return err
	}
	defer project.Close()
	if o.Dir, err = os.MkdirTemp("", "fetchagent-demo-"); err != nil {
		return err
	}
	defer os.RemoveAll(o.Dir)
	// Whoever asks for the demo wants to see it, on a battery or a busy machine too.
	o.LoopbackOnly, o.Sensors = true, agent.Sensors{}
	a, err := agent.Open(ctx, o)
	if err != nil {
		return err
	}
	defer a.Close()
	if _, err := a.Attach(ctx, api.Attach{URL: project.URL, Key: string(testproject.AnyKey)}); err != nil {
		return err
	}
	return use(a, project)
}

// Fetch fetches from the built-in project, and then from another like it as the
// stock client would with use_all_gpus.
func Fetch(ctx context.Context, o agent.Options) (ours *api.Fetched, stock []api.Exchange, err error) {
	err = inDemo(ctx, o, func(a *agent.Agent, _ *testproject.Project) (err error) {
		ours, err = a.Fetch(ctx, api.Fetch{})
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	o.Policy, o.Rules, o.Report = fetch.Stock, sim.StockRules{}, coproc.Options{Policy: coproc.Stock, UseAllGPUs: true}
	err = inDemo(ctx, o, func(a *agent.Agent, _ *testproject.Project) error {
		for range 2 { // its first request is a token one
			fetched, err := a.Fetch(ctx, api.Fetch{})
			if err != nil {
				return err
			}
			stock = append(stock, fetched.Exchanges...)
		}
		return nil
	})
	return ours, stock, err
}

// Result is what the agent ran, and the project's own counts.
type Result struct {
	api.Past
	Sent, Valid int
	// Needs holds the video memory of each version that came, in bytes.
	Needs map[wire.VersionID]int64
}

// Run does all the work of the built-in project. Its application fails, as
// a real one would, on a card with too little memory.
func Run(ctx context.Context, o agent.Options) (r Result, err error) {
	o.UntilIdle, o.NormalPriority = true, true
	err = inDemo(ctx, o, func(a *agent.Agent, project *testproject.Project) error {
		s, err := a.Snapshot(ctx)
		if err != nil {
			return err
		}
		for _, d := range s.Host.Keep((*probe.Device).Usable).Devices {
			a.Env = append(a.Env, demoapp.CardEnv(wire.Resource(d.Vendor).Type(), agent.NumbersOf(&d).Number, d.UsableMemory.Or(d.BoardMemory).Value))
		}
		if err := errors.Join(a.Run(ctx), ctx.Err()); err != nil {
			return err
		}
		if r.Sent, r.Valid = len(project.Tasks()), project.Count(selection.Valid); r.Sent == 0 {
			return fmt.Errorf("the built-in project sent no work; it wants 1 GB free in %s", os.TempDir())
		}
		r.Needs = map[wire.VersionID]int64{}
		for _, x := range project.Exchanges() {
			for _, v := range x.Reply.AppVersions {
				r.Needs[v.VersionID] = v.GPURAM
			}
		}
		r.Past, err = a.History(ctx, api.History{})
		return err
	})
	return r, err
}
