package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
)

func TestFieldCases(t *testing.T) {
	sharedtest.FieldCases(t, func(t *testing.T, c sharedtest.FieldCase) {
		cmd := exec.CommandContext(t.Context(), "fetchagent", append(c.Run, "--json")...)
		cmd.Dir, cmd.Env = c.Dir, append(os.Environ(), "TZ=UTC", "FETCHAGENT_DATA_DIR="+t.TempDir(), "GORACE=atexit_sleep_ms=0")
		out, err := cmd.Output()
		var answer struct{ Findings []finding.Finding }
		var whole any
		if json.Unmarshal(out, &answer) != nil || json.Unmarshal(out, &whole) != nil {
			t.Fatalf("no answer: %v: %s", err, out)
		}
		c.Check(t, "as it is", answer.Findings)
		for path, raw := range c.Values {
			var want any
			if err := json.Unmarshal(raw, &want); err != nil || fmt.Sprint(valueAt(whole, path)) != fmt.Sprint(want) {
				t.Errorf("%s is %v, want %s", path, valueAt(whole, path), raw)
			}
		}
	}, "audit", "doctor", "probe", "config", "plan")
}

func valueAt(value any, path string) any {
	for step := range strings.SplitSeq(path, ".") {
		list, _ := value.([]any)
		object, _ := value.(map[string]any)
		if i, err := strconv.Atoi(step); err == nil && i < len(list) {
			value = list[i]
		} else if step == "length" {
			value = len(list)
		} else {
			value = object[step]
		}
	}
	return value
}
