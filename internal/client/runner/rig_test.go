//go:build linux || windows

package runner

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc/codesign"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/internal/sys/confine"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

const (
	projectURL = "http://127.0.0.1/p/"
	agentFlag  = "--be-an-agent"
)

func TestMain(m *testing.M) {
	demoapp.Main()
	if len(os.Args) == 4 && os.Args[1] == agentFlag {
		var spec Spec
		check(json.Unmarshal([]byte(os.Args[3]), &spec))
		r := rig{Runner: newRunner(os.Args[2]), spec: spec}
		r.run(nil)
		must(r.Collect(projectURL, &spec.Task))
		time.Sleep(time.Hour) // until the test kills it
	}
	check(os.Setenv("GORACE", "atexit_sleep_ms=0"))
	os.Exit(m.Run())
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

var background = context.Background()

// rig is a data directory with one downloaded task.
type rig struct {
	*Runner
	tb   testing.TB
	spec Spec
}

func newRunner(dir string) *Runner {
	r := New(must(store.Open(dir)))
	r.tick, r.NormalPriority = 10*time.Millisecond, true
	return r
}

func newRig(tb testing.TB, program []byte) *rig {
	r := &rig{Runner: newRunner(filepath.Join(tb.TempDir(), "Zoë 山田")), tb: tb}
	tb.Cleanup(func() { r.store.Close() })
	r.spec = Spec{Project: projectURL, Task: wire.Task{
		Result:   wire.Result{Name: "task_0"},
		Workunit: wire.Workunit{Name: "task"},
		Version:  wire.AppVersion{APIVersion: demoapp.APIVersion},
	}}
	if confine.Available() == nil {
		r.spec.Confine = &Confinement{}
	}
	name := "app"
	if bytes.Equal(program, must(demoapp.Launcher())) {
		name += demoapp.LauncherSuffix()
	} else if bytes.HasPrefix(program, []byte("MZ")) {
		name += ".exe"
	}
	r.appFile(wire.FileRef{Name: name, MainProgram: true}, program)
	return r
}

func demoRig(tb testing.TB, job demoapp.Job) *rig { return jobRig(tb, must(demoapp.Launcher()), job) }

func jobRig(tb testing.TB, program []byte, job demoapp.Job) *rig {
	r := newRig(tb, program)
	r.input(wire.FileRef{Name: "task_in", OpenName: demoapp.InputName}, string(job.Input()))
	r.output(wire.FileRef{OpenName: demoapp.OutputName}, wire.File{Name: "task_out"})
	return r
}

func (r *rig) project() *store.Project { return must(r.store.Project(projectURL)) }

func (r *rig) owner() store.Owner {
	return store.Owner{Project: projectURL, Task: r.spec.Task.Result.Name}
}

func (r *rig) appFile(ref wire.FileRef, content []byte) {
	t := &r.spec.Task
	check(r.project().WriteFile(ref.Name, content, store.ExecutableMode))
	t.Version.Files = append(t.Version.Files, ref)
	t.Files = append(t.Files, wire.File{Name: ref.Name, MD5: codesign.Sum(content), Executable: true})
}

func (r *rig) input(ref wire.FileRef, content string) {
	check(r.project().WriteFile(ref.Name, []byte(content), store.FileMode))
	r.spec.Task.Files = append(r.spec.Task.Files, wire.File{Name: ref.Name, MD5: codesign.Sum([]byte(content))})
	r.spec.Task.Workunit.Inputs = append(r.spec.Task.Workunit.Inputs, ref)
}

func (r *rig) output(ref wire.FileRef, f wire.File) {
	t := &r.spec.Task
	ref.Name = f.Name
	t.Result.Outputs, t.Files = append(t.Result.Outputs, ref), append(t.Files, f)
}

func (r *rig) useGPUs(devices ...Device) {
	r.spec.Task.Version.Coproc = &wire.CoprocUse{Type: "NVIDIA", Count: float64(len(devices))}
	r.spec.Devices = devices
}

// run runs the task once.
func (r *rig) run(handle func(*Process, Event)) End {
	p := must(r.Start(background, r.spec))
	return p.Wait(background, func(e Event) {
		if handle != nil && e.Kind != Measured { // which is no doing of the application
			handle(p, e)
		}
	})
}

// inSlot returns a file of the first slot, or "".
func (r *rig) inSlot(name string) string {
	content, _ := os.ReadFile(filepath.Join(r.store.Path(), "slots", "0", name))
	return string(content)
}

// restart forgets all that is not on the disk.
func (r *rig) restart() {
	dir := r.store.Path()
	check(r.store.Close())
	r.Runner = newRunner(dir)
}

// killAgentWhen runs the task under an agent in another process, and kills that outright.
func (r *rig) killAgentWhen(ready func() bool) {
	agent := exec.Command(os.Args[0], agentFlag, r.store.Path(), string(must(json.Marshal(r.spec))))
	check(agent.Start())
	defer func() {
		_ = agent.Process.Kill()
		_ = agent.Wait()
		r.restart()
	}()
	r.eventually(ready)
}

func (r *rig) eventually(condition func() bool) {
	r.tb.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.tb.Fatalf("waited in vain; stderr: %s", r.inSlot("stderr.txt"))
		}
	}
}

func (r *rig) expect(end End, outcome Outcome, status int, text string) {
	r.tb.Helper()
	if end.Outcome != outcome || end.ExitStatus != status || !strings.Contains(end.Message+end.Stderr, text) {
		r.tb.Errorf("got %+v, want outcome %d, status %d and %q", end, outcome, status, text)
	}
}

func (r *rig) expectOutput(job demoapp.Job) {
	r.tb.Helper()
	if files := must(r.Collect(projectURL, &r.spec.Task)); files[0].MD5 != codesign.Sum(must(demoapp.Output(job.Input()))) {
		r.tb.Errorf("collected %+v", files)
	}
}

// alive counts the processes, of those listed in the slot's file "pids", that still run.
func (r *rig) alive() (n int) {
	for pid := range strings.FieldsSeq(cmp.Or(r.inSlot("pids"), "none")) {
		if runs(must(strconv.Atoi(pid))) {
			n++
		}
	}
	return n
}
