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
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/render"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Order is one command of the volunteer's: exactly one field is set. Projects
// are named by URL or name, and cards by PCI address or a part of their name.
type Order struct {
	Attach  *Attach
	Detach  *Detach
	Fetch   *Fetch
	Status  *Status
	History *History
	Pause   *Pause
	Share   *Share
	Work    *Work
	Abort   *Abort
}

// Status shows projects, cards and tasks.
type Status struct{ EveryTask bool }

// History shows the last runs, on one card if it is named.
type History struct {
	Card string
	Last int
}

// Pause pauses or resumes a card, a project or, with neither, everything.
type Pause struct {
	Card, Project string
	Paused        bool
}

// Share sets how many tasks run on a card at once; 0 leaves it to each project.
type Share struct {
	Card  string
	Tasks int
}

// Work allows or refuses new work from one project or all, for one resource or all.
type Work struct {
	Project  string
	Resource wire.Resource
	Allowed  bool
}

// Abort gives a task back.
type Abort struct{ Task, Project string }

func (a *Agent) obey(ctx context.Context, o Order) (view output.View, err error) {
	switch {
	case o.Attach != nil:
		return a.attach(ctx, o.Attach)
	case o.Detach != nil:
		return a.detach(ctx, o.Detach)
	case o.Fetch != nil:
		fetched, err := a.fetchWork(ctx, o.Fetch)
		if fetched == nil {
			return nil, err
		}
		return fetched, err
	case o.Status != nil:
		a.read(func(now float64) { view, err = a.status(o.Status, now) })
		return view, err
	case o.History != nil:
		return a.history(o.History)
	}
	var said string
	stored := a.update(func(now float64) {
		switch {
		case o.Pause != nil:
			said, err = a.pause(o.Pause, now)
		case o.Share != nil:
			said, err = a.share(o.Share, now)
		case o.Work != nil:
			said, err = a.setWork(o.Work, now)
		case o.Abort != nil:
			said, err = a.abort(o.Abort, now)
		default:
			err = errors.New("the order is empty")
		}
	})
	if err = cmp.Or(err, stored); err != nil {
		return nil, err
	}
	return render.Done{Message: said}, nil
}

func (a *Agent) summaries() (map[string]*state.Summary, error) {
	last := map[string]*state.Summary{}
	for _, p := range a.engine.Projects() {
		var err error
		if last[p.URL], err = a.db.Summary(p.URL); err != nil {
			return nil, err
		}
	}
	return last, nil
}

func (a *Agent) status(o *Status, now float64) (output.View, error) {
	last, err := a.summaries()
	if err != nil {
		return nil, err
	}
	return render.NewStatus(a.engine, last, a.running != nil, o.EveryTask, now), nil
}

func (a *Agent) history(o *History) (output.View, error) {
	runs, err := a.db.Runs()
	if err != nil {
		return nil, err
	}
	var host probe.Host
	a.read(func(float64) { host = a.engine.Host() })
	if o.Card != "" {
		card, err := findCard(host, o.Card)
		if err != nil {
			return nil, err
		}
		runs = slices.DeleteFunc(runs, func(r state.Run) bool { return !slices.Contains(r.Cards, card.ID) })
	}
	return render.NewHistory(runs[max(len(runs)-o.Last, 0):], host), nil
}

func (a *Agent) pause(o *Pause, now float64) (string, error) {
	what := "everything"
	switch {
	case o.Card != "":
		card, err := findCard(a.engine.Host(), o.Card)
		if err != nil {
			return "", err
		}
		settings := a.engine.Settings().Cards[card.ID]
		settings.Paused, what = o.Paused, words.Place([]*probe.Device{card})
		a.engine.SetCard(card.ID, settings, now)
	case o.Project != "":
		p, err := a.findProject(o.Project)
		if err != nil {
			return "", err
		}
		what = p.URL
		a.engine.EditProject(p, now, func(p *state.Project) { p.Paused = o.Paused })
	default:
		a.engine.SetPaused(o.Paused)
	}
	return render.Paused(a.engine, what, o.Paused), nil
}

func (a *Agent) share(o *Share, now float64) (string, error) {
	card, err := findCard(a.engine.Host(), o.Card)
	if err != nil {
		return "", err
	}
	settings := a.engine.Settings().Cards[card.ID]
	settings.Tasks = o.Tasks
	a.engine.SetCard(card.ID, settings, now)
	return render.TasksPerCard(card, o.Tasks), nil
}

func (a *Agent) setWork(o *Work, now float64) (string, error) {
	projects, err := a.findProjects(o.Project)
	if err != nil {
		return "", err
	}
	for _, p := range projects {
		a.engine.SetWork(p, o.Resource, o.Allowed, now)
	}
	return render.NewWork(projects, o.Resource, o.Allowed), nil
}

func (a *Agent) abort(o *Abort, now float64) (string, error) {
	projects, err := a.findProjects(o.Project)
	if err != nil {
		return "", err
	}
	projects = slices.DeleteFunc(slices.Clone(projects), func(p *engine.Project) bool { return p.Task(o.Task) == nil })
	switch {
	case len(projects) == 0:
		return "", fmt.Errorf("no task is named %q; `fetchagent status -v` lists them", o.Task)
	case len(projects) > 1:
		return "", fmt.Errorf("several projects have a task named %q; choose one with --project", o.Task)
	}
	t := projects[0].Task(o.Task)
	if t.Stage == state.Done {
		return "", fmt.Errorf("%s has ended already, and only waits to be reported", t.Name)
	}
	a.engine.Abort(t, now)
	return fmt.Sprintf("Aborted %s. The project is told with the next request.", t.Name), nil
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
