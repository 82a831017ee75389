package sim

import (
	"fmt"
	"strings"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// site is a project during one run.
type site struct {
	*projectTruth
	index       int
	url         string
	preferences string
	server      *selection.Server
	down        bool

	running int
	apps    []appTally
	waiting []int // tasks on the host that are not running, by version
	// undelivered names the tasks that have been sent only in lost replies.
	undelivered map[string]bool
}

type appTally struct {
	limit                     int // of app_config.xml
	unsent, received, running int
}

// URL returns the master URL of a scenario's project.
func URL(project int) string { return fmt.Sprintf("http://project%d.invalid/", project+1) }

// Server returns a project's server.
func (w *World) Server(project int) *selection.Server { return w.sites[project].server }

// Handle has a project's server answer a call.
func (w *World) Handle(project int, call *engine.Call) *wire.Reply {
	call.Request.Authenticator = accountKey
	return w.Server(project).Handle(call.Request, w.Clock())
}

func (w *World) serve(project int, call *engine.Call) (reply *wire.Reply, arrives bool) {
	if w.Serve != nil {
		return w.Serve(project, call)
	}
	return w.Handle(project, call), !w.losesReply(project, w.now)
}

func (w *World) newSite(i int) (*site, error) {
	p := &w.projects[i]
	server, err := selection.NewServer(p.model, stream(w.Seed, forServer, i))
	if err != nil {
		return nil, err
	}
	s := &site{
		projectTruth: p, index: i, server: server,
		url:         URL(i),
		preferences: fmt.Sprintf("<resource_share>%f</resource_share>", p.Share),
		waiting:     make([]int, len(p.versions)), undelivered: map[string]bool{},
	}
	for _, a := range p.model.Apps {
		s.apps = append(s.apps, appTally{limit: p.AppConfig.App(a.Name).MaxConcurrent})
	}
	s.countUnsent()
	for _, outage := range p.outages {
		w.after(outage.Start, func() { s.down = true })
		w.after(outage.End, func() { s.down = false })
	}
	for _, at := range p.refills {
		w.after(at, s.refill)
	}
	return s, nil
}

func (s *site) countUnsent() {
	for i := range s.apps {
		s.apps[i].unsent = s.server.Unsent(s.model.Apps[i].Name)
	}
}

func (s *site) refill() {
	for _, jobs := range s.model.Jobs {
		_ = s.server.AddJobs(jobs) // the server accepted the same jobs when it was made
	}
	s.countUnsent()
}

func (s *site) transfer() *engine.TransferFailure {
	if s.down {
		return &engine.TransferFailure{Message: "the project is down"}
	}
	return nil
}

// answer ends a scheduler request.
func (s *site) answer(w *World, call *engine.Call) {
	w.counts.Requests++
	if s.down {
		w.Engine.Failed(call, engine.CallFailure{}, w.Clock())
		return
	}
	reply, arrives := w.serve(s.index, call)
	s.countUnsent()
	for _, ack := range reply.Acks {
		if t := call.Project.Task(ack.Name); t != nil {
			j := w.jobs[t.Serial]
			j.reportedAt = min(j.reportedAt, w.now)
		}
	}
	if !arrives {
		for i := range reply.Results {
			s.undelivered[reply.Results[i].Name] = true
		}
		w.Engine.Failed(call, engine.CallFailure{Delivered: true}, w.Clock())
		return
	}
	reply.ProjectPreferences = s.withShare(reply.ProjectPreferences)
	replied := w.Engine.Replied
	if w.Replied != nil {
		replied = w.Replied
	}
	for _, t := range replied(call, reply, w.Clock()).New {
		delete(s.undelivered, t.Name)
		w.receive(s, t)
	}
}

// withShare replaces the share, which the model always gives as 100.
func (s *site) withShare(preferences string) string {
	return strings.Replace(preferences, "<resource_share>100</resource_share>", s.preferences, 1)
}

// expired counts the tasks that the server has written off and the host never saw.
func (s *site) expired(clock float64) (n int) {
	s.server.Advance(clock)
	for name := range s.undelivered {
		if t, _ := s.server.Task(name); t.State != selection.Sent {
			n++
		}
	}
	return n
}
