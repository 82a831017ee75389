//go:build linux || windows

package importer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/handover"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/client/statedb"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/datadir"
	"github.com/fetchagent/fetchagent/internal/sys/owned"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

var errKilled = errors.New("killed")

// kill ends a command just before one of its changes, with no chance to tidy up. It reports whether there were that many.
func (h *host) kill(move command, step int) (killed bool) {
	h.Helper()
	o := h.options()
	o.step = func() {
		if step--; step < 0 {
			panic(errKilled)
		}
	}
	defer func() {
		if cause := recover(); cause != nil {
			if killed = step < 0; !killed {
				panic(cause)
			}
		}
	}()
	_, err := move(h.Context(), o)
	h.must(err)
	return false
}

// holding is what a client would act on, were it started now.
type holding struct {
	CPID    string
	HostIDs map[string]int64
	Tasks   []string
	Manager bool
	Work    map[string]string
}

// stocks reads by the rules that doctor knows the client by. It is nil if the client would contact nobody and start nothing.
func (h *host) stocks() *holding {
	h.Helper()
	d, err := stock.Read(h.stock)
	h.must(err)
	_, noLogin := os.Stat(filepath.Join(h.stock, datadir.LoginFile))
	held := &holding{CPID: d.Host.CPID, HostIDs: map[string]int64{}, Manager: noLogin == nil, Work: h.work(h.stock)}
	for _, p := range d.Projects {
		held.HostIDs[p.URL] = p.HostID
		for _, t := range p.Tasks {
			held.Tasks = append(held.Tasks, t.Name)
		}
	}
	attached := len(d.Projects) > 0 && !d.WithoutAccounts
	parked := d.NetworkMode == stock.Never && !slices.ContainsFunc(d.Projects, func(p *stock.Project) bool { return !p.Suspended })
	if len(held.Tasks) == 0 && (parked || !attached && !held.Manager) {
		return nil
	}
	if d.WithoutAccounts {
		h.Fatal("the stock client has tasks and no account")
	}
	return held
}

func (h *host) agents() (held *holding) {
	h.Helper()
	h.withState(func(db *statedb.DB, s *state.State) {
		if len(s.Projects)+len(s.Tasks) == 0 && s.Host.Manager == nil {
			return
		}
		held = &holding{CPID: s.Host.CPID, HostIDs: map[string]int64{}, Manager: s.Host.Manager != nil, Work: h.work(h.agent)}
		for _, p := range s.Projects {
			if key, _ := db.Key(p.URL); key != "" {
				held.HostIDs[p.URL] = p.HostID
			}
		}
		for _, t := range s.Tasks {
			held.Tasks = append(held.Tasks, t.Name)
		}
	})
	return held
}

// owner returns who has the host, and checks that they have all of it and the other none.
func (h *host) owner(whole *holding) string {
	h.Helper()
	theirs, ours := h.stocks(), h.agents()
	if (theirs == nil) == (ours == nil) {
		h.Fatalf("the stock client has %+v, and the agent %+v", theirs, ours)
	}
	if theirs != nil {
		h.same("the stock client's", whole, theirs)
		return "stock"
	}
	h.same("the agent's", whole, ours)
	return "agent"
}

// boot does to the directory what the stock client does at its start.
func (h *host) boot() {
	h.Helper()
	c := h.contents()
	h.write(h.stock, datadir.PreviousStateFile, h.read(h.stock, c.StateFile))
	h.write(h.stock, boinc.StateFile, string(c.State()))
	h.must(os.RemoveAll(filepath.Join(h.stock, datadir.NextStateFile)))
	slots, _ := filepath.Glob(filepath.Join(h.stock, "slots", "*"))
	for _, slot := range slots {
		if !strings.Contains(string(c.State()), "<slot>"+filepath.Base(slot)+"</slot>") {
			h.must(os.RemoveAll(slot))
		}
	}
}

func TestAKillAtAnyStepLeavesOneWholeOwner(t *testing.T) {
	for _, c := range []struct {
		name, from, to string
		move           command
	}{{"import", "stock", "agent", Import}, {"export", "agent", "stock", Export}} {
		// What happens between the kill and the repeat.
		for name, meanwhile := range map[string]func(h *host, whole *holding, step int) string{
			"both start": func(h *host, whole *holding, _ int) string {
				h.boot()
				return h.owner(whole)
			},
			"a second kill": func(h *host, _ *holding, step int) string {
				h.kill(c.move, step*7%23)
				return ""
			},
		} {
			t.Run(c.name+"/"+name, func(t *testing.T) {
				t.Parallel()
				var owners []string
				for step, killed := 0, true; killed; step++ {
					ok := t.Run(fmt.Sprint(step), func(t *testing.T) {
						h := newHost(t, "7.20.5").managed()
						// The client was itself cut short while it replaced its state.
						h.write(h.stock, datadir.NextStateFile, h.read(h.stock, boinc.StateFile))
						h.write(h.stock, datadir.PreviousStateFile, h.read(h.stock, boinc.StateFile))
						whole := h.stocks()
						if c.from == "agent" {
							h.do(Import)
						}
						killed = h.kill(c.move, step)
						owners = append(owners, meanwhile(h, whole, step))
						h.do(c.move)
						h.same("the owner in the end", c.to, h.owner(whole))
						h.leftNothing(c.from)
					})
					killed = killed && ok
				}
				if changes := slices.Compact(slices.Clone(owners)); len(owners) < 40 || changes[0] != "" && !slices.Equal(changes, []string{c.from, c.to}) {
					t.Errorf("the owners, step by step, were %v", owners)
				}
			})
		}
	}
}

// leftNothing checks that no key and no work stays with the old owner, and no scaffolding with either.
func (h *host) leftNothing(old string) {
	h.Helper()
	dir := map[string]string{"stock": h.stock, "agent": h.agent}[old]
	h.same("the work left behind", map[string]string{}, h.work(dir))
	for name, content := range h.tree(dir) {
		if strings.Contains(content, key) || strings.Contains(content, "5f4dcc3b5aa765d61d8327deb882cf99") {
			h.Errorf("%s still holds a key", name)
		}
	}
	for name := range maps.Keys(h.tree(filepath.Dir(h.stock))) {
		for _, mark := range []string{ticketPrefix, "handover.", ".part", ".incoming", ".before-import"} {
			if strings.Contains(name, mark) {
				h.Errorf("%s is left", name)
			}
		}
	}
}

// killAt kills a command as soon as the agent's order has a name.
func (h *host) killAt(move command, order string) {
	h.Helper()
	o := h.options()
	o.step = func() {
		if _, err := os.Stat(filepath.Join(h.agent, order)); err == nil {
			panic(errKilled)
		}
	}
	defer func() { h.same("the end", errKilled.Error(), fmt.Sprint(recover())) }()
	_, _ = move(h.Context(), o)
}

func TestAnAgentThatCannotSeeTheTicketDoesNothing(t *testing.T) {
	h := newHost(t, "8.3.0")
	h.do(Import)
	h.killAt(Export, "handover.offered")
	h.must(os.Rename(h.stock, h.stock+".hidden"))
	db, err := statedb.Open(h.agent)
	h.must(err)
	defer db.Close()
	if err := handover.Settle(&owned.Dir{Path: h.agent}, db); err == nil || !strings.Contains(err.Error(), "`"+words.Sudo("fetchagent export --boinc-dir ")+words.Shell(h.stock)) {
		t.Errorf("got %v", err)
	}
}

func TestASecondAgentCannotTakeAParkedHost(t *testing.T) {
	h := newHost(t, "8.3.0")
	h.do(Import)
	h.killAt(Export, "handover.offered")
	if _, err := Import(t.Context(), Options{AgentDir: h.agent + "2", StockDir: h.stock}); err == nil || !strings.Contains(err.Error(), "--data-dir "+words.Shell(h.agent)) {
		t.Errorf("got %v", err)
	}
}

func TestTheOtherCommandUndoesAnUnfinishedOne(t *testing.T) {
	h := newHost(t, "8.3.0").managed()
	whole := h.stocks()
	h.do(Import)
	h.killAt(Export, "handover.offered")
	o := h.options()
	o.DryRun = true
	before := h.tree(filepath.Dir(h.stock))
	r, err := Import(t.Context(), o)
	h.must(err)
	h.same("the dry run", Unfinished, r.Outcome)
	h.same("after it", before, h.tree(filepath.Dir(h.stock)))
	h.same("the outcome", DoneBefore, h.do(Import).Outcome)
	h.same("the owner", "agent", h.owner(whole))
	h.leftNothing("stock")
}

func TestAFailureWhileCopyingIsUndone(t *testing.T) {
	h := newHost(t, "8.3.0").managed()
	whole := h.stocks()
	ctx, cancel := context.WithCancel(t.Context())
	o, steps := h.options(), 0
	o.step = func() {
		if steps++; steps == 20 {
			cancel()
		}
	}
	if _, err := Import(ctx, o); !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "all is where it was") {
		t.Errorf("got %v", err)
	}
	h.leftNothing("agent")
	h.same("the owner", "stock", h.owner(whole))
}
