package guiserver

import (
	"context"
	"errors"
	"slices"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/client/api"
)

type projectOrder func(context.Context, *session, *api.Project, request) error

// projectAt returns the attached project that has or had a URL, or nil.
func projectAt(s *api.Snapshot, url string) *api.Project {
	i := slices.IndexFunc(s.Projects, func(p api.Project) bool {
		return appconfig.SameProject(p.URL, url) || appconfig.SameProject(p.Master(), url)
	})
	if i < 0 {
		return nil
	}
	return &s.Projects[i]
}

// onProject never passes on an empty name, which the agent would take for all projects.
func onProject(order projectOrder) operation {
	return func(ctx context.Context, c *session, r request) (reply, error) {
		url := r.Child("project_url").Text()
		if url == "" {
			return nil, stockError("Missing project URL")
		}
		s, err := c.look(ctx)
		if err != nil {
			return nil, err
		}
		p := projectAt(s, url)
		if p == nil {
			return nil, stockError("No such project")
		}
		return done(order(ctx, c, p, r))
	}
}

func errorOf[T any](_ T, err error) error { return err }

func pauseProject(paused bool) projectOrder {
	return func(ctx context.Context, c *session, p *api.Project, _ request) error {
		return errorOf(c.agent.Pause(ctx, api.Pause{Projects: []string{p.URL}, Paused: paused}))
	}
}

func allowWork(allowed bool) projectOrder {
	return func(ctx context.Context, c *session, p *api.Project, _ request) error {
		err := errorOf(c.agent.Work(ctx, api.Work{Project: p.URL, Allowed: allowed}))
		// The Manager's button is for the project as a whole, and must not undo `work stop --resource`.
		for _, r := range p.NoWorkFor {
			if allowed && err == nil {
				err = errorOf(c.agent.Work(ctx, api.Work{Project: p.URL, Resource: r}))
			}
		}
		return err
	}
}

func detachWhenDone(on bool) projectOrder {
	return func(ctx context.Context, c *session, p *api.Project, _ request) error {
		return errorOf(c.agent.DetachWhenDone(ctx, api.DetachWhenDone{Project: p.URL, Cancel: !on}))
	}
}

// update makes one request, however often it is asked for meanwhile. The log tells what came of it.
func update(ctx context.Context, c *session, p *api.Project, _ request) error {
	if url := p.URL; !c.setUpdating(url, true) {
		c.work.Go(func() {
			defer c.setUpdating(url, false)
			if fetched, err := c.agent.Fetch(ctx, api.Fetch{Project: url, Force: true}); fetched == nil && ctx.Err() == nil {
				c.log.Warn("cannot update", "project", url, "error", err)
			}
		})
	}
	return nil
}

func (s *Server) setUpdating(url string, on bool) (was bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if was = s.updating[url]; on {
		s.updating[url] = true
	} else {
		delete(s.updating, url)
	}
	return was
}

func reset(ctx context.Context, c *session, p *api.Project, _ request) error {
	return errorOf(c.briefly(ctx, func() error { return errorOf(c.agent.Reset(ctx, api.Reset{Project: p.URL})) }))
}

// detach gives the tasks back first. Asked again while that waits, it leaves without telling the
// project, as the stock client always does: a Manager has no other way out of one that is gone.
func detach(ctx context.Context, c *session, p *api.Project, _ request) error {
	if p.Managed {
		return stockError("must detach using account manager")
	}
	order := api.Detach{Project: p.URL, Abandon: p.Detaching}
	return errorOf(c.briefly(ctx, func() error { return errorOf(c.agent.Detach(ctx, order)) }))
}

const errNoTask = stockError("Missing result name")

func pauseTask(paused bool) projectOrder {
	return func(ctx context.Context, c *session, p *api.Project, r request) error {
		name := r.Child("name").Text()
		if name == "" {
			return errNoTask
		}
		return errorOf(c.agent.Pause(ctx, api.Pause{Projects: []string{p.URL}, Tasks: []string{name}, Paused: paused}))
	}
}

func abortTask(ctx context.Context, c *session, p *api.Project, r request) error {
	name := r.Child("name").Text()
	if name == "" {
		return errNoTask
	}
	return errorOf(c.agent.Abort(ctx, api.Abort{Project: p.URL, Task: name}))
}

func steerTransfer(abort bool) projectOrder {
	return func(ctx context.Context, c *session, p *api.Project, r request) error {
		name := r.Child("filename").Text()
		if name == "" {
			return errors.New("missing filename")
		}
		return errorOf(c.agent.Transfer(ctx, api.TransferOrder{Project: p.URL, File: name, Abort: abort}))
	}
}

func retryTransfers(ctx context.Context, c *session, _ request) (reply, error) {
	return done(errorOf(c.agent.Transfer(ctx, api.TransferOrder{})))
}
