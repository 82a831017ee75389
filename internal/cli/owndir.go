package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/internal/client/agent"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/statedb"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/diagnose/bundle"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/sys/service"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/detect"
)

// stockPlaces is a variable so that tests meet no client of their machine's.
var stockPlaces = stock.Places

// ownDir is the agent's own data directory, or a bundle of it, where a command for the stock client's was pointed at that.
type ownDir struct {
	path string
	// recorded is set for a bundle, packed or not.
	recorded bool
}

func hasFile(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}

// findOwnDir returns nil where the stock client is meant. Unless a flag
// says, it is wherever it has a project, and else the agent if that has a state.
func (s *stockClient) findOwnDir(cmd *cobra.Command) (*ownDir, error) {
	if named := s.dir.named; named != "" {
		return namedOwnDir(named)
	}
	dir, _ := s.g.dataPath() // without one, there is no agent
	if s.g.dir == "" && os.Geteuid() == 0 && hasFile(installed.Runner, statedb.FileName) && installed.Runner != "" {
		dir = installed.Runner
	}
	stockDir, noStock := stock.Find(stockPlaces())
	switch named := cmd.Flags().Changed("data-dir"); {
	case dir == "" || !named && noStock == nil && !emptied(stockDir):
	case hasFile(dir, statedb.FileName), named && noStock != nil && s.mayBegin:
		return &ownDir{path: dir}, nil
	case !named && serviceRuns():
		return nil, errServiceWorks
	}
	return nil, nil
}

func serviceRuns() bool { return installed.Running != "" && hasFile(installed.Running, "") }

var errServiceWorks = errors.New("the work is done by fetchagent's service; to reach it, use sudo, and for the stock client, --boinc-dir")

func namedOwnDir(named string) (*ownDir, error) {
	_, err := os.Stat(filepath.Join(named, statedb.FileName))
	switch {
	case err == nil:
		return &ownDir{path: named}, nil
	case errors.Is(err, fs.ErrPermission) && diagnose.SameFile(named, installed.Runner):
		return nil, fmt.Errorf("only the owner of %s may use it; use sudo", named)
	case hasFile(named, diagnose.AgentFile):
		return &ownDir{path: named, recorded: true}, nil
	case bundle.Is(named) && bundle.OfAgent(named):
		dir, err := unpackBundle(named)
		return &ownDir{path: dir, recorded: true}, err
	}
	return nil, nil
}

// emptied reports whether a stock client is known to have no project, as after `import`.
func emptied(dir string) bool {
	entries, err := os.ReadDir(dir)
	return err == nil && !slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		return strings.HasPrefix(e.Name(), "account_") && strings.HasSuffix(e.Name(), ".xml")
	})
}

// ownRecord returns nil where the stock client is meant.
func (s *stockClient) ownRecord(cmd *cobra.Command, o api.Examine) (r *agentRecord, err error) {
	if s.own == nil && s.target.Dir == "" {
		s.own, err = s.findOwnDir(cmd)
	}
	switch {
	case s.own == nil || err != nil:
		return nil, err
	case s.own.recorded:
		s.dir.packed = s.own.path != s.dir.named
		return readAgentRecord(s.own.path)
	}
	if r, err = s.askAgent(cmd, o); err != nil {
		return nil, err
	}
	// Without a project, the directory may only be where backups and the watcher's history are kept.
	if _, noStock := stock.Find(stockPlaces()); len(r.Projects) == 0 && r.Manager == nil && s.dir.named == "" && !r.Running &&
		(noStock == nil || !cmd.Flags().Changed("data-dir")) {
		if s.own = nil; serviceRuns() && !cmd.Flags().Changed("data-dir") {
			return nil, errServiceWorks
		}
		return nil, nil
	}
	return r, nil
}

// becomeOwner keeps root from leaving files that the agent cannot use, and from following its applications' links.
func (s *stockClient) becomeOwner() error {
	if s.own == nil || s.own.recorded || s.staysRoot {
		return nil
	}
	before := os.Geteuid()
	err := service.BecomeOwner(s.own.path)
	if os.Geteuid() != before {
		s.g.impliedDir = s.own.path // root's own is out of reach now
	}
	return err
}

func (s *stockClient) askAgent(cmd *cobra.Command, o api.Examine) (*agentRecord, error) {
	if err := s.becomeOwner(); err != nil {
		return nil, err
	}
	if !hasFile(s.own.path, statedb.FileName) {
		return &agentRecord{}, nil
	}
	options := agent.Options{Dir: s.own.path, Log: s.g.logger(cmd), Purpose: agent.Examining}
	if !s.mayBegin {
		options.Probe = func(ctx context.Context) (probe.Host, error) {
			host, err := cmp.Or(s.host, &hostFlags{}).describe(ctx)
			if err != nil || s.staysRoot && os.Geteuid() == 0 {
				return detect.Complete(ctx, host, ""), err
			}
			return completeIn(ctx, host, s.own.path), nil
		}
	}
	a, done, err := agent.Reach(cmd.Context(), options)
	if err != nil {
		return nil, err
	}
	r, err := recordAgent(cmd.Context(), a, o)
	return r, errors.Join(err, done())
}

// evidence reads the configuration files.
func (d *ownDir) evidence(r *agentRecord) (*diagnose.Evidence, error) {
	projects := make([]diagnose.AgentProject, len(r.Projects))
	for i, p := range r.Projects {
		projects[i] = p.AgentProject
	}
	e, err := diagnose.OfAgent(d.path, projects, r.host, r.Now)
	if err == nil {
		e.Local, e.Running = !d.recorded, r.Running
	}
	return e, err
}

// reread has a running agent put its files in force.
func (d *ownDir) reread(ctx context.Context) (o diagnose.Outcome) {
	client, err := api.Dial(ctx, d.path)
	if o.Running, o.Err = err == nil || errors.Is(err, api.ErrNoAnswer), err; err != nil {
		return o
	}
	if err := client.Reread(ctx); err != nil {
		// Either a file has a fault, and the others are in force, or the agent is gone.
		if _, o.Err = client.Snapshot(ctx); o.Err == nil {
			o.Complaints = strings.Split(err.Error(), "\n")
		}
	}
	o.Reread = o.Err == nil
	return o
}
