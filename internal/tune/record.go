// Package tune finds how many tasks of one app version a card should run at once.
//
// A [Run] follows each task, and adds what it shows to the [Record] of its card
// and version. [Record.Choose] then says how many to run: the best number so far,
// or a neighbour of it that may still prove better. The package has no clock:
// the only time is each task's own running time, in seconds.
package tune

import (
	"math"
	"slices"
)

// MostTasks is the most that are ever tried.
const MostTasks = 16

// Record is what is known of one app version on one card. The zero value knows nothing.
type Record struct {
	// Driver is the card's, when this was measured.
	Driver string `json:"driver,omitempty"`
	// Tasks is the last choice.
	Tasks int `json:"tasks,omitempty"`
	// Warm is set once a task has finished.
	Warm bool `json:"warm,omitempty"`
	// Waiting rises with each measure of fewer tasks than the Awaited that were chosen, as under a project's limit.
	Waiting float64 `json:"waiting,omitempty"`
	Awaited int     `json:"awaited,omitempty"`
	// Levels[n-1] is for n tasks at once.
	Levels []Level `json:"levels,omitempty"`
	// These tell how far progress can be trusted. Each sample is the square of the relative gap from a task's
	// first glimpse: to a later one for Wobble, and to the time that it took in the end for Bias.
	Wobble Series `json:"wobble,omitzero"`
	Bias   Series `json:"bias,omitzero"`
}

// Level is what has been seen with one number of tasks at once.
type Level struct {
	// Both are seconds for each estimated operation, one sample for each task.
	// A glimpse is a few minutes of its progress: quick, but only as true as the application's word.
	Glimpsed Series `json:"glimpsed,omitzero"`
	Finished Series `json:"finished,omitzero"`
	// CPUs is what a task uses, and Reserved what is set aside for it.
	CPUs     Series  `json:"cpus,omitzero"`
	Reserved float64 `json:"reserved,omitempty"`
	// Failures counts the tasks that failed among so many, and have not failed alone.
	Failures int `json:"failures,omitempty"`
}

// Series is the mean and variance of recent samples.
type Series struct {
	N        float64 `json:"n"`
	Mean     float64 `json:"mean"`
	Variance float64 `json:"variance,omitempty"`
}

// memory is the number of samples from which old ones begin to fade.
const memory = 200

func (s *Series) add(x float64) {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return
	}
	s.N = min(s.N+1, memory)
	gap := x - s.Mean
	s.Mean += gap / s.N
	s.Variance += (gap*(x-s.Mean) - s.Variance) / s.N
}

// at returns a copy, which is empty for a number that has not been met.
func (r *Record) at(tasks int) Level {
	if tasks < 1 || tasks > len(r.Levels) {
		return Level{}
	}
	return r.Levels[tasks-1]
}

func (r *Record) level(tasks int) *Level {
	for len(r.Levels) < tasks {
		r.Levels = append(r.Levels, Level{})
	}
	return &r.Levels[tasks-1]
}

// measured notes that something has been measured with so many tasks.
func (r *Record) measured(tasks int) {
	const fading = 0.01
	switch {
	case tasks < r.Tasks:
		r.Waiting, r.Awaited = min(r.Waiting+1, patience+1), r.Tasks
	case tasks >= r.Awaited:
		r.Waiting = 0
	default:
		r.Waiting = max(r.Waiting-fading, 0)
	}
}

// Failed notes that a task has failed among so many. No more than one fewer are chosen from now on.
func (r *Record) Failed(tasks int) { r.level(tasks).Failures++ }

// Acquit takes back a [Record.Failed], since the task has failed alone too.
func (r *Record) Acquit(tasks int) {
	if r.at(tasks).Failures > 0 {
		r.level(tasks).Failures--
	}
}

// FailsAt returns the least number among which a task has failed, or 0.
func (r *Record) FailsAt() int {
	return 1 + slices.IndexFunc(r.Levels, func(l Level) bool { return l.Failures > 0 })
}

// CPUs returns what to set aside for each of so many tasks. Until that has been seen, it is what fewer used.
func (r *Record) CPUs(tasks int) float64 {
	for n := min(tasks, len(r.Levels)); n >= 1; n-- {
		if l := r.at(n); l.CPUs.N > 0 {
			return l.Reserved
		}
	}
	return 0
}

func (l *Level) uses(cpus float64) {
	l.CPUs.add(cpus)
	// The reserve stays while it fits a figure near the mean, or CPU tasks would be stopped and started by turns.
	const near = 0.05
	if mean := l.CPUs.Mean; l.CPUs.N == 1 || l.Reserved < reserve(mean-near) || l.Reserved > reserve(mean+near) {
		l.Reserved = reserve(mean)
	}
}

// reserve gives a whole CPU to a task that uses most of one. A fraction would keep no CPU task from starting.
func reserve(cpus float64) float64 {
	const most = 0.75
	if whole, part := math.Modf(cpus); part >= most {
		return whole + 1
	}
	return max(math.Round(cpus*10)/10, 0)
}
