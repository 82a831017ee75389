// Package handover is the agent's half of passing a host to or from the stock client.
//
// Who owns the host is decided by one rename, in the stock client's directory:
// a prepared state file leaves a folder there, the ticket, and becomes
// client_state.xml. That client obeys it without knowing of us, and the gap in
// the ticket tells us, however often the client has run since.
//
// What follows for the agent is written down beforehand, as an [Order]. The
// order's name says how far things have come:
//
//	handover.begun     the rename cannot have happened: undo
//	handover.offered   the ticket tells
//	handover.decided   it has happened: carry out
//
// Whoever opens the agent's state calls [Settle] first.
package handover

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/client/statedb"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/internal/sys/owned"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

const begun, offered, decided = "handover.begun", "handover.offered", "handover.decided"

// Draft is the state file's name while it is in the ticket.
const Draft = "draft"

// A directory is named so while it is brought in, and one that was in its way so afterwards.
const (
	StagedSuffix = ".incoming"
	AsideSuffix  = ".before-import"
)

// Order is what the agent's directory must undergo once the host has changed hands. Repeating it does no harm.
type Order struct {
	Command string `json:"command"` // "import" or "export"
	Ticket  string `json:"ticket"`  // its path

	Changes state.Changes `json:"changes"`
	// Keys stands for that field of Changes, whose type never shows its value.
	Keys map[string]string `json:"keys,omitempty"`
	// Incoming names directories, which wait under [StagedSuffix].
	Incoming []string          `json:"incoming,omitempty"`
	Outgoing []string          `json:"outgoing,omitempty"`
	Files    map[string][]byte `json:"files,omitempty"`
}

// Begin writes an order down. The caller has the state open, and has settled it.
func Begin(dir *owned.Dir, o *Order) error {
	text, err := json.Marshal(o)
	if err != nil {
		return err
	}
	return dir.Write(begun, text, store.FileMode)
}

// Offer comes when all is staged and the ticket is whole. Only then may the draft be renamed.
func Offer(dir *owned.Dir) error { return dir.Rename(begun, offered) }

// Pending reports whether there is an order to settle.
func Pending(dir *owned.Dir) bool { return dir.Has(begun) || dir.Has(offered) || dir.Has(decided) }

// Redeemed reports whether a ticket's draft has become the state file. A ticket that cannot be seen is an error.
func Redeemed(ticket string) (bool, error) {
	if _, err := os.Lstat(filepath.Join(ticket, Draft)); !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	_, err := os.Lstat(ticket)
	return err == nil, err
}

// Settle carries out or undoes the order, if there is one. After an error the state must not be acted on.
func Settle(dir *owned.Dir, db *statedb.DB) error {
	for _, name := range []string{begun, offered, decided} {
		text, err := owned.Get(dir, name, os.ReadFile)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		var o Order
		if err == nil {
			err = json.Unmarshal(text, &o)
		}
		if err != nil {
			return fmt.Errorf("an import or export is unfinished, and %s cannot be read: %w", dir.Join(name), err)
		}
		return o.settle(dir, db, name)
	}
	return dir.Remove(begun + owned.DraftSuffix)
}

func (o *Order) settle(dir *owned.Dir, db *statedb.DB, name string) error {
	if name == offered {
		switch redeemed, err := Redeemed(o.Ticket); {
		case err != nil:
			return fmt.Errorf("an %s was cut short, and only the stock client's directory tells who has the tasks (%w); `%s %[1]s --boinc-dir %[4]s` finishes it",
				o.Command, err, words.Sudo("fetchagent"), words.Shell(filepath.Dir(o.Ticket)))
		case redeemed:
			if err := dir.Rename(offered, decided); err != nil {
				return err
			}
			name = decided
		}
	}
	if name == decided {
		if err := o.carryOut(dir, db); err != nil {
			return fmt.Errorf("finishing the %s: %w", o.Command, err)
		}
	}
	for _, staged := range o.Incoming {
		if err := dir.Remove(staged + StagedSuffix); err != nil {
			return err
		}
	}
	return dir.Remove(name)
}

func (o *Order) carryOut(dir *owned.Dir, db *statedb.DB) error {
	for url, key := range o.Keys {
		o.Changes.PutKey(url, wire.Secret(key))
	}
	if err := dir.Change(func() error { return db.Commit(&o.Changes) }); err != nil {
		return err
	}
	// Keys that have been handed back must not stay readable.
	if err := dir.Change(db.EraseDeleted); err != nil {
		return err
	}
	for _, name := range o.Incoming {
		if err := moveIn(dir, name); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(o.Files)) {
		if err := dir.Write(name, o.Files[name], store.FileMode); err != nil {
			return err
		}
	}
	for _, name := range o.Outgoing {
		if err := dir.Clear(name); err != nil {
			return err
		}
	}
	return nil
}

func moveIn(dir *owned.Dir, name string) error {
	if !dir.Has(name + StagedSuffix) {
		return nil // it is in place
	}
	for aside := name; dir.Has(name); {
		if aside += AsideSuffix; dir.Has(aside) {
			continue
		}
		if err := dir.Rename(name, aside); err != nil {
			return err
		}
	}
	return dir.Rename(name+StagedSuffix, name)
}
