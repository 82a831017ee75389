package importer

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/client/handover"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/client/statedb"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/internal/stock/datadir"
	"github.com/fetchagent/fetchagent/internal/sys/owned"
)

// Export hands all that the agent has to a stock client that has been stopped, and has nothing.
func Export(ctx context.Context, o Options) (*Report, error) { return carryOut(ctx, o, planExport) }

// giving is an export that is being worked out.
type giving struct {
	*session
	translator
	held     *state.State
	contents *datadir.Contents
	slots    map[store.Owner]int
	settings map[string][]byte
	order    handover.Order
	evidence evidence
	carriage []carriage
}

func planExport(s *session) (*plan, error) {
	held, err := s.load()
	if err != nil {
		return nil, err
	}
	if err := s.readKept(); err != nil {
		return nil, err
	}
	if len(held.Projects) == 0 && held.Host.Manager == nil {
		if s.kept.Exported {
			r := s.report(DoneBefore, &state.State{})
			r.StockDir = s.kept.StockDir
			return &plan{report: r}, nil
		} else if s.kept.StockDir == "" {
			return nil, fmt.Errorf("the fetchagent in %s is attached to no project, so there is nothing to hand back", s.agent.Path)
		}
	}
	if err := s.stockStopped(); err != nil {
		return nil, err
	}
	there, err := s.readStock()
	if err != nil {
		return nil, err
	}
	if len(there.Projects) > 0 || there.Manager != nil {
		return nil, fmt.Errorf("the stock client in %s has projects or an account manager of its own; leave them or take them over with `fetchagent import` first, or name an empty directory with --boinc-dir", s.stock.Path)
	}
	g := &giving{session: s, translator: translator{false, held.Clock.Skew}, held: held, order: handover.Order{Command: "export", Keys: map[string]string{}}}
	if err := g.give(there); err != nil {
		return nil, err
	}
	r := s.report(Planned, held)
	r.Settings, r.Findings = slices.Sorted(maps.Keys(g.settings)), Rules.Check(&g.evidence)
	return &plan{report: r, order: g.order, ticket: ticketFor(g.contents, false), draft: g.contents.State(), stage: g.stage}, nil
}

func (g *giving) give(there *datadir.Contents) (err error) {
	host := &g.held.Host
	c := &datadir.Contents{Host: datadir.Host{CPID: host.CPID, Name: host.Name}, Unknown: datadir.Unknown{}}
	g.contents, c.Platform, c.Venue = c, cmp.Or(there.Platform, g.kept.Platform), there.Venue
	g.modes(&host.Modes, &c.Settings)
	// What the client now knows of the machine is newer than what it knew.
	maps.Copy(c.Unknown, g.kept.Unknown)
	maps.Copy(c.Unknown, there.Unknown)
	if host.Manager != nil {
		secret, err := g.db.Key(state.ManagerKey)
		if err != nil {
			return err
		}
		c.Manager, c.Venue, g.order.Keys[state.ManagerKey] = g.managerOut(host.Manager, secret), cmp.Or(host.Manager.Venue, c.Venue), ""
	}
	if g.slots, err = owned.Get(g.agent, ".", store.SlotNumbers); err != nil {
		return err
	}
	for i := range g.held.Projects {
		if err := g.giveProject(&g.held.Projects[i]); err != nil {
			return err
		}
	}
	if g.settings, err = g.giveSettings(g.held); err != nil {
		return err
	}
	g.evidence.damage, g.evidence.cards = g.held.Damage, host.Cards
	g.evidence.cardLimits = slices.ContainsFunc(g.held.Projects, func(p state.Project) bool { return len(p.CardLimits) > 0 })
	return g.leave()
}

// leave says what is left of the agent: its settings of cards and its history, under a new identity.
func (g *giving) leave() (err error) {
	changes := &g.order.Changes
	changes.Host, changes.RemovedTasks = statedb.NewHost(), g.held.Repairs.RemovedTasks
	changes.Host.Cards = g.held.Host.Cards
	for i := range g.held.Tasks {
		changes.RemovedTasks = append(changes.RemovedTasks, g.held.Tasks[i].Serial)
	}
	for i := range g.held.Projects {
		url := g.held.Projects[i].URL
		files, partial, home := store.ProjectDirs(url)
		changes.RemovedProjects, g.order.Outgoing = append(changes.RemovedProjects, url), append(g.order.Outgoing, files, partial, home)
	}
	for _, number := range slices.Sorted(maps.Values(g.slots)) {
		g.order.Outgoing = append(g.order.Outgoing, store.SlotDir(number))
	}
	// The port is the stock client's again.
	g.order.Outgoing = slices.Concat(g.order.Outgoing, settingsFiles, []string{guirpc.AddressFile})
	note, err := json.Marshal(kept{StockDir: g.stock.Path, Exported: true})
	g.order.Files = map[string][]byte{keptFile: note}
	return err
}

func (g *giving) stage(ctx context.Context) error {
	if err := g.stock.Write(boinc.StateFile, parked(g.contents), stockFileMode); err != nil {
		return err
	}
	by := &owned.Copier{From: g.agent, To: g.stock, DirMode: stockDirMode, FileMode: stockKeyMode}
	for _, c := range g.carriage {
		if err := g.stock.Clear(c.to); err != nil {
			return err
		}
		if err := c.carry(ctx, by, c.to); err != nil {
			return err
		}
	}
	if err := g.reclaimPassword(); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(g.settings)) {
		var err error
		if content := g.settings[name]; content == nil {
			err = g.stock.Remove(name)
		} else {
			err = g.stock.WriteThrough(name, content, stockKeyMode)
		}
		if err != nil {
			return err
		}
	}
	return writeAll(g.stock, ".", g.contents.OtherFiles(), stockKeyMode)
}
