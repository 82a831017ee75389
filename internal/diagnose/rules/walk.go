package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// This file has the ways in which rules go through the evidence, and name its parts.

// reply is an exchange that was answered, as a rule sees it.
type reply struct {
	diagnose.Reply
	// supplied is set when the project's tasks are held and no card is idle, so that going short does no harm.
	supplied bool
}

// ours reports whether fetchagent made the request.
func (x reply) ours() bool { return x.Whole != nil && x.Whole.Ours }

// either picks the cure for the client that made the request.
func either(ours bool, forOurs, forStock string) string {
	if ours {
		return forOurs
	}
	return forStock
}

// eachReply is for a check that a log can serve as well as the files. What it finds in
// several replies of a project is told once, in the words of the last, if it has the same key.
func eachReply(d *diagnose.Diagnosis, to report, key func(finding.Finding) string, check func(reply, report)) {
	for _, s := range d.Stories {
		supplied := slices.ContainsFunc(s.Project.Tasks, func(t stock.Task) bool { return !t.Computed() }) && !slices.ContainsFunc(d.Cards, d.Idle)
		var all, found []finding.Finding
		note := func(f finding.Finding) { found = append(found, f) }
		for n, x := range s.Replies {
			if n == 0 || x.Outline != s.Replies[n-1].Outline || x.Cleared != s.Replies[n-1].Cleared {
				found = found[:0]
				check(reply{x, supplied}, note)
			}
			earlier := len(all)
			for _, f := range found {
				if f.Subject.Project = s.Project.URL; x.Whole != nil {
					f.Subject.File = s.Project.Files.Reply
				}
				i := slices.IndexFunc(all[:earlier], func(old finding.Finding) bool { return key(old) == key(f) })
				if i < 0 {
					i, all = len(all), append(all, finding.Finding{})
				}
				if f.Lines, f.Tasks = all[i].Lines, append(all[i].Tasks, f.Tasks...); x.Line > 0 {
					f.Lines = append(f.Lines, x.Line)
				}
				all[i] = f
			}
		}
		for _, f := range all {
			to(placed(d, s.Project.Title(), f))
		}
	}
}

func byResource(f finding.Finding) string { return f.Subject.Resource }

// eachExchange is for a check that needs the request and the reply themselves.
func eachExchange(d *diagnose.Diagnosis, to report, check func(*audit.Result, report)) {
	eachReply(d, to, byResource, func(x reply, report report) {
		if x.Whole != nil {
			check(x.Whole, report)
		}
	})
}

// eachBatch is for a check of the tasks that came of one version.
func eachBatch(d *diagnose.Diagnosis, to report, check func(*audit.Result, audit.Batch, report)) {
	eachExchange(d, to, func(x *audit.Result, report report) {
		for _, b := range x.Batches {
			check(x, b, func(f finding.Finding) {
				f.Subject.App, f.Subject.Resource, f.Tasks = b.Version.App, string(b.Resource), b.Names()
				report(f)
			})
		}
	})
}

// eachTrouble is for a check of a project's recent tasks that the log shows to have one trouble.
// The last of them is passed, with a finding that has their names and lines.
func eachTrouble(d *diagnose.Diagnosis, report report, trouble eventlog.Trouble, word func(eventlog.Task, *finding.Finding)) {
	for _, s := range d.Stories {
		f, last := finding.Finding{Subject: finding.Subject{Project: s.Project.URL}}, eventlog.Task{}
		for _, t := range s.Tasks {
			if t.Trouble == trouble && d.Recent(t.Line) {
				f.Tasks, f.Lines, last = append(f.Tasks, t.Name), append(f.Lines, t.Line), t
			}
		}
		if f.Tasks != nil {
			word(last, &f)
			report(placed(d, s.Project.Title(), f))
		}
	}
}

// placed begins a message with where its evidence is.
func placed(d *diagnose.Diagnosis, project string, f finding.Finding) finding.Finding {
	place := "last request"
	switch n := len(f.Lines); {
	case d.Lone != nil:
		return f
	case n == 1 && f.Lines[0] == 0:
		place = "error log"
	case n == 0 || n == 1 && f.Subject.File != "":
	case d.Live != nil: // a running client's log has no lines to point at
		place = words.Count(n, "time") + " in the event log"
	case n == 1:
		place = fmt.Sprint("line ", f.Lines[0])
	default:
		place = fmt.Sprintf("%d times, last at line %d", n, f.Lines[n-1])
	}
	if project != "" {
		f.Message = project + ", " + place + ": " + f.Message
	} else {
		f.Message = strings.ToUpper(place[:1]) + place[1:] + ": " + f.Message
	}
	return f
}

func ofResource(r wire.Resource) finding.Subject { return finding.Subject{Resource: string(r)} }

func ofCard(c *probe.Device) finding.Subject {
	return finding.Subject{Resource: string(c.Vendor), Device: c.ID}
}

func ofApp(a *diagnose.App, c *diagnose.Card) finding.Subject {
	return finding.Subject{Project: a.Project.URL, App: a.Name, Resource: string(a.Resource), Device: c.ID}
}

func appWords(p *stock.Project, app string) string {
	if app == "" {
		return cmp.Or(p.Title(), "A project")
	}
	return cmp.Or(p.Title(), "A project") + "'s app " + app
}

func batchWords(b audit.Batch) string {
	return words.Count(len(b.Tasks), "task") + " of " + words.Version(b.Version.VersionID)
}

// names lists the first few tasks.
func names(tasks []string) string {
	if len(tasks) > 4 {
		return fmt.Sprintf("%s and %d more", strings.Join(tasks[:3], ", "), len(tasks)-3)
	}
	return words.And(tasks)
}

// infoIf otherwise leaves a finding its rule's severity.
func infoIf(harmless bool) finding.Severity {
	if harmless {
		return finding.Info
	}
	return ""
}
