package appconfig

import (
	"fmt"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
)

var harmful = define(Harmful, finding.Warning, "An option that throws work away, or ends the client, is on. The repair switches it off if its value is not 1, and so was hardly meant")

// Harmful is the code of an option that throws work away.
const Harmful finding.Code = "config-harmful"

var harms = [][2]string{
	{"abort_jobs_on_exit", "aborts all its tasks whenever it exits, as at each shutdown"},
	{"exit_before_start", "exits instead of starting a task"},
	{"exit_after_finish", "exits as soon as a task finishes, before reporting it"},
}

func (c *checker) checkHarm(options *boincxml.Element) {
	for _, harm := range harms {
		for e := range options.All(harm[0]) {
			if on, _ := e.Bool(); !on {
				continue
			}
			f := harmful.fault(e.Name, fmt.Sprintf("<%s> is on, so the stock client %s.", e.Name, harm[1]), "Set it to 0.")
			if e.SelfClosed() || e.Text() == "1" {
				c.report(e.Start, f)
			} else {
				c.report(e.Start, f, e.SetText("0"))
			}
		}
	}
}
