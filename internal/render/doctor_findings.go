package render

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/diagnose/rules"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

const doctorFix = "`fetchagent doctor --fix`"

func (w diagnosed) finding(f diagnose.Finding) DoctorFinding {
	v := DoctorFinding{Finding: finding.Finding{Code: f.Code, Severity: f.Severity}, App: output.OrNull(f.App), Fixable: f.Remedy.Exists()}
	if f.Project != nil {
		v.Project = &f.Project.URL
	}
	if f.Card != nil {
		v.Device = &f.Card.ID
	}
	switch {
	case f.Config != nil:
		path, err := filepath.Rel(w.e.Dir.Path, f.Path)
		if err != nil {
			path = f.Path
		}
		if v.Finding = f.Config.In(path); v.Fixable {
			v.Fix += " " + doctorFix + " does so."
		}
	case f.Audit != nil:
		if v.Finding = rules.AuditFindings([]audit.Finding{*f.Audit})[0]; f.Project != nil {
			v.Message = stockProjectName(f.Project) + ", last request: " + v.Message
		} else {
			v.Fix = "Leave `fetchagent watch` running. It learns what each app needs, and sees whether one fails on this card."
		}
	default:
		for _, word := range []func(diagnose.Finding) (string, string){taskTrouble, w.cardTrouble, clientTrouble} {
			if v.Message == "" {
				v.Message, v.Fix = word(f)
			}
		}
	}
	return v
}

func troubledApp(f diagnose.Finding) string {
	if f.App == "" {
		return stockProjectName(f.Project)
	}
	return stockProjectName(f.Project) + "'s app " + f.App
}

func ofLast(n, total int) string {
	if total == 1 {
		return "its last task"
	}
	return fmt.Sprintf("%d of its last %d tasks", n, total)
}

func exitWords(status int) string {
	if status == 0 {
		return ""
	}
	meaning := map[int]string{196: " (disk limit exceeded)", 197: " (time limit exceeded)", 198: " (memory limit exceeded)", 193: " (a signal)"}[status]
	return fmt.Sprintf(", the last with exit status %d%s", status, meaning)
}

func taskTrouble(f diagnose.Finding) (message, fix string) {
	exclude := func() string {
		return fmt.Sprintf("Keep %s off that card, so that it runs on the %s: %s adds the <exclude_gpu>.", f.App, words.Card(f.Other.Device), doctorFix)
	}
	switch f.Code {
	case diagnose.Unfit:
		message = fmt.Sprintf("%s needs %s of GPU memory, and the client starts it on the %s, which has %s.", troubledApp(f), words.Megabytes(f.Need), words.Card(f.Card.Device), words.Megabytes(f.Have))
		if f.Count > 0 {
			message += " It failed " + ofLast(f.Count, f.Total) + "."
		}
		if f.Other == nil {
			return message, fmt.Sprintf("No card that it may use has enough. Deselect %s in your preferences on the project's site, and abort its tasks.", f.App)
		}
		return message, exclude()
	case diagnose.MemoryTight:
		return fmt.Sprintf("%s needs %s of GPU memory. The %s has that on its board, but its driver leaves only %s.", troubledApp(f), words.Megabytes(f.Need), words.Card(f.Card.Device), words.Megabytes(f.Have)),
			fmt.Sprintf("If its tasks fail there: fetchagent config exclude %s:%d --app %s", f.Card.Vendor, f.Card.Number(), words.Shell(f.App))
	case diagnose.Overcommitted:
		return fmt.Sprintf("%s runs %d tasks at once on a card. Each needs %s, and the %s has %s.", troubledApp(f), f.Count, words.Megabytes(f.Need), words.Card(f.Card.Device), words.Megabytes(f.Have)),
			fmt.Sprintf("Run %d at a time, with a gpu_usage of %g in app_config.xml: %s sets it.", appconfig.TasksPerGPU(f.Remedy.Usage.GPUs), f.Remedy.Usage.GPUs, doctorFix)
	case diagnose.FailsOnCard:
		return fmt.Sprintf("%s failed %s on the %s%s. It succeeds on the %s.",
			troubledApp(f), ofLast(f.Count, f.Total), words.Card(f.Card.Device), exitWords(f.ExitStatus), words.Card(f.Other.Device)), exclude()
	case diagnose.Failing:
		return fmt.Sprintf("%s failed %s%s. Failures cut the number of tasks that a project sends a day.", troubledApp(f), ofLast(f.Count, f.Total), exitWords(f.ExitStatus)),
			"Read a failed task's output on the project's site. Leave `fetchagent watch` running to learn whether one card is to blame."
	case diagnose.Stuck:
		return fmt.Sprintf("Task %s of %s has run %s against an estimate of %s, and made no progress in the last %s.", f.Task, troubledApp(f), words.Span(f.Elapsed), words.Span(f.Estimate), words.Span(f.Stalled)),
			"Suspend and resume it in the Manager. If that does not move it, abort it."
	case diagnose.GPUMissing:
		if f.Reason == diagnose.Excluded {
			return fmt.Sprintf("%s has %s, and is excluded from every %s card.", troubledApp(f), words.Count(f.Count, "task"), words.Resource(f.Resource)),
				"Let it onto a card with `fetchagent config include` and restart the client, or abort the tasks."
		}
		return fmt.Sprintf("%s has %s for %s, and the client uses no such card.", troubledApp(f), words.Count(f.Count, "task"), words.Resource(f.Resource)),
			"Run `fetchagent probe` to see why, then restart the client. If the card is gone for good, abort the tasks."
	}
	return "", ""
}

func (w diagnosed) cardTrouble(f diagnose.Finding) (message, fix string) {
	if f.Card == nil {
		return "", ""
	}
	card := "The " + words.Card(f.Card.Device)
	switch f.Code {
	case diagnose.Unused:
		return unusedCard(f, card)
	case diagnose.Idle:
		return w.idleCard(f.Card, card)
	case diagnose.Missed:
		return card + " works, and the client has not found it.",
			"Restart the client: it looks for cards only then, and may have started before the driver. If that does not help, add its user to the groups video and render; on Windows, do not install it as a service."
	case diagnose.Unusable:
		cause, cure := f.Card.Device.WhyUnusable()
		return fmt.Sprintf("%s cannot compute: %s.", card, cause), cure + " Then restart the client."
	case diagnose.Doubled:
		return fmt.Sprintf("The client counts %s where there is %d. %s is there twice, as when two OpenCL drivers offer one card, and gets twice the tasks.",
				words.Count(f.Count, words.Resource(f.Card.Resource())+" card"), f.Total, card),
			"Remove the second OpenCL driver (`fetchagent probe -v` lists them), or have the client ignore the second device with `fetchagent config exclude`. Then restart it."
	case diagnose.Gone:
		return card + " was there when the client started, and no driver offers it now.", "Run `fetchagent probe -v`. If the driver was updated or has crashed, restart the computer; if the card is gone, the client."
	case diagnose.RestartNeeded:
		verb := map[bool]string{true: "is still in use", false: "is not yet in use"}[f.Card.Unused == diagnose.Ignored]
		return fmt.Sprintf("%s %s: cc_config.xml has changed, and the client chooses its cards only when it starts.", card, verb), "Restart the client."
	}
	return "", ""
}

func unusedCard(f diagnose.Finding, card string) (message, fix string) {
	include := fmt.Sprintf("If that is not what you want: fetchagent config include %s:%d", f.Card.Vendor, f.Card.Number())
	switch f.Reason {
	case diagnose.Ignored:
		return card + " is never used, because cc_config.xml has it ignored.", include
	case diagnose.Forbidden:
		return card + " is never used, because your preferences rule out its kind at each project that has an app for it.",
			"Allow it in your project preferences on a project's site, then update the project."
	case diagnose.Excluded:
		if !slices.ContainsFunc(f.Card.Uses, func(u diagnose.Use) bool { return u.Reason == diagnose.Excluded && u.Need <= f.Card.Memory().Value }) {
			return card + " gets no work. It is rightly excluded from every app that it could get, as each needs more memory.",
				"Select an app, or attach a project, that suits the card."
		}
		return card + " gets no work, because cc_config.xml excludes every app that it could get.", include
	case diagnose.NotSeen:
		return card + " is never used, because it lacks the OpenCL that the best card has.", "Install an OpenCL driver that covers it, and restart the client."
	}
	message = card + " is never used: without <use_all_gpus>, the client takes only cards that are like its best."
	switch {
	case !f.Remedy.Exists():
		return message + " It could run none of your present apps.", "Select an app, or attach a project, that suits the card. Then run " + doctorFix + "."
	case f.Remedy.Exclusions != nil:
		fix = fmt.Sprintf("%s sets <use_all_gpus>, with %s for what a lesser card cannot run.", doctorFix, words.Count(len(f.Remedy.Exclusions), "exclusion"))
	default:
		fix = doctorFix + " sets <use_all_gpus>."
	}
	if f.Unknown != nil {
		fix += fmt.Sprintf(" The memory needed by %s is not known; `fetchagent watch` sees whether it fails there.", words.And(f.Unknown))
	}
	return message, fix
}

var idleCures = map[diagnose.Reason]string{
	diagnose.ProjectSuspended: "Resume the project in the Manager.",
	diagnose.TasksSuspended:   "Resume or abort the suspended tasks.",
	diagnose.Downloading:      "See the Manager's Transfers tab, and retry any that are stalled.",
	diagnose.Limited:          "Raise the limit with `fetchagent appconfig limit`.",
	diagnose.Waiting:          "Allow the client more CPUs or memory in your computing preferences. If a task says \"GPU missing\", restart the client.",
	diagnose.NoTasks:          "`fetchagent plan --policy stock` shows when the client will ask whom. A second project covers for one that has no work.",
}

func (w diagnosed) idleCard(c *diagnose.Card, card string) (message, fix string) {
	var causes, cures []string
	for _, u := range c.Uses {
		if cause := stockProjectName(u.Project) + ": " + w.why(c, u); !slices.Contains(causes, cause) {
			causes = append(causes, cause)
		}
		cure := idleCures[u.Reason]
		if u.Reason == diagnose.NoTasks && u.Project.NoNewWork {
			cure = "Allow new tasks for " + stockProjectName(u.Project) + " in the Manager."
		}
		if cure != "" && !slices.Contains(cures, cure) {
			cures = append(cures, cure)
		}
	}
	return fmt.Sprintf("%s is idle. %s.", card, strings.Join(causes, ". ")), cmp.Or(strings.Join(cures, " "), "Attach a project that has apps for it.")
}

var suspensions = map[guirpc.Suspension][2]string{
	guirpc.UserRequest:   {"you have suspended it", "In the Manager's Activity menu, choose to run and to use the GPU."},
	guirpc.OnBatteries:   {"the computer is on batteries", "Plug it in, or: fetchagent config set run_on_batteries 1"},
	guirpc.UserActive:    {"the computer is in use", "To compute regardless, set run_gpu_if_user_active and run_if_user_active to 1 with `fetchagent config set`."},
	guirpc.TimeOfDay:     {"your preferences rule out this time of day", "Change start_hour and end_hour with `fetchagent config set`."},
	guirpc.Benchmarks:    {"the client is measuring the CPU", "Wait a minute."},
	guirpc.StartDelay:    {"the client's start_delay has not passed", "Wait for it."},
	guirpc.DiskFull:      {"BOINC has used its share of the disk", "Free some space, or allow more in your computing preferences."},
	guirpc.NoRecentInput: {"there has been no input for a while", "fetchagent config set suspend_if_no_recent_input 0"},
	guirpc.ExclusiveApp:  {"a program runs that cc_config.xml lists as exclusive", "Close it, or remove it from the list."},
	guirpc.CPUBusy:       {"other programs are using the CPU", "To compute regardless: fetchagent config set suspend_cpu_usage 0"},
}

func clientTrouble(f diagnose.Finding) (message, fix string) {
	switch f.Code {
	case diagnose.Unused:
		return "No GPU is ever used, because cc_config.xml has <no_gpus>.", "If that is not what you want, run `fetchagent config unset no_gpus` and restart the client."
	case diagnose.NotRunning:
		return "The client is not running.", "Start it: with systemd, `sudo systemctl start boinc-client`; elsewhere, open the Manager."
	case diagnose.NoProjects:
		return "The client is attached to no project.", "Add one in the Manager."
	case diagnose.Suspended:
		words := suspensions[f.Suspension]
		return fmt.Sprintf("No GPU computes, because %s.", cmp.Or(words[0], fmt.Sprint("of the client's reason ", f.Suspension))), cmp.Or(words[1], "See the client's event log.")
	}
	return fmt.Sprintf("The diagnosis is incomplete: %v.", f.Err), "Give access as it says, or name the client's port with --gui-rpc-port."
}
