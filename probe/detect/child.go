package detect

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/internal/cal"
	"github.com/fetchagent/fetchagent/probe/internal/cuda"
	"github.com/fetchagent/fetchagent/probe/internal/nvml"
	"github.com/fetchagent/fetchagent/probe/internal/opencl"
)

const (
	// childVar names the source that a child is to ask.
	childVar = "FETCHAGENT_PROBE_CHILD"
	// answerMark sets the answer off from what a driver prints.
	answerMark     = "\n\x1efetchagent-answer "
	maxOutputBytes = 4 << 20
)

func init() {
	name := probe.Source(os.Getenv(childVar))
	if name == meterChild {
		serveMeters()
	}
	observe := map[probe.Source]func() probe.Observation{
		probe.NVML: nvml.Observe, probe.CUDA: cuda.Observe, probe.OpenCL: opencl.Observe, probe.CAL: cal.Observe,
	}[name]
	if observe == nil {
		return
	}
	go func() {
		// Input ends when the parent does, however that happens.
		_, _ = io.Copy(io.Discard, os.Stdin)
		syscall.Exit(1)
	}()
	o := observe()
	o.Source = name
	fmt.Print(answerMark)
	if err := json.NewEncoder(os.Stdout).Encode(o.Clean()); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	// No exit handlers: they are where drivers like to hang.
	syscall.Exit(0)
}

func askChild(ctx context.Context, name probe.Source, env []string) probe.Observation {
	cmd := exec.CommandContext(ctx, self())
	cmd.Args = []string{"fetchagent-probe-" + string(name)}
	cmd.Env = slices.Concat(os.Environ(), env, []string{childVar + "=" + string(name), "GOTRACEBACK=none"})
	// A helper that the driver started may hold the pipes open. Whatever is
	// unread after this wait is lost, so it must allow for a busy machine.
	cmd.WaitDelay = time.Second
	var stdout, stderr limitedBuffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	_, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Run()
	}
	var o probe.Observation
	_, answer, _ := bytes.Cut(stdout, []byte(answerMark))
	switch {
	case json.NewDecoder(bytes.NewReader(answer)).Decode(&o) == nil:
		o.Evidence = cmp.Or(o.Evidence, string(stderr))
		return o
	case ctx.Err() != nil:
		return probe.Observation{Outcome: probe.TimedOut, Evidence: string(stderr)}
	case cmd.ProcessState == nil:
		return probe.Observation{Outcome: probe.Failed, Detail: "no child process could be started", Evidence: err.Error()}
	}
	return crash(cmd.ProcessState, stderr)
}

func crash(state *os.ProcessState, stderr limitedBuffer) probe.Observation {
	// The Go runtime catches the signal, names it, and adds a trace that is no use here.
	detail, evidence := state.String(), string(stderr)
	if at := signalLine.FindStringIndex(evidence); at != nil {
		detail, evidence = strings.TrimSpace(evidence[at[0]:at[1]]), evidence[:at[0]]
	}
	return probe.Observation{Outcome: probe.Crashed, Detail: detail, Evidence: evidence}
}

var signalLine = regexp.MustCompile(`(?m)^SIG[A-Z]+: [a-z -]+`)

// self is this program, on Linux even after an upgrade has replaced its file.
func self() string {
	path, err := os.Executable()
	if runtime.GOOS == "linux" && err == nil {
		return "/proc/self/exe"
	}
	return cmp.Or(path, os.Args[0])
}

// limitedBuffer keeps the end of what a driver prints, where the answer or the crash is.
type limitedBuffer []byte

func (b *limitedBuffer) Write(p []byte) (int, error) {
	if *b = append(*b, p...); len(*b) > 2*maxOutputBytes {
		*b = slices.Delete(*b, 0, len(*b)-maxOutputBytes)
	}
	return len(p), nil
}
