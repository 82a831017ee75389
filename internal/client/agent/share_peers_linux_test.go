//go:build peers

package agent

import (
	"slices"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/testkit/peertest"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// The tasks mostly wait, so three do much more than one however busy the machine is. The test
// waits for the tuner to see that, which other programs' load can delay but not prevent.
func TestPeerTunerAmongRealKernels(t *testing.T) {
	source := jobs(0, 2000)
	source.Config.DailyQuota, source.Config.Limits = 2000, selection.Limits{}
	source.Versions, source.Classes[0].MinGPURAMMB = slices.DeleteFunc(source.Versions, func(v selection.Version) bool { return v.PlanClass == "cuda_2gb" }), 1 // so nothing tells that a fourth will not fit
	source.Jobs[1].FLOP, source.Jobs[1].FLOPBound = 1e13, 1e18
	program, output := peertest.BuildContender(t)
	r := newRig(t, source, testproject.Options{Apps: map[string]testproject.App{"fold": {
		Program: program, Output: func([]byte) ([]byte, error) { return output, nil },
	}}})
	r.host.Store(new(r.host.Load().Keep(func(d *probe.Device) bool { return d.ID == largeCard })))
	r.write("global_prefs_override.xml", `<global_preferences><run_on_batteries/><run_gpu_if_user_active/>
		<suspend_cpu_usage>0</suspend_cpu_usage><work_buf_min_days>0</work_buf_min_days><work_buf_additional_days>0</work_buf_additional_days></global_preferences>`)
	r.write("cc_config.xml", "<cc_config><options><report_results_immediately>1</report_results_immediately></options></cc_config>")
	r.must(api.Work{Resource: wire.CPU})
	r.must(api.Share{Card: "all", Auto: true})
	stop := r.start()

	var found api.Sharing
	for deadline := time.Now().Add(8 * time.Minute); ; time.Sleep(200 * time.Millisecond) {
		found = r.status().Devices[0].Sharing
		if all := found.Tuning; len(all) > 0 && all[0].Best == 3 && *all[0].Gain > 1.5 && all[0].Bound != nil && *all[0].Bound == "failure" {
			break
		} else if time.Now().After(deadline) {
			t.Fatal(found.Words())
		}
	}
	t.Log(found.Words())

	var failed []string
	for _, run := range r.must(api.History{Last: 2000}).value.(api.Past).Runs {
		if run.Outcome == api.RunFailed {
			failed = append(failed, run.Task)
		}
	}
	if len(failed) != 1 {
		t.Fatalf("these runs failed: %v", failed)
	}
	r.eventually("the task that failed is done", func() bool {
		return slices.ContainsFunc(r.project.Tasks(), func(task testproject.Task) bool { return task.Name == failed[0] && task.State == selection.Valid })
	})
	stop()
	if ended := len(r.project.Tasks()) - r.project.Count(selection.Sent); ended != r.project.Count(selection.Valid) {
		t.Errorf("%d of %d results are valid", r.project.Count(selection.Valid), ended)
	}
	if kept := r.status().Devices[0].Sharing.Tuning; len(kept) != 1 || len(kept[0].Trials) < 3 {
		t.Errorf("this was stored: %+v", kept)
	}
}
