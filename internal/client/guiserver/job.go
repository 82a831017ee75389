package guiserver

import (
	"context"
	"errors"
	"sync"
	"time"
)

// BOINC's numbers for how a slow operation stands.
const (
	errorOther      = -1
	errorConnect    = -107
	errorNotXML     = -112
	errorNoSuchHost = -113
	errorTransient  = -184
	errorInProgress = -204
	errorNotFound   = -224
)

// job is a slow operation, for whose outcome a peer asks until it has one.
type job struct {
	mu      sync.Mutex
	busy    bool
	outcome reply
}

var errBusy = errors.New("the last such request is still under way")

// begin returns the function by which the job is ended.
func (j *job) begin() (end func(reply), err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.busy {
		return nil, errBusy
	}
	j.busy = true
	return func(outcome reply) {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.busy, j.outcome = false, outcome
	}, nil
}

func (s *Server) start(j *job, do func() reply) (reply, error) {
	end, err := j.begin()
	if err == nil {
		s.work.Go(func() { end(do()) })
	}
	return done(err)
}

type outcome struct {
	Messages []string `boinc:"message"`
	Why      string   `boinc:"error_msg,omit"`
	Number   int      `boinc:"error_num"`
}

func polling(name string, of func(*session) *job) operation {
	return func(_ context.Context, c *session, _ request) (reply, error) {
		j := of(c)
		j.mu.Lock()
		defer j.mu.Unlock()
		switch {
		case j.busy:
			return element(name, outcome{Number: errorInProgress}), nil
		case j.outcome == nil:
			return element(name, outcome{}), nil
		}
		return j.outcome, nil
	}
}

// moment is how long a peer is kept waiting for an order that the stock client obeys at once.
const moment = 3 * time.Second

// briefly answers with the outcome of an order if that comes soon. Otherwise the order
// goes on, and only the log can tell if it fails.
func (s *Server) briefly(ctx context.Context, order func() error) (reply, error) {
	result := make(chan error, 1)
	s.work.Go(func() {
		err := order()
		if result <- err; err != nil && ctx.Err() == nil {
			s.log.Warn("an order by the GUI RPC failed", "error", err)
		}
	})
	select {
	case err := <-result:
		return done(err)
	case <-time.After(moment):
		return success, nil
	}
}
