package cli

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/internal/lab/emulate"
	"github.com/fetchagent/fetchagent/probe"
)

type emulateFlags struct {
	host        string
	crash, hang []string
	faults      emulate.Faults
}

func newEmulate() *cobra.Command {
	var f emulateFlags
	cmd := &cobra.Command{
		Use:   "emulate --host FILE -- COMMAND [ARG...]",
		Short: "Run any program on another host's GPUs, as drivers would describe them",
		Long: `Emulate runs a program with stand-in CUDA, NVML, OpenCL and CAL libraries that
describe a host's cards, and ends with that program's exit status. The libraries
answer queries and compute nothing. It needs Linux and, unless fetchagent came from
a package, a C compiler (cc, or $CC).

A stock client run this way tells its projects of cards that it does not have. Give
it a data directory of its own, attached to test projects only.`,
		Example: `  fetchagent emulate --host gtx1660s-gtx1650 -- clinfo -l
  fetchagent emulate --host coproc_info.xml -- boinc --detect_gpus --dir /tmp/scratch
  fetchagent emulate --host demo --crash opencl --hang nvml -- fetchagent probe`,
		Args: cobra.MinimumNArgs(1),
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&f.host, "host", "", "the host to emulate: a `FILE` that describes it, or a built-in one by name")
	flags.StringSliceVar(&f.crash, "crash", nil, "make `DRIVER` crash as it starts: cuda, nvml, opencl or cal")
	flags.StringSliceVar(&f.hang, "hang", nil, "make `DRIVER` hang as it starts")
	flags.DurationVar(&f.faults.Delay, "delay", 0, "make each driver take this long to start")
	flags.StringSliceVar(&f.faults.Omit, "omit", nil, "leave `FUNCTION` out of the libraries, as an old driver does")
	_ = cmd.MarkFlagRequired("host")
	completeHosts(cmd)
	return cmd
}

func emulatedDrivers(names []string) (drivers []probe.Source, err error) {
	for _, name := range names {
		if drivers = append(drivers, probe.Source(name)); !slices.Contains(emulate.Drivers(), probe.Source(name)) {
			return nil, usagef("%q is not a driver: use cuda, nvml, opencl or cal", name)
		}
	}
	return drivers, nil
}

func (f *emulateFlags) run(cmd *cobra.Command, args []string) (err error) {
	if f.faults.Crash, err = emulatedDrivers(f.crash); err != nil {
		return err
	}
	if f.faults.Hang, err = emulatedDrivers(f.hang); err != nil {
		return err
	}
	if f.host == "" {
		return usagef("--host needs a file or a name")
	}
	if f.faults.Delay < 0 {
		return usagef("--delay cannot be negative")
	}
	host, err := new(hostFlags{replay: f.host}).describe(cmd.Context())
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "fetchagent-emulate-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	env, err := emulate.Install(dir, host, f.faults)
	if err != nil {
		return err
	}
	// The program may drop its privileges before it loads them.
	if err := os.Chmod(dir, 0o755); err != nil {
		return err
	}
	program := exec.CommandContext(cmd.Context(), args[0], args[1:]...)
	program.Env = append(os.Environ(), env...)
	program.Stdin, program.Stdout, program.Stderr = os.Stdin, os.Stdout, os.Stderr
	program.Cancel = func() error { return program.Process.Signal(syscall.SIGTERM) }
	err = program.Run()
	if exit, ended := errors.AsType[*exec.ExitError](err); ended {
		if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
			return exitStatus(128 + int(status.Signal())) // as a shell tells it
		}
		return exitStatus(exit.ExitCode())
	} else if program.ProcessState != nil {
		return nil
	}
	return err
}
