// Package guiserver serves BOINC's GUI RPC for an [api.Agent], so that boinccmd,
// BOINC Manager and their like can see and steer it.
//
// Each connection has a goroutine, which holds no lock while it reads or writes.
package guiserver

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/client/api"
)

const (
	maxConnections  = 64
	maxRequestBytes = 256 << 10
)

// Server answers for one agent.
type Server struct {
	agent    api.Agent
	dir      string
	log      *slog.Logger
	password string
	// patience is how long a peer may take over one request, or one reply.
	patience time.Duration

	tasks   taskCache
	notices board
	// The outcome of these may be asked for on another connection.
	attach  job
	manager job
	work    sync.WaitGroup

	mu       sync.Mutex
	sessions []*session
	updating map[string]bool // by project URL
	warnedAt time.Time
}

// New reads the password in the agent's data directory, and makes one if there is none.
func New(agent api.Agent, dir string, log *slog.Logger) (*Server, error) {
	password, err := loadPassword(dir)
	return &Server{agent: agent, dir: dir, log: log, password: password, patience: 30 * time.Second, updating: map[string]bool{}}, err
}

// Serve answers on l until ctx ends. Then it closes l, and waits for what is under way.
func (s *Server) Serve(ctx context.Context, l net.Listener) {
	defer s.work.Wait()
	defer context.AfterFunc(ctx, func() { l.Close() })()
	s.announce(ctx, l.Addr())
	if _, port, _ := SplitAddress(l.Addr().String()); port == guirpc.DefaultPort && runtime.GOOS == "linux" {
		s.work.Go(func() {
			if err := beacon(ctx); ctx.Err() == nil {
				s.log.Warn("BOINC Manager will connect only if started with --no-daemon", "error", err)
			}
		})
	}
	for {
		conn, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(100 * time.Millisecond) // out of descriptors, for now
			continue
		}
		c := &session{Server: s, conn: conn}
		s.enter(c)
		s.work.Go(func() {
			defer s.leave(c)
			defer context.AfterFunc(ctx, c.interrupt)()
			c.serve(ctx)
		})
	}
}

// enter makes room if need be, so that no number of silent peers keeps another out.
// The least trusted goes and, of those, the one that has been silent for longest.
func (s *Server) enter(c *session) {
	c.heardAt.Store(time.Now().UnixNano())
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.sessions) == maxConnections {
		least := slices.MinFunc(s.sessions, compareSessions)
		least.conn.Close()
		s.sessions = slices.DeleteFunc(s.sessions, func(o *session) bool { return o == least })
	}
	s.sessions = append(s.sessions, c)
}

func (s *Server) leave(c *session) {
	c.conn.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sessions = slices.DeleteFunc(s.sessions, func(o *session) bool { return o == c })
}

// warn tells of a refused peer once a minute at most, so that none can flood the log.
func (s *Server) warn(why string, peer net.Addr) {
	s.mu.Lock()
	due := time.Since(s.warnedAt) > time.Minute
	if due {
		s.warnedAt = time.Now()
	}
	s.mu.Unlock()
	if due {
		s.log.Warn("refused a GUI RPC connection", "from", peer.String(), "why", why)
	}
}
