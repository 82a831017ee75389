package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/probe"
)

// This file turns what a volunteer names, such as "1650" or "einstein", into what the client's files need.

// pick returns the one item that the first matcher to match anything matches.
func pick[T any](what, typed string, items []T, label func(T) string, matchers ...func(T) bool) (T, error) {
	candidates, problem := items, "no %s matches %q; there are: %s"
	for _, match := range matchers {
		matching := slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !match(item) })
		if len(matching) == 1 {
			return matching[0], nil
		} else if len(matching) > 1 {
			candidates, problem = matching, "more than one %s matches %q: %s"
			break
		}
	}
	var labels []string
	for _, item := range candidates {
		labels = append(labels, label(item))
	}
	var none T
	return none, fmt.Errorf(problem, what, typed, cmp.Or(strings.Join(labels, "; "), "none"))
}

func containsFold(s, part string) bool {
	return strings.Contains(strings.ToLower(s), strings.ToLower(part))
}

// FindCard returns the card with a PCI address, a number such as "nvidia:1" or "1", or part of a name.
func (d *Diagnosis) FindCard(typed string) (*Card, error) {
	number := func(c *Card) string { return fmt.Sprintf("%s:%d", c.Vendor, c.Number()) }
	address := &probe.Device{PCIAddress: probe.Fact[string]{Value: probe.NormalAddress(typed)}}
	return pick("card", typed, slices.DeleteFunc(slices.Clone(d.Cards), func(c *Card) bool { return !c.StockNumber.Known() }),
		func(c *Card) string {
			return strings.TrimSpace(number(c) + " " + c.Name.Value + " " + c.PCIAddress.Value)
		},
		func(c *Card) bool {
			return samePlace(c.Device, address) || strings.EqualFold(typed, number(c)) || typed == strconv.Itoa(c.Number())
		},
		func(c *Card) bool { return strings.EqualFold(c.Name.Value, typed) },
		// A short number is a device number that is not there, not part of a name.
		func(c *Card) bool { return len(typed) > 2 && containsFold(c.Name.Value, typed) })
}

// FindProject returns the project with a URL, or part of a URL or name. With
// typed "" it is the one that has the app, or the only one.
func (e *Evidence) FindProject(typed, app string) (*stock.Project, error) {
	label := func(p *stock.Project) string { return strings.TrimSpace(p.Name + " " + p.URL) }
	if typed == "" {
		p, err := pick("project", app, e.Dir.Projects, label,
			func(p *stock.Project) bool { return p.App(app) != nil }, func(*stock.Project) bool { return true })
		if err != nil {
			return nil, fmt.Errorf("name the project with --project: %w", err)
		}
		return p, nil
	}
	return pick("project", typed, e.Dir.Projects, label,
		func(p *stock.Project) bool {
			return appconfig.SameProject(p.URL, typed) || strings.EqualFold(p.Name, typed)
		},
		func(p *stock.Project) bool { return containsFold(label(p), typed) })
}

// FindApp returns the short name of an app, given that or the title that the Manager shows.
func FindApp(p *stock.Project, typed string) (string, error) {
	var names []string
	for _, a := range p.Apps {
		names = append(names, a.Name)
	}
	return pick("app of "+cmp.Or(p.Name, p.URL), typed, names, func(name string) string { return name },
		func(name string) bool { return name == typed },
		func(name string) bool {
			return strings.EqualFold(name, typed) || strings.EqualFold(p.App(name).Title, typed)
		})
}

// Exclude keeps an app, or with app "" a project, or with p nil everything, off a card.
func Exclude(ed *appconfig.Editor, c *Card, p *stock.Project, app string) {
	if p == nil {
		ed.SetIgnored(c.Resource().Type(), c.Number(), true)
		return
	}
	ed.Exclude(appconfig.Exclusion{URL: p.URL, Device: new(c.Number()), Type: c.Resource().Type(), App: app})
}

// Include undoes [Exclude]. An exclusion that covers more than is asked for is
// replaced by narrower ones, so that other cards and apps stay as they were.
func (d *Diagnosis) Include(ed *appconfig.Editor, c *Card, p *stock.Project, app string) {
	covers := func(x appconfig.Exclusion, c *Card) bool {
		return c.StockNumber.Known() && x.Covers(x.URL, x.App, c.Resource().Type(), c.Number())
	}
	ed.SetIgnored(c.Resource().Type(), c.Number(), false)
	for _, x := range ed.RemoveExclusions(func(x appconfig.Exclusion) bool {
		return covers(x, c) && (p == nil || appconfig.SameProject(x.URL, p.URL)) && (app == "" || x.App == "" || x.App == app)
	}) {
		for _, other := range d.Cards {
			if other != c && covers(x, other) {
				ed.Exclude(appconfig.Exclusion{URL: x.URL, Device: new(other.Number()), Type: other.Resource().Type(), App: x.App})
			}
		}
		if app == "" || x.App != "" {
			continue
		}
		for _, a := range p.Apps {
			if a.Name != app {
				Exclude(ed, c, p, a.Name)
			}
		}
	}
	// A lesser card needs use_all_gpus, and that needs its exclusions.
	if r := d.Enabling(c); r != nil {
		r.Edit(ed)
	}
}

// CPUsOf returns the CPUs that a GPU task of an app reserves now, by this
// app_config.xml or else by the client, which may be nil. It is 1 if neither says.
func (f ConfigFile) CPUsOf(e *Evidence, app string) float64 {
	config, _ := appconfig.ReadAppConfig(f.Content) // an edit reports what is wrong with it
	cpus := config.Meant.App(app).CPUs
	if e != nil && e.Dir.Project(f.Project) != nil {
		for _, v := range e.Dir.Project(f.Project).Versions {
			if v.App == app && v.GPUs() > 0 {
				cpus = cmp.Or(cpus, v.CPUs)
			}
		}
	}
	return cmp.Or(cpus, 1)
}

// CheckFit refuses an edit of this app_config.xml that would put more of an
// app's tasks on a card than its memory is known to hold.
func (f ConfigFile) CheckFit(e *Evidence, app string, edit func(*appconfig.Editor)) error {
	if e == nil || f.Project == "" {
		return nil
	}
	trial := e.Trial()
	trial.File(f.Kind, f.Project).Content, _ = f.Edited(edit) // which the edit itself reports
	d := Examine(trial)
	for _, a := range d.Apps {
		if found := d.Crowding(a); found != nil && a.Name == app && a.Project.URL == f.Project {
			return fmt.Errorf("a task needs %d MB and the %s has %d MB, which holds %d; --force sets it regardless",
				found.Need>>20, found.Card.Name.Value, found.Have>>20, max(found.Have/found.Need, 1))
		}
	}
	return nil
}
