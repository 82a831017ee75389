package diagnose

import (
	"slices"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/history"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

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

// Reasons for failing, the most telling first. A rule gives one as the cause of its finding.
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
	NoOpenCL         Reason = "no-opencl"
	NoApps           Reason = "no-apps"
	NoTasks          Reason = "no-tasks"
	TasksSuspended   Reason = "tasks-suspended"
	Downloading      Reason = "downloading"
	Limited          Reason = "concurrency-limit"
	LimitSpreads     Reason = "limit-stops-requests"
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
	// Unseen is a card that only we have found, and Gone one in use that only the client has.
	Unseen, Gone bool
	// Changed is set when cc_config.xml has changed its use since the client started.
	Changed bool
	State   State
	Uses    []Use
}

// Resource returns the card's kind.
func (c *Card) Resource() wire.Resource { return wire.Resource(c.Vendor) }

// Number returns the client's device number.
func (c *Card) Number() int { return c.StockNumber.Value }

// Has reports whether any of the card's uses is in its state for one of the reasons.
func (c *Card) Has(reasons ...Reason) bool {
	return slices.ContainsFunc(c.Uses, func(u Use) bool { return slices.Contains(reasons, u.Reason) })
}

// ShutOut returns why no app is ever started on the card, or "".
func (c *Card) ShutOut() Reason {
	open := slices.ContainsFunc(c.Uses, func(u Use) bool { return u.Reason != Excluded && u.Reason != Forbidden && u.Reason != NoApps })
	switch {
	case c.Unused != "" || open:
		return c.Unused
	case c.Has(Excluded):
		return Excluded
	case c.Has(Forbidden):
		return Forbidden
	}
	return ""
}

// Double is a card that the client counts more than once.
type Double struct {
	Card             *Card
	Counted, Present int
	// Doubtful is set when only the client's own files disagree.
	Doubtful bool
}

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

	barred bool // the app cannot start here at present, whatever the queue holds
}

// Diagnosis is the evidence with the facts that follow from it.
type Diagnosis struct {
	*Evidence
	// Config is cc_config.xml as the client reads it, and Reports has the check of each file that there is.
	Config  appconfig.ClientConfig
	Reports map[*ConfigFile]*appconfig.Report
	// Unread holds the evidence's gaps, and the files that could not be checked.
	Unread []error
	// Computing is the suspension of all of it, and GPUs that of the cards alone.
	Computing, GPUs, Network Halt
	Cards                    []*Card
	Doubles                  []Double
	Apps                     []*App
	// Stories has one for each project, in their order.
	Stories []*Story
	// Runs holds the tasks that have ended, from all sources, the oldest first.
	Runs []history.Run
	// Plan is what each [Use.Ask] refers to.
	Plan *fetch.Snapshot
	// Findings are what the rules made of all this; see [Diagnosis.Conclude].
	Findings []finding.Finding

	asks []fetch.Ask
	// outputs holds what failed tasks wrote, by project and task.
	outputs map[[2]string]string
}

// Examine derives the facts. It goes by the content of e.Files, which need not be what is on disk.
func Examine(e *Evidence) *Diagnosis {
	d := &Diagnosis{Evidence: e, Reports: map[*ConfigFile]*appconfig.Report{}}
	d.checkFiles()
	d.findHalts()
	d.findCards()
	d.findApps()
	d.findStories()
	d.findRuns()
	d.place()
	d.Unread = append(d.Unread, e.Gaps...)
	return d
}

func (d *Diagnosis) readClientConfig() {
	// It was read within the same limits when the directory was.
	config, _ := appconfig.ReadClientConfig(d.content(appconfig.KindClientConfig, ""))
	if d.Config = config.Stock; d.Agent {
		d.Config = config.Meant
		d.Config.UseAllGPUs = true
	}
}

func (d *Diagnosis) checkFiles() {
	d.readClientConfig()
	for i, file := range d.Files {
		if file.Content == nil {
			continue
		}
		if report, err := file.Check(d.Evidence); err != nil {
			d.Unread = append(d.Unread, err)
		} else {
			d.Reports[&d.Files[i]] = report
		}
	}
}

// Conclude records the findings, and marks as failing each use for which one gives a cause.
func (d *Diagnosis) Conclude(findings []finding.Finding) {
	d.Findings = findings
	for _, c := range d.Cards {
		for i := range c.Uses {
			u := &c.Uses[i]
			for _, why := range []Reason{TooSmall, TooMany, NoGain, Failures} {
				if u.State != StateFailing && slices.ContainsFunc(findings, func(f finding.Finding) bool { return f.Cause == string(why) && u.suffers(f, c) }) {
					u.State, u.Reason, c.State = StateFailing, why, StateFailing
				}
			}
		}
	}
}

func (u *Use) suffers(f finding.Finding, c *Card) bool {
	switch s := f.Subject; {
	case s.Project != u.Project.URL || s.App != u.App:
		return false
	case s.Device != "":
		return s.Device == c.ID && (f.Cause != string(Failures) || !u.barred)
	}
	// Failures on no known card count against each that may run the app and has not shown otherwise.
	return f.Cause == string(Failures) && f.Severity == finding.Error && !u.barred && (u.Finished == 0 || u.Failed > 0)
}

// Host returns the cards that the client uses, as well as they are known.
func (d *Diagnosis) Host() *probe.Host {
	var host probe.Host
	for _, c := range d.Cards {
		if c.Unused == "" {
			host.Devices = append(host.Devices, *c.Device)
		}
	}
	if host.Devices == nil {
		return d.Described
	}
	return &host
}
