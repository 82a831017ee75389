package demoapp

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/sys/inuse"
)

const (
	modeFlag       = "--demo-application"
	needFlag       = "gpu-ram"
	checkpointFile = "checkpoint"
	step           = 50 * time.Millisecond

	exitFailed  = 1
	exitAborted = 194 // as the BOINC API answers <abort/>
)

// Main becomes the application, and never returns, if this process was started
// by a [Launcher]. Call it first in main and in TestMain.
func Main() {
	if len(os.Args) < 2 || os.Args[1] != modeFlag {
		return
	}
	status, err := run(os.Args[2:])
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = exitFailed
	}
	os.Exit(status)
}

// app is one run in a slot, which is the working directory.
type app struct {
	init   *appipc.InitData
	memory appipc.Memory
	job    Job
	// The time worked stands in for CPU time.
	status appipc.Status
}

func run(args []string) (status int, err error) {
	flags := flag.NewFlagSet("demo application", flag.ContinueOnError)
	need := flags.Int64(needFlag, 0, "bytes of video memory needed")
	flags.Int("device", 0, "ignored, since init_data.xml names the device")
	flags.Int("nthreads", 1, "ignored")
	if err := flags.Parse(args); err != nil {
		return 0, err
	}
	a, err := attach()
	if err != nil {
		return 0, err
	}
	input, err := os.ReadFile(resolve(InputName))
	if err != nil {
		return 0, err
	}
	if a.job, err = parseJob(input); err != nil {
		return 0, err
	}
	if err := errors.Join(a.claimCard(*need), a.restore()); err != nil {
		return 0, err
	}
	switch order, err := a.work(); {
	case err != nil || order == appipc.Quit:
		return 0, err
	case order == appipc.Abort:
		return exitAborted, nil
	}
	return a.job.ExitStatus, finish(input, a.job.ExitStatus)
}

func attach() (*app, error) {
	text, err := os.ReadFile(appipc.InitDataFile)
	if err != nil {
		return nil, err
	}
	var a app
	if a.init, err = appipc.ParseInitData(string(text)); err != nil {
		return nil, err
	}
	a.memory, err = a.init.Attach()
	return &a, err
}

// resolve returns the path behind an open name, which is a link or the file itself.
func resolve(name string) string {
	content, _ := os.ReadFile(name)
	if path, ok := appipc.Target(content); ok {
		return path
	}
	return name
}

func (a *app) claimCard(need int64) error {
	if a.init.GPUType == "" {
		return nil
	}
	fmt.Fprintf(os.Stderr, "using %s device %d\n", a.init.GPUType, a.init.Device)
	if have, err := strconv.ParseInt(os.Getenv(cardVariable(a.init.GPUType, a.init.Device)), 10, 64); err == nil && have < need {
		return fmt.Errorf("out of memory: %d MB needed, and the card has %d MB", need>>20, have>>20)
	}
	return nil
}

// restore continues from the checkpoint, or else does what belongs to the first run.
func (a *app) restore() error {
	saved, _ := os.ReadFile(checkpointFile)
	if seconds, err := strconv.ParseFloat(string(saved), 64); err == nil {
		fmt.Fprintf(os.Stderr, "resuming at %.2f s\n", seconds)
		a.status.CPUSeconds, a.status.CheckpointCPUSeconds = seconds, seconds
		return nil
	}
	if !a.job.Trickle {
		return nil
	}
	err := replace(appipc.TrickleUpFile, "<variety>demo</variety>\n<job>"+boincxml.Escape(a.job.Name)+"</job>\n")
	appipc.FromApp.Send(a.memory, appipc.HaveTrickleUp)
	return err
}

// work passes the job's time, and returns the order that ended it early, if any.
func (a *app) work() (order string, err error) {
	s, suspended := &a.status, false
	for s.CPUSeconds < a.job.Seconds {
		began := time.Now()
		time.Sleep(min(step, time.Duration((a.job.Seconds-s.CPUSeconds)*float64(time.Second))+time.Microsecond))
		if !suspended {
			s.CPUSeconds += time.Since(began).Seconds()
		}
		if s.CPUSeconds < a.job.Seconds && s.CPUSeconds-s.CheckpointCPUSeconds >= a.init.CheckpointSeconds {
			if err := replace(checkpointFile, fmt.Sprint(s.CPUSeconds)); err != nil {
				return "", err
			}
			s.CheckpointCPUSeconds = s.CPUSeconds
		}
		s.FractionDone = min(s.CPUSeconds/a.job.Seconds, 1)
		appipc.Progress.Send(a.memory, string(boincxml.Encode("", s)))
		a.showTrickles()
		switch order, _ := appipc.Control.Receive(a.memory); order {
		case appipc.Suspend, appipc.Resume:
			suspended = order == appipc.Suspend
		case appipc.Quit, appipc.Abort:
			return order, nil
		case appipc.Resume + appipc.Quit, appipc.Resume + appipc.Abort:
			return strings.TrimPrefix(order, appipc.Resume), nil
		}
	}
	return "", nil
}

func (a *app) showTrickles() {
	if text, _ := appipc.ToApp.Receive(a.memory); !strings.Contains(text, appipc.HaveTrickleDown) {
		return
	}
	names, _ := filepath.Glob(appipc.TrickleDownPrefix + "*")
	for _, name := range names {
		if text, err := os.ReadFile(name); err == nil && os.Remove(name) == nil {
			fmt.Fprintf(os.Stderr, "trickle down: %s\n", text)
		}
	}
}

func finish(input []byte, status int) error {
	output, err := Output(input)
	if err == nil && status == 0 {
		err = os.WriteFile(resolve(OutputName), output, 0o600)
	}
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "finished with status %d\n", status)
	return replace(appipc.FinishFile, fmt.Sprintln(status))
}

// replace writes a file so that a kill never leaves half of it.
func replace(name, content string) error {
	if err := os.WriteFile("draft", []byte(content), 0o600); err != nil {
		return err
	}
	return inuse.Wait(func() error { return os.Rename("draft", name) })
}
