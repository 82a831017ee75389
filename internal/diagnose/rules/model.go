package rules

import (
	"fmt"
	"strings"

	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
)

func failedTests(tests []selection.Failure) string {
	return strings.Join(output.List(tests, selection.Failure.Text), "; ")
}

func expiryCause(test selection.Failure) string {
	if test.Check == selection.CheckAsked || test.Check == selection.CheckHasVersion {
		return "they have no version for a resource that was still asking when their turn came"
	}
	return test.Text()
}

func (f audited) slower() (string, string) {
	message := fmt.Sprintf("%s came, rated at %s, where %s is rated at %s.", f.batch(), words.Speed(f.Actual), words.Version(f.Faster), words.Speed(f.Expected))
	switch cause := f.Causes[0]; cause.Reason {
	case audit.UnderstatedMemory:
		return fmt.Sprintf("%s That one %s; %s.", message, failedTests(cause.Tests), f.board(cause.Number)),
			f.either("Nothing to do: this project is told the usable memory, by a setting or since such a task failed.",
				"Fetch with `fetchagent run`, which reports the memory on the board, or ask the project to lower its minimum to what drivers show.")
	case audit.LesserCard:
		return fmt.Sprintf("%s The request describes a lesser card; %s could have had it.", message, f.card()),
			"Fetch with `fetchagent run`, which asks for each kind of card in turn."
	case audit.Chance:
		return message + " That is no fault: a server tries versions at random until a host has about 10 results with each.",
			"Nothing to do: the choice settles on the version that proves fastest here."
	}
	return message + " " + f.causes(), f.cure()
}

func (f audited) chosenByHistory() (string, string) {
	return fmt.Sprintf("The plan classes prefer %s, but it has run at %s on this host and %s at %s, so that came.",
			words.Version(f.Faster), words.Speed(f.Expected), words.Version(f.Version), words.Speed(f.Actual)),
		"Nothing to do. If the card or its driver has changed since, ask the project to reset this host's statistics."
}

func (f audited) calTarget() (string, string) {
	card := fmt.Sprintf("The %s sends CAL target %g (%s)", f.Text, f.Actual, probe.CALChip(int(f.Actual)))
	const tell = "Tell the project that limits are compared with the target as sent: HD 4800 is 5, HD 4350 is 6, HD 4600 is 7, and HD 5000 starts at 8."
	switch {
	case len(f.Tasks) == 0 && f.Actual == 0:
		return fmt.Sprintf("The %s sends CAL target 0, as both the oldest card and every card without CAL do, so %s, which needs %g, is withheld.", f.Text, words.Version(f.Version), f.Expected),
			"Ask the project for a plan class without min_cal_target."
	case len(f.Tasks) == 0:
		return fmt.Sprintf("%s, so %s, which needs %g, is withheld. In the forum list of 2013, which projects have copied, the card meets that limit.", card, words.Version(f.Version), f.Expected), tell
	case f.Expected == 0:
		return fmt.Sprintf("%s, above the stronger HD 4800's 5. A limit meant for newer cards may have let %s through.", card, words.Version(f.Version)),
			"Nothing to do if the tasks succeed. " + tell
	}
	return fmt.Sprintf("%s and got %s, whose limit of %g shuts out the stronger HD 4800. That limit fits the forum list of 2013, where it keeps this card out too: the version is for a higher target.", card, f.batch(), f.Expected),
		fmt.Sprintf("Deselect %s in your project preferences if the tasks fail. %s", f.Version.App, tell)
}

func (f audited) modelDiffers() (string, string) {
	if f.Text != "" {
		return "The project's description cannot be used: " + f.Text + ".", "Correct the project folder."
	}
	what := words.Count(int(f.Actual), "task")
	if f.Version.App != "" {
		what += " of " + words.Version(f.Version) + " for " + words.Resource(f.Resource)
	}
	return fmt.Sprintf("The reply has %s, and the model of this project has %g.", what, f.Expected),
		"Check that the project folder is as the server was at the time; `fetchagent explain` shows the model's reasons. An older server needs the options under <older_server>."
}
