package rules

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/place"
	"github.com/fetchagent/fetchagent/internal/telemetry"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
)

// These rules judge the cards' readings. Each needs its fault to have been seen for some
// minutes on end, so that a moment which is unknown, or well, keeps it silent.

// live has these rules alone, which a running agent applies for every look at its state.
var live finding.Table[*diagnose.Diagnosis]

func addLive(r rule) finding.Code {
	live.Add(r)
	return Table.Add(r)
}

// OfTelemetry returns the findings of readings alone. agent says that the tasks are fetchagent's.
func OfTelemetry(e *telemetry.Evidence, agent bool) []finding.Finding {
	if e == nil {
		return nil
	}
	return live.Check(&diagnose.Diagnosis{Evidence: &diagnose.Evidence{Telemetry: e, Agent: agent}})
}

func eachCardRead(check func(*diagnose.Diagnosis, *telemetry.Card, report)) func(*diagnose.Diagnosis, report) {
	return func(d *diagnose.Diagnosis, report report) {
		for _, c := range cmp.Or(d.Telemetry, new(telemetry.Evidence)).Cards {
			if !c.Resting {
				check(d, c, func(f finding.Finding) {
					f.Subject.Device = c.ID
					report(f)
				})
			}
		}
	}
}

// meanAtWork returns the mean of a value, if the card was at work and the value known at nearly every moment, and is now.
func meanAtWork(past []telemetry.Moment, value func(telemetry.Moment) *float64) (mean float64, ok bool) {
	n := 0
	for _, m := range past {
		if v := value(m); m.Working && v != nil {
			mean, n = mean+*v, n+1
		}
	}
	return mean / float64(max(n, 1)), n > 0 && 5*n >= 4*len(past) && past[len(past)-1].Working
}

func load(m telemetry.Moment) *float64    { return m.Load }
func waiting(m telemetry.Moment) *float64 { return m.Waiting }

func lasted(past []telemetry.Moment) string {
	return words.Span(past[len(past)-1].At.Sub(past[0].At).Seconds())
}

func aboutRun(r telemetry.Run) finding.Finding {
	return finding.Finding{Subject: finding.Subject{Project: r.Project, App: r.App}, Tasks: []string{r.Name}}
}

func appFlags(r telemetry.Run) string {
	return words.Shell(cmp.Or(r.App, "APP")) + " --project " + words.Shell(r.Project)
}

// cardChoosers names the variables that change how a runtime numbers the cards.
var cardChoosers = map[probe.Vendor]string{
	probe.NVIDIA: "CUDA_VISIBLE_DEVICES or CUDA_DEVICE_ORDER", probe.AMD: "ROCR_VISIBLE_DEVICES or GPU_DEVICE_ORDINAL", probe.Intel: "ZE_AFFINITY_MASK",
}

var _ = addLive(rule{
	Code: "task-on-other-card", Topic: finding.Tasks, Severity: finding.Warning, Hides: []finding.Code{underused, starvedOfCPU},
	Meaning: "For a minute, a task's processes have computed on another card, and not on the one that it was given",
	Check: eachCardRead(func(d *diagnose.Diagnosis, c *telemetry.Card, report report) {
		e := d.Telemetry
		for _, r := range e.RunsOn(c.ID) {
			const startUp = 60 // seconds, in which a glance may catch it looking at each card
			if r.Astray == "" || r.AstrayFor <= 0 || r.AstrayFor < e.Minute || e.Minute == 0 && r.Elapsed < startUp || r.Cards[0] != c.ID {
				continue
			}
			f, other := aboutRun(r), words.Card(e.Card(r.Astray).Device)
			if bytes, known := r.Memory[r.Astray]; known {
				other += ", where it has " + words.Megabytes(bytes)
			}
			if f.Message = fmt.Sprintf("%s was given the %s, and computes on the %s.", r.Name, words.Card(c.Device), other); c.Now.Utilization != nil {
				f.Message += " The load of its own card is " + telemetry.Percent(*c.Now.Utilization) + "."
			}
			f.Fix = fmt.Sprintf("Take any --device out of its cmdline, and %s out of what starts it. "+
				"If there is none, the app ignores its card: tell the project, and leave this one to other apps with `fetchagent config exclude %s --app %s`.", cardChoosers[c.Vendor], words.Shell(c.ID), appFlags(r))
			report(f)
			return
		}
	}),
})

var underused = addLive(rule{
	Code: "card-underused", Topic: finding.Cards, Severity: finding.Warning,
	Meaning: "Under its tasks, a card's load has been below half for 10 minutes, and still is. Needs `run` or `watch`",
	Check: eachCardRead(func(d *diagnose.Diagnosis, c *telemetry.Card, report report) {
		const low = 0.5
		e := d.Telemetry
		past, runs := e.Last(c, 10), e.RunsOn(c.ID)
		mean, known := meanAtWork(past, load)
		lately, _ := meanAtWork(e.Last(c, 1), load)
		if !known || mean >= low || lately >= low || len(runs) == 0 || e.Minute == 0 || e.Throttled || c.Tuned {
			return
		}
		r := runs[0]
		f := aboutRun(r)
		f.Message = fmt.Sprintf("The %s has had a load of %s for the last %s, under %s of %s.",
			words.Card(c.Device), telemetry.Percent(mean), lasted(past), words.Count(len(runs), "task"), cmp.Or(r.App, r.Project))
		switch need := max(r.Memory[c.ID], r.Need); {
		case c.Now.FreeMemory != nil && !telemetry.Borrows(c.Device) && int64(*c.Now.FreeMemory) < need:
			f.Severity = finding.Info
			f.Fix = fmt.Sprintf("A further task would need %s, and %s is free. Leave it a whole CPU, or choose another app for this card.", words.Megabytes(need), words.Megabytes(*c.Now.FreeMemory))
		case d.Agent:
			f.Fix = "`fetchagent card " + words.Shell(c.ID) + " --tasks auto` tries more tasks at once, and keeps the number that does most."
		default:
			f.Fix = fmt.Sprintf("Try one more at once, on every card of its vendor: `fetchagent appconfig tasks-per-gpu %s %d --project %s`.",
				words.Shell(cmp.Or(r.App, "APP")), len(runs)+1, words.Shell(r.Project))
		}
		report(f)
	}),
})

var starvedOfCPU = addLive(rule{
	Code: "task-starved-of-cpu", Topic: finding.Tasks, Severity: finding.Warning, Hides: []finding.Code{underused},
	Meaning: "For 3 minutes a GPU task has waited for a CPU a quarter of the time, and its card's load has been below 80%. Needs `run` or `watch`, on Linux",
	Check: eachCardRead(func(d *diagnose.Diagnosis, c *telemetry.Card, report report) {
		const long, busy = 0.25, 0.8
		e := d.Telemetry
		past := e.Last(c, 3)
		waited, timed := meanAtWork(past, waiting)
		lately, _ := meanAtWork(e.Last(c, 1), waiting)
		// One that waits for its card by spinning loses nothing by waiting for a CPU too.
		mean, known := meanAtWork(past, load)
		runs := slices.DeleteFunc(e.RunsOn(c.ID), func(r telemetry.Run) bool { return r.CPU == nil })
		if !timed || !known || min(waited, lately) < long || mean >= busy || len(runs) == 0 || e.Minute == 0 || e.Throttled {
			return
		}
		r := slices.MaxFunc(runs, func(a, b telemetry.Run) int { return cmp.Compare(a.CPU.Waiting, b.CPU.Waiting) })
		f := aboutRun(r)
		f.Message = fmt.Sprintf("%s has waited for a CPU %s of the last %s, and gets %s of one. Meanwhile the load of the %s was %s.",
			r.Name, telemetry.Percent(waited), lasted(past), telemetry.Percent(r.CPU.Running), words.Card(c.Device), telemetry.Percent(mean))
		f.Fix = "Stop whatever else keeps the CPUs busy, or run fewer CPU tasks"
		if fewer := e.AllowedCPUs - 1; fewer > 0 && fewer < e.CPUs {
			f.Fix += fmt.Sprintf(": `fetchagent config set max_ncpus_pct %d` allows %d in place of %d", (100*fewer+e.CPUs-1)/e.CPUs, fewer, e.AllowedCPUs)
		}
		f.Fix += "."
		report(f)
	}),
})

var _ = addLive(rule{
	Code: "card-throttled", Topic: finding.Cards, Severity: finding.Warning,
	Meaning: "For most of 3 minutes, heat or the board's protection has slowed a card under its tasks. Its power limit does not count",
	Check: eachCardRead(func(d *diagnose.Diagnosis, c *telemetry.Card, report report) {
		past, count := d.Telemetry.Last(c, 3), map[probe.Throttle]int{}
		for _, m := range past {
			if m.Working {
				count[m.Throttle]++
			}
		}
		slowed := count[probe.Heat] + count[probe.Brake]
		if len(past) < 2 || 3*slowed < 2*len(past) || d.Telemetry.Minute == 0 && slowed < len(past) {
			return
		}
		f, why := finding.Finding{Cause: string(probe.Heat), Fix: "Clear its fans and vents, and give it air. If that is not enough, lower its power limit"}, "Heat"
		if c.Vendor == probe.NVIDIA {
			f.Fix += " with `nvidia-smi -pl WATTS`"
		}
		if f.Fix += "."; count[probe.Brake] > count[probe.Heat] {
			f.Cause, why, f.Fix = string(probe.Brake), "Its own protection", "Check its power cables, that the power supply is large enough, and its cooling."
		}
		f.Message = fmt.Sprintf("%s has slowed the %s for %s of the last %s.", why, words.Card(c.Device), telemetry.Percent(float64(slowed)/float64(len(past))), lasted(past))
		cells := d.Telemetry.Live(c.ID).Cells()
		now := []string{cells[2], cells[3], ""}
		if c.Now.ClockMHz != nil {
			now[2] = words.Decimal(*c.Now.ClockMHz, 0) + " MHz"
		}
		if now = slices.DeleteFunc(now, func(s string) bool { return s == "" }); len(now) > 0 {
			f.Message += " It is at " + words.And(now) + "."
		}
		report(f)
	}),
})

var programs = regexp.MustCompile(` The largest: .*\(process \d+, \d+ MB\)\.`)

// WithoutPrograms takes the names of the volunteer's other programs out of a finding that is to be published.
func WithoutPrograms(text string) string { return programs.ReplaceAllString(text, "") }

// mostNeeded returns the largest need of the stock client's tasks that may run on a card and that it could hold.
func mostNeeded(d *diagnose.Diagnosis, c *telemetry.Card) (need int64) {
	for _, theirs := range d.Cards {
		for _, u := range theirs.Uses {
			if theirs.ID == c.ID && u.Queued > 0 && u.Reason != diagnose.Excluded && u.Need <= c.Memory().Value {
				need = max(need, u.Need)
			}
		}
	}
	return need
}

var _ = addLive(rule{
	Code: "card-memory-taken", Topic: finding.Cards, Severity: finding.Warning,
	Meaning: "For a minute, other programs have had half a card's memory, or so much that its tasks lack it. From a third and 1 GB it is `info`",
	Check: eachCardRead(func(d *diagnose.Diagnosis, c *telemetry.Card, report report) {
		past, total := d.Telemetry.Last(c, 1), c.UsableMemory.Or(c.BoardMemory).Value
		if len(past) == 0 || total == 0 || slices.ContainsFunc(past, func(m telemetry.Moment) bool { return m.Foreign == nil }) {
			return
		}
		least := *slices.MinFunc(past, func(a, b telemetry.Moment) int { return cmp.Compare(*a.Foreign, *b.Foreign) }).Foreign
		now, need := *past[len(past)-1].Foreign, mostNeeded(d, c)
		f := finding.Finding{Message: fmt.Sprintf("Other programs have %s of the %s on the %s", words.Megabytes(now), words.Megabytes(total), words.Card(c.Device))}
		lacking := need > total-least && least > place.DesktopMemory(total)
		if !lacking && (least < 1<<30 || 3*least < total) {
			return
		} else if !lacking && 2*least < total {
			f.Severity = finding.Info
		}
		var names []string
		for _, p := range d.Telemetry.Live(c.ID).Processes {
			if p.Task == nil && p.Memory != nil && *p.Memory >= now/10 && len(names) < 3 {
				names = append(names, p.Words())
			}
		}
		if f.Message += "."; names != nil {
			f.Message += " The largest: " + words.And(names) + "."
		}
		if lacking {
			f.Message += " A task needs " + words.Megabytes(need) + "."
		}
		f.Fix = "Close them when you can; `fetchagent probe --live` lists what it may see. " + either(d.Agent,
			"Meanwhile a task that lacks the memory waits, or takes another card.",
			"The client starts tasks there regardless, and they may fail. `fetchagent config set exclusive_gpu_app PROGRAM` has it wait for one.")
		report(f)
	}),
})

var _ = addLive(rule{
	Code: "readings-lost", Topic: finding.Sources, Severity: finding.Info,
	Meaning: "A driver hung, crashed or failed when it was asked what its cards are doing",
	Check: func(d *diagnose.Diagnosis, report report) {
		for _, f := range cmp.Or(d.Telemetry, new(telemetry.Evidence)).Faults {
			report(finding.Finding{
				Subject: finding.Subject{Resource: f.Driver},
				Message: fmt.Sprintf("The load, memory and temperature of the %s cards cannot be read: %s %s (%s).", f.Driver, f.Source, strings.ReplaceAll(string(f.Outcome), "-", " "), f.Detail),
				Fix:     "No task is held back for that, and `run` and `watch` ask again by themselves. If it lasts, look for the driver in the kernel's log.",
			})
		}
	},
})
