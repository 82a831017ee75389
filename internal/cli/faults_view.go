package cli

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/lab/faults"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// faultStories tells what was reported, how it is staged, and what a client can do about it.
var faultStories = map[faults.Name]struct{ reported, staged, remedy string }{
	faults.WrongResource: {
		"A host asked for CPU and AMD work, and was resent lost tasks for NVIDIA, which had asked for 0 s.",
		"Another project keeps the NVIDIA card busy. One reply is lost, and the server is an older one whose resends ignore the request.",
		"No client can stop such a server short of hiding a card. Today's heeds the request, and there fetchagent repeats the lost one.",
	},
	faults.LostExpire: {
		"A resend forgets the first version, so a lost CPU-only task is expired when only a GPU asks.",
		"A reply with CPU-only and GPU tasks is lost. While the host backs off, another project fills the CPUs.",
		"After a lost reply, fetchagent asks for the same again before it asks that project for anything else.",
	},
	faults.WrongVRAM: {
		"A 384 MB card was reported as 360 MB, missed the faster versions' minimum, and got the slowest.",
		"The faster version has a minimum of 384 MB and uses 237 MB.",
		"fetchagent reports the memory on the board.",
	},
	faults.WrongEstimates: {
		"The server's flops came out three times the measured rate, so too much work came.",
		"The host is new to the version, which is rated by other hosts' results. The buffer is one day and the deadline two, and the project sends 8 tasks each half hour.",
		"No client knows a version's speed before a task has run, so a project that fills the buffer in one reply oversupplies any. After one task, fetchagent sizes its queue by the measured rate.",
	},
	faults.ScarceWork: {
		"Four tasks exist and the GPU is three times faster. All go to the GPU, and the CPU stays idle.",
		"The project has two batches of four tasks, each 60 minutes on the one CPU or 20 on the GPU. The second batch is timed.",
		"Once a reply has fallen short, fetchagent trims its requests to the split that ends soonest. It cannot know before that.",
	},
	faults.UnlikeCards: {
		"A GTX 1660 SUPER and a GTX 1650 are reported as two 1660s. Tasks that need more memory run on the lesser card and fail.",
		"One version needs 5000 MB and the other 2000 MB. The stock client has use_all_gpus set.",
		"fetchagent asks for each kind of card in turn, and runs a task only on cards that meet its description.",
	},
	faults.SharedLimit: {
		"With a limit of 50 tasks per GPU and three vendors, the first vendor served got 150 and the others almost none.",
		"The server is an older one that holds all vendors to one limit. The buffer is two days.",
		"Once a reply has fallen short, fetchagent asks for the hungriest resource first and trims the others.",
	},
	faults.GPUOnlyRequest: {
		"An Intel-only host with CPU work turned off got nothing, since its work_req_seconds was 0.",
		"The server is an older one that reads only work_req_seconds. The first request gets work, as the client has yet to learn that CPU work is off.",
		"fetchagent sets work_req_seconds whenever it wants any work.",
	},
	faults.CALTargets: {
		"An HD 4600 got the version for HD 5000 cards, since the forum's numbering of CAL targets is not the wire's.",
		"The project's limit of 7 is meant to keep the card from a version that crashes on it.",
		"The mistake is the project's, and a truthful report cannot avoid it. fetchagent keeps a version off a card after three failures.",
	},
	faults.NoReason: {
		"A request for GPU work got no task and no explanation. The cause was the daily quota.",
		"The host has used up its quota, and CPU work is turned off.",
		"No client can lift a quota, but fetchagent sets work_req_seconds, which makes the server give its reason.",
	},
}

// faultHarms gives each harm its JSON key and its words.
var faultHarms = [...]struct{ key, label string }{
	faults.Unrequested:    {"unrequested_tasks", "tasks not asked for"},
	faults.Expired:        {"expired_tasks", "lost tasks expired"},
	faults.Slower:         {"slower_tasks", "tasks of the slower version"},
	faults.Late:           {"late_tasks", "tasks late"},
	faults.Failed:         {"failed_tasks", "tasks failed"},
	faults.SilentRefusals: {"silent_refusals", "refusals without a reason"},
	faults.IdleGPU:        {"idle_gpu_seconds", "GPU time without work"},
	faults.Overrun:        {"overrun_seconds", "time beyond the best split"},
}

// faultView is the view of `faults NAME`.
type faultView struct {
	Name     faults.Name `json:"name"`
	Reported string      `json:"reported"`
	Host     string      `json:"host"`
	Seconds  float64     `json:"seconds"`
	// Code is the finding that detects the fault, and Measure the key of its harm.
	Code    finding.Code   `json:"code"`
	Measure string         `json:"measure"`
	Verdict faults.Verdict `json:"verdict"`
	Runs    []faultRun     `json:"runs"`

	played *faults.Reproduction
}

// faultRun is how one client fared.
type faultRun struct {
	Client   string             `json:"client"` // "stock" or "fetchagent"
	Server   string             `json:"server"` // "older" or "today"
	Requests int                `json:"requests"`
	Finished int                `json:"tasks_finished"`
	Harms    map[string]float64 `json:"harms"`
	Findings []finding.Finding  `json:"findings"`

	run faults.Run
}

// newFaultView makes the view of a reproduction.
func newFaultView(r *faults.Reproduction) faultView {
	view := faultView{
		Name: r.Name, Reported: faultStories[r.Name].reported, Host: r.Host, Seconds: r.Seconds,
		Code: r.Code, Measure: faultHarms[r.Harm].key, Verdict: r.Verdict(), played: r,
	}
	for i, run := range append([]faults.Run{r.Stock, r.Ours}, r.Today...) {
		v := faultRun{
			Client: [...]string{"stock", "fetchagent"}[i%2], Server: "today", Requests: run.Requests, Finished: run.Finished,
			Harms: map[string]float64{}, run: run,
			Findings: output.List(run.Findings, func(s faults.Sighting) finding.Finding { return s.Finding }),
		}
		if i < len(r.Today) {
			v.Server = "older"
		}
		for harm, amount := range run.Harms {
			if amount > 0 || faults.Harm(harm) == r.Harm {
				v.Harms[faultHarms[harm].key] = amount
			}
		}
		view.Runs = append(view.Runs, v)
	}
	return view
}

func harmAmount(harm faults.Harm, run faults.Run) string {
	if harm >= faults.IdleGPU {
		return words.Span(run.Harms[harm])
	}
	return words.Decimal(run.Harms[harm], 0)
}

func (f faultView) verdict() string { return strings.ReplaceAll(string(f.Verdict), "-", " ") }

// WriteText implements the view.
func (f faultView) WriteText(w io.Writer) {
	r, story := f.played, faultStories[f.Name]
	output.Wrapped(w, "Reported: ", story.reported)
	cards := words.And(output.List(r.Cards, func(d probe.Device) string { return d.Name.Value }))
	staged := fmt.Sprintf("%s on the built-in host %s (%s). %s", words.Span(f.Seconds), f.Host, cards, story.staged)
	if r.Stock.Lost > 0 {
		staged += fmt.Sprintf(" The lost reply held %s.", words.Count(r.Stock.Lost, "task"))
	}
	output.Wrapped(w, "Staged:   ", staged)
	fmt.Fprintln(w)
	header := []string{"", "Stock", "fetchagent", "Stock*", "fetchagent*"}
	output.Table(w, "", header[:1+len(f.Runs)], f.rows())
	if len(r.Today) > 0 {
		fmt.Fprintln(w, "* against today's server")
	}

	for i, whose := range [...]string{"the stock client's", "fetchagent's"} {
		if run := f.Runs[i]; len(run.Findings) == 0 {
			fmt.Fprintf(w, "\nThe audit finds nothing wrong in %s exchanges.\n", whose)
		} else {
			fmt.Fprintf(w, "\nThe audit of %s exchanges (the first finding of each kind):\n", whose)
			writeFindings(w, "  ", run.Findings)
		}
	}
	fmt.Fprintln(w)
	output.Wrapped(w, "Outcome:  ", fmt.Sprintf("%s (%s: %s against %s; finished: %d against %d). %s", f.verdict(), faultHarms[r.Harm].label,
		harmAmount(r.Harm, r.Ours), harmAmount(r.Harm, r.Stock), r.Ours.Finished, r.Stock.Finished, story.remedy))
}

func (f faultView) rows() (rows [][]string) {
	row := func(label string, cell func(faults.Run) string) {
		rows = append(rows, append([]string{label}, output.List(f.Runs, func(r faultRun) string { return cell(r.run) })...))
	}
	row("requests", func(r faults.Run) string { return strconv.Itoa(r.Requests) })
	var versions []wire.VersionID
	for _, r := range f.Runs {
		for _, got := range r.run.Received {
			if slices.Contains(versions, got.Version) {
				continue
			}
			versions = append(versions, got.Version)
			row("got "+words.Version(got.Version)+" for "+words.Resource(got.Resource), func(r faults.Run) string {
				if i := slices.IndexFunc(r.Received, func(other faults.Received) bool { return other.Version == got.Version }); i >= 0 {
					return strconv.Itoa(r.Received[i].Tasks)
				}
				return "0"
			})
		}
	}
	row("tasks finished", func(r faults.Run) string { return strconv.Itoa(r.Finished) })
	if f.played.Harm == faults.Overrun {
		row("last batch took", func(r faults.Run) string { return words.Span(r.BatchSeconds) })
	} else {
		for _, card := range f.played.Cards {
			row(card.Name.Value+" at work", func(r faults.Run) string { return words.Decimal(100*r.Busy[card.ID]/f.Seconds, 0) + "%" })
		}
	}
	for i, words := range faultHarms {
		harm := faults.Harm(i)
		if harm == f.played.Harm || harm < faults.IdleGPU && slices.ContainsFunc(f.Runs, func(r faultRun) bool { return r.run.Harms[harm] > 0 }) {
			row(words.label, func(r faults.Run) string { return harmAmount(harm, r) })
		}
	}
	return rows
}

// faultsView is the view of `faults`.
type faultsView struct {
	Faults []faultView `json:"faults"`
}

// WriteText implements the view.
func (l faultsView) WriteText(w io.Writer) {
	for _, f := range l.Faults {
		output.Wrapped(w, fmt.Sprintf("%-19s", f.Name), f.Reported)
	}
	fmt.Fprintln(w)
	output.Table(w, "", []string{"Fault", "Measure", "Stock", "fetchagent", "Outcome"}, output.List(l.Faults, func(f faultView) []string {
		r := f.played
		return []string{string(f.Name), faultHarms[r.Harm].label, harmAmount(r.Harm, r.Stock), harmAmount(r.Harm, r.Ours), f.verdict()}
	}))
	fmt.Fprintln(w, "\nThese figures were just computed. `fetchagent faults NAME` shows one fault in full.")
}
