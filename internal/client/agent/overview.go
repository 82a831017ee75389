package agent

import (
	"context"
	"errors"
	"time"

	"github.com/fetchagent/fetchagent/internal/render"
	"github.com/fetchagent/fetchagent/internal/sys/activity"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// loads counts the tasks on each device. It is called under the lock.
func (a *Agent) loads() activity.Loads {
	loads := activity.Loads{activity.CPU: 0}
	for _, card := range a.engine.Cards() {
		loads[card.ID] = 0
	}
	for _, t := range a.engine.Running() {
		if t.Usage.Resource == wire.CPU {
			loads[activity.CPU]++
		}
		for _, card := range t.Cards() {
			loads[card.ID]++
		}
	}
	return loads
}

// Overview returns what the status page shows of a running agent.
func (a *Agent) Overview(context.Context) (v *render.Overview, err error) {
	var r render.Records
	// A day's runs take longer to read than all the rest, and need no lock.
	if r.Runs, err = a.db.RunsSince(clock() - activity.Day); err != nil {
		return nil, err
	}
	a.read(func(now float64) {
		r.Began, r.Totals = a.began, a.meter.Read(time.Now())
		r.Last, err = a.summaries()
		for _, p := range a.engine.Projects() {
			key, keyErr := a.db.Key(p.URL)
			r.Keys, err = append(r.Keys, key), errors.Join(err, keyErr)
		}
		if err == nil {
			v = render.RunOverview(a.engine, r, now)
		}
	})
	return v, err
}
