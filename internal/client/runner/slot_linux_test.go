package runner

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// fetchAgain stands for [BadFiles], which has no status.
const fetchAgain = 1 << 20

func statusOf(err error) int {
	if errors.As(err, new(*BadFiles)) {
		return fetchAgain
	}
	if f, ok := errors.AsType[*Failure](err); ok {
		return f.ExitStatus
	}
	check(err)
	return 0
}

func (r *rig) unpacked(name string) string {
	return string(must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(must(r.project().ReadFile(name))))))))
}

func TestWhatTheApplicationFinds(t *testing.T) {
	r := scriptRig(t, `printf '[%s]' "$@" >args; printf %s "$LD_LIBRARY_PATH" >path; echo changed >>sub/table`)
	r.appFile(wire.FileRef{Name: "lib_1", OpenName: "lib", Copy: true}, []byte("signed"))
	r.input(wire.FileRef{Name: "in_1", OpenName: "in"}, "")
	r.input(wire.FileRef{Name: "table_1", OpenName: "sub/table", Copy: true}, "table ")
	r.input(wire.FileRef{Name: "impostor", OpenName: "lib", Copy: true}, "unsigned")
	r.output(wire.FileRef{OpenName: "out"}, wire.File{Name: "out_1"})
	r.useGPUs(Device{2, 0}, Device{3, 1})
	task := &r.spec.Task
	task.Workunit.CommandLine, task.Version.Cmdline, task.Version.APIVersion = `-a "b c" 'd "e"'`+"\n$f;", "--nthreads 2", "7.4.9"
	r.spec.Account = Account{Key: "secret", UserName: "A <b>", ProjectPreferences: "<colour>red</colour>"}
	r.spec.Host = Host{HostInfo: wire.HostInfo{CPUs: 8}, Coprocs: wire.Coprocs{NVIDIA: &wire.Coproc{Count: 4}}}
	t.Setenv("LD_LIBRARY_PATH", "")
	r.run(nil)
	r.run(nil)
	for name, want := range map[string]string{
		"args":      `[-a][b c][d "e"][$f;][--nthreads][2][--device][2][--device][3]`,
		"path":      "../../projects/127.0.0.1_p:.:../..",
		"in":        "<soft_link>../../projects/127.0.0.1_p/in_1</soft_link>\n",
		"out":       "<soft_link>../../projects/127.0.0.1_p/out_1</soft_link>\n",
		"sub/table": "table changed\nchanged\n",
		"lib":       "signed",
	} {
		if got := r.inSlot(name); got != want {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}
	d := must(appipc.ParseInitData(r.inSlot(appipc.InitDataFile)))
	if d.Account != r.spec.Account || !cmp.Equal(d.Host, r.spec.Host) || d.GPUType != "NVIDIA" || d.Device != 2 || d.OpenCLIndex != 0 ||
		d.Devices != "2 3" || d.ClientPID != os.Getpid() || d.ProjectDir != r.project().Path() || d.MemoryKey != appipc.MappedFile {
		t.Errorf("init_data.xml:\n%s", r.inSlot(appipc.InitDataFile))
	}
	if mode := must(r.store.FindSlot(r.owner()).Stat(appipc.InitDataFile)).Mode(); mode != store.FileMode {
		t.Errorf("the account key is in a file of mode %v", mode)
	}
	task.Version.APIVersion = "7.10.0"
	if r.run(nil); strings.Contains(r.inSlot("args"), "--device") {
		t.Error("a newer application was given --device")
	}
}

func TestWhatIsNotStarted(t *testing.T) {
	replaceApp := func(r *rig) {
		check(r.project().WriteFile("app", []byte("#!/bin/sh\ntouch ran also"), store.ExecutableMode))
	}
	for name, c := range map[string]struct {
		change func(*rig)
		status int
	}{
		"replaced":      {replaceApp, fetchAgain},
		"but anonymous": {func(r *rig) { replaceApp(r); r.spec.Anonymous, r.spec.Task.Files = true, nil }, 0},
		"not verified":  {func(r *rig) { r.spec.Task.Files = nil }, boinc.ExitBadSignature},
		"input gone":    {func(r *rig) { r.input(wire.FileRef{Name: "gone"}, ""); check(r.project().Remove("gone")) }, fetchAgain},
		"no card":       {func(r *rig) { r.useGPUs(Device{}); r.spec.Devices = nil }, boinc.ExitMissingGPU},
		"sporadic":      {func(r *rig) { r.spec.Task.App.Sporadic = true }, boinc.ExitCannotStart},
		"VirtualBox":    {func(r *rig) { r.spec.Task.Version.PlanClass = "vbox64_mt" }, boinc.ExitCannotStart},
		"Docker":        {func(r *rig) { r.spec.Task.Version.PlanClass = "docker" }, boinc.ExitCannotStart},
		"no program":    {func(r *rig) { r.spec.Task.Version.Files[0].MainProgram = false }, boinc.ExitCannotStart},
		"FPGA":          {func(r *rig) { r.spec.Task.Version.Coproc = &wire.CoprocUse{Type: "fpga", Count: 1} }, boinc.ExitCannotStart},
		"our name":      {func(r *rig) { r.input(wire.FileRef{Name: "x", OpenName: "./" + exitFile}, "") }, boinc.ExitCannotStart},
	} {
		r := scriptRig(t, "touch ran")
		c.change(r)
		p, err := r.Start(t.Context(), r.spec)
		if err == nil {
			p.Wait(t.Context(), func(Event) {})
		}
		if slot := r.store.FindSlot(r.owner()); statusOf(err) != c.status || (slot != nil && slot.Has("ran")) != (c.status == 0) {
			t.Errorf("%s: got %v, want status %d", name, err, c.status)
		}
	}
}

func TestCollectCanBeRepeatedFromAnyStep(t *testing.T) {
	key, _ := store.PartialNames("task_z")
	steps := []func(*store.Slot, *store.Project) error{
		func(s *store.Slot, p *store.Project) error { return s.Move("shared/z", p.Dir, "task_z") },
		func(s *store.Slot, p *store.Project) error { return p.Move("task_z", s.Dir, plainPrefix+key) },
		func(_ *store.Slot, p *store.Project) error {
			return p.Partial.WriteFile(key, []byte("half"), store.FileMode)
		},
	}
	for done := range len(steps) + 1 {
		r := scriptRig(t, "cd shared; cp in z; cp in real; ln -s real linked; cd ..;"+finish)
		r.spec.Task.Version.FilePrefix = "shared"
		r.input(wire.FileRef{Name: "task_in", OpenName: "in"}, "data")
		r.output(wire.FileRef{OpenName: "z"}, wire.File{Name: "task_z", GzipWhenDone: true})
		r.output(wire.FileRef{OpenName: "linked"}, wire.File{Name: "deep/task_l"})
		r.output(wire.FileRef{OpenName: "never", Optional: true}, wire.File{Name: "task_n", GzipWhenDone: true})
		r.expect(r.run(nil), Finished, 0, "")
		for _, step := range steps[:done] {
			check(step(r.store.FindSlot(r.owner()), r.project()))
		}
		first, second := must(r.Collect(projectURL, &r.spec.Task)), must(r.Collect(projectURL, &r.spec.Task))
		check(r.store.FreeSlot(r.owner()))
		unpacked := r.unpacked("task_z")
		if len(first) != 2 || !cmp.Equal(first, second) || unpacked != "data" || string(must(r.project().ReadFile("deep/task_l"))) != "data" {
			t.Errorf("after %d steps: %+v, then %+v, holding %q", done, first, second, unpacked)
		}
	}
}

func TestBadOutputs(t *testing.T) {
	for script, status := range map[string]int{
		"echo 1234 >out": 0, "echo 12345 >out": boinc.ExitFileTooBig, "true": boinc.ExitFileMissing, "mkfifo out": boinc.ExitFileMissing, "mkdir out": boinc.ExitFileMissing,
	} {
		r := scriptRig(t, script+"\n"+finish)
		r.output(wire.FileRef{OpenName: "out", Copy: true}, wire.File{Name: "result", MaxSize: 5})
		check(r.project().WriteFile("result", []byte("old"), store.FileMode))
		r.run(nil)
		if _, err := r.Collect(projectURL, &r.spec.Task); statusOf(err) != status {
			t.Errorf("%s: got %v, want status %d", script, err, status)
		}
	}
}
