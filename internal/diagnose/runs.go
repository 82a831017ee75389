package diagnose

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/history"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

const (
	// An app is judged on a card by its last recentRuns there, within recentSeconds.
	recentRuns    = 20
	recentSeconds = 7 * 86400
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
	*Diagnosis
	index map[[2]string]int
}

func (d *Diagnosis) findRuns() {
	r := runs{d, make(map[[2]string]int, len(d.Log.Tasks))}
	d.Runs = slices.Grow(d.Runs, len(d.Log.Tasks))
	d.outputs = map[[2]string]string{}
	for _, run := range d.History.Runs {
		r.merge(run)
	}
	for _, p := range d.Dir.Projects {
		for i := range p.Tasks {
			if t := &p.Tasks[i]; t.Computed() && t.State != stock.UploadFailed {
				usage := t.Usage()
				failed := t.State == stock.ComputeError || t.ExitStatus != 0
				r.note(p, history.Run{Task: t.Name, App: t.App, Failed: failed, ExitStatus: t.ExitStatus, Ended: t.Completed}, usage.Resource(), t.Stderr)
			}
		}
		r.noteReports(p)
	}
	if d.Live != nil {
		for _, t := range d.Live.OldTasks {
			r.note(d.Dir.Project(t.Project), history.Run{Task: t.Name, App: t.App, Failed: t.ExitStatus != 0, ExitStatus: t.ExitStatus, Ended: t.Completed}, "", "")
		}
	}
	for _, s := range d.Stories {
		r.noteLog(s)
	}
	now := float64(d.Now.Unix())
	d.Runs = slices.DeleteFunc(d.Runs, func(run history.Run) bool {
		return endedByChoice(run.ExitStatus) || run.Ended > 0 && run.Ended < now-recentSeconds
	})
	slices.SortStableFunc(d.Runs, func(a, b history.Run) int { return cmp.Compare(cmp.Or(a.Ended, now), cmp.Or(b.Ended, now)) })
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
	if run.Failed && stderr != "" {
		r.outputs[[2]string{p.URL, run.Task}] = stderr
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

func (r runs) noteLog(s *Story) {
	for _, t := range s.Tasks {
		p, run := s.Project, history.Run{Task: t.Name, App: t.App, Failed: t.Failed()}
		// A paste may have the failure of a task without its end.
		if t.Dropped || !t.Done && (!run.Failed || !r.Recent(t.Line)) {
			continue
		}
		if !t.Finished.IsZero() {
			run.Ended = float64(t.Finished.Unix())
		}
		if i := slices.IndexFunc(r.Apps, func(a *App) bool { return a.Project == p && a.Name == t.App }); i >= 0 && t.Device >= 0 {
			if cards := r.cardsNumbered(r.Apps[i].Resource.Type(), []int{t.Device}); len(cards) == 1 {
				run.Card = cards[0].Key
			}
		}
		r.note(p, run, "", "")
	}
}

// Tally sums up the last runs, but for failures that have since been cured.
type Tally struct {
	Total      int
	Failed     []string // the latest first
	Streak     int      // failures since the last success
	ExitStatus int      // of the last failure that has one
}

// Tally is that of a project's app, or with "" of all its apps, on a card, or with nil anywhere.
func (d *Diagnosis) Tally(p *stock.Project, app string, c *Card) (t Tally) {
	for i := len(d.Runs) - 1; i >= 0 && t.Total < recentRuns; i-- {
		run := &d.Runs[i]
		if app != "" && run.App != app || c != nil && run.Card != c.Key || run.Project != p.URL || run.Failed && d.cured(p, *run) {
			continue
		}
		if t.Total++; run.Failed {
			if t.Failed = append(t.Failed, run.Task); len(t.Failed) == t.Total {
				t.Streak++
			}
			t.ExitStatus = cmp.Or(t.ExitStatus, run.ExitStatus)
		}
	}
	return t
}

// Output returns what a task that failed wrote, or "".
func (d *Diagnosis) Output(p *stock.Project, task string) string {
	return d.outputs[[2]string{p.URL, task}]
}

// cured reports whether a failure is one that the configuration has since been changed against.
func (d *Diagnosis) cured(p *stock.Project, run history.Run) bool {
	before := func(kind appconfig.Kind, project string) bool {
		return run.Ended <= float64(cmp.Or(d.File(kind, project), &ConfigFile{}).Modified.Unix()+1)
	}
	return slices.ContainsFunc(d.Apps, func(a *App) bool {
		if a.Project != p || run.App != "" && run.App != a.Name {
			return false
		}
		return a.Need() > 0 && a.config.App(a.Name).GPUs > 0 && before(appconfig.KindAppConfig, p.URL) ||
			slices.ContainsFunc(d.CardsOf(a.Resource), func(c *Card) bool {
				return d.excluded(a, c) && (run.Card == c.Key || run.Card == "" && before(appconfig.KindClientConfig, ""))
			})
	})
}

// Stall returns how long a task has run, and how much of that since it last made progress.
func (d *Diagnosis) Stall(p *stock.Project, t *stock.Task) (elapsed, stalled float64, on *Card) {
	elapsed, fraction := t.Active.Elapsed, t.Active.FractionDone
	if live := d.active(p, t); live != nil {
		elapsed, fraction = live.Active.Elapsed, live.Active.FractionDone
		gpuType, _, numbers := live.GPUs()
		if cards := d.cardsNumbered(gpuType, numbers); len(cards) > 0 && live.Running() {
			on = cards[0]
		}
		// For an app that reports no progress, the client makes up a figure that creeps towards 1.
		if t.Active.FractionDone == 0 && math.Abs(fraction+math.Expm1(-elapsed*t.Usage().FLOPS/t.FLOP)) < 1e-4 {
			fraction = 0
		}
	}
	if placed := d.History.Placement(p.URL, t.Name); placed != nil && fraction > 0 && fraction <= placed.FractionDone {
		return elapsed, elapsed - placed.ProgressAt, on
	} else if fraction == 0 {
		return elapsed, elapsed, on
	}
	return elapsed, 0, on
}
