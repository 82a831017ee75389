package importer

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/handover"
	"github.com/fetchagent/fetchagent/internal/client/statedb"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/datadir"
	"github.com/fetchagent/fetchagent/internal/sys/owned"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

// ticket is the stock client's half of a hand-over: a folder in its directory.
//
// That client is attached to whatever has an account file, and several files
// cannot come or go at once. So while they do, its state is a parked one. An
// import's draft is that state, and an export's replaces it.
type ticket struct {
	name string

	Agent    string   `json:"agent"` // its data directory
	Import   bool     `json:"import"`
	Projects []string `json:"projects"`
	Manager  bool     `json:"manager"`
}

const (
	ticketPrefix = "fetchagent-ticket-"
	ticketNote   = "note.json"
	// noticeFile tells a person who looks into the emptied directory, and the package's files.
	noticeFile = "README-fetchagent.txt"
	noticeText = `fetchagent has this computer's projects, tasks and settings, in %s.
It does not read the settings here. "fetchagent export" hands everything back.
With fetchagent's package, boinc-client.service does not start until then, or until you delete this file.
`
)

func newTicketName() string { return ticketPrefix + rand.Text()[:12] }

// parked returns a state with which the stock client contacts nobody and starts
// nothing, whatever account files it finds. It does not have the host's identity.
func parked(c *datadir.Contents) []byte {
	p := datadir.Contents{Settings: c.Settings, Host: datadir.Host{CPID: statedb.NewHost().CPID}, Unknown: c.Unknown}
	p.RunMode, p.NetworkMode = stock.Never, stock.Never
	for _, project := range c.Projects {
		p.Projects = append(p.Projects, &datadir.Project{URL: project.URL, Name: project.Name, Suspended: true, NoNewWork: true})
	}
	return p.State()
}

func ticketFor(c *datadir.Contents, isImport bool) ticket {
	t := ticket{Import: isImport, Manager: c.Manager != nil}
	for _, p := range c.Projects {
		t.Projects = append(t.Projects, p.URL)
	}
	return t
}

// keepOneState makes client_state.xml the only state file, without changing what the client would read.
func (s *session) keepOneState() error {
	c, err := s.readStock()
	if err == nil && c.StateFile != "" && c.StateFile != boinc.StateFile {
		err = s.stock.Rename(c.StateFile, boinc.StateFile)
	}
	if err != nil {
		return err
	}
	return s.stock.Remove(datadir.NextStateFile, datadir.PreviousStateFile)
}

// issue builds the ticket under another name, since one without its draft counts as redeemed.
func (s *session) issue(t *ticket, draft []byte) error {
	note, err := json.Marshal(t)
	if err != nil {
		return err
	}
	building := t.name + owned.DraftSuffix
	// Anyone may look whether it is redeemed.
	if err := s.stock.Mkdir(building, 0o755); err != nil {
		return err
	}
	if err := writeAll(s.stock, building, map[string][]byte{ticketNote: note, handover.Draft: draft}, stockFileMode); err != nil {
		return err
	}
	return s.stock.Rename(building, t.name)
}

func writeAll(d *owned.Dir, dir string, files map[string][]byte, perm os.FileMode) error {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := d.Write(filepath.Join(dir, name), files[name], perm); err != nil {
			return err
		}
	}
	return nil
}

// redeem is the one step at which the host changes hands.
func (s *session) redeem(t *ticket) error {
	return s.stock.Rename(filepath.Join(t.name, handover.Draft), boinc.StateFile)
}

// recover ends the hand-overs that have been begun, on both sides. A dry run only reports whether there are any.
func (s *session) recover() (unfinished bool, err error) {
	if s.db != nil && !s.DryRun {
		// The agent goes first, as it needs the ticket.
		if err := handover.Settle(s.agent, s.db); err != nil {
			return false, err
		}
	}
	names, err := s.stock.List(".")
	if err != nil {
		return false, stock.Explain(err)
	}
	unfinished = handover.Pending(s.agent)
	for _, name := range names {
		switch {
		case !strings.HasPrefix(name, ticketPrefix):
		case s.DryRun:
			unfinished = true
		case strings.HasSuffix(name, owned.DraftSuffix):
			err = errors.Join(err, s.stock.Remove(name))
		default:
			err = errors.Join(err, s.cancel(name))
		}
	}
	return unfinished, err
}

// cancel removes a ticket, and with it whatever the stock client has of a host that is not its own.
func (s *session) cancel(name string) error {
	var t ticket
	note, err := owned.Get(s.stock, filepath.Join(name, ticketNote), os.ReadFile)
	if err == nil {
		err = json.Unmarshal(note, &t)
	}
	redeemed, seeErr := handover.Redeemed(s.stock.Join(name))
	if err := errors.Join(err, seeErr); err != nil {
		return fmt.Errorf("reading %s: %w", s.stock.Join(name), err)
	}
	switch agents := redeemed == t.Import; {
	case t.Agent != s.agent.Path && agents:
		return fmt.Errorf("the tasks of %s are with the fetchagent in %s, and a command was cut short; run it again with --data-dir %s", s.stock.Path, t.Agent, words.Shell(t.Agent))
	case t.Agent != s.agent.Path:
		return nil // that agent has yet to see it
	case agents:
		err = s.vacate(&t)
	case redeemed:
		err = s.stock.Remove(noticeFile)
	}
	if err == nil {
		err = s.stock.Rename(name, name+owned.DraftSuffix)
	}
	if err != nil {
		return err
	}
	return s.stock.Remove(name + owned.DraftSuffix)
}

// vacate leaves the stock client as if it had never been attached. Its settings and logs stay.
func (s *session) vacate(t *ticket) error {
	if err := s.lockStock(); err != nil {
		return err
	}
	if err := s.removeLogins(t); err != nil {
		return err
	}
	// It may have run since it was parked.
	if err := s.keepOneState(); err != nil {
		return err
	}
	c, err := s.readStock()
	if err != nil {
		return err
	}
	c.RunMode, c.NetworkMode = stock.ByPreferences, stock.ByPreferences
	if err := s.lendPassword(); err != nil {
		return err
	}
	notice := fmt.Sprintf(noticeText, t.Agent)
	if err := writeAll(s.stock, ".", map[string][]byte{boinc.StateFile: c.State(), noticeFile: []byte(notice)}, stockFileMode); err != nil {
		return err
	}
	for _, url := range t.Projects {
		if err := s.stock.Clear(datadir.ProjectDir(url)); err != nil {
			return err
		}
	}
	if len(c.Projects) > 0 {
		return nil // attached since; the client clears away the slots that are not theirs
	}
	slots, err := s.stock.List("slots")
	for _, slot := range slots {
		err = errors.Join(err, s.stock.Remove(filepath.Join("slots", slot)))
	}
	return err
}

// removeLogins removes each file with which the client could reach the ticket's projects or manager.
func (s *session) removeLogins(t *ticket) error {
	urls, err := owned.Get(s.stock, ".", datadir.KeyFiles)
	if err != nil {
		return err
	}
	var names []string
	for _, url := range t.Projects {
		files := stock.FilesOf("", url)
		names = append(names, files.Request, files.Reply, files.Account+owned.DraftSuffix)
		for _, name := range slices.Sorted(maps.Keys(urls)) {
			if appconfig.SameProject(urls[name], url) {
				names = append(names, name)
			}
		}
	}
	if t.Manager {
		names = append(names, datadir.LoginFile, datadir.LoginFile+owned.DraftSuffix, datadir.ManagerFile, "acct_mgr_request.xml", "acct_mgr_reply.xml")
	}
	return s.stock.Remove(names...)
}
