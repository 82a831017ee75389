package rules

import (
	"maps"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/stock/history"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

var loggedState = regexp.MustCompile(`state for (CPU|NVIDIA|AMD|Intel).*\n.* nidle ([\d.]+) saturated [\d.]+ busy ([\d.]+)`)

// The real client logged, for each of these directories, how many devices it had no task
// for, and how long tasks in danger of their deadlines kept them. No warning may say otherwise.
func TestWarningsAgreeWithTheClientsOwnLog(t *testing.T) {
	check := func(t *testing.T, dir string) {
		log := sharedtest.Read(t, dir, "client.log")
		idle, late := map[wire.Resource]float64{}, 0.0
		for _, m := range loggedState.FindAllStringSubmatch(log, -1) {
			busy, _ := strconv.ParseFloat(m[3], 64)
			idle[wire.Resource(strings.ToLower(m[1]))], _ = strconv.ParseFloat(m[2], 64)
			late += busy
		}
		e, err := diagnose.Gather(t.Context(), diagnose.Target{Dir: filepath.Join(dir, "data")}, history.History{}, time.Unix(1_900_000_000, 0))
		if err != nil || len(idle) == 0 {
			t.Fatal(err, idle)
		}
		d, idleCards := Diagnose(e), map[wire.Resource]float64{}
		for _, f := range d.Findings {
			r, borneOut := wire.Resource(f.Subject.Resource), false
			switch f.Code {
			case "cpu-idle":
				borneOut = idle[wire.CPU] >= 1
			case Idle:
				// The client's count overlooks a card that exclusions keep its tasks off.
				idleCards[r]++
				borneOut = idleCards[r] <= math.Ceil(idle[r]) || strings.Contains(log, "excluded GPU")
			case "deadline-unreachable":
				// It logs that time for the device that has least of it.
				borneOut = late > 0 || slices.Max(slices.Collect(maps.Values(idle))) > 0
			case unused:
				borneOut = regexp.MustCompile(`not used\)|ignored by config|excluded GPU|blocked by project pref`).MatchString(log)
			case "not-asking":
				borneOut = strings.Contains(log, "some task is suspended")
			case "tasks-without-device":
				borneOut = regexp.MustCompile(`(?i)excluded GPU|missing`).MatchString(log)
			case "report-overstates-device":
				borneOut = strings.Contains(log, "use all coprocessors")
			}
			if !borneOut && f.Severity != finding.Info {
				t.Errorf("%s: %s The client has %v idle.", f.Code, f.Message, idle)
			}
		}
		for r, n := range idle {
			told := func(f finding.Finding) bool { return f.Severity != finding.Info && f.Subject.Resource == string(r) }
			if r != wire.CPU && n >= 1 && !slices.ContainsFunc(d.Findings, told) {
				t.Errorf("the client has %v idle, and nothing is said of %s: %v", idle, r, d.Findings)
			}
		}
	}
	t.Run("named", func(t *testing.T) { sharedtest.Glob(t, sharedtest.Full(t, "recordings/client/named/*"), check) })
	t.Run("random", func(t *testing.T) {
		sharedtest.Glob(t, filepath.Join(sharedtest.Unpack(t, "recordings/client/random.tar.gz"), "*"), check)
	})
}
