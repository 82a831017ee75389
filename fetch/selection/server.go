package selection

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Server is a project's scheduler with its database, in memory. It serves any
// number of hosts, and is not safe for concurrent use.
//
// A job is sent once: one that fails or times out is not made again. A success
// is validated as soon as its request has been answered.
type Server struct {
	// Validate judges a task that was reported as a success. If nil, all are valid.
	Validate func(Task) bool

	index  *index
	random *rand.Rand
	queue  []*group
	feeder feeder
	hosts  []*host
	byID   map[int64]*host
	tasks  []*task
	byName map[string]*task
	// requests counts them, which gives each a mark to leave on tasks.
	requests int
}

// group is unsent jobs that are alike.
type group struct {
	Job
	app            *app
	left, priority int
}

// TaskState is where a task stands on the server.
type TaskState string

// The states.
const (
	Sent      TaskState = "in-progress"
	Valid     TaskState = "valid"
	Invalid   TaskState = "invalid"   // reported as a success, and refused by Server.Validate
	Failed    TaskState = "failed"    // reported as an error
	TimedOut  TaskState = "timed-out" // its deadline passed; a late report still counts
	Expired   TaskState = "expired"   // lost, and not resent
	Abandoned TaskState = "abandoned" // written off when its host seemed to attach anew
)

// Task is the server's record of a task.
type Task struct {
	Name, Workunit   string
	HostID           int64
	Version          wire.VersionID
	Resource         wire.Resource
	Job              Job
	SentAt, Deadline float64
	State            TaskState
	Resends          int
	// Cancelled is set for a job that the project has withdrawn.
	Cancelled bool
	// Report is nil until the host has reported the task.
	Report *wire.Report
}

type task struct {
	Task
	program
	host      *host
	number    int
	peak      float64 // FLOPS, of the processors it was sent for
	redundant bool    // another host's result has been validated
	listedIn  int     // the last request that listed it
}

// NewServer checks a project and returns its server. The project must not change afterwards.
func NewServer(p *Project, random *rand.Rand) (*Server, error) {
	x, err := newIndex(p)
	if err != nil {
		return nil, err
	}
	s := &Server{index: x, random: random, byID: map[int64]*host{}, byName: map[string]*task{}}
	for _, jobs := range p.Jobs {
		s.enqueue(jobs)
	}
	return s, nil
}

// Handle answers a request. The reply names no files and holds no signing key.
func (s *Server) Handle(req *wire.Request, now float64) *wire.Reply {
	x := s.newExchange(req, now)
	reply := x.run()
	x.settle()
	return reply
}

// AddJobs queues more jobs.
func (s *Server) AddJobs(jobs Jobs) error {
	if err := s.index.checkJobs(&jobs); err != nil {
		return err
	}
	s.queue = slices.DeleteFunc(s.queue, func(g *group) bool { return g.left == 0 })
	for _, g := range s.queue {
		if g.app.Name == jobs.App && g.priority == jobs.Priority && g.Job == jobs.withDefaults() {
			g.left += jobs.Count
			return nil
		}
	}
	s.enqueue(jobs)
	return nil
}

func (s *Server) enqueue(jobs Jobs) {
	// The feeder passes over the jobs of a deprecated app.
	if a := s.index.liveApp(jobs.App); a != nil {
		s.queue = append(s.queue, &group{Job: jobs.withDefaults(), app: a, left: jobs.Count, priority: jobs.Priority})
	}
}

// DropJobs empties the queue, as other hosts would.
func (s *Server) DropJobs() { s.queue = nil }

// Unsent returns the number of jobs queued for an app or, given "", for all.
func (s *Server) Unsent(app string) (n int) {
	for _, g := range s.queue {
		if app == "" || g.app.Name == app {
			n += g.left
		}
	}
	return n
}

// Tasks returns every task that was ever sent, oldest first.
func (s *Server) Tasks() []Task {
	all := make([]Task, len(s.tasks))
	for i, t := range s.tasks {
		all[i] = t.Task
	}
	return all
}

// Task returns one task by name.
func (s *Server) Task(name string) (Task, bool) {
	if t := s.byName[name]; t != nil {
		return t.Task, true
	}
	return Task{}, false
}

// Cancel withdraws a task's job, and reports whether there is such a task.
// With Config.SendAborts, the host is told at its next request.
func (s *Server) Cancel(name string) bool {
	t := s.byName[name]
	if t != nil {
		t.Cancelled = true
	}
	return t != nil
}

// Advance times out the tasks whose deadline has passed. A request does so for its own host.
func (s *Server) Advance(now float64) {
	for _, h := range s.hosts {
		s.timeOut(h, now)
	}
}

func (s *Server) addTask(name string, h *host, job Job) *task {
	t := &task{host: h, number: len(s.tasks) + 1}
	t.Task = Task{Name: name, Workunit: strings.TrimSuffix(name, "_0"), HostID: h.id, Job: job, State: Sent}
	s.tasks, s.byName[name], h.held = append(s.tasks, t), t, append(h.held, t)
	return t
}

// seed makes the sender of the first request the host that the catalog describes.
func (s *Server) seed(req *wire.Request, now float64) {
	id := cmp.Or(s.index.Host.ID, req.HostID)
	if id == 0 && len(s.index.InProgress)+len(s.index.Records) == 0 && s.index.Host == (Host{}) {
		return
	}
	h := s.addHost(cmp.Or(id, 1), req)
	now = math.Floor(now)
	h.seqno, h.blocked, h.lastRequest = s.index.Host.Seqno, s.index.Host.Blocked, now-3600
	if ago := s.index.Host.LastRequestSecondsAgo; ago != nil {
		h.lastRequest = now - *ago
	}
	// The catalog's count of today's jobs holds until a whole day has passed.
	h.dayStart = h.lastRequest
	for _, r := range s.index.Records {
		p, _ := s.index.resolve(&r.VersionRef) // checked by newIndex
		h.addRecord(p, r.History)
	}
	for _, g := range s.index.InProgress {
		p, _ := s.index.resolve(&g.VersionRef)
		for _, name := range g.Names {
			t := s.addTask(name, h, g.withDefaults())
			t.program, t.Cancelled, t.redundant = p, g.Cancelled, g.Validated
			t.Version, t.Resource = wire.VersionID{App: g.App}, p.own.resource()
			if p.version != nil {
				t.Version, t.Resource = p.version.id, kindNamedBy(g.PlanClass).resource()
			}
			t.SentAt = now - g.SentSecondsAgo
			if t.Deadline = t.SentAt + t.Job.DelaySeconds; g.DeadlineInSeconds != nil {
				t.Deadline = now + *g.DeadlineInSeconds
			}
		}
	}
}

// feeder is the cache from which the scheduler takes jobs.
type feeder struct {
	taken    int
	filledAt float64
}

func (s *Server) refillFeeder(now float64) {
	if now-s.feeder.filledAt >= s.index.Config.Older.FeederRefillSeconds {
		s.feeder = feeder{filledAt: now}
	}
}

func (s *Server) feederEmpty() bool {
	slots := s.index.Config.Older.FeederSlots
	return slots > 0 && s.feeder.taken >= slots
}

// happens is true with the given probability or, without randomness, if that is above a half.
func (s *Server) happens(probability float64) bool {
	if s.random == nil {
		return probability > 0.5
	}
	return s.random.Float64() < probability
}
