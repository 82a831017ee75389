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
	Project, Name string
	// App and PlanClass are named by clients before 7.2, and with the log flag cpu_sched.
	App, PlanClass string
	// Device is the card that it was given, with the log flag coproc_debug; otherwise -1.
	Device            int
	Started, Finished time.Time
	Done              bool // it finished, well or not
	Trouble           Trouble
	Detail            string // the client's words for the trouble
}

// taskEvents are tried in order. Each pattern's first group is the task's name.
var taskEvents = []struct {
	prefix  string
	pattern *regexp.Regexp
	trouble Trouble
}{
	{"Output file", regexp.MustCompile(`for task (\S+) absent`), OutputAbsent},
	{"Output file", regexp.MustCompile(`for task (\S+) exceeds`), OtherFailure},
	{"Aborting task", regexp.MustCompile(`task (\S+): exceeded (?:elapsed|CPU) time limit`), TimeLimit},
	{"Aborting task", regexp.MustCompile(`task (\S+); not started and deadline`), Overdue},
	{"Aborting task", regexp.MustCompile(`task (\S+): `), OtherFailure},
	{"Task ", regexp.MustCompile(`^Task (\S+) is [\d.,]+ days overdue`), Overdue},
	{"Missing coproc", regexp.MustCompile(`for task (\S+);`), OtherFailure},
	{"Unrecoverable", regexp.MustCompile(`for (?:task|result) (\S+)`), OtherFailure},
}

var (
	taskStarted  = regexp.MustCompile(`^(?:Starting|Restarting) task (\S+)(?: using (\S+) version \d+(?: \((.+?)\))?)?`)
	taskFinished = regexp.MustCompile(`^Computation for (?:task|result) (\S+) finished`)
	taskPlaced   = regexp.MustCompile(`^Assigning .*instance (\d+) to (\S+)`)
)

// Tasks returns the tasks that the log mentions, in order.
func (l *Log) Tasks() []Task {
	var all []Task
	index := map[[2]string]int{}
	task := func(line Line, name string) *Task {
		key := [2]string{line.Project, name}
		if _, ok := index[key]; !ok {
			index[key] = len(all)
			all = append(all, Task{Line: line.Number, Project: line.Project, Name: name, Device: -1})
		}
		return &all[index[key]]
	}
	for _, line := range l.Lines {
		text, _ := line.event()
		if m := match(taskStarted, "tarting task ", text); m != nil {
			t := task(line, m[1])
			if t.Started.IsZero() {
				t.Started = line.Time
			}
			if m[2] != "" {
				t.App, t.PlanClass = m[2], m[3]
			}
		} else if m := match(taskFinished, "Computation for ", text); m != nil {
			t := task(line, m[1])
			t.Finished, t.Done = line.Time, true
		} else if m := match(taskPlaced, "Assigning ", text); m != nil {
			task(line, m[2]).Device = atoi(m[1])
		} else if name, trouble := troubleIn(text); trouble != "" {
			// The first trouble is the cause: an aborted task leaves no output either.
			if t := task(line, name); t.Trouble == "" {
				t.Line, t.Trouble, t.Detail = line.Number, trouble, text
			}
		}
	}
	return all
}

func troubleIn(text string) (task string, trouble Trouble) {
	for _, e := range taskEvents {
		if !strings.HasPrefix(text, e.prefix) {
			continue
		}
		if m := e.pattern.FindStringSubmatch(text); m != nil {
			return m[1], e.trouble
		}
	}
	return "", ""
}

// Failed reports whether the task ended badly. One that is only late has not.
func (t Task) Failed() bool { return t.Trouble != "" && t.Trouble != Overdue }
