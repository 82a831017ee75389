package audit

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// LogResult is the outcome of [CheckLog].
type LogResult struct {
	// Projects are in order of appearance.
	Projects []LogProject
	Cards    int
	// Detailed is set when the log has the figures of requests, as with sched_op_debug.
	Detailed bool
	// Findings are in order of severity, the gravest first.
	Findings []Finding
}

// LogProject is what a log shows of one project.
type LogProject struct {
	Name                       string // empty if the log's lines name none
	Requests, Refusals         int
	Received, Finished, Failed int // tasks
}

// CheckLog audits the stock client's event log, in any of its layouts. Each
// finding is given once for a project, with all the lines where it occurs.
func CheckLog(text string) LogResult {
	log := eventlog.Parse(text, time.UTC)
	cards, tasks, exchanges := log.GPUs(), log.Tasks(), log.Exchanges()
	l := logChecker{LogResult: LogResult{Cards: len(cards)}}
	l.checkCards(cards)
	unlike := slices.ContainsFunc(l.Findings, func(f Finding) bool { return f.Code == Overstated })
	for _, group := range byProject(exchanges, func(e eventlog.Exchange) string { return e.Project }) {
		l.checkExchanges(group, tasks)
	}
	for _, group := range byProject(tasks, func(t eventlog.Task) string { return t.Project }) {
		l.checkTasks(group, unlike)
	}
	sortFindings(l.Findings)
	return l.LogResult
}

// byProject groups events, in order of each project's first.
func byProject[T any](events []T, project func(T) string) (groups [][]T) {
	index := map[string]int{}
	for _, e := range events {
		i, ok := index[project(e)]
		if !ok {
			i, groups = len(groups), append(groups, nil)
			index[project(e)] = i
		}
		groups[i] = append(groups[i], e)
	}
	return groups
}

type logChecker struct{ LogResult }

func (l *logChecker) project(name string) *LogProject {
	i := slices.IndexFunc(l.Projects, func(p LogProject) bool { return p.Name == name })
	if i < 0 {
		i, l.Projects = len(l.Projects), append(l.Projects, LogProject{Name: name})
	}
	return &l.Projects[i]
}

// add records a finding, or one more occurrence of it.
func (l *logChecker) add(project string, line int, f Finding) {
	f.Project = project
	i := slices.IndexFunc(l.Findings, func(old Finding) bool {
		return old.Code == f.Code && old.Project == project && old.Card == f.Card &&
			(f.Code != Refused && old.Resource == f.Resource || f.Code == Refused && old.Causes[0].Reason == f.Causes[0].Reason)
	})
	if i < 0 {
		i, l.Findings = len(l.Findings), append(l.Findings, Finding{})
	}
	old := l.Findings[i]
	old.Lines, old.Tasks = append(old.Lines, line), append(old.Tasks, f.Tasks...)
	f.Lines, f.Tasks = old.Lines, old.Tasks
	l.Findings[i] = f
}

// checkCards holds each card in use against the best of its vendor, which is the one that the client reports.
func (l *logChecker) checkCards(cards []eventlog.GPU) {
	const logged = probe.Source("event-log")
	for _, g := range cards {
		f := Finding{Severity: finding.Warning, Resource: wire.Resource(g.Vendor), Card: &probe.Device{
			Vendor: g.Vendor, Name: probe.Fact[string]{Value: g.Name, Source: logged},
			StockNumber: probe.Fact[int]{Value: g.Number, Source: logged},
		}}
		if g.Unused != "" {
			f.Code, f.Text = DeviceUnused, g.Unused
			l.add("", g.Line, f)
			continue
		}
		peers := slices.DeleteFunc(slices.Clone(cards), func(p eventlog.GPU) bool { return p.Vendor != g.Vendor || p.Unused != "" })
		best := slices.MaxFunc(peers, func(a, b eventlog.GPU) int {
			return cmp.Or(cmp.Compare(a.Capability, b.Capability), cmp.Compare(a.OpenCL, b.OpenCL), cmp.Compare(a.Memory, b.Memory))
		})
		f.Shortfalls = slices.DeleteFunc([]coproc.Shortfall{
			{Property: coproc.Memory, Need: best.Memory, Have: g.Memory},
			{Property: coproc.ComputeCapability, Need: int64(best.Capability), Have: int64(g.Capability)},
			{Property: coproc.OpenCLVersion, Need: int64(best.OpenCL), Have: int64(g.OpenCL)},
		}, func(s coproc.Shortfall) bool {
			// A display takes a few percent from one of two equal boards.
			return s.Have == 0 || s.Have >= s.Need || s.Property == coproc.Memory && float64(s.Have) > 0.95*float64(s.Need)
		})
		if len(f.Shortfalls) > 0 {
			f.Code, f.Text = Overstated, best.Name
			l.add("", g.Line, f)
		}
	}
}

// checkExchanges audits one project's exchanges.
func (l *logChecker) checkExchanges(exchanges []eventlog.Exchange, tasks []eventlog.Task) {
	name := exchanges[0].Project
	failed := slices.DeleteFunc(slices.Clone(tasks), func(t eventlog.Task) bool { return t.Project != name || t.Trouble == "" })
	slices.SortFunc(failed, func(a, b eventlog.Task) int { return cmp.Compare(a.Line, b.Line) })
	served := map[wire.Resource]bool{}
	var recent []eventlog.Task
	var unanswered []wire.Resource // what requests asked for since the last reply
	for _, e := range exchanges {
		p := l.project(name)
		p.Requests++
		l.Detailed = l.Detailed || e.Demands != nil
		o := sketchLogged(e)
		if !e.Answered {
			unanswered = slices.Compact(append(unanswered, o.wanted...))
			continue
		}
		for len(failed) > 0 && failed[0].Line < e.Line {
			recent, failed = append(recent, failed[0]), failed[1:]
		}
		// Failures cut the quota, which is a daily one.
		for len(recent) > 0 && !recent[0].Finished.IsZero() && e.Time.Sub(recent[0].Finished) > 24*time.Hour {
			recent = recent[1:]
		}
		o.served, o.failures = served, len(recent)
		o.traceResends(unanswered)
		unanswered = nil
		for _, f := range o.check() {
			l.add(name, e.Line, f)
		}
		p.Received += e.Tasks
		if e.WantsWork && e.Tasks == 0 {
			p.Refusals++
		}
		for _, r := range wire.Resources() {
			served[r] = served[r] || e.Received[r] > 0 || e.Tasks > 0 && slices.Equal(o.wanted, []wire.Resource{r})
		}
	}
	l.checkLast(exchanges[len(exchanges)-1])
}

// checkLast looks for troubles that pass by themselves, so that only the latest state matters.
func (l *logChecker) checkLast(last eventlog.Exchange) {
	switch name := last.Project; {
	case last.Failure != "":
		l.add(name, last.Line, Finding{Code: RequestFailed, Severity: finding.Warning, Text: last.Failure})
	case last.NotWanted != "" && !strings.HasPrefix(last.NotWanted, "don't need"):
		l.add(name, last.Line, Finding{Code: NotAsking, Severity: finding.Info, Text: last.NotWanted})
	}
}

func sketchLogged(e eventlog.Exchange) *outline {
	o := &outline{wantsWork: e.WantsWork, wanted: e.Wanted, tasks: e.Tasks, messages: e.Messages, serverVersion: e.ServerVersion}
	if e.Demands != nil {
		o.wanted = nil
	}
	for _, r := range wire.Resources() {
		f := Flow{Resource: r, Asked: e.Demands[r], Seconds: e.Received[r]}
		if f.Asked.Seconds > 0 {
			o.wanted = append(o.wanted, r)
		}
		if e.Demands != nil && (f.Asked.Seconds > 0 || f.served()) {
			o.flows = append(o.flows, f)
		}
	}
	// The count is of the whole reply, so it is a resource's only if no other got work.
	if served := slices.DeleteFunc(slices.Clone(o.flows), func(f Flow) bool { return !f.served() }); len(served) == 1 {
		o.flows[slices.Index(o.flows, served[0])].Tasks = e.Tasks
	}
	// The stock client puts the CPU's figure in work_req_seconds.
	o.workSecondsZero = !o.wants(wire.CPU)
	return o
}

// traceResends notes resent tasks as moved where a log leaves no doubt: the
// lost request was for one resource, and the tasks came for one other.
func (o *outline) traceResends(lost []wire.Resource) {
	came := o.wanted
	if o.flows != nil {
		came = nil
		for _, f := range o.flows {
			if f.served() {
				came = append(came, f.Resource)
			}
		}
	}
	if len(lost) != 1 || len(came) != 1 || lost[0] == came[0] {
		return
	}
	o.moved = map[string][2]wire.Resource{}
	for _, m := range o.messages {
		if name, ok := strings.CutPrefix(m, wire.ResentPrefix); ok {
			o.moved[name] = [2]wire.Resource{lost[0], came[0]}
		}
	}
}

// checkTasks audits one project's tasks.
func (l *logChecker) checkTasks(tasks []eventlog.Task, unlikeCards bool) {
	p := l.project(tasks[0].Project)
	for _, t := range tasks {
		if t.Done {
			p.Finished++
		}
	}
	for _, t := range tasks {
		f := Finding{Severity: finding.Warning, Tasks: []string{t.Name}, Text: t.Detail}
		switch t.Trouble {
		case "":
			continue
		case eventlog.TimeLimit:
			p.Failed++
			f.Code, f.Severity = TimeLimit, finding.Error
		case eventlog.Overdue:
			f.Code = DeadlineMissed
		default:
			p.Failed++
			f.Code, f.Expected = TasksFailing, float64(max(p.Finished, p.Failed))
			if unlikeCards {
				f.Causes = []Cause{{Reason: UnlikeCards, Likelihood: Likely}}
			}
			// One failure can be the task's own fault.
			if p.Failed > 1 && 10*p.Failed >= p.Finished {
				f.Severity = finding.Error
			}
		}
		l.add(p.Name, t.Line, f)
	}
}
