package health

import (
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func TestWhatHoldsATaskUpIsToldOnceItHasLasted(t *testing.T) {
	const now = 100 * hour
	setback := func(hours float64) *api.Setback { return &api.Setback{Why: "no licence", Since: now - hours*hour} }
	for name, tc := range map[string]struct {
		task  api.Task
		code  finding.Code
		cause string
	}{
		"put off for hours":   {api.Task{Setback: setback(4)}, "task-not-advancing", "no licence"},
		"put off just now":    {task: api.Task{Setback: setback(0.1)}},
		"running well again":  {task: api.Task{Setback: setback(4), Running: &api.Running{Since: now - 2*hour}}},
		"another user's file": {api.Task{Setback: &api.Setback{Why: "permission denied", Since: now, OfHost: true}}, "host-fault", "permission denied"},
		"too large":           {api.Task{Obstacle: api.NoMemory}, "task-lacks-memory", "more memory"},
		"unreported":          {api.Task{End: &api.End{At: now - 4*hour}}, "reports-waiting", "HTTP 500"},
		"finished, and late":  {api.Task{End: &api.End{At: now - hour, State: wire.Uploaded}, Deadline: now - 60}, "results-overdue", "1 finished but unreported task"},
		"given up as late":    {task: api.Task{End: &api.End{At: now - 60, State: wire.Aborted}, Deadline: now - hour}},
		"just finished":       {task: api.Task{End: &api.End{At: now - 60}}},
	} {
		tc.task.Project = "u"
		found := Progress.Check(&api.Snapshot{
			Now: now, Tasks: []api.Task{tc.task}, Projects: []api.Project{{URL: "u", Last: &api.Summary{Error: new("HTTP 500")}}},
		})
		if tc.code == "" && len(found) == 0 {
			continue
		}
		if len(found) != 1 || found[0].Code != tc.code || found[0].Severity != finding.Warning || !strings.Contains(found[0].Message, tc.cause) || found[0].Fix == "" {
			t.Errorf("%s: got %+v, want %q", name, found, tc.code)
		}
	}
}
