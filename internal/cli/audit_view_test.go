package cli

import (
	"testing"

	"github.com/fetchagent/fetchagent/internal/diagnose"
)

func TestALogIsSummedUpByProject(t *testing.T) {
	refusal := "[P] Requesting new tasks for NVIDIA GPU\n[P] Scheduler request completed: got 0 new tasks\n"
	v := newLogAuditView(diagnose.OfLog(refusal + "[P] Output file x for task a absent\n[P] Output file y for task b absent\n" + refusal))
	if want := (loggedProject{Name: "P", Requests: 2, Refusals: 2, Failed: 2}); v.Projects[0] != want {
		t.Errorf("%+v", v.Projects)
	}
}
