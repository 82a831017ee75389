package importer

import (
	"fmt"
	"maps"
	"slices"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/handover"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/stock/datadir"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

// evidence is what does not simply go on as it was.
type evidence struct {
	// Of an import.
	unrunnable []unrunnable
	incomplete []*state.Task
	olderState bool
	modes      state.Modes
	noPassword bool
	setAside   []string

	// Of an export.
	damage     []string
	restarted  []*state.Task
	narrowed   []*state.Project
	moved      []*state.Project
	ownKeys    []*state.Project
	cards      map[string]state.Card
	cardLimits bool
}

type unrunnable struct {
	*state.Task
	why string
}

// Rules tell of it, before anything changes.
var Rules finding.Table[*evidence]

type report = func(finding.Finding)

// listed names the first few.
func listed(tasks []string) string {
	const most = 5
	if len(tasks) > most {
		return words.And(append(tasks[:most:most], fmt.Sprint(len(tasks)-most, " more")))
	}
	return words.And(tasks)
}

var _ = Rules.Add(finding.Rule[*evidence]{
	Code: "import-unsupported-work", Topic: finding.Tasks, Severity: finding.Warning,
	Meaning: "The stock client has tasks that `run` cannot do, such as VirtualBox's; they are kept paused",
	Check: func(e *evidence, report report) {
		type kind struct{ project, version, why string }
		var kinds []kind
		tasks := map[kind][]string{}
		for _, t := range e.unrunnable {
			k := kind{t.Project, words.Version(t.Version), t.why}
			if tasks[k] = append(tasks[k], t.Name); len(tasks[k]) == 1 {
				kinds = append(kinds, k)
			}
		}
		for _, k := range kinds {
			report(finding.Finding{
				Subject: finding.Subject{Project: k.project}, Tasks: tasks[k],
				Message: fmt.Sprintf("fetchagent cannot run %s of %s from %s (%s): %s. Such tasks stay paused, with their checkpoints, and export hands them back.",
					words.Count(len(tasks[k]), "task"), k.version, k.project, listed(tasks[k]), k.why),
				Fix: "Let the stock client finish them first, or return them to the project with `fetchagent abort`.",
			})
		}
	},
})

var _ = Rules.Add(finding.Rule[*evidence]{
	Code: "import-incomplete-task", Topic: finding.Tasks, Severity: finding.Warning,
	Meaning: "The stock client's state lacks a task's workunit or version, so the task is given back",
	Check: func(e *evidence, report report) {
		for _, t := range e.incomplete {
			report(finding.Finding{
				Subject: finding.Subject{Project: t.Project, Task: t.Name},
				Message: fmt.Sprintf("Task %s is reported as failed, as %s.", t.Name, t.End.Message),
				Fix:     "If the state file was edited by hand, put the original back first.",
			})
		}
	},
})

var _ = Rules.Add(finding.Rule[*evidence]{
	Code: "import-older-state", Topic: finding.Files, Severity: finding.Warning,
	Meaning: "The stock client's newest state file is unreadable, so the one before it is used",
	Check: func(e *evidence, report report) {
		if e.olderState {
			report(finding.Finding{
				Message: "client_state.xml is missing or cut off, so " + datadir.PreviousStateFile + " is used, as the stock client would use it. Its last changes are lost.",
				Fix:     "If you have a whole client_state.xml, put it back first.",
			})
		}
	},
})

var _ = Rules.Add(finding.Rule[*evidence]{
	Code: "import-suspended", Topic: finding.Client, Severity: finding.Info,
	Meaning: "An activity was suspended in the stock client, and stays so",
	Check: func(e *evidence, report report) {
		for i, mode := range []state.Switch{e.modes.Computing, e.modes.GPUs, e.modes.Network} {
			if mode.Lasting == state.Never {
				report(finding.Finding{
					Message: [...]string{"Computing", "The use of GPUs", "The use of the network"}[i] + " is suspended in the stock client, and stays so.",
					Fix:     "`fetchagent resume" + [...]string{"", " --gpus", " --network"}[i] + "` ends that.",
				})
			}
		}
	},
})

var _ = Rules.Add(finding.Rule[*evidence]{
	Code: "import-empty-password", Topic: finding.Client, Severity: finding.Info,
	Meaning: "The stock client has no GUI RPC password, as Debian ships it, so one is made",
	Check: func(e *evidence, report report) {
		if e.noPassword {
			report(finding.Finding{
				Message: "The stock client has no password, which lets every user of this computer steer it. fetchagent gets one, " +
					"which is put where the Manager and boinccmd look, for you and the group boinc to read. Export takes it back.",
				Fix: "If an account is refused, add it to that group: `sudo usermod -aG boinc NAME`, and log in again.",
			})
		}
	},
})

var _ = Rules.Add(finding.Rule[*evidence]{
	Code: "import-set-aside", Topic: finding.Files, Severity: finding.Info,
	Meaning: "A file of fetchagent's own gives way to the stock client's, and is kept under another name",
	Check: func(e *evidence, report report) {
		for _, name := range e.setAside {
			report(finding.Finding{
				Message: fmt.Sprintf("fetchagent's own %s gives way to the stock client's, and is kept as %[1]s%s.", name, handover.AsideSuffix),
				Fix:     "Copy from it what you still want.",
			})
		}
	},
})

var _ = Rules.Add(finding.Rule[*evidence]{
	Code: "export-incomplete", Topic: finding.Tasks, Severity: finding.Warning,
	Meaning: "A record is damaged, or a started task lacks a file, so something is not handed back whole",
	Check: func(e *evidence, report report) {
		const fix = "`fetchagent run` mends what can be mended; export after that."
		for _, record := range e.damage {
			report(finding.Finding{Message: "A record of the state is damaged: " + record + ".", Fix: fix})
		}
		for _, t := range e.restarted {
			report(finding.Finding{
				Subject: finding.Subject{Project: t.Project, Task: t.Name},
				Message: fmt.Sprintf("Task %s waits for a file, and the stock client keeps no checkpoint of such a task, so it starts again.", t.Name), Fix: fix,
			})
		}
	},
})

var _ = Rules.Add(finding.Rule[*evidence]{
	Code: "export-setting-dropped", Topic: finding.Client, Severity: finding.Info,
	Meaning: "A setting has no counterpart in the stock client",
	Check: func(e *evidence, report report) {
		for _, p := range e.narrowed {
			report(finding.Finding{
				Subject: finding.Subject{Project: p.URL},
				Message: fmt.Sprintf("The stock client will ask %s for %s work again.", p.URL, words.And(output.List(p.NoWorkFor, words.Resource))),
				Fix:     "Turn that off in your preferences on the project's site.",
			})
		}
		for _, p := range e.ownKeys {
			report(finding.Finding{
				Severity: finding.Warning, Subject: finding.Subject{Project: p.URL},
				Message: fmt.Sprintf("The stock client will tell the account manager your own key for %s, which fetchagent has kept from it.", p.URL),
				Fix:     "To prevent that, attach with the account's weak key, or leave the manager, first.",
			})
		}
		for _, p := range e.moved {
			report(finding.Finding{
				Subject: finding.Subject{Project: p.URL},
				Message: fmt.Sprintf("%s has moved to %s. The stock client will call the new schedulers, but keeps the old address as the project's name.", p.URL, p.Master()),
				Fix:     "Once its tasks are done, remove the project there and add it again.",
			})
		}
		if slices.ContainsFunc(slices.Collect(maps.Values(e.cards)), func(c state.Card) bool { return c != state.Card{} }) || e.cardLimits {
			report(finding.Finding{
				Message: "The stock client has no pause of one card, and no number of tasks for one card.",
				Fix:     "`fetchagent config` and `fetchagent appconfig` edit the files that come nearest.",
			})
		}
	},
})
