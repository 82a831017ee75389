package runner

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
	"github.com/fetchagent/fetchagent/internal/boinc/codesign"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// finish is how a shell script says that it is done.
const finish = "echo 0 >boinc_finish_called\n"

func scriptRig(tb testing.TB, script string) *rig { return newRig(tb, []byte("#!/bin/sh\n"+script)) }

func runs(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func TestEnds(t *testing.T) {
	for script, want := range map[string]End{
		finish:                      {Outcome: Finished},
		": >boinc_finish_called":    {Outcome: Finished},
		finish + "kill -KILL $$":    {Outcome: Finished},
		finish + "exit 3":           {Outcome: Failed, ExitStatus: 3},
		"echo oops >&2; exit 2":     {Outcome: Failed, ExitStatus: 2, Message: "oops"},
		"kill -USR1 $$":             {Outcome: Failed, ExitStatus: boinc.ExitSignal, Message: "signal 10"},
		"exit 0":                    {Outcome: Restart, Delay: restartDelay},
		"kill -TERM $$":             {Outcome: Restart, Delay: restartDelay},
		"kill -KILL $PPID; sleep 9": {Outcome: Restart, Delay: restartDelay},

		": >boinc_finish_called; kill -KILL $$":                     {Outcome: Restart, Delay: restartDelay},
		`printf '1000\nbad data\n\n' >boinc_finish_called`:          {Outcome: Failed, ExitStatus: 1000, Message: "bad data"},
		`printf '30\nno free VRAM\nnotice\n' >boinc_temporary_exit`: {Outcome: Postponed, Delay: 30 * time.Second, Message: "no free VRAM"},
		"echo 999999 >boinc_temporary_exit":                         {Outcome: Postponed, Delay: postponement},
	} {
		t.Run(script, func(t *testing.T) {
			r := scriptRig(t, "echo >>runs\n"+script)
			end := r.run(nil)
			if r.expect(end, want.Outcome, want.ExitStatus, want.Message); end.Delay != want.Delay {
				t.Errorf("the delay is %v", end.Delay)
			}
			r.restart()
			recovered, again := must(r.Recover(t.Context(), projectURL, &r.spec.Task)), r.run(nil)
			if runs := len(r.inSlot("runs")); want.Outcome.final() != (runs == 1) || want.Outcome.final() != (recovered != nil) {
				t.Fatalf("after a restart: %d runs, and recovered %+v", runs, recovered)
			}
			r.expect(again, want.Outcome, want.ExitStatus, want.Message)
			if recovered != nil && (*recovered != again || again.Times != end.Times) {
				t.Errorf("first %+v, then %+v and %+v", end, recovered, again)
			}
		})
	}
}

func TestAProgramThatCannotStartFails(t *testing.T) {
	r := newRig(t, []byte("MZ"))
	r.expect(r.run(nil), Failed, boinc.ExitCannotStart, "exec format error")
}

func TestAProgramThatIsNotFoundGetsOneMoreStart(t *testing.T) {
	r := newRig(t, []byte("#!/no/such/interpreter\n"))
	r.expect(r.run(nil), Restart, 0, "not found")
	r.expect(r.run(nil), Failed, boinc.ExitCannotStart, "no such file")
}

func TestEndlessExitsFail(t *testing.T) {
	r := scriptRig(t, "exit 0")
	r.run(nil)
	check(r.store.FindSlot(r.owner()).Save(recordFile, record{Exits: maxExits - 1}))
	r.expect(r.run(nil), Restart, 0, "")
	r.expect(r.run(nil), Failed, boinc.ExitTooManyExits, "101 times")
}

func TestStderrIsCutToWhatTheServerKeeps(t *testing.T) {
	r := scriptRig(t, `head -c 99999 /dev/zero | tr '\0' '\377' >&2; echo last words >&2;`+finish)
	if end := r.run(nil); len(end.Stderr) > maxStderrBytes || !strings.HasSuffix(end.Stderr, "last words\n") {
		t.Errorf("%d bytes, ending %q", len(end.Stderr), end.Stderr[max(len(end.Stderr)-20, 0):])
	}
}

// The second child leaves the session, and is orphaned at once.
const family = "sleep 99 & echo $$ $! >tmp; (setsid sleep 99 & echo $! >>tmp); mv tmp pids\n"

func TestTheTreeEndsWithItsTask(t *testing.T) {
	t.Run("finished", func(t *testing.T) {
		r := scriptRig(t, family+finish)
		if r.expect(r.run(nil), Finished, 0, ""); r.alive() != 0 {
			t.Errorf("%d processes live on", r.alive())
		}
	})
	t.Run("deaf to quit", func(t *testing.T) {
		r := scriptRig(t, family+"wait")
		r.Grace = 20 * time.Millisecond
		p := must(r.Start(t.Context(), r.spec))
		r.eventually(func() bool { return r.inSlot("pids") != "" && r.alive() == 3 })
		stopped, stop := context.WithCancel(t.Context())
		stop()
		if end := p.Wait(stopped, func(Event) {}); end.Outcome != Restart || end.Delay != 0 || r.alive() != 0 {
			t.Errorf("%+v, and %d processes live on", end, r.alive())
		}
	})
	t.Run("agent killed", func(t *testing.T) {
		r := scriptRig(t, family+"wait")
		r.killAgentWhen(func() bool { return r.inSlot("pids") != "" && r.alive() == 3 })
		if end := must(r.Recover(t.Context(), projectURL, &r.spec.Task)); end != nil || r.alive() != 0 {
			t.Errorf("%+v, and %d processes live on", end, r.alive())
		}
	})
}

func TestAResultSurvivesAKillJustAfterItsFinish(t *testing.T) {
	r := scriptRig(t, "echo 42 >out\n"+finish+"sleep 99")
	r.output(wire.FileRef{OpenName: "out", Copy: true}, wire.File{Name: "result"})
	r.killAgentWhen(func() bool { return r.inSlot(appipc.FinishFile) != "" })
	if end := must(r.Recover(t.Context(), projectURL, &r.spec.Task)); end == nil || end.Outcome != Finished || end.ElapsedSeconds <= 0 {
		t.Fatalf("recovered %+v", end)
	}
	if files := must(r.Collect(projectURL, &r.spec.Task)); files[0].MD5 != codesign.Sum([]byte("42\n")) {
		t.Errorf("collected %+v", files)
	}
}

func TestAKillAtAnyMomentLosesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		r := scriptRig(t, "echo >>runs; seq 20000 >out\n"+finish)
		r.output(wire.FileRef{OpenName: "out", Copy: true}, wire.File{Name: "result", GzipWhenDone: true})
		r.killAgentWhen(func() bool {
			if r.store.Usage() == r.project().Usage(".") {
				return false
			}
			time.Sleep(time.Duration(random.Int64N(int64(15 * time.Millisecond))))
			return true
		})
		must(r.Recover(t.Context(), projectURL, &r.spec.Task))
		finished, runs := r.inSlot(appipc.FinishFile) != "", r.inSlot("runs")
		r.expect(r.run(nil), Finished, 0, "")
		must(r.Collect(projectURL, &r.spec.Task))
		if lines := strings.Count(r.unpacked("result"), "\n"); lines != 20000 || finished != (runs == r.inSlot("runs")) {
			t.Errorf("%d lines after %d runs; it had finished: %v", lines, len(r.inSlot("runs")), finished)
		}
	}
}

func TestAnEarlyUploadIsAskedForUntilItIsDone(t *testing.T) {
	r := scriptRig(t, `[ -e once ] || { echo early >part; touch once boinc_ufr_part; exit; }
		until [ -e boinc_ufs_part ]; do sleep 0.01; done; cat boinc_ufs_part >&2;`+finish)
	r.output(wire.FileRef{OpenName: "part", Copy: true}, wire.File{Name: "task_part"})
	r.run(nil)
	r.restart()
	r.expect(r.run(func(p *Process, e Event) {
		if e.Kind != WantsUpload || e.File.Size != 6 {
			t.Errorf("got %+v", e)
		}
		check(p.UploadStatus(e.File.Name, 0))
	}), Finished, 0, "<status>0</status>")
}

func TestLimits(t *testing.T) {
	for status, limit := range map[int]func(*rig){
		boinc.ExitDiskLimit:       func(r *rig) { r.spec.Task.Workunit.DiskBound = 1e5 },
		boinc.ExitMemoryLimit:     func(r *rig) { r.spec.MemoryLimit = 1e5 },
		boinc.ExitAbortedByClient: func(r *rig) { r.lingering = 0 },
		boinc.ExitTimeLimit: func(r *rig) {
			r.spec.Task.Workunit.FLOPBound, r.spec.Task.Version.FLOPS = 200e9, 1e9
			check(must(r.store.Slot(r.owner())).Save(recordFile, record{Checkpoint: Progress{Times: Times{ElapsedSeconds: 199.9}}}))
		},
	} {
		r := scriptRig(t, "head -c 200000 /dev/zero >big\n"+finish+"sleep 99")
		r.Grace = 0
		limit(r)
		r.expect(r.run(nil), Failed, status, "")
	}
}

func TestPriority(t *testing.T) {
	ours := 20 - must(syscall.Getpriority(syscall.PRIO_PROCESS, 0))
	for gpus, nice := range []priority{idle, low} {
		r := scriptRig(t, "exec nice >&2")
		r.NormalPriority = false
		r.useGPUs(make([]Device, gpus)...)
		r.run(nil)
		if got := r.inSlot(appipc.StderrFile); !slices.Contains([]string{fmt.Sprintln(nice), fmt.Sprintln(max(ours, int(nice)))}, got) {
			t.Errorf("with %d GPUs the nice value is %q", gpus, got)
		}
	}
}

func TestAnOldApplicationGetsSystemVMemory(t *testing.T) {
	r := scriptRig(t, "cat /proc/sysvipc/shm >segments")
	r.spec.Task.Version.APIVersion = "5.10.0"
	r.run(nil)
	key := fmt.Sprint(must(appipc.ParseInitData(r.inSlot(appipc.InitDataFile))).MemoryKey, " ")
	if during, after := r.inSlot("segments"), string(must(os.ReadFile("/proc/sysvipc/shm"))); !strings.Contains(during, key) || strings.Contains(after, key) {
		t.Errorf("key %s; during the run:\n%safter it:\n%s", key, during, after)
	}
}

// The application sends no signal here, so only the writing itself can have been noticed.
func TestASettledRunsMessagesAreTakenAsTheyAreWritten(t *testing.T) {
	r := scriptRig(t, `sleep 1; for n in 1 2 3; do
echo $n >draft; mv draft trickle_up.xml; for _ in $(seq 500); do test -e trickle_up.xml && sleep 0.02; done; sleep 0.1
done; `+finish)
	taken := 0
	r.run(func(_ *Process, e Event) {
		if e.Kind == TrickledUp {
			taken++
		}
	})
	if taken != 3 {
		t.Errorf("%d of 3 were taken", taken)
	}
}
