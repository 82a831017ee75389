package diagnose

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/history"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// App is an application on one kind of GPU, which is as fine as an exclusion can be.
type App struct {
	Project  *stock.Project
	Name     string
	Resource wire.Resource
	config   appconfig.AppConfig
	versions []version
	// Tasks are those not yet computed.
	Tasks []*stock.Task
}

type version struct {
	planClass string
	usage     appconfig.Usage
	need      int64 // bytes a task; 0 if unknown
}

// Need returns the most memory that a task needs, in bytes, or 0 if that is not known.
func (a *App) Need() (most int64) {
	for _, v := range a.versions {
		most = max(most, v.need)
	}
	return most
}

// LacksOpenCL reports whether all of an app's tasks need OpenCL, and the client has found none for their kind of card.
func (d *Diagnosis) LacksOpenCL(a *App) bool {
	block := d.Dir.Coprocs.Of(a.Resource)
	return block != nil && (block.HaveCUDA || block.HaveCAL) && !block.HaveOpenCL && len(a.Tasks) > 0 &&
		!slices.ContainsFunc(a.Tasks, func(t *stock.Task) bool { return t.Version == nil || !strings.Contains(t.Version.PlanClass, "opencl") })
}

func (a *App) exclusion(c *Card) appconfig.Exclusion {
	return appconfig.Exclusion{URL: a.Project.URL, Device: new(c.Number()), Type: a.Resource.Type(), App: a.Name}
}

func (d *Diagnosis) excluded(a *App, c *Card) bool {
	return d.Config.Excludes(a.Project.URL, a.Name, a.Resource.Type(), c.Number())
}

// Allowed returns the cards on which the client may start the app.
func (d *Diagnosis) Allowed(a *App) []*Card {
	return slices.DeleteFunc(d.CardsOf(a.Resource), func(c *Card) bool { return d.excluded(a, c) })
}

func (d *Diagnosis) app(p *stock.Project, name string, r wire.Resource) *App {
	if i := slices.IndexFunc(d.Apps, func(a *App) bool { return a.Project == p && a.Name == name && a.Resource == r }); i >= 0 {
		return d.Apps[i]
	}
	return nil
}

func (d *Diagnosis) findApps() {
	for _, p := range d.Dir.Projects {
		config, _ := appconfig.ReadAppConfig(d.content(appconfig.KindAppConfig, p.URL))
		needs := slices.Concat(d.History.Needs, d.Exchanges[p.URL].Needs(p.URL))
		for _, v := range d.currentVersions(p) {
			a := d.app(p, v.App, v.Resource())
			if a == nil {
				a = &App{Project: p, Name: v.App, Resource: v.Resource(), config: config.Stock}
				d.Apps = append(d.Apps, a)
			}
			usage, _ := config.Stock.Apply(v.App, v.PlanClass, appconfig.Usage{GPUs: v.GPUs(), CPUs: v.CPUs})
			a.versions = append(a.versions, version{v.PlanClass, usage, needOf(p, v, needs)})
		}
		for i := range p.Tasks {
			if t := &p.Tasks[i]; !t.Computed() {
				if usage := t.Usage(); d.app(p, t.App, usage.Resource()) != nil {
					a := d.app(p, t.App, usage.Resource())
					a.Tasks = append(a.Tasks, t)
				}
			}
		}
	}
}

// currentVersions returns the GPU versions that have tasks or may get more. The
// last reply can be ahead of the state file.
func (d *Diagnosis) currentVersions(p *stock.Project) []*wire.AppVersion {
	all := slices.Clone(p.Versions)
	if exchange := d.Exchanges[p.URL]; exchange != nil && exchange.Reply != nil && !p.Anonymous {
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

// Room says how a task of the app fits in a card's memory.
func (a *App) Room(c *Card) coproc.Room {
	room, _ := coproc.RoomFor(a.Need(), c.Device)
	return room
}

// Crowding is a gpu_usage that puts more tasks on a card than its memory holds.
type Crowding struct {
	Card       *Card
	Tasks      int
	Need, Have int64 // bytes
	// Fitting is the usage with which they would fit on every card.
	Fitting appconfig.Usage
}

// Crowding returns the app's worst, or nil.
func (d *Diagnosis) Crowding(a *App) (worst *Crowding) {
	for _, v := range a.versions {
		for _, c := range d.Allowed(a) {
			have := c.UsableMemory.Or(c.BoardMemory).Value
			if v.need == 0 || have == 0 || a.Room(c) == coproc.TooSmall {
				continue
			}
			wanted, fit := appconfig.TasksPerGPU(v.usage.GPUs), int(max(have/v.need, 1))
			if usage := appconfig.GPUUsageFor(fit); wanted > fit && (worst == nil || usage > worst.Fitting.GPUs) {
				worst = &Crowding{c, wanted, v.need, have, appconfig.Usage{GPUs: usage, CPUs: cmp.Or(v.usage.CPUs, 1)}}
			}
		}
	}
	// The setting covers all the app's versions, and must crowd none of them more than now.
	for _, other := range d.Apps {
		for _, v := range other.versions {
			if worst != nil && other.Project == a.Project && other.Name == a.Name {
				worst.Fitting.GPUs = max(worst.Fitting.GPUs, v.usage.GPUs)
			}
		}
	}
	return worst
}

// safeOn reports whether nothing known speaks against starting the app on a
// card that the client has not used so far.
func (d *Diagnosis) safeOn(a *App, c *Card) bool {
	for _, v := range a.versions {
		if room, _ := coproc.RoomFor(v.need*int64(appconfig.TasksPerGPU(v.usage.GPUs)), c.Device); room == coproc.Tight || room == coproc.TooSmall {
			return false
		}
	}
	// Tasks are chosen for the best card, and nothing tells which of its features they use.
	return !slices.ContainsFunc(d.Shortfalls(c), func(s coproc.Shortfall) bool {
		return s.Property == coproc.FP64 || slices.Contains([]coproc.Property{coproc.CUDA, coproc.OpenCL}, s.Property) &&
			slices.ContainsFunc(a.versions, func(v version) bool { return strings.Contains(v.planClass, string(s.Property)) })
	})
}

// Shortfalls returns how a card is less than the one that projects are told of.
func (d *Diagnosis) Shortfalls(c *Card) []coproc.Shortfall {
	block := d.Dir.Coprocs.Of(c.Resource())
	if block == nil {
		return nil
	}
	return coproc.Describe(c.Resource(), block).Shortfalls(c.Device)
}

// Enabling is what puts the lesser cards to work. The option use_all_gpus covers
// all of them, so each gets the exclusions that it needs.
type Enabling struct {
	Exclusions []appconfig.Exclusion
	// Unknown lists the apps that it lets onto the card without knowing their needs.
	Unknown []string
}

// Edit makes its changes to cc_config.xml.
func (r *Enabling) Edit(ed *appconfig.Editor) {
	ed.Set("use_all_gpus", "1")
	for _, x := range r.Exclusions {
		ed.Exclude(x)
	}
}

// Enabling returns nil unless c is a lesser card that would have something to run.
func (d *Diagnosis) Enabling(c *Card) *Enabling {
	r, known, usable := new(Enabling), 0, 0
	for _, a := range d.Apps {
		for _, lesser := range d.Cards {
			if lesser.Unused != Lesser || lesser.Resource() != a.Resource {
				continue
			}
			excluded, safe := d.excluded(a, lesser), d.safeOn(a, lesser)
			if !excluded && !safe {
				r.Exclusions = append(r.Exclusions, a.exclusion(lesser))
			}
			if lesser != c {
				continue
			}
			if known++; !excluded && safe {
				if usable++; a.Need() == 0 {
					r.Unknown = append(r.Unknown, a.Name)
				}
			}
		}
	}
	if c.Unused != Lesser || known > 0 && usable == 0 {
		return nil
	}
	return r
}
