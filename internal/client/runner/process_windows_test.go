package runner

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/windows"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
	"github.com/fetchagent/fetchagent/internal/boinc/codesign"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

const actFlag = "--act"

// As an application, this binary does what its arguments say.
func init() {
	if len(os.Args) < 2 || os.Args[1] != actFlag {
		return
	}
	write := func(name string, content any) {
		check(os.WriteFile("draft", fmt.Append(nil, content), 0o600))
		check(os.Rename("draft", name))
	}
	for _, step := range os.Args[2:] {
		switch verb, object, _ := strings.Cut(step, "="); verb {
		case "finish":
			write(appipc.FinishFile, "0\n")
		case "exit":
			windows.ExitProcess(uint32(must(strconv.ParseUint(object, 0, 32))))
		case "wait":
			time.Sleep(time.Hour)
		case "await":
			for _, err := os.Stat(object); err != nil; _, err = os.Stat(object) {
				time.Sleep(10 * time.Millisecond)
			}
		case "write":
			write(object, "42\n")
		case "tell":
			write("line", windows.UTF16PtrToString(windows.GetCommandLine()))
			write("key", os.Getenv("FETCHAGENT_KEY"))
			write("class", must(windows.GetPriorityClass(windows.CurrentProcess())))
		case "child":
			child := exec.Command(must(os.Executable()), actFlag, "wait")
			check(child.Start())
			fmt.Print(child.Process.Pid)
		case "family": // the second child is orphaned at once
			child := exec.Command(must(os.Executable()), actFlag, "wait")
			check(child.Start())
			write("pids", fmt.Sprintln(os.Getpid(), child.Process.Pid, string(must(exec.Command(child.Path, actFlag, "child").Output()))))
		}
	}
	os.Exit(0)
}

func actRig(tb testing.TB, steps string) *rig {
	r := newRig(tb, must(os.ReadFile(must(os.Executable()))))
	r.spec.Task.Workunit.CommandLine = actFlag + " " + steps
	return r
}

func runs(pid int) bool {
	process, err := windows.OpenProcess(windows.SYNCHRONIZE, false, uint32(pid))
	if err != nil {
		return false
	}
	defer func() { check(windows.CloseHandle(process)) }()
	return must(windows.WaitForSingleObject(process, 0)) != windows.WAIT_OBJECT_0
}

func TestEnds(t *testing.T) {
	for steps, want := range map[string]End{
		"finish":                 {Outcome: Finished},
		"finish exit=0x40010004": {Outcome: Finished},
		"exit=2":                 {Outcome: Failed, ExitStatus: 2},
		"exit=1000":              {Outcome: Failed, ExitStatus: 1000},
		"exit=0xC0000005":        {Outcome: Failed, ExitStatus: -1073741819, Message: "access violation (0xC0000005)"},
		"exit=0xC0000135":        {Outcome: Failed, ExitStatus: -1073741515, Message: "DLL that is missing"},
		"exit=0":                 {Outcome: Restart},
		"exit=0xC000013A":        {Outcome: Restart, Message: "from outside"},
		"exit=0x40010004":        {Outcome: Restart, Message: "from outside"},
		"exit=0xC0000142":        {Outcome: Restart, Message: "from outside"},
		"exit=0xC000026B":        {Outcome: Restart, Message: "from outside"},

		"write=" + appipc.TemporaryExitFile: {Outcome: Postponed},
	} {
		r := actRig(t, steps)
		end := r.run(nil)
		r.expect(end, want.Outcome, want.ExitStatus, want.Message)
		r.restart()
		if recovered := must(r.Recover(t.Context(), projectURL, &r.spec.Task)); want.Outcome.final() != (recovered != nil) || recovered != nil && (recovered.ExitStatus != end.ExitStatus || recovered.Times != end.Times) {
			t.Errorf("%s: first %+v, and after a restart %+v", steps, end, recovered)
		}
	}
}

func TestAProgramThatCannotStartFails(t *testing.T) {
	r := newRig(t, []byte("\x7fELF"))
	r.expect(r.run(nil), Failed, boinc.ExitCannotStart, "cannot be started")
}

func TestAScriptsArgumentsAreNoCommands(t *testing.T) {
	r := demoRig(t, demoapp.Job{})
	r.spec.Task.Workunit.CommandLine = "& echo >unsigned"
	if r.expect(r.run(nil), Failed, boinc.ExitCannotStart, ""); r.inSlot("unsigned") != "" {
		t.Error("it was obeyed")
	}
}

func TestAProgramThatAScannerHoldsIsTriedAgain(t *testing.T) {
	r := actRig(t, "finish")
	scanner := must(r.project().OpenFile("app.exe", os.O_RDWR, 0))
	if end := r.run(nil); end.Outcome != Restart || end.HostFault == nil {
		t.Errorf("got %+v", end)
	}
	check(scanner.Close())
	r.expect(r.run(nil), Finished, 0, "")
}

func TestFilesThatAScannerHoldsAreWaitedFor(t *testing.T) {
	r := actRig(t, "write=out finish")
	r.output(wire.FileRef{OpenName: "out", Copy: true}, wire.File{Name: "result"})
	r.run(nil)
	slot := r.store.FindSlot(r.owner()).Path()
	scan := func(name string) {
		scanner := must(os.Open(filepath.Join(slot, name)))
		time.AfterFunc(100*time.Millisecond, func() { scanner.Close() })
	}
	scan("out")
	must(r.Collect(projectURL, &r.spec.Task))
	scan(appipc.InitDataFile)
	check(r.store.FreeSlot(r.owner()))
}

func TestTheJobEndsWithItsTask(t *testing.T) {
	t.Run("finished", func(t *testing.T) {
		r := actRig(t, "family finish")
		if r.expect(r.run(nil), Finished, 0, ""); r.alive() != 0 {
			t.Errorf("%d processes live on", r.alive())
		}
	})
	t.Run("deaf to quit", func(t *testing.T) {
		r := actRig(t, "family wait")
		r.Grace = 20 * time.Millisecond
		p := must(r.Start(t.Context(), r.spec))
		r.eventually(func() bool { return r.inSlot("pids") != "" && r.alive() == 3 })
		if _, err := Carry(p.slot.Path(), &r.spec.Task); err == nil {
			t.Error("a slot was carried off under its run")
		}
		stopped, stop := context.WithCancel(t.Context())
		stop()
		if end := p.Wait(stopped, func(Event) {}); end.Outcome != Restart || end.Delay != 0 || r.alive() != 0 {
			t.Errorf("%+v, and %d processes live on", end, r.alive())
		}
	})
	t.Run("agent killed", func(t *testing.T) {
		r := actRig(t, "family wait")
		r.killAgentWhen(func() bool { return r.inSlot("pids") != "" && r.alive() == 3 })
		r.eventually(func() bool { return r.alive() == 0 })
		if end := must(r.Recover(t.Context(), projectURL, &r.spec.Task)); end != nil {
			t.Errorf("recovered %+v", end)
		}
	})
}

func TestAResultSurvivesAKillJustAfterItsFinish(t *testing.T) {
	r := actRig(t, "write=out finish wait")
	r.output(wire.FileRef{OpenName: "out", Copy: true}, wire.File{Name: "result"})
	r.killAgentWhen(func() bool { return r.inSlot(appipc.FinishFile) != "" && strings.TrimSpace(r.inSlot(exitFile)) != "" })
	if end := must(r.Recover(t.Context(), projectURL, &r.spec.Task)); end == nil || end.Outcome != Finished || end.ElapsedSeconds <= 0 {
		t.Fatalf("recovered %+v", end)
	}
	if files := must(r.Collect(projectURL, &r.spec.Task)); files[0].MD5 != codesign.Sum([]byte("42\n")) {
		t.Errorf("collected %+v", files)
	}
}

func TestAnOutputIsCompressedAndSentEarly(t *testing.T) {
	r := actRig(t, "write=part write=boinc_ufr_part")
	r.output(wire.FileRef{OpenName: "part", Copy: true}, wire.File{Name: "task_part", GzipWhenDone: true})
	r.run(nil)
	r.spec.Task.Workunit.CommandLine = actFlag + " await=boinc_ufs_part finish"
	r.expect(r.run(func(p *Process, e Event) { check(p.UploadStatus(e.File.Name, 0)) }), Finished, 0, "")
	if files := must(r.Collect(projectURL, &r.spec.Task)); files[0].Size <= 3 || r.project().Has("task_part") {
		t.Errorf("collected %+v", files)
	}
}

func TestTheMemoryLimit(t *testing.T) {
	r := actRig(t, "wait")
	r.Grace, r.spec.MemoryLimit = 0, 1e5
	r.expect(r.run(nil), Failed, boinc.ExitMemoryLimit, "")
}

func TestWhatTheApplicationFinds(t *testing.T) {
	const line = `tell "b c" 'd' C:\e\ "f\"g" %PATH% é`
	t.Setenv("fetchagent_key", "secret")
	r := actRig(t, line)
	r.input(wire.FileRef{Name: "in_1", OpenName: "in"}, "")
	r.useGPUs(Device{2, 0})
	r.spec.Task.Version.APIVersion = "7.4.9"
	r.run(nil)
	for name, want := range map[string]string{
		"line": `..\..\projects\127.0.0.1_p\app.exe --act ` + line + "  --device 2",
		"in":   "<soft_link>../../projects/127.0.0.1_p/in_1</soft_link>\n",
		"key":  "",
	} {
		if got := r.inSlot(name); got != want {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}
	slot := r.store.FindSlot(r.owner()).Path()
	sharedtest.OwnerOnly(t, filepath.Dir(slot))
	sharedtest.OwnerOnly(t, r.project().Path())
	d := must(appipc.ParseInitData(r.inSlot(appipc.InitDataFile)))
	t.Chdir(slot)
	for told, meant := range map[string]string{d.ProjectDir: r.project().Path(), d.DataDir: r.store.Path()} {
		if strconv.Quote(told) != strconv.QuoteToASCII(told) || !os.SameFile(must(os.Stat(told)), must(os.Stat(meant))) {
			t.Errorf("%s is spelt %s", meant, told)
		}
	}
}

func TestPriority(t *testing.T) {
	if sharedtest.UnderWine() {
		t.Skip("Wine gives a new process no priority class")
	}
	for gpus, class := range []int{windows.IDLE_PRIORITY_CLASS, windows.BELOW_NORMAL_PRIORITY_CLASS} {
		r := actRig(t, "tell")
		r.NormalPriority = false
		r.useGPUs(make([]Device, gpus)...)
		if r.run(nil); r.inSlot("class") != strconv.Itoa(class) {
			t.Errorf("with %d GPUs the class is %s", gpus, r.inSlot("class"))
		}
	}
}
