package agent

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/runner"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/sys/procs"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/internal/tune"
)

// Share implements [api.Agent].
func (a *Agent) Share(_ context.Context, o api.Share) (api.Changed, error) {
	if o.App == "" {
		return a.changeCards([]string{o.Card}, func(c *state.Card) { c.Tasks, c.Auto = o.Tasks, o.Auto })
	}
	return a.change(func(c *api.Changed, now float64) (err error) {
		if c.Cards, err = findCards(a.engine.Host(), o.Card); err != nil {
			return err
		}
		p, app, err := a.findApp(o.Project, strings.TrimSpace(o.App))
		if err != nil {
			return err
		}
		c.Projects, c.App = []string{p.Master()}, app
		for _, card := range c.Cards {
			a.engine.LimitApp(p, app, card.ID, o.Tasks, now)
		}
		return nil
	})
}

// findApp takes a name of which no task has come only together with its project, so that a slip does not pass for a limit.
func (a *Agent) findApp(project, name string) (owner *engine.Project, app string, _ error) {
	projects, err := a.findProjects(project)
	if err != nil {
		return nil, "", err
	}
	var known []string
	for _, p := range projects {
		apps := append(output.List(p.Versions, func(v state.Version) string { return v.ID.App }),
			output.List(p.CardLimits, func(l state.CardLimit) string { return l.App })...)
		if i := slices.IndexFunc(apps, func(app string) bool { return strings.EqualFold(app, name) }); i >= 0 && owner != nil {
			return nil, "", fmt.Errorf("several projects have an app named %q; choose one with --project", name)
		} else if i >= 0 {
			owner, app = p, apps[i]
		}
		known = append(known, apps...)
	}
	switch slices.Sort(known); {
	case owner != nil:
		return owner, app, nil
	case project != "":
		return projects[0], name, nil
	case len(known) == 0:
		return nil, "", fmt.Errorf("no task has come yet; to limit %q beforehand, name its --project", name)
	}
	return nil, "", fmt.Errorf("no task of an app named %q has come, only of %s; to limit it beforehand, name its --project", name, words.And(slices.Compact(known)))
}

func describeSharing(e *engine.Engine, card string) api.Sharing {
	s := api.Sharing{Auto: e.Settings().Cards[card].Auto, Tuning: output.List(e.Tunings(card), describeTuning), AppLimits: []api.AppLimit{}}
	for _, p := range e.Projects() {
		for _, l := range p.CardLimits {
			if l.Card == card {
				s.AppLimits = append(s.AppLimits, api.AppLimit{Project: p.Master(), App: l.App, Tasks: l.Tasks})
			}
		}
	}
	return s
}

func describeTuning(t engine.Tuning) api.Tuning {
	rec, best := t.Record, t.Record.Best(t.Most)
	out := api.Tuning{
		Project: t.Project.Master(), App: t.Version.App, VersionNum: t.Version.VersionNum, PlanClass: t.Version.PlanClass,
		Tasks: min(rec.Tasks, t.Most), Best: best.Tasks, CPUs: rec.CPUs(rec.Tasks), Trials: []api.Trial{},
	}
	if max(out.Tasks, out.Best) == t.Most {
		out.Bound = output.OrNull(string(t.Bound))
	}
	if trials := rec.Trials(); len(trials) > 0 && trials[0].Tasks == 1 {
		rounded := func(x float64) float64 { return math.Round(1000*x) / 1000 }
		out.Gain = new(rounded(best.FLOPS / trials[0].FLOPS))
		out.Trials = output.List(trials, func(trial tune.Trial) api.Trial {
			return api.Trial{Tasks: trial.Tasks, Gain: rounded(trial.FLOPS / trials[0].FLOPS), Error: rounded(trial.Error), Samples: trial.Samples, ByProgress: trial.ByProgress}
		})
	}
	return out
}

// cpuWatch returns a function that tells the tuner a run's CPU time, if it wants that.
// The system's count is preferred, as an application may say nothing of its threads and children.
func (a *Agent) cpuWatch(t *engine.Task, proc *runner.Process) func() {
	family := procs.Own()
	family.Head = proc.Reading().PID
	return func() {
		var wanted bool
		if a.read(func(float64) { wanted = t.Followed() }); !wanted {
			return
		}
		seconds, ok := family.CPUSeconds()
		if !ok {
			seconds = proc.Reading().CPUSeconds
		}
		a.read(func(now float64) { a.engine.UsedCPU(t, seconds, now) })
	}
}
