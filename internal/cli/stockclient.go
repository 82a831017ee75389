package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/statedb"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/change"
	"github.com/fetchagent/fetchagent/internal/stock/history"
	"github.com/fetchagent/fetchagent/internal/telemetry"
	"github.com/fetchagent/fetchagent/probe"
)

// stockClient is the stock client as the commands that examine or change it see it.
type stockClient struct {
	g    *globals
	dir  boincDirFlag
	port uint16
	// host is nil for a command that does not probe.
	host *hostFlags

	// mayBegin is set for a command that needs neither cards nor a state, and staysRoot for one that writes elsewhere.
	mayBegin, staysRoot bool

	target diagnose.Target
	// own and its record are set in place of target where fetchagent's own directory is meant.
	own    *ownDir
	record *agentRecord
}

func (s *stockClient) addFlags(cmd *cobra.Command) {
	s.dir.add(cmd)
	cmd.PersistentFlags().Uint16Var(&s.port, "gui-rpc-port", 0, "reach the running client on this loopback `PORT` (default: the one it was started with)")
	if s.host != nil {
		s.host.addFlags(cmd)
	}
}

// locate sets s.target.
func (s *stockClient) locate(cmd *cobra.Command) error {
	dir, err := s.dir.path()
	if err != nil {
		return err
	}
	abs, _ := filepath.Abs(dir)
	s.target = diagnose.Target{Dir: dir, Posted: s.dir.packed, Local: s.dir.named == "" || slices.Contains(stock.Places(), abs)}
	if s.port != 0 {
		s.target.Port = strconv.Itoa(int(s.port))
	}
	if s.host != nil {
		s.target.AlwaysProbe = s.host.replayed() || s.host.options.Sysroot != ""
		s.target.Probe = func() (probe.Host, error) { return s.host.describe(cmd.Context()) }
	}
	return nil
}

// name is what the user calls the directory.
func (s *stockClient) name() string {
	return cmp.Or(s.dir.named, s.target.Dir, cmp.Or(s.own, &ownDir{}).path)
}

func (s *stockClient) gather(cmd *cobra.Command) (_ *diagnose.Evidence, err error) {
	if s.record, err = s.ownRecord(cmd, api.Examine{}); err != nil {
		return nil, err
	} else if s.record != nil {
		return s.own.evidence(s.record)
	}
	if s.target.Dir == "" {
		if err := s.locate(cmd); err != nil {
			return nil, err
		}
	}
	var h history.History
	var historyErr error
	if dataDir, err := s.g.dataPath(); err == nil {
		h, historyErr = history.Load(s.historyPath(dataDir))
	}
	e, err := diagnose.Gather(cmd.Context(), s.target, h, time.Now())
	if err != nil && s.dir.packed {
		return nil, errors.New(strings.ReplaceAll(err.Error(), s.target.Dir+string(filepath.Separator), s.name()+": "))
	} else if err != nil {
		return nil, err
	}
	if e.Unused = s.dir.unused; historyErr != nil {
		e.Gaps = append(e.Gaps, historyErr)
	}
	return e, nil
}

// readCards adds a glance at the cards of a client that has said what it runs.
func (s *stockClient) readCards(cmd *cobra.Command, e *diagnose.Evidence) {
	if roster := diagnose.RosterOf(e); roster != nil && e.Live != nil && e.Running {
		e.Telemetry = telemetry.Glance(cmd.Context(), s.host.monitor(), roster.Scene(e.Live.Active))
	}
}

// historyPath is the user's own history or, failing that, the one that the watcher's service keeps.
func (s *stockClient) historyPath(dataDir string) string {
	own, services := history.Path(dataDir, s.target.Dir), history.Path(installed.Watcher, s.target.Dir)
	if _, err := os.Stat(own); err != nil && s.g.dir == "" && installed.Watcher != "" {
		if _, err := os.Stat(services); err == nil {
			return services
		}
	}
	return own
}

// adopt takes for its client the one in whose directory a file lies, unless
// another was named. It reports whether there is a client.
func (s *stockClient) adopt(path string) bool {
	abs, _ := filepath.Abs(path)
	s.dir.named = cmp.Or(s.dir.named, clientOf(abs))
	// Debian keeps the files apart, and links to them.
	return s.dir.named != "" || filepath.Dir(abs) == "/etc/boinc-client"
}

// clientOf returns the data directory that an absolute path is in, or "".
func clientOf(path string) string {
	dir := filepath.Dir(path)
	if projects := filepath.Dir(dir); filepath.Base(projects) == "projects" && hasState(filepath.Dir(projects)) {
		return filepath.Dir(projects)
	} else if hasState(dir) {
		return dir
	}
	return ""
}

func hasState(dir string) bool {
	return hasFile(dir, boinc.StateFile) || hasFile(dir, statedb.FileName)
}

func (g *globals) journal() (change.Journal, error) {
	dir, err := g.dataDir()
	return change.Journal(filepath.Join(dir, "backups")), err
}

// apply writes a change and has the client, if there is one, take it.
func (s *stockClient) apply(cmd *cobra.Command, e *diagnose.Evidence, files []change.File, v *changeView) error {
	if s.dir.packed {
		return errors.New("a bundle cannot be changed, and nor can posted files; unpack them into a data directory to try a change")
	}
	journal, err := s.g.journal()
	if err != nil {
		return err
	}
	result, err := journal.Apply(files, time.Now())
	if err != nil {
		return explainWrite(err)
	}
	v.Made(result, s.confirm(cmd, e, files))
	return nil
}

func (s *stockClient) confirm(cmd *cobra.Command, e *diagnose.Evidence, files []change.File) diagnose.Outcome {
	if e == nil {
		return diagnose.Outcome{}
	} else if e.Agent {
		return s.own.reread(cmd.Context())
	}
	return diagnose.Confirm(cmd.Context(), s.target, e.Dir, files)
}

func explainWrite(err error) error {
	switch {
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("%w, or run this as an administrator", stock.Explain(err))
	case errors.Is(err, appconfig.ErrDamaged):
		return errors.Join(err, errors.New("`fetchagent config check` shows them, and `fetchagent config repair` mends those that are clear"))
	}
	return err
}

// tookOrFail fails a command whose change the running client has not taken. Its view has said why.
func tookOrFail(v *changeView) error {
	if v.Took != nil && !*v.Took {
		return exitStatus(exitFailed)
	}
	return nil
}

// undo takes back the latest change, but not one to another client than is named.
func (s *stockClient) undo(cmd *cobra.Command) error {
	// Root's changes to the service's files are backed up in the service's directory.
	s.own, _ = s.findOwnDir(cmd)
	if err := s.becomeOwner(); err != nil {
		return err
	}
	s.own, s.mayBegin = nil, true
	journal, err := s.g.journal()
	if err != nil {
		return err
	}
	files, err := journal.Undo(func(f change.File) bool {
		dir := clientOf(f.Path)
		return s.dir.named != "" && dir != "" && !diagnose.SameFile(dir, s.dir.named)
	})
	if err != nil {
		return explainWrite(err)
	}
	var e *diagnose.Evidence
	if s.dir.named, s.host = "", nil; len(files) > 0 && s.adopt(files[0].Path) {
		e, _ = s.gather(cmd) // the files are back, whether or not the client can be told
	}
	v := newChangeView(files)
	v.Made(change.Result{}, s.confirm(cmd, e, files))
	return cmp.Or(s.g.print(cmd, v), tookOrFail(v))
}
