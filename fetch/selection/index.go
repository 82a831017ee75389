package selection

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// index is a project that has been checked and cross-referenced.
type index struct {
	*Project
	apps      map[string]*app
	versions  []*version
	classes   []*class
	platforms map[string]bool
	// hasApps goes by the names of plan classes, not by what they test.
	hasApps                   [kinds]bool
	bannedSystems, bannedCPUs []*regexp.Regexp
	preferencesMarkup         string
}

type app struct {
	App
	selected bool       // listed in the preferences
	limits   int        // index into Config.AppLimits, or -1
	versions []*version // those in use
}

type version struct {
	Version
	id    wire.VersionID
	app   *app
	class *class // nil for a version without one
	// retired says why the server does not use the version at all.
	retired *Failure
}

type class struct {
	number int
	test   func(*fit)
	spec   *spec // nil for a built-in class
}

// entryError is a fault in one entry of a list, which [Load] can find in its file.
type entryError struct {
	list  string
	index int
	err   error
}

func (e entryError) Error() string { return fmt.Sprintf("%s, entry %d: %v", e.list, e.index+1, e.err) }
func (e entryError) Unwrap() error { return e.err }

// keyError narrows a fault to one key or tag.
type keyError struct {
	key string
	error
}

func keyErrorf(key, format string, args ...any) error {
	return keyError{key, fmt.Errorf(format, args...)}
}

// each stops at the first entry that is at fault.
func each[T any](list string, entries []T, visit func(*T) error) error {
	for i := range entries {
		if err := visit(&entries[i]); err != nil {
			return entryError{list, i, err}
		}
	}
	return nil
}

func newIndex(p *Project) (*index, error) {
	x := &index{Project: p, apps: map[string]*app{}, platforms: map[string]bool{wire.AnonymousPlatform: true}}
	for _, name := range p.Platforms {
		x.platforms[name] = true
	}
	specs, classes, names := map[string]*spec{}, map[string]*class{}, map[string]bool{}
	err := cmp.Or(
		x.checkConfig(),
		each("plan_class", p.Classes, func(c *PlanClass) error { return addSpec(specs, c) }),
		each("apps", p.Apps, x.addApp),
		each("app_versions", p.Versions, func(v *Version) error { return x.addVersion(v, specs, classes) }),
		each("jobs", p.Jobs, x.checkJobs),
		each("in_progress", p.InProgress, func(g *InProgress) error { return x.checkInProgress(g, names) }),
		each("host_app_versions", p.Records, x.checkRecord),
		x.selectApps(),
	)
	if err != nil {
		return nil, err
	}
	x.retireVersions()
	x.preferencesMarkup = p.User.Preferences.markup()
	return x, nil
}

func (x *index) checkConfig() error {
	c := &x.Config
	bad := notNegative(figure{"max_wus_to_send", float64(c.TasksPerReply)}, figure{"gpu_multiplier", float64(c.GPUMultiplier)},
		figure{"max_ncpus", float64(c.MaxCPUs)}, figure{"daily_result_quota", float64(c.DailyQuota)},
		figure{"min_sendwork_interval", float64(c.MinIntervalSeconds)}, figure{"feeder_slots", float64(c.Older.FeederSlots)})
	compile := func(tag string, patterns []string) (all []*regexp.Regexp) {
		for _, text := range patterns {
			re, err := regexp.Compile(text)
			if err != nil {
				bad = keyErrorf(tag, "<%s>: %w", tag, err)
			}
			all = append(all, re)
		}
		return all
	}
	x.bannedSystems, x.bannedCPUs = compile("ban_os", x.Config.BannedSystems), compile("ban_cpu", x.Config.BannedCPUs)
	if rule := x.Config.Older.Dispatch; !slices.Contains([]Dispatch{ByPass, ByFLOPS, ByRequest, ByRequestPerInstance}, rule) {
		bad = keyErrorf("dispatch", "the dispatch rule %.40q is not %s, %s or %s", rule, ByFLOPS, ByRequest, ByRequestPerInstance)
	}
	if bad != nil {
		return entryError{"config", 0, bad}
	}
	return nil
}

// addSpec keeps the first class of a name, as the server does.
func addSpec(specs map[string]*spec, c *PlanClass) error {
	if c.Name == "" {
		return errors.New("a plan class has no <name>")
	}
	s, err := compileSpec(*c)
	if specs[c.Name] == nil {
		specs[c.Name] = s
	}
	return err
}

func (x *index) addApp(a *App) error {
	switch {
	case a.Name == "":
		return errors.New(`an app needs a "name"`)
	case x.apps[a.Name] != nil:
		return keyErrorf("name", "app %.80q is listed twice", a.Name)
	}
	added := &app{App: *a}
	added.Title = cmp.Or(a.Title, a.Name)
	added.limits = slices.IndexFunc(x.Config.AppLimits, func(l Limits) bool { return l.App == a.Name })
	x.apps[a.Name] = added
	return nil
}

func (x *index) app(name string) (*app, error) {
	switch a := x.apps[name]; {
	case a != nil:
		return a, nil
	case name == "":
		return nil, errors.New(`"app" is missing`)
	}
	return nil, keyErrorf("app", `app %.80q is not among the "apps"`, name)
}

func (x *index) selectApps() error {
	for _, name := range x.User.Preferences.Apps {
		a, err := x.app(name)
		if err != nil {
			return entryError{"user", 0, keyError{"apps", err}}
		}
		a.selected = true
	}
	return nil
}

func (x *index) addVersion(v *Version, specs map[string]*spec, classes map[string]*class) error {
	a, err := x.app(v.App)
	if err != nil {
		return err
	}
	if v.Platform == "" {
		return errors.New(`an app version needs a "platform"`)
	}
	added := &version{Version: *v, id: v.ID(), app: a, class: classes[v.PlanClass]}
	if added.class == nil && v.PlanClass != "" {
		added.class = x.addClass(v.PlanClass, specs[v.PlanClass])
		classes[v.PlanClass] = added.class
	}
	x.platforms[v.Platform] = true
	x.versions = append(x.versions, added)
	return notNegative(figure{"version_num", float64(v.VersionNum)}, figure{"pfc_n", v.PeakSamples}, figure{"pfc_avg", v.PeakRatio})
}

// fullClientVersion reads 708 as 7.8.0.
func fullClientVersion(n int) int {
	if n < 10000 {
		return 100 * n
	}
	return n
}

func (x *index) addClass(name string, s *spec) *class {
	c := &class{number: len(x.classes), spec: s}
	if s != nil {
		c.test = s.test
	} else if x.Classes == nil || x.KeepBuiltIn {
		c.test = builtIn(name)
	}
	if c.test == nil {
		c.test = func(f *fit) {
			f.kind = kindNamedBy(name)
			f.require(false, Failure{Check: CheckClassKnown, NeedText: name})
		}
	}
	x.classes = append(x.classes, c)
	return c
}

// retireVersions leaves the highest version of each app, platform and class in
// use or, for an app with a minimum, all that meet it.
func (x *index) retireVersions() {
	line := func(v *version) wire.VersionID {
		return wire.VersionID{App: v.App, Platform: v.Platform, PlanClass: v.PlanClass}
	}
	highest := map[wire.VersionID]int{}
	for _, v := range x.versions {
		if !v.Deprecated {
			highest[line(v)] = max(highest[line(v)], v.id.VersionNum)
		}
	}
	for _, v := range x.versions {
		switch need := cmp.Or(v.app.MinVersion, highest[line(v)]); {
		case v.Deprecated || v.app.Deprecated:
			v.retired = &Failure{Check: CheckCurrent, Have: float64(v.id.VersionNum)}
		case v.id.VersionNum < need:
			v.retired = &Failure{Check: CheckCurrent, Need: float64(need), Have: float64(v.id.VersionNum)}
		default:
			v.app.versions = append(v.app.versions, v)
			x.hasApps[kindNamedBy(v.PlanClass)] = true
		}
	}
}

type figure struct {
	key   string
	value float64
}

func notNegative(figures ...figure) error {
	for _, f := range figures {
		if f.value < 0 {
			return keyErrorf(f.key, "%s is %g, and cannot be below 0", f.key, f.value)
		}
	}
	return nil
}

func (j *Job) check() error {
	return notNegative(figure{"fpops_est", j.FLOP}, figure{"fpops_bound", j.FLOPBound},
		figure{"memory_bound_mb", j.MemoryMB}, figure{"disk_bound_mb", j.DiskMB}, figure{"delay_bound", j.DelaySeconds})
}

// maxGroup keeps sums of counts far from overflow.
const maxGroup = 1e12

func (x *index) checkJobs(g *Jobs) error {
	if g.Count > maxGroup {
		return keyErrorf("count", `"count" is %d, above the limit of %g`, g.Count, maxGroup)
	}
	_, err := x.app(g.App)
	return cmp.Or(err, notNegative(figure{"count", float64(g.Count)}), g.check())
}

func (x *index) checkInProgress(g *InProgress, names map[string]bool) error {
	if len(g.Names) == 0 {
		return errors.New(`tasks in progress need "names"`)
	}
	for _, name := range g.Names {
		if names[name] {
			return keyErrorf("names", "task %.80q is listed twice", name)
		}
		names[name] = true
	}
	_, err := x.resolve(&g.VersionRef)
	return cmp.Or(err, g.check())
}

func (x *index) checkRecord(r *Record) error {
	_, err := x.resolve(&r.VersionRef)
	return cmp.Or(err, notNegative(figure{"max_jobs_per_day", float64(r.Quota)}, figure{"jobs_today", float64(r.JobsToday)},
		figure{"pfc_n", r.PeakSamples}, figure{"pfc_avg", r.PeakRatio}, figure{"et_n", r.TimeSamples}, figure{"et_avg", r.SecondsPerFLOP}))
}

// program is what a host has a history with: one of the project's versions,
// or whichever of its own it has for an app and resource.
type program struct {
	app     *app
	version *version // nil for the host's own
	own     kind
}

func (x *index) resolve(ref *VersionRef) (program, error) {
	a, err := x.app(ref.App)
	if err != nil {
		return program{}, err
	}
	if ref.Anonymous != "" {
		if k := kindOf(ref.Anonymous); k.resource() == ref.Anonymous {
			return program{app: a, own: k}, nil
		}
		return program{}, keyErrorf("anonymous_resource", "%.40q is not cpu, nvidia, amd, intel or apple", ref.Anonymous)
	}
	found := program{app: a}
	for _, v := range x.versions {
		if v.id != (wire.VersionID{App: ref.App, PlanClass: ref.PlanClass,
			VersionNum: cmp.Or(ref.VersionNum, v.id.VersionNum), Platform: cmp.Or(ref.Platform, v.Platform)}) {
			continue
		}
		if found.version != nil {
			return found, fmt.Errorf(`several versions of %.80q have plan class %.80q; add "version_num" or "platform"`, ref.App, ref.PlanClass)
		}
		found.version = v
	}
	if found.version == nil {
		return found, fmt.Errorf("no version of %.80q with plan class %.80q fits", ref.App, ref.PlanClass)
	}
	return found, nil
}
