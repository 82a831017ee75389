package api

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Sharing is what decides, besides a fixed number, how many tasks a card runs at once.
type Sharing struct {
	// Auto is set when that is found by measurement. Tuning then has an entry for each version that has come for the card.
	Auto      bool       `json:"auto"`
	Tuning    []Tuning   `json:"tuning"`
	AppLimits []AppLimit `json:"app_limits"`
}

// AppLimit is the most tasks of an app that the volunteer lets a card run at once.
type AppLimit struct {
	Project string `json:"project"`
	App     string `json:"app"`
	Tasks   int    `json:"tasks"`
}

// Tuning is where the search stands for one version on one card.
type Tuning struct {
	Project    string `json:"project"`
	App        string `json:"app"`
	VersionNum int    `json:"version_num"`
	PlanClass  string `json:"plan_class"`
	// Tasks run at once now. Where that is not Best, they are a trial.
	Tasks int `json:"tasks"`
	Best  int `json:"best"`
	// Gain is that of Best, and CPUs what is set aside for each task for its use of them.
	Gain *float64 `json:"gain"`
	CPUs float64  `json:"reserved_cpus"`
	// Bound says why more are not tried, where they might be.
	Bound  *string `json:"bound"`
	Trials []Trial `json:"trials"`
}

// Trial is what a card did with one number of tasks.
type Trial struct {
	Tasks int `json:"tasks"`
	// Gain is its work over that with one task, and Error the relative standard error of its own work.
	Gain  float64 `json:"gain"`
	Error float64 `json:"error"`
	// Samples counts the tasks that were measured: by their progress, or else from start to end.
	Samples    int  `json:"samples"`
	ByProgress bool `json:"by_progress"`
}

var boundWords = map[string]string{
	"video-memory":   "no more fit its memory",
	"app-limit":      "your limit allows no more",
	"max-concurrent": "app_config.xml allows no more",
	"cpus":           "more would need more CPUs than are allowed",
	"deadlines":      "more would put deadlines at risk",
	"failure":        "a task failed among more",
}

// Words returns a line for each version and each limit.
func (s Sharing) Words() []string {
	lines := output.List(s.Tuning, func(t Tuning) string {
		if slices.ContainsFunc(s.Tuning, func(o Tuning) bool { return o.Project != t.Project && o.App == t.App }) {
			return t.Project + ", " + t.words()
		}
		return t.words()
	})
	return append(lines, output.List(s.AppLimits, func(l AppLimit) string {
		return fmt.Sprintf("%s: at most %d at once, by your limit", l.App, l.Tasks)
	})...)
}

func (t Tuning) words() string {
	text := words.Version(wire.VersionID{App: t.App, VersionNum: t.VersionNum, PlanClass: t.PlanClass}) + ": "
	switch {
	case t.Gain == nil:
		text += "one at a time, until that has been measured"
	case t.Tasks != t.Best:
		text += fmt.Sprintf("trying %d at once", t.Tasks)
	case t.Best == 1:
		text += "one at a time"
	default:
		text += fmt.Sprintf("%d at once, for %.0f%% more work", t.Best, 100*(*t.Gain-1))
	}
	if len(t.Trials) > 1 {
		text += fmt.Sprintf("; %s did %s", words.And(output.List(t.Trials, func(trial Trial) string { return strconv.Itoa(trial.Tasks) })),
			words.And(output.List(t.Trials, func(trial Trial) string { return fmt.Sprintf("%.0f%%", 100*trial.Gain) })))
	}
	if t.Bound != nil {
		text += "; " + boundWords[*t.Bound]
	}
	if t.CPUs > 0 {
		text += fmt.Sprintf("; %s CPU set aside for each", words.Decimal(t.CPUs, 1))
	}
	return text
}
