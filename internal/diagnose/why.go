package diagnose

import (
	"fmt"

	"github.com/fetchagent/fetchagent/internal/text/words"
)

var plainReasons = map[Reason]string{
	NotSeen:          "the client does not use this card",
	NoGPUs:           "cc_config.xml has <no_gpus>",
	Ignored:          "cc_config.xml has the card ignored",
	Lesser:           "the client uses only its best kind of card",
	AwaitsRestart:    "it is used from the client's next start",
	Stopped:          "the client is not running",
	Paused:           "GPU computing is suspended",
	Excluded:         "cc_config.xml excludes it from this card",
	Forbidden:        "your preferences for the project rule out this kind of GPU",
	ProjectSuspended: "the project is suspended",
	NoOpenCL:         "it needs OpenCL, which the client has not found for the card",
	NoApps:           "the project has no app for this kind of GPU",
	TasksSuspended:   "its tasks are suspended, which also stops the client asking for more",
	Downloading:      "its tasks are still downloading",
	Limited:          "as many tasks run as app_config.xml allows",
	Elsewhere:        "its tasks run on other cards",
	NoGain:           "a task makes no progress",
	TooMany:          "gpu_usage puts more tasks on the card than its memory holds",
}

// Words is the clause for a reason that has no numbers.
func (r Reason) Words() string { return plainReasons[r] }

// Why says why a use is in its state. It is a clause without a capital or a full stop.
func (d *Diagnosis) Why(c *Card, u Use) string {
	switch u.Reason {
	case Running:
		return fmt.Sprintf("%s running here, of %d held", words.Count(u.Running, "task"), max(u.Queued, u.Running))
	case Queued:
		return words.Count(u.Queued, "task") + " held"
	case TooSmall:
		return fmt.Sprintf("a task needs %s, and the card has %s", words.Size(u.Need), words.Size(c.Memory().Value))
	case Failures:
		if u.Finished == 0 {
			return "its tasks fail, on a card that is not known"
		}
		return "it failed " + OfLast(u.Failed, u.Finished) + " here"
	case Waiting:
		if c.State != StateIdle {
			return words.Count(u.Queued, "task") + " held, waiting for a turn"
		}
		return words.Count(u.Queued, "task") + " held and not started here, as when CPUs or memory are short"
	case NoTasks:
		what := "no task"
		if u.Queued > 0 {
			what = "no task to spare"
		}
		switch {
		case u.Project.Ended:
			return what + "; the project has ended"
		case u.Ask == nil:
			return what
		case u.Ask.Seconds > 0:
			return what + "; the client asks for more"
		}
		return what + "; the client is not asking: " + words.Reason(d.Plan, *u.Ask)
	}
	return u.Reason.Words()
}

// OfLast words n of the last tasks.
func OfLast(n, total int) string {
	if total == 1 {
		return "its last task"
	}
	return fmt.Sprintf("%d of its last %d tasks", n, total)
}

// ExitWords words a task's exit status.
func ExitWords(status int) string {
	meaning := map[int]string{196: " (disk limit exceeded)", 197: " (time limit exceeded)", 198: " (memory limit exceeded)", 193: " (a signal)"}[status]
	return fmt.Sprintf("exit status %d%s", status, meaning)
}
