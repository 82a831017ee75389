package rules

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// These troubles pass by themselves, so only a project's last request matters.

// contactFailure is a project's last attempt at contact, if that failed.
type contactFailure struct {
	finding.Finding
	cause string
}

func eachContactFailure(d *diagnose.Diagnosis, check func(contactFailure)) {
	for _, s := range d.Stories {
		p, last := s.Project, s.LastRequest()
		switch subject := (finding.Subject{Project: p.URL}); {
		case s.Left:
		case last.Failure != "":
			check(contactFailure{placed(d, p.Title(), finding.Finding{
				Subject: subject, Lines: []int{last.Line}, Message: fmt.Sprintf("The last request got no reply: %s.", strings.TrimSuffix(last.Failure, ".")),
			}), last.Failure})
		case len(s.Requests) == 0 && p.MasterFailures >= failuresToBlame && !p.Suspended && d.Standing(eventlog.MasterFailed) == nil:
			check(contactFailure{Finding: finding.Finding{Subject: subject, Message: fmt.Sprintf("%s: the client counts %d failures in a row to fetch its master page.", p.Title(), p.MasterFailures)}})
		// The count also rises when tasks fail.
		case len(s.Requests) == 0 && p.Failures >= failuresToBlame && d.Tally(p, "", nil).Streak == 0 && !p.Suspended:
			check(contactFailure{Finding: finding.Finding{Subject: subject, Message: fmt.Sprintf("%s: the client counts %d failures in a row to reach it.", p.Title(), p.Failures)}})
		}
	}
	eachProject(d.Standing(eventlog.MasterFailed), func(all []eventlog.Condition) {
		check(loggedFailure(d, all, "The project's master page, which names its scheduler, cannot be fetched"))
	})
	if all := within(d, day, d.Standing(eventlog.AttachFailed)); all != nil {
		check(loggedFailure(d, all, "The last try to add a project failed"))
	}
}

func loggedFailure(d *diagnose.Diagnosis, all []eventlog.Condition, what string) contactFailure {
	cause := cmp.Or(latest(all).Args[0], latest(all).Event())
	return contactFailure{fromLog(d, all, what+": "+quoted(cause)+".", ""), cause}
}

func (c contactFailure) ofCertificate() bool {
	cause := strings.ToLower(c.cause)
	return strings.Contains(cause, "certificate") || strings.Contains(cause, "ca cert")
}

var requestFailed = Table.Add(rule{
	Code: "request-failed", Topic: finding.Requests, Severity: finding.Warning,
	Meaning: "The last request to a project got no reply, its master page cannot be fetched, adding it failed, or the client reaches no site at all. Without a log, the client counts 3 failures in a row",
	Check: func(d *diagnose.Diagnosis, report report) {
		const retries = " The client tries again by itself, and tasks that were lost on the way are resent."
		offline, told := within(d, day, d.Standing(eventlog.Offline)), false
		fix := "Check the project's URL in a browser, the connection and any proxy." + retries
		if offline != nil {
			fix = "The client cannot reach its reference site either, so look at this computer's connection, firewall and proxy." + retries
		}
		eachContactFailure(d, func(c contactFailure) {
			if c.Fix, told = fix, true; !c.ofCertificate() {
				report(c.Finding)
			}
		})
		if offline != nil && !told {
			report(fromLog(d, offline, "The client has no access to the Internet.", "Look at this computer's connection, firewall and proxy."+retries))
		}
	},
})

var certificateRejected = Table.Add(rule{
	Code: "certificate-rejected", Topic: finding.Requests, Severity: finding.Warning,
	Meaning: "The last request failed on the server's certificate. Needs a log",
	Check: func(d *diagnose.Diagnosis, report report) {
		eachContactFailure(d, func(c contactFailure) {
			if c.Fix = "Waiting does not cure this. Update the client, which on Windows has its own ca-bundle.crt, or the system's root certificates, and check the clock. If a browser rejects the site too, tell the project."; c.ofCertificate() {
				report(c.Finding)
			}
		})
	},
})

var webAddress = regexp.MustCompile(`https?://[^\s"<]*[\w/]`)

var _ = Table.Add(rule{
	Code: "project-url-changed", Topic: finding.Requests, Severity: finding.Warning,
	Meaning: "The project says that it has another URL. Info if the client has followed it by itself",
	Check: func(d *diagnose.Diagnosis, report report) {
		const fix = "Stop new tasks and finish those held. Then remove the project, and add it again as "
		told := map[string]bool{}
		eachProject(d.Standing(eventlog.URLChanged, eventlog.URLFollowed), func(all []eventlog.Condition) {
			urls := append([]string{"the URL on its site"}, webAddress.FindAllString(latest(all).Text, -1)...)
			url := urls[len(urls)-1]
			f := fromLog(d, all, "The project now goes by "+url+", and its old URL may stop working.", fix+url+".")
			if told[f.Subject.Project] = true; latest(all).Kind == eventlog.URLFollowed {
				f.Severity, f.Fix = finding.Info, "Nothing to do: this client moves over by itself. Put the new URL in any exclusion in cc_config.xml."
			}
			report(f)
		})
		for _, p := range d.Dir.Projects {
			if x := d.Exchanges[p.URL]; x != nil && x.Reply != nil && x.Reply.MasterURL != "" && !told[p.URL] && !appconfig.SameProject(x.Reply.MasterURL, p.URL) {
				report(finding.Finding{
					Subject: finding.Subject{Project: p.URL}, Fix: fix + x.Reply.MasterURL + ".",
					Message: fmt.Sprintf("%s is attached as %s, and its last reply says that it is %s.", p.Title(), p.URL, x.Reply.MasterURL),
				})
			}
		}
	},
})

var _ = Table.Add(rule{
	Code: "account-manager-failed", Topic: finding.Requests, Severity: finding.Warning,
	Meaning: "The last contact with the account manager did not succeed, or its reply was rejected. Needs a log",
	Check: func(d *diagnose.Diagnosis, report report) {
		const (
			patience = 10 * time.Minute // twice the client's time limit
			effect   = " Until one does, the client gets no projects or settings from it."
			fix      = "Check the manager's URL and your password there, and synchronize in the Manager's Tools menu. If that fails too, stop using the account manager and join it again, or tell its staff."
		)
		if all := d.Standing(eventlog.ManagerFailed); all != nil {
			report(fromLog(d, all, "The last contact with the account manager did not succeed: "+sayings(all)+"."+effect, fix))
		} else if all := d.Standing(eventlog.ManagerContacted); all != nil {
			last := latest(all)
			if d.Age(last.Line) > patience || slices.ContainsFunc(d.Log.Lines[last.Index:], func(l eventlog.Line) bool { return l.Kind == eventlog.CommunicationFailed }) {
				report(fromLog(d, all, "The last contact with the account manager at "+last.Args[0]+" did not succeed."+effect, fix))
			}
		}
	},
})

var _ = Table.Add(rule{
	Code: "preferences-rejected", Topic: finding.Requests, Severity: finding.Warning,
	Meaning: "A project's last reply says that the computing preferences are invalid, whether or not it sent work. A log can show it",
	Check: func(d *diagnose.Diagnosis, report report) {
		for _, s := range d.Stories {
			if n := len(s.Replies); n > 0 && s.Replies[n-1].Said(wire.TopicPreferences) != "" {
				last := s.Replies[n-1]
				report(placed(d, s.Project.Title(), finding.Finding{
					Subject: finding.Subject{Project: s.Project.URL}, Lines: slices.DeleteFunc([]int{last.Line}, func(n int) bool { return n == 0 }),
					Message: fmt.Sprintf("The project cannot read the computing preferences, and says %s.", quoted(last.Said(wire.TopicPreferences))),
					Fix:     "Open the computing preferences on a project's site and save them again, then update that project.",
				}))
			}
		}
	},
})
