package health

import (
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/api"
)

func TestAKernelWithoutLandlockIsAWarning(t *testing.T) {
	found := Standing.Check(&api.Snapshot{Projects: []api.Project{{URL: "u"}}, Unconfined: &api.Unconfined{Why: "this kernel has no Landlock"}})
	if len(found) != 1 || found[0].Severity != finding.Warning || !strings.Contains(found[0].Message, "has no Landlock") {
		t.Errorf("got %+v", found)
	}
}
