package runner

import (
	"io"

	"github.com/fetchagent/fetchagent/internal/sys/confine"
)

// orders tell a supervisor what to run. They are the first thing on its
// standard input, and the end of that input is the order to kill.
type orders struct {
	Args     []string // the program, then its arguments
	Env      []string // on top of the supervisor's own
	Priority priority
	Segment  int // System V memory to remove at the end, or noSegment
	// Confined says that a ruleset, made of policy, comes with them.
	Confined bool
	policy   *confine.Policy
}

// supervisor is the agent's hold on one.
type supervisor struct {
	pid      int
	lifeline io.Closer
	// done is closed when the process tree is gone and the exit file is written.
	done chan struct{}
}

func (s *supervisor) kill() { s.lifeline.Close() }
