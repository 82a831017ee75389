//go:build peers

package runner

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
	"github.com/fetchagent/fetchagent/internal/testkit/peertest"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func TestPeerApplication(t *testing.T) {
	program := peertest.BuildApp(t)
	for name, test := range map[string]func(*testing.T, []byte){
		"checkpoints, is suspended, and resumes after a kill": peerLifeCycle,
		"trickles and uploads early":                          peerMessages,
		"postpones, quits and aborts over System V memory":    peerEnds,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, program)
		})
	}
}

func peerLifeCycle(t *testing.T, program []byte) {
	job := demoapp.Job{Name: "real", Seconds: 12}
	r := jobRig(t, program, job)
	r.spec.CheckpointPeriod = time.Second

	p := must(r.Start(t.Context(), r.spec))
	checkpointed, ended := make(chan Progress, 99), make(chan End)
	go func() {
		ended <- p.Wait(t.Context(), func(e Event) {
			if e.Kind == Checkpointed {
				checkpointed <- e.Progress
			}
		})
	}()
	r.eventually(func() bool { return len(checkpointed) > 0 })
	p.Suspend()
	time.Sleep(1500 * time.Millisecond)
	step := r.inSlot("checkpoint")
	if time.Sleep(3 * time.Second); r.inSlot("checkpoint") != step {
		t.Errorf("it went from step %s to %s while suspended", step, r.inSlot("checkpoint"))
	}
	p.Resume()
	r.eventually(func() bool { return r.inSlot("checkpoint") != step })
	p.Quit()
	first := <-ended
	if r.expect(first, Restart, 0, ""); first.CPUSeconds <= 0 || first.FractionDone <= 0 {
		t.Errorf("the first run: %+v", first)
	}

	r.killAgentWhen(func() bool {
		var rec record
		return json.Unmarshal([]byte(r.inSlot(recordFile)), &rec) == nil && rec.Checkpoint.FractionDone > first.FractionDone
	})
	last := r.run(nil)
	if r.expect(last, Finished, 0, "called boinc_finish(0)"); strings.Count(last.Stderr, "resuming at step") != 2 || last.CPUSeconds <= first.CPUSeconds {
		t.Errorf("the last run: %+v", last)
	}
	r.expectOutput(job)
}

func peerMessages(t *testing.T, program []byte) {
	job := demoapp.Job{Trickle: true}
	r := jobRig(t, program, job)
	r.output(wire.FileRef{OpenName: "part"}, wire.File{Name: "task_part"})
	r.useGPUs(Device{3, 1}, Device{4, 2})
	r.spec.Task.Workunit.CommandLine = "--early --answer"
	r.spec.Account = Account{UserName: "A & B", ProjectPreferences: "<colour>red</colour>"}
	r.spec.Host = Host{HostInfo: wire.HostInfo{CPUs: 8}, Coprocs: wire.Coprocs{NVIDIA: &wire.Coproc{Count: 5}}}
	r.spec.Preferences = appipc.NewPreferences(appconfig.DefaultPreferences())
	end := r.run(func(p *Process, e Event) {
		switch e.Kind {
		case TrickledUp:
			check(r.TrickleDown(projectURL, e.Trickle))
		case WantsUpload:
			check(p.UploadStatus(e.File.Name, 0))
		}
	})
	for _, text := range []string{
		"user A & B, device NVIDIA 3, OpenCL 1, 8 CPUs, 5 cards", "<colour>red</colour>", "uploaded early", "trickle down: <variety>demo</variety>",
	} {
		r.expect(end, Finished, 0, text)
	}
	r.expectOutput(job)
}

func peerEnds(t *testing.T, program []byte) {
	r := jobRig(t, program, demoapp.Job{Seconds: 99})
	r.spec.Task.Version.APIVersion, r.spec.Task.Workunit.CommandLine = "", "--postpone"
	end := r.run(nil)
	if r.expect(end, Postponed, 0, "not now"); end.Delay != 7*time.Second {
		t.Errorf("the delay is %v", end.Delay)
	}
	r.expect(r.run(func(p *Process, _ Event) { p.Quit() }), Restart, 0, "")
	began := time.Now()
	r.expect(r.run(func(p *Process, _ Event) {
		p.Suspend()
		time.Sleep(time.Second)
		p.Quit()
	}), Restart, 0, "")
	if time.Since(began) >= r.Grace {
		t.Error("suspended, it did not quit and was killed")
	}
	r.expect(r.run(func(p *Process, _ Event) { p.Abort(boinc.ExitAbortedByUser, "enough") }), Failed, boinc.ExitAbortedByUser, "enough")
	var seen exit
	if check(json.Unmarshal([]byte(r.inSlot(exitFile)), &seen)); seen.Code != boinc.ExitAbortedByClient || r.inSlot(appipc.MemoryFile) != "" {
		t.Errorf("it was killed rather than told, or had a mapped file: %+v", seen)
	}
}
