package agent

import (
	"context"

	"github.com/fetchagent/fetchagent/internal/client/api"
)

// Examine implements [api.Agent].
func (a *Agent) Examine(_ context.Context, o api.Examine) (x api.Examined, err error) {
	conditions := a.measure()
	a.read(func(now float64) {
		a.engine.SetConditions(conditions)
		at := now
		if x.Skew = now - a.engine.Wall(now); o.PlanAt > 0 {
			at = o.PlanAt + x.Skew
		}
		x.Plan = planOf(a.engine.PlanAsAt(at, now))
		for _, p := range a.engine.Projects() {
			x.Projects = append(x.Projects, api.Dossier{URL: p.URL, Versions: p.AppVersions()})
		}
	})
	for i := range x.Projects {
		p := &x.Projects[i]
		last, err := a.db.Exchange(p.URL)
		if err != nil {
			return x, err
		} else if last != nil {
			p.Request, p.Reply = last.Request, last.Reply
		}
	}
	a.keys.maskIn(&x)
	return x, nil
}
