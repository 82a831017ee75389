//go:build linux || windows

package agent

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/probe"
)

func TestACardThatVanishesAmidTemporaryExitsIsLeftAlone(t *testing.T) {
	t.Parallel()
	app := acting("put-off")
	project := jobs(0, 3)
	project.Jobs[1].FLOP /= 30 // so that all come for the large card's trial
	r := newRig(t, project, testproject.Options{Apps: map[string]testproject.App{"fold": app}})
	r.must(forceOrder)
	whole := *r.host.Load()
	var probed atomic.Bool
	r.Probe = func(context.Context) (probe.Host, error) {
		return whole.Keep(func(d *probe.Device) bool { return d.ID != largeCard || !probed.Swap(true) }), nil
	}
	r.start()
	r.eventually("the loss is seen", func() bool { return r.states()["waiting-for-card"] == 3 })
	if starts := strings.Count(r.shown.String(), "msg=started"); starts != 1 {
		t.Errorf("%d starts", starts)
	}
}

func TestANewCardIsUsedAndHistoryFollowsAMovedOne(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobs(0, 2), lasting(0))
	whole := *r.host.Load()
	r.host.Store(new(whole.Keep(func(d *probe.Device) bool { return d.ID == largeCard })))
	r.runUntilIdle()
	r.start()
	moved := whole.Keep(func(*probe.Device) bool { return true })
	moved.Device(largeCard).ID, moved.Device(smallCard).ID = "0000:03:00.0", largeCard
	r.host.Store(&moved)
	_ = r.agent.Reload(r.Report, 0)
	r.eventually("both are seen", func() bool { return len(r.status().Host.Devices) == 2 })
	ran := func(card string) int { return len(r.must(api.History{Card: card}).value.(api.Past).Runs) }
	if ran("1660") != 2 || ran("1650") != 0 {
		t.Errorf("the history is %v", r.must(api.History{}))
	}
}

func TestAnApplicationIsShownOnlyItsCardsOpenCLDriver(t *testing.T) {
	sharedtest.SkipOnWindows(t, "drivers are listed in the registry, and cannot be hidden")
	vendors, libraries := t.TempDir(), t.TempDir()
	t.Setenv("OCL_ICD_VENDORS", vendors)
	script := "#!/bin/sh\ncat \"$OCL_ICD_FILENAMES\" " + libraries + "/helper.so.1 && echo \"1\n$(basename $OCL_ICD_VENDORS)\" >boinc_finish_called\n"
	r := newRig(t, jobs(0, 1), testproject.Options{Apps: map[string]testproject.App{"fold": {Program: []byte(script)}}})
	host := r.host.Load().Keep(func(*probe.Device) bool { return true })
	for i := range host.Devices {
		d, name := &host.Devices[i], fmt.Sprint("driver", i)
		library := filepath.Join(libraries, name+".so")
		for path, content := range map[string]string{filepath.Join(vendors, name+".icd"): library, library: "", libraries + "/helper.so.1": ""} {
			if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		d.Sightings = []probe.Sighting{{Source: probe.OpenCL, Driver: name + ".icd", Vendor: d.Vendor, Index: new(0), PlatformNumber: i}}
	}
	r.host.Store(&host)
	r.runUntilIdle()
	run := r.must(api.History{}).value.(api.Past).Runs[0]
	if want := host.Device(run.Cards[0]).Sightings[0].Driver; run.Message != want {
		t.Errorf("it says %q, want %q", run.Message, want)
	}
}
