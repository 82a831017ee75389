package runner

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fetchagent/fetchagent/internal/sys/confine"
	"github.com/fetchagent/fetchagent/internal/sys/procs"
)

const supervisorFlag = "--supervise-task"

// The descriptors that a supervisor inherits, beyond the standard three.
const exitFD, stderrFD, rulesetFD = 3, 4, 5

// A process that was started as a supervisor never reaches main. That spares
// each running task the memory of the packages that are set up after this one.
func init() {
	if len(os.Args) != 2 || os.Args[1] != supervisorFlag {
		return
	}
	if supervise() != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

// supervise sends the orders on the supervisor's standard input, whose end is the order to kill.
func (*linux) supervise(dir string, o orders, exit, stderr *os.File) (*supervisor, error) {
	cmd := &exec.Cmd{
		// This path is our own binary even after an upgrade has replaced the file.
		Path: "/proc/self/exe", Args: []string{"fetchagent", supervisorFlag},
		Dir: dir, Env: slices.DeleteFunc(os.Environ(), isOurOwn), ExtraFiles: []*os.File{exit, stderr},
		// A group of its own is out of reach of Ctrl-C. A session of its own
		// would get a full share of the CPU from the kernel's autogroups.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	if o.Confined = o.policy != nil; o.Confined {
		ruleset, err := o.policy.Ruleset()
		if err != nil {
			return nil, err
		}
		defer ruleset.Close()
		cmd.ExtraFiles = append(cmd.ExtraFiles, ruleset)
	}
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	news, err := cmd.StdoutPipe()
	if err != nil {
		return nil, errors.Join(err, lifeline.Close())
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s := &supervisor{pid: cmd.Process.Pid, kill: func() { lifeline.Close() }, done: make(chan struct{})}
	go func() {
		// Whatever goes wrong here leaves the exit file blank, which means "run it again".
		_ = json.NewEncoder(lifeline).Encode(o)
		// It names the application's process group, and then 0 when that is gone.
		group := 0
		for numbers := json.NewDecoder(news); numbers.Decode(&group) == nil && group != 0; {
			continue
		}
		if group != 0 {
			_ = unix.Kill(-group, unix.SIGKILL) // the supervisor itself was killed
		}
		close(s.done)
		_ = cmd.Wait()
	}()
	return s, nil
}

func supervise() error {
	// A signal meant for the agent must not leave the tree without its keeper.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGPIPE)
	_ = os.WriteFile("/proc/self/comm", []byte("task-supervisor"), 0) // for top, which would say "exe"
	unix.CloseOnExec(exitFD)
	unix.CloseOnExec(stderrFD)
	var o orders
	if err := json.NewDecoder(os.Stdin).Decode(&o); err != nil {
		return err
	}
	// Orphans now become our children, even those that have called setsid.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return err
	}
	var seen exit
	if pid, err := spawn(o); err == nil {
		fmt.Println(pid)
		seen = watch(pid)
	} else if !errors.As(err, &seen.StartError) {
		return err
	}
	if o.Segment != noSegment {
		removeSegment(o.Segment)
	}
	report, err := json.Marshal(seen)
	if err != nil {
		return err
	}
	_, err = unix.Pwrite(exitFD, report, 0)
	err = errors.Join(err, unix.Flock(exitFD, unix.LOCK_UN))
	fmt.Println(0)
	return err
}

// spawn starts the application from a thread of its own, which passes on its priority
// and confinement. The other threads keep theirs, and notice the end at once.
func spawn(o orders) (pid int, err error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return 0, err
	}
	defer null.Close()
	attr := &syscall.ProcAttr{
		Env:   (&exec.Cmd{Env: append(os.Environ(), o.Env...)}).Environ(),
		Files: []uintptr{null.Fd(), null.Fd(), stderrFD},
		Sys:   &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL},
	}
	started := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		// These fail where our priority is lower already, or a sandbox forbids them.
		if o.Priority != unchanged {
			_ = unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), int(o.Priority))
		}
		if o.Priority == idle {
			_ = unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_IDLE, Nice: int32(idle)}, 0)
		}
		if o.Confined {
			unix.CloseOnExec(rulesetFD)
			err = confine.Enter(rulesetFD)
		}
		if err == nil {
			pid, err = syscall.ForkExec(o.Args[0], o.Args, attr)
		}
		close(started)
		select {} // the end of this thread would be the application's Pdeathsig
	}()
	<-started
	return pid, err
}

// watch waits for the application, ends what it leaves behind, and reports.
func watch(pid int) exit {
	began := time.Now()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		// The main program goes first, so that a wrapper cannot see its child die and call that a failure.
		_ = unix.Kill(pid, unix.SIGKILL)
	}()
	var status unix.WaitStatus
	for {
		if ended, err := unix.Wait4(-1, &status, 0, nil); ended == pid || errors.Is(err, unix.ECHILD) {
			break
		}
	}
	seen := exit{Code: max(status.ExitStatus(), 0), Signal: max(status.Signal(), 0), DiskFull: diskFull()}
	seen.ElapsedSeconds = time.Since(began).Seconds()
	_ = unix.Kill(-pid, unix.SIGKILL)
	killOrphans()
	var usage unix.Rusage
	if unix.Getrusage(unix.RUSAGE_CHILDREN, &usage) == nil {
		seen.CPUSeconds = time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
		seen.PeakMemory = int64(usage.Maxrss) << 10 //nolint:unconvert // 32 bits on some machines
	}
	return seen
}

func diskFull() bool {
	var disk unix.Statfs_t
	return unix.Statfs(".", &disk) == nil && disk.Blocks > 0 && float64(disk.Bavail)*float64(disk.Bsize) < leastFreeBytes
}

// killOrphans kills our children until there are none. Those of each one that
// dies become ours in turn, and a child's number cannot pass to a stranger.
func killOrphans() {
	for {
		ended, err := unix.Wait4(-1, nil, unix.WNOHANG, nil)
		if errors.Is(err, unix.ECHILD) {
			return
		}
		if ended == 0 {
			for _, child := range procs.Own().Read()[os.Getpid()] {
				_ = unix.Kill(child.PID, unix.SIGKILL)
			}
			_, _ = unix.Wait4(-1, nil, 0, nil)
		}
	}
}
