// Package audit checks an exchange with a scheduler: whether what came is what
// was asked for and can be run, and if nothing came, why. It is pure. Findings
// are codes with numbers, and each says which of its fields it uses.
package audit

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/fetch/selection"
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
	Tasks []Task
	// Flows has an entry for each resource that asked for work or got some.
	Flows []Flow
	// Findings are in order of severity, the gravest first.
	Findings []Finding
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

func (f Flow) served() bool { return f.Tasks > 0 || f.Seconds > 0 }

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

// Check audits an exchange.
func Check(x Exchange) Result {
	c := newChecker(x)
	c.checkTasks()
	c.checkCards()
	c.checkVersions()
	c.checkEstimates()
	c.checkIdentity()
	c.findings = append(c.findings, c.outline.check()...)
	for i := range c.findings {
		c.findings[i].Ours, c.findings[i].Project = x.Ours, x.Reply.MasterURL
	}
	sortFindings(c.findings)
	return Result{c.tasks, c.outline.flows, c.findings}
}

type checker struct {
	Exchange
	tasks []Task
	// batches holds the sound tasks, by version.
	batches []batch
	counted map[wire.Resource][]*probe.Device
	// model is nil without a Project; agrees is set when the reply bears it out.
	model    *selection.Prediction
	agrees   bool
	outline  *outline
	findings []Finding
}

// batch is the tasks of one version on one resource.
type batch struct {
	version  wire.AppVersion
	resource wire.Resource
	tasks    []*Task
}

func (b batch) finding(f Finding) Finding {
	f.Resource, f.Version = b.resource, b.version.VersionID
	if f.Tasks == nil {
		for _, t := range b.tasks {
			f.Tasks = append(f.Tasks, t.Result.Name)
		}
	}
	return f
}

func newChecker(x Exchange) *checker {
	c := &checker{Exchange: x, counted: map[wire.Resource][]*probe.Device{}}
	if now := x.Request.TimeStats.Now; c.Now.IsZero() && now > 0 {
		c.Now = time.Unix(int64(now), 0)
	}
	for _, t := range x.Reply.Tasks(x.Request) {
		c.tasks = append(c.tasks, Task{Task: t})
	}
	type key struct {
		wire.VersionID
		wire.Resource
	}
	index := map[key]int{}
	for i := range c.tasks {
		t := &c.tasks[i]
		if t.Damage != nil {
			continue
		}
		k := key{t.Version.VersionID, t.Resource()}
		if _, ok := index[k]; !ok {
			index[k] = len(c.batches)
			c.batches = append(c.batches, batch{version: t.Version, resource: k.Resource})
		}
		c.batches[index[k]].tasks = append(c.batches[index[k]].tasks, t)
	}
	c.consultModel()
	c.outline = c.sketch()
	return c
}

func (c *checker) add(f Finding) { c.findings = append(c.findings, f) }

func sortFindings(findings []Finding) {
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(a.Severity.Rank(), b.Severity.Rank()) })
}
