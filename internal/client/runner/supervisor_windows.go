package runner

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/windows"

	"github.com/fetchagent/fetchagent/internal/sys/procs"
)

// killed is the status of the processes that we end, which a debugger gives too.
const killed = 0x40010004

// interruptions are the statuses that come from a person, a log-off or a shutdown, and are not the task's fault.
var interruptions = map[windows.NTStatus]syscall.Signal{
	killed:                                syscall.SIGKILL,
	windows.STATUS_CONTROL_C_EXIT:         syscall.SIGINT,
	windows.STATUS_DLL_INIT_FAILED:        syscall.SIGHUP,
	windows.STATUS_DLL_INIT_FAILED_LOGOFF: syscall.SIGHUP,
}

var crashes = map[windows.NTStatus]string{
	windows.STATUS_ACCESS_VIOLATION:     "an access violation",
	windows.STATUS_ILLEGAL_INSTRUCTION:  "an instruction that this CPU lacks",
	windows.STATUS_STACK_OVERFLOW:       "a stack overflow",
	windows.STATUS_STACK_BUFFER_OVERRUN: "a check of its own that failed",
	windows.STATUS_HEAP_CORRUPTION:      "a damaged heap",
	windows.STATUS_DLL_NOT_FOUND:        "a DLL that is missing",
	windows.STATUS_ENTRYPOINT_NOT_FOUND: "a DLL that is too old",
	windows.STATUS_INVALID_IMAGE_FORMAT: "a DLL for another processor",
}

var priorityClasses = map[priority]uint32{
	highest: windows.HIGH_PRIORITY_CLASS, raised: windows.ABOVE_NORMAL_PRIORITY_CLASS,
	low: windows.BELOW_NORMAL_PRIORITY_CLASS, idle: windows.IDLE_PRIORITY_CLASS,
}

// supervise needs no process of its own: Windows ends a job when its last handle, which is ours, is closed.
func (w win32) supervise(dir string, o orders, exitFile, stderr *os.File) (*supervisor, error) {
	held, err := duplicate(exitFile, false)
	if err != nil {
		return nil, err
	}
	// Whatever goes wrong here leaves the exit file as it was, which means "run it again".
	report := func(seen exit) {
		text, _ := json.Marshal(seen)
		_, _ = held.WriteAt(fmt.Appendf(nil, "%-*s", exitFileBytes, text), 0)
	}
	job, err := w.spawn(dir, o, stderr)
	if err != nil {
		defer held.Close()
		var seen exit
		if !errors.As(err, &seen.StartError) || errors.As(err, new(*os.SyscallError)) {
			return nil, err
		}
		report(seen)
		s := &supervisor{kill: func() {}, members: func() []uint32 { return nil }, done: make(chan struct{})}
		close(s.done)
		return s, nil
	}
	s := &supervisor{pid: job.PID, kill: func() { job.Kill(killed) }, members: job.Members, done: make(chan struct{})}
	go func() {
		defer close(s.done)
		defer held.Close()
		defer job.Close()
		watch(job, dir, report)
	}()
	return s, nil
}

// watch waits for the application, ends what it leaves behind, and reports.
func watch(job *procs.Job, dir string, report func(exit)) {
	began := clock()
	seen := exit{Signal: syscall.SIGKILL}
	status, ended := job.Wait(time.Second)
	// Should we be killed, the run ends with us, and may have finished just before.
	for ; !ended; status, ended = job.Wait(10 * time.Second) {
		seen.ElapsedSeconds = since(began).Seconds()
		report(seen)
	}
	seen = exitOf(windows.NTStatus(status))
	seen.ElapsedSeconds, seen.DiskFull = since(began).Seconds(), diskFull(dir)
	for job.Kill(killed); len(job.Members()) > 0; job.Kill(killed) {
		time.Sleep(5 * time.Millisecond)
	}
	seen.CPUSeconds, seen.PeakMemory = job.CPUTime().Seconds(), job.PeakResidentBytes()
	report(seen)
}

func exitOf(status windows.NTStatus) exit {
	if signal, ok := interruptions[status]; ok {
		return exit{Signal: signal}
	}
	// Servers keep the status as a signed number.
	seen := exit{Code: int(int32(status))}
	if cause, ok := crashes[status]; ok {
		seen.Crash = fmt.Sprintf("Windows ended the application for %s (0x%08X)", cause, uint32(status))
	}
	return seen
}

func (w win32) spawn(dir string, o orders, stderr *os.File) (*procs.Job, error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, os.NewSyscallError("open", err)
	}
	defer null.Close()
	var standard [3]windows.Handle
	for i, f := range []*os.File{null, null, stderr} {
		inherited, err := duplicate(f, true)
		if err != nil {
			return nil, err
		}
		defer inherited.Close()
		standard[i] = windows.Handle(inherited.Fd())
	}
	// Names have no case here.
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return isOurOwn(strings.ToUpper(v)) })
	env = (&exec.Cmd{Env: append(env, o.Env...)}).Environ()
	dir = cmp.Or(w.spell(dir), dir)
	program, line := filepath.Join(dir, o.Args[0]), strings.TrimSpace(windows.EscapeArg(filepath.FromSlash(o.Args[0]))+" "+o.line)
	if kind := strings.ToLower(filepath.Ext(program)); kind == ".bat" || kind == ".cmd" {
		// The script is signed, and its arguments are not, so they must not become commands.
		if strings.ContainsAny(line, "&|<>^%!\r\n") {
			return nil, windows.ERROR_BAD_ARGUMENTS
		}
		program, line = filepath.Join(os.Getenv("SystemRoot"), "System32", "cmd.exe"), `cmd.exe /d /s /c "`+line+`"`
	}
	return procs.StartJob(procs.Command{
		Program: program, Line: line,
		Dir: dir, Env: env, Standard: standard,
		// A console of its own, which is never shown, is out of reach of Ctrl-C.
		Flags: windows.CREATE_NO_WINDOW | windows.CREATE_NEW_PROCESS_GROUP | priorityClasses[o.Priority],
	})
}

func duplicate(f *os.File, inheritable bool) (*os.File, error) {
	var h windows.Handle
	self := windows.CurrentProcess()
	if err := windows.DuplicateHandle(self, windows.Handle(f.Fd()), self, &h, 0, inheritable, windows.DUPLICATE_SAME_ACCESS); err != nil {
		return nil, os.NewSyscallError("DuplicateHandle", err)
	}
	return os.NewFile(uintptr(h), f.Name()), nil
}

func diskFull(dir string) bool {
	var free uint64
	return windows.GetDiskFreeSpaceEx(windows.StringToUTF16Ptr(dir), &free, nil, nil) == nil && free < leastFreeBytes
}
