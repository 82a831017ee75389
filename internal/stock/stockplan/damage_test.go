package stockplan

import (
	"math"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"pgregory.net/rapid"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
)

func TestAbsurdNumbersGiveAPlanOrAnError(t *testing.T) {
	dir, numbers := t.TempDir(), regexp.MustCompile(`>[\d.]+<`)
	if err := os.CopyFS(dir, os.DirFS(sharedtest.Sample(t, "recordings/client/named/project-max-concurrent/data"))); err != nil {
		t.Fatal(err)
	}
	sound := map[string]string{}
	for _, name := range []string{boinc.StateFile, appconfig.PreferencesFile, appconfig.ClientConfigFile} {
		sound[name] = sharedtest.Read(t, dir, name)
	}
	absurd := rapid.SampledFrom([]string{">0<", ">-1<", ">1e308<", ">-1e308<", ">1e-308<", ">1e9<", ">nan<", "><"})
	rapid.Check(t, func(t *rapid.T) {
		for _, name := range []string{boinc.StateFile, appconfig.PreferencesFile, appconfig.ClientConfigFile} {
			text := numbers.ReplaceAllStringFunc(sound[name], func(number string) string {
				if rapid.IntRange(0, 9).Draw(t, "") < 9 {
					return number
				}
				return absurd.Draw(t, "")
			})
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		d, err := stock.Read(dir)
		if err != nil {
			t.Fatal(err)
		}
		policy := rapid.SampledFrom([]fetch.Policy{fetch.Device, fetch.Stock}).Draw(t, "")
		s, err := Snapshot(d, policy, 1798200005)
		if err != nil {
			return // too many CPUs
		}
		for _, a := range policy.Plan(s).Asks {
			if sum := a.Seconds + a.Instances + a.EstimatedDelay + a.Reason.Busy; math.IsNaN(sum) || math.IsInf(sum, 0) || a.Seconds < 0 {
				t.Fatalf("%+v", a)
			}
		}
	})
}
