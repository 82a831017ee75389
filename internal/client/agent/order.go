package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/limits"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient"
	"github.com/fetchagent/fetchagent/schedclient/wire"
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
	a.read(func(now float64) { // after the engine's step
		if h := a.engine.InForce().Computing; a.running != nil && !h.Allows() && h.Reason != limits.Paused {
			c.Held = describeHold(a.engine, h).Words(a.engine.Wall(now))
		}
	})
	return c, cmp.Or(err, stored)
}

// changeCards, like the two after it, finds all that is named before it changes any.
func (a *Agent) changeCards(names []string, edit func(*state.Card)) (api.Changed, error) {
	return a.change(func(c *api.Changed, now float64) (err error) {
		c.Cards, err = findCards(a.engine.Host(), names...)
		for _, card := range c.Cards {
			settings := a.engine.Settings().Cards[card.ID]
			edit(&settings)
			a.engine.SetCard(card.ID, settings, now)
		}
		return err
	})
}

func (a *Agent) changeProjects(names []string, edit func(*engine.Project, float64)) (api.Changed, error) {
	return a.change(func(c *api.Changed, now float64) error {
		projects, err := a.findProjects(names...)
		for _, p := range projects {
			edit(p, now)
			c.Projects = append(c.Projects, p.Master())
		}
		return err
	})
}

func (a *Agent) changeTasks(names, among []string, edit func(*engine.Task, float64)) (api.Changed, error) {
	return a.change(func(c *api.Changed, now float64) error {
		projects, err := a.findProjects(among...)
		if err != nil {
			return err
		}
		var tasks []*engine.Task
		for _, name := range names {
			switch owners := slices.DeleteFunc(slices.Clone(projects), func(p *engine.Project) bool { return p.Task(name) == nil }); {
			case len(owners) == 0:
				return fmt.Errorf("no task is named %q; `fetchagent status -v` lists them", name)
			case len(owners) > 1:
				return fmt.Errorf("several projects have a task named %q; choose one with --project", name)
			case owners[0].Task(name).Stage == state.Done:
				return fmt.Errorf("%s has ended already, and only waits to be reported", name)
			default:
				tasks, c.Projects = append(tasks, owners[0].Task(name)), append(c.Projects, owners[0].Master())
			}
		}
		for _, t := range tasks {
			edit(t, now)
		}
		return nil
	})
}

// Pause implements [api.Agent].
func (a *Agent) Pause(_ context.Context, o api.Pause) (api.Changed, error) {
	switch {
	case len(o.Cards) > 0:
		return a.changeCards(o.Cards, func(c *state.Card) { c.Paused = o.Paused })
	case len(o.Tasks) > 0:
		return a.changeTasks(o.Tasks, o.Projects, func(t *engine.Task, now float64) { a.engine.SetTaskPaused(t, o.Paused, now) })
	case len(o.Projects) > 0:
		return a.changeProjects(o.Projects, func(p *engine.Project, now float64) {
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

// Work implements [api.Agent].
func (a *Agent) Work(_ context.Context, o api.Work) (api.Changed, error) {
	return a.changeProjects([]string{o.Project}, func(p *engine.Project, now float64) {
		if a.engine.SetWork(p, o.Resource, o.Allowed, now); o.Allowed {
			a.dropAdvice(p, false)
		}
	})
}

// Abort implements [api.Agent].
func (a *Agent) Abort(_ context.Context, o api.Abort) (api.Changed, error) {
	return a.changeTasks([]string{o.Task}, []string{o.Project}, a.engine.Abort)
}

var errNoProjects = errors.New("no project is attached; start with `fetchagent attach URL`, or try `fetchagent fetch --demo`")

// findProjects returns the named projects, or all if there is no name but "".
func (a *Agent) findProjects(names ...string) (found []*engine.Project, _ error) {
	for _, name := range slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "" }) {
		p, err := a.findProject(name)
		if err != nil {
			return nil, err
		} else if !slices.Contains(found, p) {
			found = append(found, p)
		}
	}
	if found != nil {
		return found, nil
	}
	if all := a.engine.Projects(); len(all) > 0 {
		return slices.Clone(all), nil
	}
	return nil, errNoProjects
}

func (a *Agent) findProject(name string) (*engine.Project, error) {
	url, _ := schedclient.MasterURL(name)
	if p := a.attachedAs(url); p != nil {
		return p, nil
	}
	var attached []string
	var named []*engine.Project
	for _, p := range a.engine.Projects() {
		if attached = append(attached, p.Master()); p.Name != "" && strings.EqualFold(p.Name, strings.TrimSpace(name)) {
			named = append(named, p)
		}
	}
	if len(named) == 1 {
		return named[0], nil
	} else if attached == nil {
		return nil, errNoProjects
	}
	if !strings.ContainsAny(name, ".:/") {
		url = "" // it was meant as a name
	}
	return nil, fmt.Errorf("%s is not attached; the projects are %s", cmp.Or(url, strconv.Quote(name)), strings.Join(attached, ", "))
}

func findCards(host probe.Host, names ...string) (found []*probe.Device, _ error) {
	for _, name := range names {
		cards, err := cardsCalled(host, strings.ToLower(strings.TrimSpace(name)))
		if err != nil {
			return nil, err
		}
		found = append(found, slices.DeleteFunc(cards, func(d *probe.Device) bool { return slices.Contains(found, d) })...)
	}
	return found, nil
}

// cardsCalled takes "all", a PCI address, a vendor, the stock client's "nvidia:1", or a part of one card's name.
func cardsCalled(host probe.Host, name string) ([]*probe.Device, error) {
	var all, exact, matches []*probe.Device
	for i := range host.Devices {
		d := &host.Devices[i]
		vendors := []string{string(d.Vendor), strings.ToLower(wire.Resource(d.Vendor).Type())}
		vendor, number, numbered := strings.Cut(name, ":")
		if name == "all" || d.ID == name || d.ID == "0000:"+name || slices.Contains(vendors, vendor) && (!numbered || d.StockNumber.Known() && number == strconv.Itoa(d.StockNumber.Value)) {
			exact = append(exact, d)
		}
		if all = append(all, d); name != "" && strings.Contains(strings.ToLower(d.Name.Value), name) {
			matches = append(matches, d)
		}
	}
	switch {
	case len(exact) > 0:
		return exact, nil
	case len(matches) == 1:
		return matches, nil
	case len(matches) > 1:
		return nil, fmt.Errorf("%q could be any of %s; give the PCI address", name, words.Place(matches))
	case all == nil:
		return nil, errors.New("this host has no GPU")
	}
	return nil, fmt.Errorf("no card is called %q; the cards are %s", name, words.Place(all))
}
