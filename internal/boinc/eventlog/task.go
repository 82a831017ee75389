package eventlog

import (
	"regexp"
	"strings"
	"time"
)

// Trouble is how a task went wrong.
type Trouble string

// The troubles that a log shows.
const (
	// OutputAbsent is all that the log says, by default, of a task that crashed.
	OutputAbsent Trouble = "output-absent"
	// TimeLimit is an abort at rsc_fpops_bound / flops seconds.
	TimeLimit    Trouble = "time-limit"
	Overdue      Trouble = "overdue"
	OtherFailure Trouble = "other"
)

// Task is what the log shows of one task.
type Task struct {
	Line          int // of its trouble, or else its first
	Index         int // the same among the log's events
	Project, Name string
	// App and PlanClass are named by clients before 7.2, and with the log flag cpu_sched.
	App, PlanClass string
	// Device is the card that it was given, with the log flag coproc_debug; otherwise -1.
	Device            int
	Started, Finished time.Time
	Done              bool // it finished, well or not
	Trouble           Trouble
	Detail            string // the client's words for the trouble
	// Dropped is set if the volunteer or the project called it off. Then it is neither late nor to blame for a lack of output.
	Dropped bool
}

var troubles = [kinds]Trouble{TaskWithoutOutput: OutputAbsent, TaskTimedOut: TimeLimit, TaskOverdue: Overdue, TaskAborted: OtherFailure}

var (
	taskVersion = regexp.MustCompile(` using (\S+) version \d+(?: \((.+?)\))?`)
	taskDevice  = regexp.MustCompile(`instance (\d+) to `)
)

// Tasks returns the tasks that the log mentions, in order.
func (l *Log) Tasks() []Task {
	n := l.count(TaskStarted)
	found, index := make([]Task, 0, n), make(map[[2]string]int, n)
	for i := range l.Lines {
		line := &l.Lines[i]
		if line.Kind != TaskStarted && line.Kind != TaskFinished && line.Kind != TaskPlaced && line.Kind != TaskDropped && troubles[line.Kind] == "" {
			continue
		}
		key := [2]string{line.Project, line.Args[0]}
		at, known := index[key]
		if !known {
			at, index[key] = len(found), len(found)
			found = append(found, Task{Line: line.Number, Index: i, Project: line.Project, Name: line.Args[0], Device: -1})
		}
		found[at].read(line, i)
	}
	return found
}

func (t *Task) read(line *Line, index int) {
	switch {
	case line.Kind == TaskStarted:
		if t.Started.IsZero() {
			t.Started = line.Time
		}
		if at := strings.Index(line.Text, " using "); at >= 0 {
			if m := taskVersion.FindStringSubmatch(line.Text[at:]); m != nil {
				t.App, t.PlanClass = m[1], m[2]
			}
		}
	case line.Kind == TaskFinished:
		t.Finished, t.Done = line.Time, true
	case line.Kind == TaskPlaced:
		if m := taskDevice.FindStringSubmatch(line.Text); m != nil {
			t.Device = atoi(m[1])
		}
	case line.Kind == TaskDropped:
		if t.Dropped = !t.Failed(); t.Dropped {
			t.Trouble = ""
		}
	case t.Trouble == "" && !t.Dropped: // the first trouble is the cause: an aborted task leaves no output either
		t.Line, t.Index, t.Trouble, t.Detail = line.Number, index, troubles[line.Kind], line.Event()
	}
}

// Failed reports whether the task ended badly. One that is only late has not.
func (t Task) Failed() bool { return t.Trouble != "" && t.Trouble != Overdue }
