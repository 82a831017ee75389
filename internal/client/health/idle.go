package health

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/sys/activity"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// cause is a cause, and what follows from it for its device.
type cause struct {
	activity.Cause
	bearing bearing
}

type bearing int

const (
	settled bearing = iota // the volunteer wants it so, or another finding tells of it
	pausing                // the same, and the device counts as paused
	failing                // the same, and it counts as failing
	wanting                // the volunteer should hear of it
	passing                // it may be over in a moment
	feeding                // a task is on its way, whatever other projects lack
)

func because(b bearing, code, why, fix string) cause {
	return cause{activity.Cause{Code: code, Why: why, Fix: fix}, b}
}

// subject is a device, and the evidence on it.
type subject struct {
	*api.Snapshot
	device *api.Device
	card   *probe.Device // nil for the CPU
}

// verdict is a device's standing, and how much that matters: "" if no finding is due.
type verdict struct {
	activity.Standing
	severity finding.Severity
}

// Explain gives each device its state and, unless it is fully at work, every cause with its fix. This is
// the one answer that all views show. It reads the projects' last exchanges.
func Explain(s *api.Snapshot) {
	for i := range s.Devices {
		s.Devices[i].Standing = judge(s, &s.Devices[i]).Standing
	}
}

func judge(s *api.Snapshot, d *api.Device) (v verdict) {
	x := subject{s, d, s.Host.Device(d.ID)}
	v.Causes = []activity.Cause{}
	running, spare := x.load()
	var causes []cause
	switch held, unused := x.holds(), x.unused(); {
	case s.Frozen:
		v.State, causes = activity.Unknown, []cause{because(settled, "no-answer", "`fetchagent run` does not answer", frozenFix)}
	case running && spare == 0:
		v.State = activity.Working
	case running:
		v.State, v.SpareCPUs, causes = activity.Working, spare, x.shortages()
	case unused != nil:
		v.State, causes = activity.Unused, unused
	case held != nil:
		v.State, causes = activity.Paused, held
	case x.card == nil && spare == 0:
		v.State, causes = activity.Idle, []cause{because(settled, "feeding-gpus", "tasks on cards take all the CPUs that may be used",
			"To run CPU tasks as well, raise max_ncpus_pct or lower the CPUs of a GPU task in app_config.xml.")}
	default:
		causes = x.shortages()
		v.State = stateOf(causes)
	}
	v.Add(output.List(causes, func(c cause) activity.Cause { return c.Cause })...)
	if has(causes, wanting) && !has(causes, feeding) && s.Began > 0 && 2*spare >= d.Count {
		v.severity = finding.Warning
	}
	return v
}

func has(causes []cause, b bearing) bool {
	return slices.ContainsFunc(causes, func(c cause) bool { return c.bearing == b })
}

func stateOf(causes []cause) activity.State {
	switch {
	case has(causes, failing) && !has(causes, feeding):
		return activity.Failing
	case !slices.ContainsFunc(causes, func(c cause) bool { return c.bearing != pausing }):
		return activity.Paused
	}
	return activity.Idle
}

// load reports whether the device has a task, and counts the whole CPUs, or the card, that nothing uses.
func (x subject) load() (running bool, spare int) {
	cpus := 0.0
	for i := range x.Tasks {
		if t := &x.Tasks[i]; t.Running != nil {
			running, cpus = running || slices.Contains(t.Devices(), x.device.ID), cpus+t.Running.CPUs
		}
	}
	switch {
	case x.card != nil && running:
		return true, 0
	case x.card != nil:
		return false, 1
	}
	// A part of a CPU that feeds a card keeps no task from starting.
	return running, max(x.device.Count-int(math.Floor(cpus+1e-6)), 0)
}

// unused returns why a card is never given work, if so.
func (x subject) unused() []cause {
	var why, fix string
	switch by := x.device.IgnoredBy; {
	case x.card != nil && !x.card.Usable():
		why, fix = x.card.WhyUnusable()
		return []cause{because(settled, "unusable", why, fix)}
	case !x.device.Ignored:
		return nil
	case by == "":
		why, fix = "fetchagent uses only so many cards", "Run a second fetchagent for the others, with its own --data-dir."
	case by == "ignore":
		why, fix = "cc_config.xml has it ignored", x.includeFix()
	default:
		why, fix = "cc_config.xml has "+by, "`fetchagent config unset "+by+"` uses it."
	}
	return []cause{because(settled, "ignored", why, fix)}
}

func (x subject) includeFix() string {
	return "`fetchagent config include " + words.Shell(x.device.ID) + "` takes that back."
}

// holds returns all the pauses and preferences that are in force, since lifting one of several does nothing.
func (x subject) holds() (all []cause) {
	hold := func(h api.Hold, what, work, flag string) {
		switch h.Reason {
		case "":
		case api.RestPaused:
			why := "you have paused " + what
			if h.Until > x.Now {
				why += ", for another " + words.Span(math.Ceil(h.Until-x.Now))
			}
			all = append(all, because(pausing, "paused", why, holdFix(h, flag)))
		default:
			all = append(all, because(pausing, "preference", work+" is suspended "+h.Words(x.Now), holdFix(h, flag)))
		}
	}
	hold(x.Limits.Computing, "everything", "computing", "")
	hold(x.device.Hold, "all GPUs", "GPU computing", " --gpus")
	if x.device.Paused {
		hold(api.Hold{Reason: api.RestPaused}, "this card", "", " --card "+words.Shell(x.device.ID))
	}
	return all
}

func holdFix(h api.Hold, flag string) string {
	switch {
	case h.Reason == api.RestPaused:
		return "`fetchagent resume" + flag + "` goes on."
	case h.Setting == "":
		return waitFix
	case h.Reason == api.RestStartDelay:
		return "Wait, or run `fetchagent config unset start_delay`."
	}
	return fmt.Sprintf("Wait, or change %s. `fetchagent resume%s --always` goes on regardless.", h.Setting, flag)
}

// shortages returns why a device that may work has no task: for the host, and then for each project.
func (x subject) shortages() (all []cause) {
	if len(x.Projects) == 0 {
		return []cause{because(settled, "no-projects", "no project is attached", "Start with `fetchagent attach URL`.")}
	}
	if x.Began == 0 {
		all = append(all, because(settled, "not-running", "`fetchagent run` is not active", "Start it, or its service."))
	}
	if slices.ContainsFunc(x.Faults, func(f api.Fault) bool { return f.Kind == api.UnwritableState }) {
		return append(all, because(settled, "host-fault", "nothing new starts while state.db cannot be written", unwritableFix))
	}
	waiting := x.waiting()
	for i := range x.Projects {
		p := &x.Projects[i]
		for _, c := range x.ofProject(p, waiting[p.URL]) {
			if c.Why = p.Title() + ": " + c.Why; x.Began > 0 || c.bearing < passing {
				all = append(all, c)
			}
		}
	}
	return all
}

// waiting returns, by project, one task of each kind that waits and that the device may run.
func (x subject) waiting() map[string][]*api.Task {
	kinds := map[string][]*api.Task{}
	for i := range x.Tasks {
		t := &x.Tasks[i]
		alike := func(o *api.Task) bool { return o.State == t.State && o.Obstacle == t.Obstacle }
		if t.End == nil && t.Running == nil && !slices.ContainsFunc(kinds[t.Project], alike) && slices.Contains(t.Devices(), x.device.ID) {
			kinds[t.Project] = append(kinds[t.Project], t)
		}
	}
	return kinds
}

// WithoutWork is the code of devices that stand idle against the volunteer's wish.
var WithoutWork = Progress.Add(finding.Rule[*api.Snapshot]{
	Code: "device-without-work", Topic: finding.Cards, Severity: finding.Warning,
	Meaning: "Under `run`, a card or half the CPUs have no task, for a cause that you did not choose and that no other finding tells. It stands for as long as that lasts",
	Check: func(s *api.Snapshot, report report) {
		type group struct {
			activity.Standing
			devices []*api.Device
		}
		var groups []group
		for i := range s.Devices {
			v := judge(s, &s.Devices[i])
			if v.severity == "" {
				continue
			}
			at := slices.IndexFunc(groups, func(g group) bool { return slices.Equal(g.Causes, v.Causes) })
			if at < 0 {
				at, groups = len(groups), append(groups, group{Standing: v.Standing})
			}
			groups[at].devices = append(groups[at].devices, &s.Devices[i])
		}
		for _, g := range groups {
			names := output.List(g.devices, func(d *api.Device) string {
				if d.Resource == wire.CPU {
					return words.Count(cmp.Or(d.SpareCPUs, d.Count), "CPU")
				}
				return words.Cards(s.Host, d.Resource, d.ID)
			})
			report(finding.Finding{
				Subject: finding.Subject{Device: g.devices[0].ID}, Fix: strings.Join(g.Fixes(), " "),
				Message: fmt.Sprintf("There is no task for %s. %s.", words.And(names), strings.Join(g.Whys(), ". ")),
			})
		}
	},
})
