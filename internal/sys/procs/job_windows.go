package procs

import (
	"errors"
	"os"
	"strings"
	"sync"
	"time"
	"unicode/utf16"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Command is a program for [StartJob].
type Command struct {
	// Line is its whole command line, which it splits for itself.
	Program, Line, Dir string
	Env                []string
	// Standard must be inheritable. It inherits nothing else.
	Standard [3]windows.Handle
	Flags    uint32
}

// Job is a program and all that it starts. None of them outlives [Job.Close], or this process.
type Job struct {
	PID int

	mu        sync.RWMutex   // against Close, after which a handle may be another's
	job, main windows.Handle // 0 once closed
}

// StartJob returns a bare [windows.Errno] if it is the program that cannot be started.
func StartJob(c Command) (_ *Job, err error) {
	j := new(Job)
	if j.job, err = windows.CreateJobObject(nil, nil); err != nil {
		return nil, os.NewSyscallError("CreateJobObject", err)
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	// A crash is to end the program, and not to open a dialogue that nobody answers.
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | windows.JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION
	if _, err = windows.SetInformationJobObject(j.job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		err = os.NewSyscallError("SetInformationJobObject", err)
	} else if err = j.start(&c); err == nil {
		return j, nil
	}
	_ = windows.CloseHandle(j.job)
	return nil, err
}

// start has the process born in the job, so that there is no moment in which our end would leave it behind.
func (j *Job) start(c *Command) error {
	const jobList, noHourglass = 0x2000D, 0x80 // PROC_THREAD_ATTRIBUTE_JOB_LIST, STARTF_FORCEOFFFEEDBACK
	attributes, err := windows.NewProcThreadAttributeList(2)
	if err == nil {
		defer attributes.Delete()
		err = errors.Join(
			attributes.Update(jobList, unsafe.Pointer(&j.job), unsafe.Sizeof(j.job)),
			attributes.Update(windows.PROC_THREAD_ATTRIBUTE_HANDLE_LIST, unsafe.Pointer(&c.Standard), unsafe.Sizeof(c.Standard)))
	}
	if err != nil {
		return os.NewSyscallError("UpdateProcThreadAttribute", err)
	}
	startup := windows.StartupInfoEx{ProcThreadAttributeList: attributes.List(), StartupInfo: windows.StartupInfo{
		Cb: uint32(unsafe.Sizeof(windows.StartupInfoEx{})), Flags: windows.STARTF_USESTDHANDLES | noHourglass,
		StdInput: c.Standard[0], StdOutput: c.Standard[1], StdErr: c.Standard[2],
	}}
	wide := func(text string) *uint16 { return &utf16.Encode([]rune(text + "\x00"))[0] }
	var started windows.ProcessInformation
	if err := windows.CreateProcess(wide(c.Program), wide(c.Line), nil, nil, true,
		c.Flags|windows.CREATE_UNICODE_ENVIRONMENT|windows.EXTENDED_STARTUPINFO_PRESENT,
		wide(strings.Join(c.Env, "\x00")+"\x00"), wide(c.Dir), &startup.StartupInfo, &started); err != nil {
		return err
	}
	_ = windows.CloseHandle(started.Thread)
	j.PID, j.main = int(started.ProcessId), started.Process
	return nil
}

// Wait gives the main program some time to end.
func (j *Job) Wait(limit time.Duration) (status uint32, ended bool) {
	j.mu.RLock()
	defer j.mu.RUnlock()
	if event, _ := windows.WaitForSingleObject(j.main, uint32(limit.Milliseconds())); event == uint32(windows.WAIT_TIMEOUT) {
		return 0, false
	}
	_ = windows.GetExitCodeProcess(j.main, &status) // the handle has every right
	return status, true
}

// Kill begins to end all the processes. The main program goes first, so that
// a wrapper cannot see its child die and call that a failure.
func (j *Job) Kill(status uint32) {
	j.mu.RLock()
	defer j.mu.RUnlock()
	_, _ = windows.TerminateProcess(j.main, status), windows.TerminateJobObject(j.job, status) // they may have ended
}

// Members returns the processes that have not ended; of very many, some.
func (j *Job) Members() (pids []uint32) {
	var list struct {
		assigned, listed uint32
		pids             [1024]uintptr
	}
	query(j, windows.JobObjectBasicProcessIdList, &list)
	for _, pid := range list.pids[:list.listed] {
		pids = append(pids, uint32(pid))
	}
	return pids
}

// CPUTime counts the processes that have ended too.
func (j *Job) CPUTime() time.Duration {
	var account struct {
		user, kernel int64
		_            [2]int64
		_            [4]uint32
	}
	query(j, windows.JobObjectBasicAccountingInformation, &account)
	return time.Duration(account.user+account.kernel) * tick
}

// tick is Windows' unit of time.
const tick = 100 * time.Nanosecond

// query leaves what cannot be told as zero.
func query[T any](j *Job, class int32, into *T) {
	j.mu.RLock()
	defer j.mu.RUnlock()
	if j.job != 0 { // which would stand for the job that we are in ourselves
		_ = windows.QueryInformationJobObject(j.job, class, uintptr(unsafe.Pointer(into)), uint32(unsafe.Sizeof(*into)), nil)
	}
}

// PeakResidentBytes is the main program's.
func (j *Job) PeakResidentBytes() int64 {
	j.mu.RLock()
	defer j.mu.RUnlock()
	return int64(countersOf(j.main).peakResident)
}

// Close ends what is left.
func (j *Job) Close() {
	j.mu.Lock()
	defer j.mu.Unlock()
	_, _ = windows.CloseHandle(j.job), windows.CloseHandle(j.main)
	j.job, j.main = 0, 0
}

// ResidentBytes returns a process's working set, or 0 if it has ended.
func ResidentBytes(pid uint32) int64 {
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, pid)
	if err != nil {
		return 0
	}
	defer func() { _ = windows.CloseHandle(process) }()
	return int64(countersOf(process).resident)
}

// counters is VM_COUNTERS.
type counters struct {
	_                      [2]uintptr
	_                      uint32
	peakResident, resident uintptr
	_                      [6]uintptr
}

func countersOf(process windows.Handle) (c counters) {
	_ = windows.NtQueryInformationProcess(process, windows.ProcessVmCounters, unsafe.Pointer(&c), uint32(unsafe.Sizeof(c)), nil)
	return c
}
