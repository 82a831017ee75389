package service

import (
	"errors"
	"fmt"
	"os/exec"
	"syscall"
	"unicode/utf16"
	"unsafe"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/registry"
)

// A service has neither GPUs nor a view of the keyboard. What is listed under runKey starts in the user's
// own session, and needs no administrator. Task Manager notes under approvalKey that it has been switched off.
const (
	runKey      = `Software\Microsoft\Windows\CurrentVersion\Run`
	approvalKey = `Software\Microsoft\Windows\CurrentVersion\Explorer\StartupApproved\Run`
)

// AtLogOn returns the command that [SetAtLogOn] was given, or nil.
func AtLogOn() ([]string, error) {
	key, _, err := registry.CreateKey(registry.CURRENT_USER, runKey, registry.QUERY_VALUE)
	if err != nil {
		return nil, err
	}
	defer key.Close()
	line, _, err := key.GetStringValue(RunnerName)
	if err != nil {
		return nil, ignoreAbsence(err)
	}
	return windows.DecomposeCommandLine(line)
}

// SetAtLogOn has a command started whenever this user logs on; with nil, none.
func SetAtLogOn(command []string) error {
	const longest = 260
	line := windows.ComposeCommandLine(command)
	if n := len(utf16.Encode([]rune(line))); n > longest {
		return fmt.Errorf("at log-on Windows starts no command of over %d characters, and this has %d; use shorter paths: %s", longest, n, line)
	}
	if key, err := registry.OpenKey(registry.CURRENT_USER, approvalKey, registry.SET_VALUE); err == nil {
		_, _ = key.DeleteValue(RunnerName), key.Close() // mostly there is none
	}
	key, _, err := registry.CreateKey(registry.CURRENT_USER, runKey, registry.SET_VALUE)
	if err != nil {
		return err
	}
	defer key.Close()
	if command == nil {
		return ignoreAbsence(key.DeleteValue(RunnerName))
	}
	return key.SetStringValue(RunnerName, line)
}

func ignoreAbsence(err error) error {
	if errors.Is(err, registry.ErrNotExist) {
		return nil
	}
	return err
}

// Detach starts a program without a window, so that it outlives ours, and a job that our terminal has put us in.
func Detach(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NO_WINDOW | windows.CREATE_NEW_PROCESS_GROUP}
	var job windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	_ = windows.QueryInformationJobObject(0, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&job)), uint32(unsafe.Sizeof(job)), nil) // there may be none
	// To ask for it without the job's leave would fail the start.
	if job.BasicLimitInformation.LimitFlags&windows.JOB_OBJECT_LIMIT_BREAKAWAY_OK != 0 {
		cmd.SysProcAttr.CreationFlags |= windows.CREATE_BREAKAWAY_FROM_JOB
	}
	return cmd.Start()
}
