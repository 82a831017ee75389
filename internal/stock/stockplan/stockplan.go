// Package stockplan turns the stock client's data directory into what work fetch plans from.
package stockplan

import (
	"bytes"
	"cmp"
	"crypto/md5"
	"fmt"
	"slices"
	"strings"

	"encoding/binary"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// flopsPerCredit converts credits a day: a GFLOPS earns 200.
const flopsPerCredit = 1e9 / 200

// Snapshot describes a directory at a time, as a policy would see the host.
// [fetch.Stock] gets the cards that the stock client uses, as one class a
// vendor. [fetch.Device] gets all that cc_config.xml does not rule out, by class.
// Its projects are those of the directory, in the same order.
func Snapshot(dir *stock.Dir, policy fetch.Policy, now float64) (*fetch.Snapshot, error) {
	host, err := cardsFor(dir, policy)
	if err != nil {
		return nil, err
	}
	config, prefs := dir.Config.Stock, dir.Preferences.Stock
	cpus := dir.Host.CPUs
	if config.NCPUs > 0 {
		cpus = config.NCPUs
	}
	if cpus > maxCPUs {
		return nil, fmt.Errorf("%s: %d CPUs are more than the limit of %d", dir.Path, cpus, maxCPUs)
	}
	b := builder{dir: dir, policy: policy, Snapshot: &fetch.Snapshot{
		Now:    now,
		Buffer: fetch.Buffer{Min: prefs.WorkBufMinDays * 86400, Extra: prefs.WorkBufAdditionalDays * 86400, Minimal: config.FetchMinimalWork},
		Availability: fetch.Availability{
			CPU:    dir.Time.OnFraction * dir.Time.ActiveFraction,
			GPU:    dir.Time.OnFraction * cmp.Or(dir.Time.GPUActiveFraction, dir.Time.ActiveFraction),
			Online: dir.Time.OnFraction * cmp.Or(dir.Time.OnlineFraction, dir.Time.ActiveFraction),
		},
		// A directory does not say whether the computer is in use; a client starts out taking it not to be.
		CPUs:      prefs.UsableCPUs(cpus, false),
		Memory:    prefs.UsableRAM(float64(dir.Host.Memory), false),
		CPUFLOPS:  dir.Host.FLOPS,
		CPUPaused: dir.RunMode == stock.Never,
	}}
	if err := b.addCards(host); err != nil {
		return nil, err
	}
	b.watchExclusions()
	for _, p := range dir.Projects {
		b.Projects = append(b.Projects, b.project(p))
	}
	b.addTasks()
	return b.Snapshot, nil
}

// cardsFor deals with the cards that the files only count. No true request can describe one, so [fetch.Device]
// goes without. The stock client takes them for its best card, and so does its policy, but not in name.
func cardsFor(dir *stock.Dir, policy fetch.Policy) (probe.Host, error) {
	known, err := dir.Cards()
	if described := known.Described(); err != nil || policy != fetch.Stock || len(described.Devices) == len(known.Devices) {
		return described, err
	}
	counted, err := dir.CountedCards()
	for i := range counted.Devices {
		if d := &counted.Devices[i]; slices.ContainsFunc(known.Devices, func(k probe.Device) bool {
			return k.Undescribed() && k.Vendor == d.Vendor && k.StockNumber.Value == d.StockNumber.Value
		}) {
			d.Name.Value = "unknown " + words.Resource(wire.Resource(d.Vendor)) + " card"
		}
	}
	return counted, err
}

const maxCPUs = 1 << 16

type builder struct {
	*fetch.Snapshot
	dir     *stock.Dir
	policy  fetch.Policy
	devices []*probe.Device // beside Cards
	// reported is how the stock client describes each vendor, and so what its tasks were fetched with.
	reported map[wire.Resource]coproc.Class
}

func (b *builder) addCards(host probe.Host) error {
	config := b.dir.Config.Stock
	host = host.Keep(func(d *probe.Device) bool {
		return d.Usable() && !config.NoGPUs && !config.Ignores(wire.Resource(d.Vendor).Type(), d.StockNumber.Value)
	})
	if len(host.Devices) > fetch.MaxCards {
		return fmt.Errorf("%s: %d GPUs are more than the limit of %d", b.dir.Path, len(host.Devices), fetch.MaxCards)
	}
	for i := range host.Devices {
		d := &host.Devices[i]
		b.devices = append(b.devices, d)
		b.Cards = append(b.Cards, fetch.Card{
			ID: d.ID, Name: d.Name.Value, Resource: wire.Resource(d.Vendor),
			FLOPS: d.PeakFLOPS.Value, Memory: d.UsableMemory.Or(d.BoardMemory).Value,
			Paused: b.CPUPaused || b.dir.GPUMode == stock.Never,
		})
	}
	b.reported = map[wire.Resource]coproc.Class{}
	for _, r := range wire.GPUs() {
		classes := coproc.Classes(host, r, coproc.Options{Policy: coproc.Stock, UseAllGPUs: config.UseAllGPUs})
		if len(classes) == 0 {
			continue
		}
		if b.reported[r] = classes[0]; b.policy != fetch.Stock {
			classes = coproc.Choices(host, r, coproc.Options{})
		}
		for _, c := range classes {
			b.Classes = append(b.Classes, fetch.Class{
				ID: c.ID(), Resource: r, PeakFLOPS: c.Block.PeakFLOPS,
				Own:     b.cards(func(d *probe.Device) bool { return slices.Contains(c.Members, d) }),
				Counted: b.cards(func(d *probe.Device) bool { return slices.Contains(c.Counted, d) }),
			})
		}
	}
	return nil
}

func (b *builder) cards(in func(*probe.Device) bool) (set fetch.CardSet) {
	for i, d := range b.devices {
		if in(d) {
			set |= 1 << i
		}
	}
	return set
}

// watchExclusions finds the vendors in which the stock client looks for starved
// cards. An exclusion without a type sets it looking in all. One with a type does
// so only if it names a card in use, or card 0.
func (b *builder) watchExclusions() {
	b.StockWatches = []wire.Resource{}
	for _, x := range b.dir.Config.Stock.Exclusions {
		if p := b.dir.Project(x.URL); p == nil || x.App != "" && p.App(x.App) == nil {
			continue
		}
		for _, r := range wire.GPUs() {
			named := x.Device != nil && (*x.Device == 0 ||
				slices.ContainsFunc(b.reported[r].Counted, func(d *probe.Device) bool { return d.StockNumber.Value == *x.Device }))
			if x.Type == "" || x.Type == r.Type() && named {
				b.StockWatches = append(b.StockWatches, r)
			}
		}
	}
}

// excluded returns the cards that an app may not use; with no app, those that the whole project may not.
func (b *builder) excluded(p *stock.Project, app string) fetch.CardSet {
	return b.cards(func(d *probe.Device) bool {
		return b.dir.Config.Stock.Excludes(p.URL, app, wire.Resource(d.Vendor).Type(), d.StockNumber.Value)
	})
}

func (b *builder) project(p *stock.Project) fetch.Project {
	out := fetch.Project{
		URL: p.URL, Name: p.Name, Share: p.Share, RecentWork: p.RecentCredit * flopsPerCredit,
		Suspended: p.Suspended, NoNewWork: p.NoNewWork, NotBefore: p.NotBefore,
		Refused:  slices.Concat(p.Forbidden, p.ForbiddenByManager),
		Excluded: b.excluded(p, ""), MaxConcurrent: max(p.AppConfig.Stock.ProjectMaxConcurrent, 0),
		Apps: b.apps(p), OwnApps: p.Anonymous, NonCPUIntensive: p.NonCPUIntensive,
		DownloadStalled: p.DownloadRetry > b.Now,
		History:         b.history(p),
		Stock:           fetch.StockState{FirstContact: p.Pending == stock.FirstContact, MasterPagePending: p.MasterPagePending},
	}
	if !p.DontUseCorrection {
		out.Stock.DurationCorrection = p.DurationCorrection
	}
	return out
}

func (b *builder) apps(p *stock.Project) []fetch.App {
	config, barredToAll := p.AppConfig.Stock, ^fetch.CardSet(0)
	var apps []fetch.App
	for _, a := range p.Apps {
		app := fetch.App{Name: a.Name, MaxConcurrent: max(config.App(a.Name).MaxConcurrent, 0), Excluded: b.excluded(p, a.Name)}
		for _, v := range p.Versions {
			if v.App == a.Name {
				app.Versions = append(app.Versions, fetch.UsageOf(v.Usage))
			}
		}
		apps, barredToAll = append(apps, app), barredToAll&app.Excluded
	}
	if len(apps) == 0 {
		barredToAll = 0
	}
	// A limit counts even on an app that the client has not met, or that a later block replaces.
	for _, a := range config.Apps {
		unmet := p.App(a.Name) == nil
		if a.MaxConcurrent > 0 && (unmet || b.policy == fetch.Stock && a.MaxConcurrent != config.App(a.Name).MaxConcurrent) {
			apps = append(apps, fetch.App{Name: a.Name, MaxConcurrent: a.MaxConcurrent, Excluded: barredToAll})
		}
	}
	return apps
}

func (b *builder) history(p *stock.Project) (h fetch.History) {
	// The client disbelieves a project that has no app for anything.
	hasApps := func(c fetch.Class) bool { return !slices.Contains(p.NoApps, c.Resource) }
	if hasApps(fetch.Class{Resource: wire.CPU}) || slices.ContainsFunc(b.Classes, hasApps) {
		h.NoApps, h.NoAppsAt = p.NoApps, b.Now
	}
	for _, r := range wire.Resources() {
		if backoff := p.Backoffs[r]; backoff.Until > 0 {
			// The state does not say when a backoff began. This is the latest that it can have.
			since := min(backoff.Until-backoff.Interval/2, cmp.Or(p.LastRequest, b.dir.Time.LastUpdate, b.Now), b.Now)
			h.Lanes = append(h.Lanes, fetch.Lane{Resource: r, Backoff: fetch.Backoff{Since: since, Until: backoff.Until, Interval: backoff.Interval}})
		}
	}
	for _, r := range wire.GPUs() {
		if a := b.answered(p, r); len(a.Got) > 0 {
			h.Exchanges = append(h.Exchanges, fetch.Exchange{Answers: []fetch.Answer{a}})
		}
	}
	return h
}

// answered returns the versions that a project has sent for a vendor. The client asked with its best card's description.
func (b *builder) answered(p *stock.Project, r wire.Resource) (a fetch.Answer) {
	described := b.cards(b.reported[r].Description.TrueOf)
	i := slices.IndexFunc(b.Classes, func(c fetch.Class) bool { return c.Resource == r && described&^c.Counted == 0 })
	if i < 0 {
		return a
	}
	a.Resource, a.Class = r, b.Classes[i].ID
	for _, v := range p.Versions {
		if v.Resource() == r {
			a.Got = append(a.Got, fetch.Delivery{App: v.App, PlanClass: v.PlanClass})
		}
	}
	return a
}

// arrival is a task's place in the queue.
type arrival struct {
	received      float64
	tiebreak      [md5.Size]byte
	project, task int32
}

// arrivals lists the tasks that are still to be computed, in order of arrival.
// The stock client has those of one reply go by the MD5 of their names.
func (b *builder) arrivals() []arrival {
	total := 0
	for _, p := range b.dir.Projects {
		total += len(p.Tasks)
	}
	order := make([]arrival, 0, total)
	for i, p := range b.dir.Projects {
		for k := range p.Tasks {
			switch t := &p.Tasks[k]; {
			case t.Version == nil:
			case t.State == stock.Uploading:
				b.Projects[i].Uploading++
			case !t.Computed() && !besideOthers(p, t):
				a := arrival{received: t.Received, project: int32(i), task: int32(k)}
				if b.policy == fetch.Stock {
					a.tiebreak = md5.Sum([]byte(t.Name))
				} else {
					binary.BigEndian.PutUint64(a.tiebreak[:], uint64(len(order)))
				}
				order = append(order, a)
			}
		}
	}
	slices.SortFunc(order, func(x, y arrival) int {
		if x.received != y.received {
			return cmp.Compare(x.received, y.received)
		}
		return bytes.Compare(x.tiebreak[:], y.tiebreak[:])
	})
	return order
}

// besideOthers reports whether a task of an ordinary project takes no device from the rest.
func besideOthers(p *stock.Project, t *stock.Task) bool {
	app := p.App(t.App)
	return !p.NonCPUIntensive && app != nil && (app.NonCPUIntensive || app.Sporadic)
}

func (b *builder) addTasks() {
	order := b.arrivals()
	b.Tasks = make([]fetch.Task, len(order))
	fitting := map[*wire.AppVersion]fetch.CardSet{}
	for i, a := range order {
		p := b.dir.Projects[a.project]
		t := &p.Tasks[a.task]
		u := t.Usage()
		cards, known := fitting[t.Version]
		if !known || t.OwnUsage != nil {
			cards = b.fitting(p, u.Resource(), t.Version)
		}
		if t.OwnUsage == nil && !known {
			fitting[t.Version] = cards
		}
		b.Tasks[i] = fetch.Task{
			Project: int(a.project), App: t.App, Usage: fetch.UsageOf(u), Cards: cards, Memory: t.Memory, VideoMemory: t.Version.GPURAM,
			Remaining: p.Remaining(t), FLOPS: u.FLOPS, Received: t.Received, Deadline: t.Deadline,
			Running: t.Active != nil, Suspended: t.Suspended, NeedsNetwork: t.Version.NeedsNetwork,
			Stalled: t.DownloadRetry > b.Now || t.State == stock.New,
		}
	}
}

// fitting returns the cards that can run a version's tasks.
func (b *builder) fitting(p *stock.Project, r wire.Resource, v *wire.AppVersion) fetch.CardSet {
	class, present := b.reported[r]
	if !present || lacksAPI(&class.Block, v.PlanClass) {
		return 0
	}
	counted := b.cards(func(d *probe.Device) bool { return slices.Contains(class.Counted, d) })
	if b.policy == fetch.Stock {
		return counted
	}
	if own := b.cards(func(d *probe.Device) bool { return class.Description.CanRun(v.GPURAM, d) }); own&^b.excluded(p, v.App) != 0 {
		return own
	}
	// The volunteer keeps the app off the cards described, and so runs it on the others.
	return counted & b.cards(func(d *probe.Device) bool {
		room, _ := coproc.RoomFor(v.GPURAM, d)
		return room != coproc.TooSmall
	})
}

// lacksAPI goes by the name of a plan class, as the client does.
func lacksAPI(block *wire.Coproc, planClass string) bool {
	switch {
	case strings.Contains(planClass, "opencl"):
		return !block.HaveOpenCL
	case strings.Contains(planClass, "cuda"):
		return !block.HaveCUDA
	}
	return strings.Contains(planClass, "ati") && !block.HaveCAL
}
