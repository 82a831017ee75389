package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/boinc/codesign"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Receipt is what a reply brought.
type Receipt struct {
	// New holds the tasks that were not held before. Those that cannot be run are already done.
	New   []*Task
	Acked int
	// KeyError is set when a new code-signing key was refused.
	KeyError error
	// NewPreferences is set when the account's computing preferences, or its venue, have changed.
	NewPreferences bool
}

// Replied answers [Contact].
func (e *Engine) Replied(c *Call, reply *wire.Reply, now float64) Receipt {
	p := c.Project
	e.endCall(c, now)
	e.compareClocks(p, reply, now)
	tasks := reply.Tasks(c.Request)
	for i := range tasks {
		tasks[i].Result.Deadline += p.Skew
	}
	failures := p.History.Failures
	// A task that is held already fills no need. Taken for work, it would have us ask again at once, and again.
	fresh := tasks
	if idle := func(t wire.Task) bool { return p.tasks[t.Result.Name] != nil || t.Carries() }; slices.ContainsFunc(tasks, idle) {
		fresh = slices.DeleteFunc(slices.Clone(tasks), idle)
	}
	p.History = p.History.Replied(e.cfg.Policy, &c.Plan, reply, fresh, now, e.cfg.Random())

	r := Receipt{NewPreferences: p.takeAccount(reply, now)}
	p.CodeSignKey, r.KeyError = codesign.Pin(p.CodeSignKey, reply.CodeSignKey, reply.CodeSignKeySignature)
	r.Acked = e.takeAcks(c, reply)
	e.takeLooseFiles(p, reply, now)
	for i := range tasks {
		if t := e.receive(c, &tasks[i], now); t != nil {
			r.New = append(r.New, t)
		}
	}
	e.countSpoiled(c, fresh, now)
	e.obey(p, reply, now)
	e.dropOldVersions(p)
	p.findUntimed()
	e.assess(p)
	interleave(p.downloads.waiting)
	e.rescheduleReport(p, now)

	// Repeating at once what the server ignored would be a loop.
	if ignored := r.Acked < len(c.reported) || len(c.Request.Trickles) > 0 && !reply.TricklesAcked; ignored && !reply.ProjectDown {
		p.History.Failures = failures
		e.backOff(p, now)
	}
	if e.cfg.UntilIdle && !slices.ContainsFunc(r.New, func(t *Task) bool { return t.End == nil }) {
		e.Pass(c)
		for _, t := range p.tasks {
			t.liftPass() // it may have ended while the reply was on its way
		}
	}
	return r
}

// takeAccount reports whether the computing preferences must be read again.
func (p *Project) takeAccount(reply *wire.Reply, now float64) bool {
	// The count goes on under a new host id: a server minds only one that goes back.
	p.HostID = cmp.Or(max(reply.HostID, 0), p.HostID)
	p.Name, p.Ended = cmp.Or(strings.Clone(reply.ProjectName), p.Name), reply.Ended
	p.NotBefore, p.ContactBy = now+reply.RequestDelay, 0
	if reply.NextRPCDelay > 0 {
		p.ContactBy = now + max(reply.NextRPCDelay, minute)
	}
	if reply.ProjectDown {
		return false
	}
	p.Delay, p.NonCPUIntensive = min(reply.RequestDelay, hour), reply.NonCPUIntensive

	p.WantsWorkload = p.WantsWorkload || reply.WantsWorkload

	before, a := p.Account, &p.Account
	if reply.UserName != "" || reply.UserID != 0 {
		a.UserID, a.TeamID = reply.UserID, reply.TeamID
		a.UserName, a.TeamName = strings.Clone(reply.UserName), strings.Clone(reply.TeamName)
	}
	if reply.CPID != "" {
		a.CPID, a.CPIDTime, a.EmailHash = strings.Clone(reply.CPID), cmp.Or(reply.CPIDTime, reply.UserCreatedAt), strings.Clone(reply.EmailHash)
	}
	if total := reply.UserCredit; total != nil {
		a.UserCredit = state.Credit{Total: *total, Average: reply.UserAverageCredit}
	}
	if total := reply.HostCredit; total != nil {
		a.HostCredit = state.Credit{Total: *total, Average: reply.HostAverageCredit}
	}
	if reply.Venue != nil {
		a.Venue = strings.Clone(*reply.Venue)
	}
	a.GlobalPreferences = cmp.Or(strings.Clone(reply.GlobalPreferences), a.GlobalPreferences)
	a.ProjectPreferences = cmp.Or(strings.Clone(reply.ProjectPreferences), a.ProjectPreferences)
	if a.Venue != before.Venue || a.ProjectPreferences != before.ProjectPreferences {
		p.readPreferences()
	}
	return a.Venue != before.Venue || a.GlobalPreferences != before.GlobalPreferences
}

// takeAcks forgets the tasks that were reported and acknowledged. An
// acknowledgement of any other task counts for nothing.
func (e *Engine) takeAcks(c *Call, reply *wire.Reply) int {
	p := c.Project
	if reply.TricklesAcked {
		p.Trickles = slices.DeleteFunc(p.Trickles, func(t wire.Trickle) bool { return slices.Contains(c.Request.Trickles, t) })
	}
	acked := 0
	for _, ack := range reply.Acks {
		if t := p.tasks[ack.Name]; t != nil && !t.acked && slices.Contains(c.reported, t) {
			t.acked = true
			acked++
		}
	}
	if acked > 0 {
		e.drop(func(t *Task) bool { return t.acked })
	}
	return acked
}

// receive returns nil for a task that is held already, or that has no name to report it by.
func (e *Engine) receive(c *Call, sent *wire.Task, now float64) *Task {
	p := c.Project
	// The name as a request will spell it, and so as the acknowledgement will.
	name := strings.Clone(sent.Result.Name)
	if sent.Damage != nil {
		name = boincxml.Unescape(boincxml.Escape(name))
	}
	if t := p.tasks[name]; t != nil || name == "" {
		if t != nil && sent.Damage == nil && t.Deadline != sent.Result.Deadline {
			t.Deadline = sent.Result.Deadline
			e.saveTask(t)
		}
		return nil
	}
	e.serial++
	t := &Task{Task: &state.Task{TaskID: state.TaskID{Name: name}, Serial: e.serial, Stage: state.Received, ReceivedAt: now}}
	e.saveTask(t)
	if sent.Damage != nil {
		t.Version, t.Usage.Resource = sent.Version.VersionID, wire.CPU
		e.hold(p, t, now)
		e.abort(t, wire.DownloadFailed, boinc.ExitDownloadFailed, "the task arrived damaged: "+sent.Damage.Error(), now)
		return t
	}
	e.fill(t, c, sent)
	e.hold(p, t, now)
	e.changes.Specs = append(e.changes.Specs, state.Spec{Serial: t.Serial, Task: sent, Project: p.URL})
	if t.Carrier {
		e.carry(t, sent, now)
		return t
	}
	p.keepVersion(t)
	t.lane = e.laneFor(t)
	e.retest(t.lane)
	if why := e.unrunnable(t, sent); why != "" {
		e.giveBack(t, why, now)
	} else if p.Detaching {
		e.abort(t, wire.Aborted, boinc.ExitAbortedByUser, whyDetached, now)
	} else {
		e.keepFiles(t, sent, now)
		e.awaitInputs(t, now)
	}
	return t
}

// carry begins a task that only moves files: it sends those that it names as outputs, or else fetches its inputs.
func (e *Engine) carry(t *Task, sent *wire.Task, now float64) {
	switch why := t.project.clash(t, sent); {
	case why != "":
		e.abort(t, wire.Aborted, boinc.ExitCannotStart, why, now)
	case len(t.Outputs) == 0:
		e.keepFiles(t, sent, now)
		e.awaitInputs(t, now)
	default:
		t.End = &state.End{At: now, State: wire.Uploaded}
		for i := range sent.Files {
			if slices.Contains(t.Outputs, sent.Files[i].Name) {
				t.End.Outputs = append(t.End.Outputs, copyOf(&sent.Files[i]))
			}
		}
		e.sendOutputs(t, now)
	}
}

// fill copies strings, which would otherwise keep the whole reply in memory.
func (e *Engine) fill(t *Task, c *Call, sent *wire.Task) {
	usage, id := sent.Usage(), sent.Version.VersionID
	if v := c.Project.version(id); v != nil {
		t.Version = v.ID
	} else {
		t.Version = wire.VersionID{App: strings.Clone(id.App), VersionNum: id.VersionNum, Platform: strings.Clone(id.Platform), PlanClass: strings.Clone(id.PlanClass)}
	}
	t.Usage, t.GPURAM, t.Memory = fetch.UsageOf(usage), sent.Version.GPURAM, sent.Workunit.MemoryBound
	t.FLOP, t.FLOPS = sent.Workunit.FLOP, usage.FLOPS
	if t.FLOPS < 1 {
		// The server's own guess for a version of unknown speed.
		t.FLOPS = max(e.host.Benchmark.FLOPS*(t.Usage.CPUs+10*t.Usage.GPUs), 1)
	}
	if (sent.App.NonCPUIntensive || c.Project.NonCPUIntensive) && t.Usage.GPUs == 0 {
		t.Usage.CPUs = 0
	}
	t.Deadline, t.ReportAtOnce = sent.Result.Deadline, sent.Result.ReportImmediately
	t.Anonymous = c.Request.Platform == wire.AnonymousPlatform
	d := c.described[t.Usage.Resource]
	t.Class, t.Description = d.class, d.description
	t.Carrier, t.Inputs, t.Outputs = sent.Carries(), c.Project.namesOf(sent.Workunit.Inputs), c.Project.namesOf(sent.Result.Outputs)
}

func (p *Project) namesOf(refs []wire.FileRef) (names []string) {
	for _, ref := range refs {
		if f := p.files[ref.Name]; f != nil {
			names = append(names, f.Name)
		} else {
			names = append(names, strings.Clone(ref.Name))
		}
	}
	return names
}

// unrunnable says why a new task can never run here, or "".
func (e *Engine) unrunnable(t *Task, sent *wire.Task) string {
	if why := t.project.clash(t, sent); why != "" {
		return why
	}
	if e.cfg.Check != nil {
		if err := e.cfg.Check(sent); err != nil {
			return err.Error()
		}
	}
	switch l := t.lane; {
	case l.Cards.Len() >= l.Width():
		return ""
	case t.Description == nil:
		return fmt.Sprintf("it needs a coprocessor of type %q, which this host did not report", t.Usage.Resource.Type())
	case l.fit == 0:
		return fmt.Sprintf("it needs %d MB of video memory, more than any card that it was fetched for has", t.GPURAM>>20)
	case l.fit.Len() < l.Width():
		return fmt.Sprintf("it needs %d cards, and only %d can run it", l.Width(), l.fit.Len())
	}
	return "cc_config.xml excludes its app from the cards that could run it"
}

// obey carries out what a reply says of tasks and files that are already here.
func (e *Engine) obey(p *Project, reply *wire.Reply, now float64) {
	for i, named := range slices.Concat(reply.Aborts, reply.AbortsIfUnstarted) {
		if t := p.tasks[named.Name]; t != nil && (i < len(reply.Aborts) || !t.Started) {
			e.abort(t, wire.Aborted, boinc.ExitAbortedByProject, "the project cancelled it", now)
		}
	}
	for _, name := range reply.DeleteFiles {
		e.unstick(p.files[name])
	}
}
