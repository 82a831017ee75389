package diagnose

import (
	"cmp"
	"slices"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/history"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// The findings. Each comment names the fields of [Finding] that are set.
const (
	// Unfit is an App that needs Need bytes, on a Card with Have.
	Unfit = audit.TaskUnfit
	// MemoryTight is the same where the board has enough, and the driver leaves Have.
	MemoryTight = audit.MemoryTight
	// Overcommitted is Count tasks of an App at once, each of Need bytes, on a Card with Have.
	Overcommitted finding.Code = "gpu-usage-overcommits-memory"
	// FailsOnCard is an App that failed Count times of Total on a Card, and succeeds on Other.
	FailsOnCard finding.Code = "app-fails-on-device"
	// Failing is an App, or a Project, with Count failures in Total, the last with ExitStatus.
	Failing = audit.TasksFailing
	// Stuck is a Task that has run Elapsed seconds against an Estimate, the last Stalled of them without progress.
	Stuck finding.Code = "task-stuck"

	// Unused is a Card, or all of them, that the configuration keeps from work for a Reason.
	Unused = audit.DeviceUnused
	// Idle is a Card without a task. Its uses say why.
	Idle finding.Code = "device-idle"
	// Missed is a Card that we can use and the client has not found.
	Missed finding.Code = "device-missed"
	// Unusable is a Card that nothing can compute on.
	Unusable finding.Code = "device-unusable"
	// Doubled is a client that counts Count cards like Card where there are Total.
	Doubled finding.Code = "device-doubled"
	// Gone is a Card that the client found when it started, and we do not.
	Gone finding.Code = "device-gone"
	// GPUMissing is Count tasks of a Project for a Resource that the client cannot use.
	GPUMissing finding.Code = "tasks-without-device"

	// NotRunning is this machine's client, stopped.
	NotRunning finding.Code = "client-not-running"
	// NoProjects is a client that is attached to nothing.
	NoProjects finding.Code = "no-projects"
	// Suspended is GPU computing stopped by a Suspension.
	Suspended finding.Code = "gpu-suspended"
	// RestartNeeded is a Card whose use cc_config.xml has changed since the client started.
	RestartNeeded finding.Code = "restart-needed"
	// Unread is a source that could not be read; Err says which.
	Unread finding.Code = "source-unreadable"
)

// Finding is one thing worth telling. It may wrap one of a file or of an exchange.
type Finding struct {
	Code     finding.Code
	Severity finding.Severity

	Project     *stock.Project
	App, Task   string
	Card, Other *Card
	Resource    wire.Resource

	Need, Have                 int64
	Count, Total, ExitStatus   int
	Elapsed, Estimate, Stalled float64
	Reason                     Reason
	Suspension                 guirpc.Suspension
	// Unknown lists the apps that a remedy lets onto Card without knowing their needs.
	Unknown []string
	Err     error

	Path   string
	Config *appconfig.Fault
	Audit  *audit.Finding

	Remedy Remedy
}

// Remedy is what would cure a finding.
type Remedy struct {
	Exclusions []appconfig.Exclusion
	UseAllGPUs bool
	Usage      appconfig.Usage // for the finding's app
	Repair     bool            // of the file at the finding's Path
}

// Exists reports whether there is anything that [Prescribe] would do.
func (r Remedy) Exists() bool {
	return r.Exclusions != nil || r.UseAllGPUs || r.Usage.GPUs > 0 || r.Repair
}

// State is what a card, or an app on a card, is doing.
type State string

// The states.
const (
	StateWorking State = "working"
	StateIdle    State = "idle"
	StateFailing State = "failing"
)

// Reason is why something is in its state.
type Reason string

// Reasons for working.
const (
	Running Reason = "running"
	Queued  Reason = "queued" // the client was not asked, and has tasks that it would run here
)

// Reasons for failing.
const (
	TooSmall Reason = "too-small"
	TooMany  Reason = "too-many-at-once"
	Failures Reason = "failures"
	NoGain   Reason = "no-progress"
)

// Reasons for being idle.
const (
	NotSeen          Reason = "not-seen"
	NoGPUs           Reason = "no-gpus"
	Ignored          Reason = "ignored"
	Lesser           Reason = "lesser-card"
	AwaitsRestart    Reason = "awaits-restart"
	Stopped          Reason = "client-stopped"
	Paused           Reason = "suspended"
	Excluded         Reason = "excluded"
	Forbidden        Reason = "forbidden"
	ProjectSuspended Reason = "project-suspended"
	NoApps           Reason = "no-apps"
	NoTasks          Reason = "no-tasks"
	TasksSuspended   Reason = "tasks-suspended"
	Downloading      Reason = "downloading"
	Limited          Reason = "concurrency-limit"
	Elsewhere        Reason = "tasks-on-other-cards"
	Waiting          Reason = "waiting"
)

// Card is one GPU.
type Card struct {
	// Device is our probe of it, where there is one, with the client's number.
	*probe.Device
	// Key names it in a history.
	Key string
	// Unused is why the client gives it no work at all, or "".
	Unused Reason
	State  State
	Uses   []Use
}

// Resource returns the card's kind.
func (c *Card) Resource() wire.Resource { return wire.Resource(c.Vendor) }

// Number returns the client's device number.
func (c *Card) Number() int { return c.StockNumber.Value }

// Use is a card against one app, or against a project with no app known for it.
type Use struct {
	Project *stock.Project
	App     string
	State   State
	Reason  Reason
	// Need is the memory of a task, or 0 if that is not known.
	Need int64
	// Running counts the tasks on this card, and Queued those of the app that are not yet computed.
	Running, Queued int
	// Failed and Finished count recent tasks on this card.
	Failed, Finished int
	// Ask is, with NoTasks, whether the client would ask for more, and why.
	Ask *fetch.Ask
}

// Diagnosis is the state of a client.
type Diagnosis struct {
	Cards []*Card
	// Findings has the most important first, and leaves out what another explains.
	Findings []Finding
	// Runs holds the tasks that have ended, from all sources, the oldest first.
	Runs []history.Run
	// Plan is what each [Use.Ask] refers to.
	Plan *fetch.Snapshot
}

type examiner struct {
	*Evidence
	Diagnosis
	config appconfig.ClientConfig
	apps   []*app
	asks   []fetch.Ask
}

// Diagnose examines the evidence. It goes by the content of e.Files, which need
// not be what is on disk.
func Diagnose(e *Evidence) *Diagnosis {
	d := examine(e)
	repaired := *e
	repaired.Files = slices.Clone(e.Files)
	done := map[string]bool{}
	for _, f := range d.Findings {
		if f.Remedy.Repair && !done[f.Path] && repaired.repair(f.Path) == nil {
			done[f.Path] = true
		}
	}
	if len(done) == 0 {
		return d
	}
	// What goes away once the files say what they were meant to is only a symptom.
	left := examine(&repaired).Findings
	d.Findings = slices.DeleteFunc(d.Findings, func(f Finding) bool {
		return f.Config == nil && !slices.ContainsFunc(left, func(g Finding) bool {
			return g.Code == f.Code && g.Project == f.Project && g.App == f.App && (f.Card == nil || g.Card != nil && g.Card.ID == f.Card.ID)
		})
	})
	return d
}

func examine(e *Evidence) *Diagnosis {
	x := &examiner{Evidence: e}
	x.checkFiles()
	x.findCards()
	x.findApps()
	x.findRuns()
	for _, a := range x.apps {
		x.checkMemory(a)
	}
	x.checkFailures()
	x.checkProgress()
	x.place()
	x.checkCards()
	x.checkExchanges()
	for _, err := range e.Gaps {
		x.add(Finding{Code: Unread, Severity: finding.Warning, Err: err})
	}
	// Among equals the order above stands, as it runs from causes to effects.
	slices.SortStableFunc(x.Findings, func(a, b Finding) int { return cmp.Compare(a.Severity.Rank(), b.Severity.Rank()) })
	return &x.Diagnosis
}

func (x *examiner) add(f Finding) { x.Findings = append(x.Findings, f) }

func (x *examiner) found(match func(Finding) bool, codes ...finding.Code) bool {
	return slices.ContainsFunc(x.Findings, func(f Finding) bool { return slices.Contains(codes, f.Code) && match(f) })
}

func (x *examiner) checkFiles() {
	// Both were read within the same limits when the directory was.
	config, _ := appconfig.ReadClientConfig(x.File(appconfig.KindClientConfig, "").Content)
	x.config = config.Stock
	for _, file := range x.Files {
		if file.Content == nil {
			continue
		}
		report, err := file.Check(x.Evidence)
		if err != nil {
			x.add(Finding{Code: Unread, Severity: finding.Warning, Err: err})
			continue
		}
		for _, f := range report.Findings {
			x.add(Finding{
				Code: f.Code, Severity: f.Severity, Project: x.Dir.Project(file.Project), Path: file.Path, Config: &f,
				Remedy: Remedy{Repair: f.Repairable && f.Severity == finding.Error},
			})
		}
	}
}
