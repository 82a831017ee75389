package importer

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/handover"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/internal/stock/datadir"
	"github.com/fetchagent/fetchagent/internal/sys/owned"
)

// Import takes over from a stock client that has been stopped.
func Import(ctx context.Context, o Options) (*Report, error) { return carryOut(ctx, o, planImport) }

// taking is an import that is being worked out.
type taking struct {
	*session
	translator
	contents *datadir.Contents
	order    handover.Order
	kept     kept
	evidence evidence
	serial   uint64
	slots    map[int]bool // taken
	carriage []carriage
	// unsignedOK is the volunteer's unsigned_apps_ok.
	unsignedOK bool
}

func planImport(s *session) (*plan, error) {
	if err := s.stockStopped(); err != nil {
		return nil, err
	}
	c, err := s.readStock()
	if err != nil {
		return nil, err
	}
	held, err := s.load()
	if err != nil {
		return nil, err
	}
	if err := s.readKept(); err != nil {
		return nil, err
	}
	empty := len(c.Projects) == 0 && c.Manager == nil
	if empty && s.kept.StockDir == s.stock.Path && !s.kept.Exported {
		return &plan{report: s.report(DoneBefore, held)}, nil
	}
	if err := s.mayImport(c, held, empty); err != nil {
		return nil, err
	}
	t := &taking{
		session: s, translator: translator{true, held.Clock.Skew}, contents: c, slots: map[int]bool{},
		order:    handover.Order{Command: "import", Keys: map[string]string{}},
		kept:     kept{StockDir: s.stock.Path, Platform: c.Platform, Unknown: datadir.Unknown{}, Settings: map[string]string{}, Held: s.kept.Held},
		evidence: evidence{olderState: c.StateFile == datadir.PreviousStateFile},
	}
	maps.Copy(t.kept.Unknown, s.kept.Unknown)
	maps.Copy(t.kept.Unknown, c.Unknown)
	if err := t.take(held); err != nil {
		return nil, err
	}
	return &plan{report: t.report(), order: t.order, ticket: ticketFor(c, true), draft: parked(c), stage: t.stage}, nil
}

func (s *session) mayImport(c *datadir.Contents, held *state.State, empty bool) error {
	for _, p := range c.Orphans {
		if len(p.Results) > 0 {
			return fmt.Errorf("%s has tasks of %s, but its account file %s is missing; put that back or, to give those tasks up, start the stock client once",
				s.stock.Path, p.URL, datadir.AccountFile(p.URL))
		}
	}
	switch {
	case c.StateFile == "":
		return fmt.Errorf("%s is not a BOINC data directory: it has no %s", s.stock.Path, boinc.StateFile)
	case empty && s.stock.Has(noticeFile):
		return fmt.Errorf("%s has been imported already; %s says where to", s.stock.Path, s.stock.Join(noticeFile))
	case empty:
		return fmt.Errorf("the stock client in %s is attached to no project, so there is nothing to take over; `fetchagent attach` joins one", s.stock.Path)
	case c.Manager != nil && held.Host.Manager != nil:
		return fmt.Errorf("both clients use an account manager; leave fetchagent's first, with `fetchagent detach %s`", held.Host.Manager.URL)
	}
	for _, p := range c.Projects {
		for i := range held.Projects {
			if url := held.Projects[i].URL; strings.EqualFold(boinc.ProjectDirName(url), boinc.ProjectDirName(p.URL)) {
				return fmt.Errorf("both clients are attached to %s, as two computers; let fetchagent's tasks finish, and leave with `fetchagent detach %[1]s` first", url)
			}
		}
	}
	return nil
}

func (t *taking) take(held *state.State) (err error) {
	c, host := t.contents, held.Host
	host.CPID, host.Name = cmp.Or(c.Host.CPID, host.CPID), cmp.Or(c.Host.Name, host.Name)
	t.modes(&host.Modes, &c.Settings)
	if c.Manager != nil {
		manager, secret := t.managerIn(c.Manager, c.Venue)
		host.Manager, t.order.Keys[state.ManagerKey] = manager, string(secret)
	}
	t.order.Changes.Host, t.evidence.modes = &host, host.Modes
	for i := range held.Tasks {
		t.serial = max(t.serial, held.Tasks[i].Serial)
	}
	t.order.Changes.RemovedTasks = held.Repairs.RemovedTasks
	t.serial = slices.Max(append([]uint64{t.serial}, held.Repairs.RemovedTasks...))
	content, _ := owned.Get(t.stock, appconfig.ClientConfigFile, appconfig.Content) // takeSettings reports an error
	config, _ := appconfig.ReadClientConfig(content)
	t.unsignedOK = config.Meant.UnsignedAppsOK
	for _, p := range c.Projects {
		if err := t.takeProject(p); err != nil {
			return err
		}
	}
	for _, c := range t.carriage {
		if t.order.Incoming = append(t.order.Incoming, c.to); t.agent.Has(c.to) {
			t.evidence.setAside = append(t.evidence.setAside, c.to)
		}
	}
	if t.order.Files, err = t.takeSettings(c, &t.kept, &t.evidence); err != nil {
		return err
	}
	if c.Manager != nil {
		host.Manager.GlobalPreferences = preferencesFrom(c.Manager.URL, t.order.Files[appconfig.PreferencesFile])
	}
	t.order.Files[keptFile], err = json.Marshal(&t.kept)
	return err
}

// slotFor keeps a slot's number if it can, as an application may have noted it.
func (t *taking) slotFor(number int) string {
	for number = max(number, 0); t.slots[number] || t.agent.Has(store.SlotDir(number)); {
		number++
	}
	t.slots[number] = true
	return store.SlotDir(number)
}

func (t *taking) stage(ctx context.Context) error {
	by := &owned.Copier{From: t.stock, To: t.agent, DirMode: agentDirMode}
	for _, c := range t.carriage {
		if err := c.carry(ctx, by, c.to+handover.StagedSuffix); err != nil {
			return err
		}
	}
	return nil
}

func (t *taking) report() Report {
	changes := &t.order.Changes
	taken := state.State{Host: *changes.Host}
	for _, p := range changes.Projects {
		taken.Projects = append(taken.Projects, *p)
	}
	for _, task := range changes.Tasks {
		taken.Tasks = append(taken.Tasks, *task)
	}
	r := t.session.report(Planned, &taken)
	r.Settings, r.Findings = slices.Sorted(maps.Keys(t.kept.Settings)), Rules.Check(&t.evidence)
	return r
}
