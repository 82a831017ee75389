package diagnose

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/history"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

const (
	// An app is judged on a card by its last recentRuns there, within recentSeconds.
	recentRuns    = 20
	recentSeconds = 7 * 86400
	// A card is blamed after this many failures in a row, given half as many successes on another.
	failuresToBlame = 3
)

// endedByChoice reports whether an exit status says nothing about the host: the
// task was called off by the volunteer or the project, or never started.
func endedByChoice(status int) bool {
	const unstartedLate, missingCoproc, byProject, byUser, downloadFailed = 200, 201, 202, 203, -186
	return slices.Contains([]int{unstartedLate, missingCoproc, byProject, byUser, downloadFailed}, status)
}

// namedDevice matches an app's echo of what the client told it, in the client's numbering.
var namedDevice = regexp.MustCompile(`(?:--device |gpu_device_num[=: ]+)(\d+)`)

// runs merges what several sources know of each task that has ended.
type runs struct {
	*examiner
	index map[[2]string]int
}

func (x *examiner) findRuns() {
	r := runs{x, map[[2]string]int{}}
	for _, run := range x.History.Runs {
		r.merge(run)
	}
	for _, p := range x.Dir.Projects {
		for i := range p.Tasks {
			if t := &p.Tasks[i]; t.Computed() && t.State != stock.UploadFailed {
				usage := t.Usage()
				failed := t.State == stock.ComputeError || t.ExitStatus != 0
				r.note(p, history.Run{Task: t.Name, App: t.App, Failed: failed, ExitStatus: t.ExitStatus, Ended: t.Completed}, usage.Resource(), t.Stderr)
			}
		}
		r.noteReports(p)
	}
	if x.Live != nil {
		for _, t := range x.Live.OldTasks {
			r.note(x.Dir.Project(t.Project), history.Run{Task: t.Name, App: t.App, Failed: t.ExitStatus != 0, ExitStatus: t.ExitStatus, Ended: t.Completed}, "", "")
		}
	}
	r.noteLog()
	now := float64(x.Now.Unix())
	x.Runs = slices.DeleteFunc(x.Runs, func(run history.Run) bool {
		return endedByChoice(run.ExitStatus) || run.Ended > 0 && run.Ended < now-recentSeconds
	})
	slices.SortStableFunc(x.Runs, func(a, b history.Run) int { return cmp.Compare(cmp.Or(a.Ended, now), cmp.Or(b.Ended, now)) })
}

func (r runs) merge(run history.Run) {
	key := [2]string{run.Project, run.Task}
	i, known := r.index[key]
	if !known {
		r.index[key], r.Runs = len(r.Runs), append(r.Runs, run)
		return
	}
	old := &r.Runs[i]
	old.App, old.Card, old.Failed = cmp.Or(old.App, run.App), cmp.Or(old.Card, run.Card), old.Failed || run.Failed
	old.ExitStatus, old.Ended = cmp.Or(old.ExitStatus, run.ExitStatus), cmp.Or(old.Ended, run.Ended)
}

// note adds a run, on the card where it was seen or that its output names. The resource may be unknown.
func (r runs) note(p *stock.Project, run history.Run, resource wire.Resource, stderr string) {
	if p == nil {
		return
	}
	var cards []*Card
	if placed := r.History.Placement(p.URL, run.Task); placed != nil {
		cards = r.cardsNumbered(placed.Type, placed.Devices)
	} else if all := namedDevice.FindAllStringSubmatch(stderr, -1); all != nil {
		n, _ := strconv.Atoi(all[len(all)-1][1]) // it may have been started more than once
		cards = r.cardsNumbered(resource.Type(), []int{n})
	}
	if run.Project = p.URL; len(cards) == 1 {
		run.Card = cards[0].Key
	}
	r.merge(run)
}

// noteReports takes the tasks of the last request, which names no app.
func (r runs) noteReports(p *stock.Project) {
	exchange := r.Exchanges[p.URL]
	if exchange == nil || exchange.Request == nil {
		return
	}
	for _, report := range exchange.Request.Reports {
		run := history.Run{Task: report.Name, ExitStatus: report.ExitStatus, Failed: report.ExitStatus != 0 || int(report.State) == int(stock.ComputeError)}
		var resource wire.Resource
		if versions := slices.DeleteFunc(slices.Clone(p.Versions), func(v *wire.AppVersion) bool {
			return v.PlanClass != report.PlanClass || v.VersionNum != report.VersionNum
		}); len(versions) == 1 {
			run.App, resource = versions[0].App, versions[0].Resource()
		}
		r.note(p, run, resource, report.Stderr)
		ended := &r.Runs[r.index[[2]string{p.URL, run.Task}]].Ended
		*ended = cmp.Or(*ended, exchange.Request.TimeStats.Now)
	}
}

func (r runs) noteLog() {
	for _, t := range eventlog.Parse(r.Log, time.Local).Tasks() {
		p := r.projectNamed(t.Project)
		if !t.Done || p == nil {
			continue
		}
		run := history.Run{Task: t.Name, App: t.App, Failed: t.Trouble != "" && t.Trouble != eventlog.Overdue}
		if !t.Finished.IsZero() {
			run.Ended = float64(t.Finished.Unix())
		}
		if i := slices.IndexFunc(r.apps, func(a *app) bool { return a.project == p && a.name == t.App }); i >= 0 && t.Device >= 0 {
			if cards := r.cardsNumbered(r.apps[i].resource.Type(), []int{t.Device}); len(cards) == 1 {
				run.Card = cards[0].Key
			}
		}
		r.note(p, run, "", "")
	}
}

func (x *examiner) projectNamed(name string) *stock.Project {
	if i := slices.IndexFunc(x.Dir.Projects, func(p *stock.Project) bool { return p.Name == name }); i >= 0 {
		return x.Dir.Projects[i]
	}
	return x.Dir.Project(name)
}

// tally sums up recent runs.
type tally struct {
	total, failed int
	streak        int // failures since the last success
	exitStatus    int // of the last failure that has one
}

func (x *examiner) tally(match func(history.Run) bool) (t tally) {
	for _, run := range slices.Backward(x.Runs) {
		if t.total == recentRuns {
			break
		}
		if !match(run) {
			continue
		}
		if t.total++; run.Failed {
			if t.failed++; t.failed == t.total {
				t.streak++
			}
			t.exitStatus = cmp.Or(t.exitStatus, run.ExitStatus)
		}
	}
	return t
}

func (x *examiner) tallyOn(a *app, c *Card) tally {
	return x.tally(func(run history.Run) bool {
		return run.Card == c.Key && run.App == a.name && run.Project == a.project.URL && !x.cured(a.project, run)
	})
}

// cured reports whether a failure is one that the configuration has since been changed against.
func (x *examiner) cured(p *stock.Project, run history.Run) bool {
	before := func(kind appconfig.Kind, project string) bool {
		return run.Ended <= float64(x.File(kind, project).Modified.Unix()+1)
	}
	return run.Failed && slices.ContainsFunc(x.apps, func(a *app) bool {
		if a.project != p || run.App != "" && run.App != a.name {
			return false
		}
		return a.need() > 0 && a.config.App(a.name).GPUs > 0 && before(appconfig.KindAppConfig, p.URL) ||
			slices.ContainsFunc(x.cardsOf(a.resource), func(c *Card) bool {
				return x.excluded(a, c) && (run.Card == c.Key || run.Card == "" && before(appconfig.KindClientConfig, ""))
			})
	})
}

func (x *examiner) checkFailures() {
	for _, a := range x.apps {
		x.checkCardFailures(a)
	}
	for _, p := range x.Dir.Projects {
		var names []string
		for _, run := range x.Runs {
			if run.Project == p.URL && run.Failed && !slices.Contains(names, run.App) {
				names = append(names, run.App)
			}
		}
		// Failures of no known app come last, and count only if there are no others.
		slices.SortFunc(names, func(a, b string) int { return cmp.Compare(b, a) })
		for _, name := range names {
			x.checkAppFailures(p, name)
		}
	}
}

func (x *examiner) checkCardFailures(a *app) {
	cards := x.allowed(a)
	good := slices.IndexFunc(cards, func(c *Card) bool {
		t := x.tallyOn(a, c)
		return 2*(t.total-t.failed) >= failuresToBlame && 5*t.failed <= t.total
	})
	for _, c := range cards {
		explained := x.found(func(f Finding) bool { return a.concerns(f) && f.Card == c }, Unfit, Overcommitted)
		if t := x.tallyOn(a, c); good >= 0 && c != cards[good] && t.streak >= failuresToBlame && !explained {
			x.Findings = slices.DeleteFunc(x.Findings, func(f Finding) bool { return f.Code == MemoryTight && a.concerns(f) && f.Card == c })
			x.add(Finding{
				Code: FailsOnCard, Severity: finding.Error, Project: a.project, App: a.name, Card: c, Other: cards[good],
				Count: t.failed, Total: t.total, ExitStatus: t.exitStatus, Remedy: Remedy{Exclusions: []appconfig.Exclusion{a.exclusion(c)}},
			})
		}
	}
}

func (x *examiner) checkAppFailures(p *stock.Project, name string) {
	concerns := func(f Finding) bool { return f.Project == p && (name == "" || f.App == name) }
	t := x.tally(func(run history.Run) bool {
		return run.Project == p.URL && (name == "" || run.App == name) && !x.cured(p, run)
	})
	if x.found(concerns, Unfit, Overcommitted, FailsOnCard, Failing) {
		// The cause takes over the count, as evidence.
		if i := slices.IndexFunc(x.Findings, func(f Finding) bool { return f.Code == Unfit && concerns(f) }); i >= 0 && x.Findings[i].Total == 0 {
			x.Findings[i].Count, x.Findings[i].Total = t.failed, t.total
		}
		return
	}
	f := Finding{Code: Failing, Severity: finding.Warning, Project: p, App: name, Count: t.failed, Total: t.total, ExitStatus: t.exitStatus}
	if t.failed >= failuresToBlame && 4*t.failed >= t.total {
		f.Severity = finding.Error
	}
	if 10*t.failed > t.total { // the odd failure is the task's own
		x.add(f)
	}
}

// checkProgress finds tasks that have run far past their estimate and are getting nowhere.
func (x *examiner) checkProgress() {
	const overrun, leastStall = 3, 600
	for _, p := range x.Dir.Projects {
		for i := range p.Tasks {
			t := &p.Tasks[i]
			if app := p.App(t.App); t.Active == nil || t.Computed() || p.NonCPUIntensive || app != nil && app.NonCPUIntensive {
				continue
			}
			f := Finding{Code: Stuck, Severity: finding.Warning, Project: p, App: t.App, Task: t.Name, Estimate: p.Estimate(t)}
			f.Elapsed, f.Stalled, f.Card = x.stall(p, t)
			if f.Estimate > 0 && f.Elapsed > overrun*f.Estimate && f.Stalled > max(f.Estimate, leastStall) {
				x.add(f)
			}
		}
	}
}

// stall returns how long a task has run, and how much of that since it last made progress.
func (x *examiner) stall(p *stock.Project, t *stock.Task) (elapsed, stalled float64, on *Card) {
	elapsed, fraction := t.Active.Elapsed, t.Active.FractionDone
	if live := x.active(p, t); live != nil {
		elapsed, fraction = live.Active.Elapsed, live.Active.FractionDone
		gpuType, _, numbers := live.GPUs()
		if cards := x.cardsNumbered(gpuType, numbers); len(cards) > 0 && live.Running() {
			on = cards[0]
		}
		// For an app that reports no progress, the client makes up a figure that creeps towards 1.
		if t.Active.FractionDone == 0 && math.Abs(fraction+math.Expm1(-elapsed*t.Usage().FLOPS/t.FLOP)) < 1e-4 {
			fraction = 0
		}
	}
	if placed := x.History.Placement(p.URL, t.Name); placed != nil && fraction > 0 && fraction <= placed.FractionDone {
		return elapsed, elapsed - placed.ProgressAt, on
	} else if fraction == 0 {
		return elapsed, elapsed, on
	}
	return elapsed, 0, on
}
