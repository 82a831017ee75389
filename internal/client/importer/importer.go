// Package importer passes a host between the stock client and the agent.
//
// Both directions go alike: all is copied to the other side, where it is not yet
// acted on; one rename changes the owner, as package handover describes; and the
// old side is emptied. Either command first finishes or undoes one that was cut short.
package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/handover"
	"github.com/fetchagent/fetchagent/internal/client/runner"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/client/statedb"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/datadir"
	"github.com/fetchagent/fetchagent/internal/sys/owned"
)

// Options name the two data directories.
type Options struct {
	AgentDir string
	// StockDir, if empty, is the one that was imported, or else where the platform keeps it.
	StockDir string
	DryRun   bool
	// Volunteer is the user ID of whoever has become root for this, or 0.
	Volunteer int
	// Confirm, if set, is asked before anything changes.
	Confirm func(*Report) (bool, error)

	step func() // see [owned.Dir.Step]
}

// session has both directories, and the locks that have been needed so far.
type session struct {
	Options
	agent, stock *owned.Dir
	db           *statedb.DB // nil while the agent has no state
	stockLock    io.Closer
	kept         kept
}

// plan is a command that has been worked out, and has changed nothing yet.
type plan struct {
	report Report
	order  handover.Order
	ticket ticket
	// draft is the state file that the stock client is left with.
	draft []byte
	stage func(context.Context) error
}

func carryOut(ctx context.Context, o Options, work func(*session) (*plan, error)) (_ *Report, err error) {
	if err := runner.Supported(); err != nil {
		return nil, err
	}
	s := &session{Options: o}
	defer s.close()
	if err := s.open(); err != nil {
		return nil, err
	}
	if unfinished, err := s.recover(); err != nil || unfinished {
		return new(s.report(Unfinished, &state.State{})), err
	}
	stamp := s.stamp()
	p, err := work(s)
	if err != nil {
		return nil, err
	}
	if p.report.Outcome != Planned || o.DryRun {
		return &p.report, nil
	}
	if o.Confirm != nil {
		if agreed, err := o.Confirm(&p.report); err != nil || !agreed {
			p.report.Outcome = Declined
			return &p.report, err
		}
	}
	if err := s.lockBoth(stamp); err != nil {
		return nil, err
	}
	// The same steps finish a hand-over that has been made, and undo one that has failed.
	err = s.handOver(ctx, p)
	if _, settleErr := s.recover(); settleErr != nil {
		return nil, fmt.Errorf("%w\nNothing is lost; mend that, and run %s again", errors.Join(err, settleErr), p.order.Command)
	} else if err != nil {
		return nil, fmt.Errorf("%w\nThe %s was not made, and all is where it was", err, p.order.Command)
	}
	p.report.Outcome = Done
	return &p.report, nil
}

func (s *session) handOver(ctx context.Context, p *plan) error {
	p.ticket.name, p.ticket.Agent = newTicketName(), s.agent.Path
	p.order.Ticket = s.stock.Join(p.ticket.name)
	if err := s.keepOneState(); err != nil {
		return err
	}
	if err := handover.Begin(s.agent, &p.order); err != nil {
		return err
	}
	if err := s.issue(&p.ticket, p.draft); err != nil {
		return err
	}
	if err := p.stage(ctx); err != nil {
		return err
	}
	if err := handover.Offer(s.agent); err != nil {
		return err
	}
	if err := cmp.Or(ctx.Err(), s.stockStopped()); err != nil {
		return err
	}
	return s.redeem(&p.ticket)
}

func (s *session) open() (err error) {
	if s.agent, err = owned.At(s.AgentDir, statedb.FileName); err != nil {
		return err
	}
	if s.agent.Step = s.step; !s.agent.Ours() {
		return notOurs(s.agent)
	}
	if s.agent.Has(statedb.FileName) || handover.Pending(s.agent) {
		if err := s.openState(); err != nil {
			return err
		}
		if !s.DryRun {
			if err := handover.Settle(s.agent, s.db); err != nil {
				return err
			}
		}
	}
	if err := s.readKept(); err != nil {
		return err
	}
	dir := s.StockDir
	if dir == "" {
		if dir, err = stock.Find(slices.DeleteFunc(append([]string{s.kept.StockDir}, stock.Places()...), func(d string) bool { return d == "" })); err != nil {
			return fmt.Errorf("%w; name it with --boinc-dir", err)
		}
	}
	if s.stock, err = owned.At(dir, boinc.StateFile); err != nil {
		return err
	}
	switch s.stock.Step = s.step; {
	case s.stock.Path == s.agent.Path || s.stock.Has(statedb.FileName):
		return fmt.Errorf("%s cannot be both the stock client's directory and fetchagent's; --boinc-dir names the one, and --data-dir the other", s.stock.Path)
	case s.agent.Has(boinc.StateFile) && s.db == nil:
		return fmt.Errorf("%s is a stock client's directory, and fetchagent needs one of its own", s.agent.Path)
	case !s.stock.Ours() && !s.DryRun:
		return notOurs(s.stock)
	}
	return nil
}

func notOurs(d *owned.Dir) error {
	return fmt.Errorf("%s belongs to another account; run this with sudo", d.Path)
}

func (s *session) openState() (err error) {
	s.db, err = owned.Get(s.agent, ".", statedb.Open)
	if errors.Is(err, statedb.ErrInUse) {
		return fmt.Errorf("fetchagent is running in %s; stop it %s", s.agent.Path, howToStopAgent())
	}
	return err
}

func (s *session) close() {
	if s.db != nil {
		s.db.Close()
	}
	if s.stockLock != nil {
		s.stockLock.Close()
	}
}

func (s *session) load() (*state.State, error) {
	if s.db == nil {
		return &state.State{Host: *statedb.NewHost()}, nil
	}
	return s.db.Load()
}

func (s *session) readStock() (*datadir.Contents, error) {
	c, err := owned.Get(s.stock, ".", datadir.Read)
	return c, stock.Explain(err)
}

func (s *session) stockStopped() error {
	return s.explainRunning(stock.Stopped(s.stock.Path, s.stockLock != nil))
}

func (s *session) explainRunning(err error) error {
	if errors.Is(err, stock.ErrRunning) {
		return fmt.Errorf("%w in %s; stop it %s", err, s.stock.Path, howToStopStock(s.stock.Path))
	}
	return err
}

func (s *session) lockStock() (err error) {
	if s.stockLock == nil {
		if s.stockLock, err = owned.Get(s.stock, ".", stock.Hold); err != nil {
			return s.explainRunning(err)
		}
	}
	return s.stockStopped()
}

// stamp changes whenever the stock client runs, as that writes its state at every start.
func (s *session) stamp() (stamp string) {
	for _, name := range []string{datadir.NextStateFile, boinc.StateFile} {
		if info, err := owned.Get(s.stock, name, os.Stat); err == nil {
			stamp += fmt.Sprintln(name, info.Size(), info.ModTime())
		}
	}
	return stamp
}

// lockBoth comes after the question, so that a no leaves not even a lock file.
func (s *session) lockBoth(stamp string) error {
	if err := errors.Join(s.stock.Mkdir(".", stockDirMode), s.agent.Mkdir(".", agentDirMode)); err != nil {
		return err
	}
	if err := s.lockStock(); err != nil {
		return err
	}
	changed := s.stamp() != stamp
	if s.db == nil {
		changed = changed || s.agent.Has(statedb.FileName)
		if err := s.openState(); err != nil {
			return err
		}
	}
	if changed {
		return errors.New("one of the two clients has run meanwhile, so nothing was changed; try again")
	}
	return nil
}

// The stock client's modes let its group look, as its tools and watch do.
const (
	stockDirMode, stockFileMode, stockKeyMode fs.FileMode = 0o771, 0o644, 0o640
	agentDirMode                              fs.FileMode = 0o700
)
