package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient"
)

// change applies an order to the engine, and stores it.
func (a *Agent) change(apply func(c *api.Changed, now float64) error) (c api.Changed, err error) {
	stored := a.update(func(now float64) {
		err = apply(&c, now)
		settings := a.engine.Settings()
		c.Modes = describeModes(a.engine, now)
		c.PausedCards = slices.DeleteFunc(a.engine.Cards(), func(d *probe.Device) bool { return !settings.Cards[d.ID].Paused })
		for _, p := range a.engine.Projects() {
			if p.Paused {
				c.PausedProjects = append(c.PausedProjects, p.URL)
			}
		}
	})
	return c, cmp.Or(err, stored)
}

func (a *Agent) changeCard(name string, edit func(*state.Card)) (api.Changed, error) {
	return a.change(func(c *api.Changed, now float64) (err error) {
		if c.Card, err = findCard(a.engine.Host(), name); err == nil {
			settings := a.engine.Settings().Cards[c.Card.ID]
			edit(&settings)
			a.engine.SetCard(c.Card.ID, settings, now)
		}
		return err
	})
}

func (a *Agent) changeProjects(name string, edit func(*engine.Project, float64)) (api.Changed, error) {
	return a.change(func(c *api.Changed, now float64) error {
		projects, err := a.findProjects(name)
		if err != nil {
			return err
		}
		for _, p := range projects {
			edit(p, now)
			c.Projects = append(c.Projects, p.URL)
		}
		return nil
	})
}

func (a *Agent) changeTask(name, project string, edit func(*engine.Task, float64)) (api.Changed, error) {
	return a.change(func(c *api.Changed, now float64) error {
		projects, err := a.findProjects(project)
		if err != nil {
			return err
		}
		projects = slices.DeleteFunc(projects, func(p *engine.Project) bool { return p.Task(name) == nil })
		switch {
		case len(projects) == 0:
			return fmt.Errorf("no task is named %q; `fetchagent status -v` lists them", name)
		case len(projects) > 1:
			return fmt.Errorf("several projects have a task named %q; choose one with --project", name)
		case projects[0].Task(name).Stage == state.Done:
			return fmt.Errorf("%s has ended already, and only waits to be reported", name)
		}
		c.Projects = []string{projects[0].URL}
		edit(projects[0].Task(name), now)
		return nil
	})
}

// Pause implements [api.Agent].
func (a *Agent) Pause(_ context.Context, o api.Pause) (api.Changed, error) {
	switch {
	case o.Card != "":
		return a.changeCard(o.Card, func(c *state.Card) { c.Paused = o.Paused })
	case o.Task != "":
		return a.changeTask(o.Task, o.Project, func(t *engine.Task, now float64) { a.engine.SetTaskPaused(t, o.Paused, now) })
	case o.Project != "":
		return a.changeProjects(o.Project, func(p *engine.Project, now float64) {
			a.engine.EditProject(p, now, func(p *state.Project) { p.Paused = o.Paused })
		})
	}
	return a.change(func(*api.Changed, float64) error {
		a.engine.SetPaused(o.Paused)
		return nil
	})
}

func switches(m *state.Modes) map[api.Activity]*state.Switch {
	return map[api.Activity]*state.Switch{api.Computing: &m.Computing, api.GPUs: &m.GPUs, api.Network: &m.Network}
}

// SetMode implements [api.Agent].
func (a *Agent) SetMode(_ context.Context, o api.SetMode) (api.Changed, error) {
	return a.change(func(_ *api.Changed, now float64) error {
		modes := a.engine.Settings().Modes
		switch s := switches(&modes)[o.Activity]; {
		case s == nil || o.For < 0 || !slices.Contains([]api.Mode{api.Always, api.Auto, api.Never, api.Restore}, o.Mode):
			return fmt.Errorf("%q cannot be set to %q for %v", o.Activity, o.Mode, o.For)
		case o.Mode == api.Restore:
			*s = state.Switch{Lasting: s.Lasting}
		case o.For > 0:
			s.Temporary, s.Until = state.Mode(o.Mode), now+o.For.Seconds()
		default:
			*s = state.Switch{Lasting: state.Mode(o.Mode)}
		}
		a.engine.SetModes(modes)
		return nil
	})
}

// Share implements [api.Agent].
func (a *Agent) Share(_ context.Context, o api.Share) (api.Changed, error) {
	return a.changeCard(o.Card, func(c *state.Card) { c.Tasks = o.Tasks })
}

// Work implements [api.Agent].
func (a *Agent) Work(_ context.Context, o api.Work) (api.Changed, error) {
	return a.changeProjects(o.Project, func(p *engine.Project, now float64) { a.engine.SetWork(p, o.Resource, o.Allowed, now) })
}

// Abort implements [api.Agent].
func (a *Agent) Abort(_ context.Context, o api.Abort) (api.Changed, error) {
	return a.changeTask(o.Task, o.Project, a.engine.Abort)
}

var errNoProjects = errors.New("no project is attached; start with `fetchagent attach URL`, or try `fetchagent fetch --demo`")

// findProjects returns the named project, or all if the name is empty.
func (a *Agent) findProjects(name string) ([]*engine.Project, error) {
	if name != "" {
		p, err := a.findProject(name)
		return []*engine.Project{p}, err
	}
	if all := a.engine.Projects(); len(all) > 0 {
		return slices.Clone(all), nil
	}
	return nil, errNoProjects
}

func (a *Agent) findProject(name string) (*engine.Project, error) {
	url, _ := schedclient.MasterURL(name)
	var attached []string
	var named []*engine.Project
	for _, p := range a.engine.Projects() {
		if appconfig.SameProject(p.URL, url) {
			return p, nil
		}
		if attached = append(attached, p.URL); p.Name != "" && strings.EqualFold(p.Name, strings.TrimSpace(name)) {
			named = append(named, p)
		}
	}
	if len(named) == 1 {
		return named[0], nil
	} else if attached == nil {
		return nil, errNoProjects
	}
	return nil, fmt.Errorf("%s is not attached; the projects are %s", cmp.Or(url, strconv.Quote(name)), strings.Join(attached, ", "))
}

func findCard(host probe.Host, name string) (*probe.Device, error) {
	name = strings.ToLower(strings.TrimSpace(name))
	var all, matches []*probe.Device
	for i := range host.Devices {
		d := &host.Devices[i]
		if d.ID == name || d.ID == "0000:"+name {
			return d, nil
		}
		if all = append(all, d); strings.Contains(strings.ToLower(d.Name.Value), name) {
			matches = append(matches, d)
		}
	}
	switch {
	case len(matches) == 1:
		return matches[0], nil
	case len(matches) > 1:
		return nil, fmt.Errorf("%q could be any of %s; give the PCI address", name, words.Place(matches))
	case all == nil:
		return nil, errors.New("this host has no GPU")
	}
	return nil, fmt.Errorf("no card is called %q; the cards are %s", name, words.Place(all))
}
