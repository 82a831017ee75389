package diagnose

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/history"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// app is an application on one kind of GPU, which is as fine as an exclusion can be.
type app struct {
	project  *stock.Project
	name     string
	resource wire.Resource
	config   appconfig.AppConfig
	versions []version
	// tasks are those not yet computed.
	tasks []*stock.Task
}

type version struct {
	planClass string
	usage     appconfig.Usage
	need      int64 // bytes a task; 0 if unknown
}

func (a *app) need() (most int64) {
	for _, v := range a.versions {
		most = max(most, v.need)
	}
	return most
}

func (a *app) exclusion(c *Card) appconfig.Exclusion {
	return appconfig.Exclusion{URL: a.project.URL, Device: new(c.Number()), Type: a.resource.Type(), App: a.name}
}

func (a *app) concerns(f Finding) bool { return f.Project == a.project && f.App == a.name }

func (x *examiner) excluded(a *app, c *Card) bool {
	return x.config.Excludes(a.project.URL, a.name, a.resource.Type(), c.Number())
}

// allowed returns the cards on which the client may start the app.
func (x *examiner) allowed(a *app) []*Card {
	return slices.DeleteFunc(x.cardsOf(a.resource), func(c *Card) bool { return x.excluded(a, c) })
}

func (x *examiner) app(p *stock.Project, name string, r wire.Resource) *app {
	if i := slices.IndexFunc(x.apps, func(a *app) bool { return a.project == p && a.name == name && a.resource == r }); i >= 0 {
		return x.apps[i]
	}
	return nil
}

func (x *examiner) findApps() {
	for _, p := range x.Dir.Projects {
		config, _ := appconfig.ReadAppConfig(x.File(appconfig.KindAppConfig, p.URL).Content)
		needs := slices.Concat(x.History.Needs, x.Exchanges[p.URL].Needs(p.URL))
		for _, v := range x.currentVersions(p) {
			a := x.app(p, v.App, v.Resource())
			if a == nil {
				a = &app{project: p, name: v.App, resource: v.Resource(), config: config.Stock}
				x.apps = append(x.apps, a)
			}
			usage, _ := config.Stock.Apply(v.App, v.PlanClass, appconfig.Usage{GPUs: v.GPUs(), CPUs: v.CPUs})
			a.versions = append(a.versions, version{v.PlanClass, usage, needOf(p, v, needs)})
		}
		for i := range p.Tasks {
			if t := &p.Tasks[i]; !t.Computed() {
				if usage := t.Usage(); x.app(p, t.App, usage.Resource()) != nil {
					a := x.app(p, t.App, usage.Resource())
					a.tasks = append(a.tasks, t)
				}
			}
		}
	}
}

// currentVersions returns the GPU versions that have tasks or may get more. The
// last reply can be ahead of the state file.
func (x *examiner) currentVersions(p *stock.Project) []*wire.AppVersion {
	all := slices.Clone(p.Versions)
	if exchange := x.Exchanges[p.URL]; exchange != nil && exchange.Reply != nil && !p.Anonymous {
		for i, v := range exchange.Reply.AppVersions {
			if !slices.ContainsFunc(all, func(known *wire.AppVersion) bool { return known.VersionID == v.VersionID }) {
				all = append(all, &exchange.Reply.AppVersions[i])
			}
		}
	}
	held := map[*wire.AppVersion]bool{}
	for i := range p.Tasks {
		if !p.Tasks[i].Computed() {
			held[p.Tasks[i].Version] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(v *wire.AppVersion) bool {
		return v.GPUs() == 0 || !held[v] && slices.ContainsFunc(all, func(newer *wire.AppVersion) bool {
			return newer.App == v.App && newer.PlanClass == v.PlanClass && newer.VersionNum > v.VersionNum
		})
	})
}

// needOf takes the latest word on a version's memory. The need belongs to the
// plan class, so that of another version number serves if there is no other.
func needOf(p *stock.Project, v *wire.AppVersion, needs []history.Need) int64 {
	var exact, sameClass int64
	for _, n := range needs {
		if n.App == v.App && n.PlanClass == v.PlanClass && appconfig.SameProject(n.Project, p.URL) {
			if sameClass = n.Bytes; n.Version == v.VersionNum {
				exact = n.Bytes
			}
		}
	}
	return cmp.Or(exact, v.GPURAM, sameClass)
}

// checkMemory holds an app's need against each card that it may start on.
func (x *examiner) checkMemory(a *app) {
	var fitting, small []*Card
	for _, c := range x.allowed(a) {
		room, short := coproc.RoomFor(a.need(), c.Device)
		if room == coproc.TooSmall {
			small = append(small, c)
			continue
		}
		if fitting = append(fitting, c); room == coproc.Tight {
			x.add(Finding{Code: MemoryTight, Severity: finding.Warning, Project: a.project, App: a.name, Card: c, Need: short.Need, Have: short.Have})
		}
	}
	for _, c := range small {
		f := Finding{Code: Unfit, Severity: finding.Error, Project: a.project, App: a.name, Card: c, Need: a.need(), Have: c.Memory().Value}
		// Excluding the last card would strand the tasks, and the client would go on fetching more.
		if len(fitting) > 0 {
			f.Other, f.Remedy.Exclusions = fitting[0], []appconfig.Exclusion{a.exclusion(c)}
		}
		x.add(f)
	}
	x.checkSharing(a, fitting)
}

// checkSharing finds a gpu_usage that puts more tasks on a card than it holds.
func (x *examiner) checkSharing(a *app, cards []*Card) {
	var worst Finding
	for _, v := range a.versions {
		for _, c := range cards {
			have := c.UsableMemory.Or(c.BoardMemory).Value
			if v.need == 0 || have == 0 {
				continue
			}
			wanted, fit := appconfig.TasksPerGPU(v.usage.GPUs), int(max(have/v.need, 1))
			if usage := appconfig.GPUUsageFor(fit); wanted > fit && usage > worst.Remedy.Usage.GPUs {
				worst = Finding{
					Code: Overcommitted, Severity: finding.Error, Project: a.project, App: a.name, Card: c,
					Need: v.need, Have: have, Count: wanted, Remedy: Remedy{Usage: appconfig.Usage{GPUs: usage, CPUs: cmp.Or(v.usage.CPUs, 1)}},
				}
			}
		}
	}
	if worst.Code == "" {
		return
	}
	// The setting covers all the app's versions, and must crowd none of them more than now.
	for _, other := range x.apps {
		for _, v := range other.versions {
			if other.concerns(worst) {
				worst.Remedy.Usage.GPUs = max(worst.Remedy.Usage.GPUs, v.usage.GPUs)
			}
		}
	}
	x.add(worst)
}

// safeOn reports whether nothing known speaks against starting the app on a
// card that the client has not used so far.
func (x *examiner) safeOn(a *app, c *Card) bool {
	for _, v := range a.versions {
		if room, _ := coproc.RoomFor(v.need*int64(appconfig.TasksPerGPU(v.usage.GPUs)), c.Device); room == coproc.Tight || room == coproc.TooSmall {
			return false
		}
	}
	// Tasks are chosen for the best card, and nothing tells which of its features they use.
	return !slices.ContainsFunc(x.shortfalls(c), func(s coproc.Shortfall) bool {
		return s.Property == coproc.FP64 || slices.Contains([]coproc.Property{coproc.CUDA, coproc.OpenCL}, s.Property) &&
			slices.ContainsFunc(a.versions, func(v version) bool { return strings.Contains(v.planClass, string(s.Property)) })
	})
}

// shortfalls returns how a card is less than the one that projects are told of.
func (x *examiner) shortfalls(c *Card) []coproc.Shortfall {
	block := x.Dir.Coprocs.Of(c.Resource())
	if block == nil {
		return nil
	}
	return coproc.Describe(c.Resource(), block).Shortfalls(c.Device)
}

// enabling returns the remedy that puts the lesser cards to work. The option
// covers all of them, so each gets the exclusions that it needs. There is none
// if c would be left with nothing to run.
func (x *examiner) enabling(c *Card) (r Remedy, unknown []string) {
	known, usable := 0, 0
	for _, a := range x.apps {
		for _, lesser := range x.Cards {
			if lesser.Unused != Lesser || lesser.Resource() != a.resource {
				continue
			}
			excluded, safe := x.excluded(a, lesser), x.safeOn(a, lesser)
			if !excluded && !safe {
				r.Exclusions = append(r.Exclusions, a.exclusion(lesser))
			}
			if lesser != c {
				continue
			}
			if known++; !excluded && safe {
				if usable++; a.need() == 0 {
					unknown = append(unknown, a.name)
				}
			}
		}
	}
	if r.UseAllGPUs = true; known > 0 && usable == 0 {
		return Remedy{}, nil
	}
	return r, unknown
}
