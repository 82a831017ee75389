// Package audit works out the facts of an exchange with a scheduler: what was
// asked for and what came, which cards may run it, and if nothing came, why.
// It is pure. The rules of a diagnosis judge these facts.
package audit

import (
	"fmt"
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Exchange is a request and its reply, with whatever else is known. Only those
// two are required; each further field allows further checks.
type Exchange struct {
	Request *wire.Request
	Reply   *wire.Reply
	// Host holds the true cards.
	Host *probe.Host
	// Ours is set when tasks run only on cards that meet the request's
	// description and their own gpu_ram. The stock client runs a task on any
	// card that it counts.
	Ours bool
	// Project is what the server knew when the request arrived.
	Project *selection.Project
	// Now is when the reply came. The default is the request's own clock.
	Now     time.Time
	History History
}

// History is what earlier exchanges with the project, and finished tasks, showed.
type History struct {
	// Speeds holds rsc_fpops_est over elapsed seconds, as measured on this host.
	Speeds map[wire.VersionID]float64
	// Lost holds the resource for which each lost task was first sent.
	Lost map[string]wire.Resource
	// Served holds the resources for which the project has sent tasks.
	Served map[wire.Resource]bool
}

// Result is the outcome of [Check].
type Result struct {
	Exchange
	Outline
	Tasks []Task
	// Batches holds the sound tasks, by version.
	Batches []Batch
	// Counted holds the cards that the request counts. It needs a Host.
	Counted map[wire.Resource][]*probe.Device
	// Model is the predicted reply. It is nil without a Project, or with a ModelError.
	Model      *selection.Prediction
	ModelError error
	// Differences are where the reply does not bear the Model out.
	Differences []Difference
}

// Task is a task of the reply.
type Task struct {
	wire.Task
	// Devices are the cards that it may be run on; none for a CPU task, or without a Host.
	Devices []*probe.Device
}

// Resource returns the resource that the task is work for.
func (t *Task) Resource() wire.Resource {
	u := t.Usage()
	return u.Resource()
}

// Flow is what one resource asked for and got.
type Flow struct {
	Resource wire.Resource
	Asked    wire.Demand
	Tasks    int     // 0 when a log gives only their seconds
	Seconds  float64 // device-seconds, by the server's estimate
}

// Served reports whether any work came.
func (f Flow) Served() bool { return f.Tasks > 0 || f.Seconds > 0 }

// Got words what came.
func (f Flow) Got() string {
	switch {
	case f.Tasks > 0 && f.Seconds > 0:
		return fmt.Sprintf("%s (%s)", words.Count(f.Tasks, "task"), words.Span(f.Seconds))
	case f.Tasks > 0:
		return words.Count(f.Tasks, "task")
	case f.Seconds > 0:
		return words.Span(f.Seconds) + " of work"
	}
	return "nothing"
}

// Batch is the tasks of one version on one resource.
type Batch struct {
	Version  wire.AppVersion
	Resource wire.Resource
	Tasks    []*Task
}

// Names lists the batch's tasks.
func (b Batch) Names() []string {
	return output.List(b.Tasks, func(t *Task) string { return t.Result.Name })
}

// Check works out the facts of an exchange.
func Check(x Exchange) Result {
	c := Result{Exchange: x, Counted: map[wire.Resource][]*probe.Device{}}
	if now := x.Request.TimeStats.Now; c.Now.IsZero() && now > 0 {
		c.Now = time.Unix(int64(now), 0)
	}
	c.Tasks = slices.Grow(c.Tasks, len(x.Reply.Results))
	for _, t := range x.Reply.Tasks(x.Request) {
		c.Tasks = append(c.Tasks, Task{Task: t})
	}
	c.findBatches()
	c.place()
	c.consultModel()
	c.Outline = c.sketch()
	return c
}

func (c *Result) findBatches() {
	type key struct {
		wire.VersionID
		wire.Resource
	}
	index := map[key]int{}
	for i := range c.Tasks {
		t := &c.Tasks[i]
		if t.Damage != nil {
			continue
		}
		k := key{t.Version.VersionID, t.Resource()}
		if _, ok := index[k]; !ok {
			index[k] = len(c.Batches)
			c.Batches = append(c.Batches, Batch{Version: t.Version, Resource: k.Resource})
		}
		c.Batches[index[k]].Tasks = append(c.Batches[index[k]].Tasks, t)
	}
}
