package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/statedb"
)

// Purpose is what a command wants of a data directory.
type Purpose int

// The purposes.
const (
	// Changing waits its turn.
	Changing Purpose = iota
	// Reading waits for nobody: while the state is in use, it takes a copy.
	Reading
	// Controlling is Changing that means nothing without a running agent or a project.
	Controlling
	// Examining is Reading that always takes a copy, and so leaves the directory as it is.
	Examining
)

// defaultTurn is how long a command waits for another to finish.
const defaultTurn = 30 * time.Second

// ErrNothingToControl is a control that would reach no work.
var ErrNothingToControl = errors.New("nothing was changed: no fetchagent is running and no project is attached")

// Reach returns the agent that is running in the data directory or, if none is,
// opens one for orders. The caller must call done.
func Reach(ctx context.Context, o Options) (_ api.Agent, done func() error, err error) {
	client, err := api.Dial(ctx, o.Dir)
	switch {
	case err == nil:
		return client, func() error { return nil }, nil
	case errors.Is(err, fs.ErrPermission):
		return nil, nil, fmt.Errorf("only the owner of %s may use it: %w", o.Dir, err)
	case ctx.Err() != nil, errors.Is(err, api.ErrNoAnswer) && o.Purpose != Reading && o.Purpose != Examining:
		return nil, nil, err
	}
	nothing := fmt.Errorf("%w in %s", ErrNothingToControl, o.Dir)
	if _, err := os.Stat(filepath.Join(o.Dir, statedb.FileName)); o.Purpose == Controlling && errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nothing
	}
	a, openErr := Open(ctx, o)
	switch {
	case errors.Is(openErr, errRunning):
		return Reach(ctx, o) // it has started meanwhile
	case openErr != nil:
		return nil, nil, openErr
	case o.Purpose == Controlling && len(a.engine.Projects()) == 0 && a.engine.Settings().Manager == nil:
		return nil, nil, errors.Join(nothing, a.Close())
	}
	a.frozen = errors.Is(err, api.ErrNoAnswer)
	return a, a.Close, nil
}

var errRunning = errors.New("`fetchagent run` is active there")

// takeState opens the state when its turn comes, and returns the directory that it is in.
func (a *Agent) takeState(ctx context.Context) (dir string, err error) {
	if a.Purpose == Examining {
		return a.takeCopy()
	}
	for began, told := time.Now(), false; ; told = true {
		if a.db, err = statedb.Open(a.Dir); !errors.Is(err, statedb.ErrInUse) {
			return a.Dir, err
		}
		if a.Purpose == Reading {
			return a.takeCopy()
		}
		if _, silence := api.Dial(ctx, a.Dir); silence == nil {
			return "", fmt.Errorf("%s is %w: %w; name another directory with --data-dir", a.Dir, statedb.ErrInUse, errRunning)
		}
		if ctx.Err() != nil || time.Since(began) > cmp.Or(a.Turn, defaultTurn) {
			return "", cmp.Or(ctx.Err(), err)
		} else if !told {
			a.Log.Info("waiting for another fetchagent command to end", "dir", a.Dir)
		}
	}
}

func (a *Agent) takeCopy() (_ string, err error) {
	if a.scratch, err = os.MkdirTemp("", "fetchagent-"); err != nil {
		return "", err
	}
	if err = statedb.Copy(a.Dir, a.scratch); err == nil {
		a.db, err = statedb.Open(a.scratch)
	}
	if err != nil {
		return "", errors.Join(err, os.RemoveAll(a.scratch))
	}
	return a.scratch, nil
}
