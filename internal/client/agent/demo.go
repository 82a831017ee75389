package agent

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/render"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// inDemo calls use with an agent in a temporary directory, attached to a fresh built-in project.
func inDemo(ctx context.Context, o Options, use func(*Agent, *testproject.Project) error) (err error) {
	project, err := testproject.Start(testproject.Demo(), testproject.Options{})
	if err != nil {
		return err
	}
	defer project.Close()
	if o.Dir, err = os.MkdirTemp("", "fetchagent-demo-"); err != nil {
		return err
	}
	defer os.RemoveAll(o.Dir)
	o.LoopbackOnly = true
	a, err := Open(ctx, o)
	if err != nil {
		return err
	}
	defer a.Close()
	if _, err := a.attach(ctx, &Attach{URL: project.URL, Key: string(testproject.AnyKey)}); err != nil {
		return err
	}
	return use(a, project)
}

// FetchDemo fetches from the built-in project, and then from another like it
// as the stock client would with use_all_gpus.
func FetchDemo(ctx context.Context, o Options, stock engine.Rules) (view *render.Fetch, err error) {
	err = inDemo(ctx, o, func(a *Agent, _ *testproject.Project) (err error) {
		view, err = a.fetchWork(ctx, &Fetch{})
		return err
	})
	if err != nil {
		return nil, err
	}
	o.Policy, o.Rules, o.Report = fetch.Stock, stock, coproc.Options{Policy: coproc.Stock, UseAllGPUs: true}
	return view, inDemo(ctx, o, func(a *Agent, _ *testproject.Project) error {
		var exchanges []render.Exchange
		for range 2 { // its first request is a token one
			stock, err := a.fetchWork(ctx, &Fetch{})
			if err != nil {
				return err
			}
			exchanges = append(exchanges, stock.Exchanges...)
		}
		view.CompareWithStock(exchanges)
		return nil
	})
}

// RunDemo does all the work of the built-in project. Its application fails, as
// a real one would, on a card with too little memory.
func RunDemo(ctx context.Context, o Options) (view render.RunDemo, err error) {
	o.UntilIdle, o.NormalPriority = true, true
	err = inDemo(ctx, o, func(a *Agent, project *testproject.Project) error {
		host := a.engine.Host()
		for _, d := range a.engine.Cards() {
			a.Env = append(a.Env, demoapp.CardEnv(wire.Resource(d.Vendor).Type(), numbersOf(d).Number, d.UsableMemory.Or(d.BoardMemory).Value))
		}
		// Whoever asks for the demo wants to see it, on a battery too.
		a.config.Prefs.RunOnBatteries = true
		a.engine.Configure(a.config, clock())
		if err := errors.Join(a.Run(ctx), ctx.Err()); err != nil {
			return err
		}
		runs, err := a.db.Runs()
		view = render.RunDemo{History: render.NewHistory(runs, host), Sent: len(project.Tasks()), Valid: project.Count(selection.Valid)}
		if err == nil && view.Sent == 0 {
			return fmt.Errorf("the built-in project sent no work; it wants 1 GB free in %s", os.TempDir())
		}
		return err
	})
	return view, err
}
