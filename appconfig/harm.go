package appconfig

import (
	"fmt"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
)

var harmful = define(Harmful, finding.Warning, "An option that throws work away, or ends the client, is on. A log can show it. The repair switches it off if its value is not 1, and so was hardly meant")

// Harmful is the code of an option that throws work away.
const Harmful finding.Code = "config-harmful"

var harms = [][2]string{
	{"abort_jobs_on_exit", "aborts all its tasks whenever it exits, as at each shutdown"},
	{"exit_before_start", "exits instead of starting a task"},
	{"exit_after_finish", "exits as soon as a task finishes, before reporting it"},
}

// Harm words what an option that throws work away does. It returns "" for any other.
func Harm(option string) string {
	for _, harm := range harms {
		if harm[0] == option {
			return fmt.Sprintf("<%s> is on, so the stock client %s.", option, harm[1])
		}
	}
	return ""
}

func (c *checker) checkHarm(options *boincxml.Element) {
	for _, harm := range harms {
		for e := range options.All(harm[0]) {
			if on, _ := e.Bool(); !on {
				continue
			}
			f := harmful.fault(e.Name, Harm(harm[0]), "Set it to 0.")
			if e.SelfClosed() || e.Text() == "1" {
				c.report(e.Start, f)
			} else {
				c.report(e.Start, f, e.SetText("0"))
			}
		}
	}
}
