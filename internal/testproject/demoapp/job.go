// Package demoapp is a tiny BOINC application inside the fetchagent binary, so
// that a task's whole life can be shown and tested without a compiler. It
// passes time rather than computing, and never touches a GPU.
package demoapp

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"strings"
)

// What a project must say of the application.
const (
	InputName  = "in"  // open name
	OutputName = "out" // open name
	APIVersion = "8.2.4"
)

// Job is the content of an input file.
type Job struct {
	// Name makes the outputs of otherwise equal jobs differ.
	Name    string  `json:"name"`
	Seconds float64 `json:"seconds"`
	// OutputBytes is the least size of the output; a large one makes uploads resumable.
	OutputBytes int `json:"output_bytes,omitempty"`
	// Trickle sends one trickle message at the start.
	Trickle bool `json:"trickle,omitempty"`
	// ExitStatus, unless 0, makes the job fail when its time is up.
	ExitStatus int `json:"exit_status,omitempty"`
}

const maxOutputBytes = 64 << 20

// Input returns the job's input file.
func (j Job) Input() []byte {
	input, err := json.Marshal(j)
	if err != nil {
		panic(err) // only for seconds that are not a number
	}
	return append(input, '\n')
}

func parseJob(input []byte) (Job, error) {
	var j Job
	if err := json.Unmarshal(input, &j); err != nil {
		return j, fmt.Errorf("the input is not a job: %w", err)
	}
	if j.OutputBytes > maxOutputBytes {
		return j, fmt.Errorf("the job asks for more than %d bytes of output", maxOutputBytes)
	}
	return j, nil
}

// Output returns the one right output for an input: a chain of its hashes.
func Output(input []byte) ([]byte, error) {
	j, err := parseJob(input)
	if err != nil {
		return nil, err
	}
	var output []byte
	for sum := sha256.Sum256(input); len(output) < max(j.OutputBytes, 1); sum = sha256.Sum256(sum[:]) {
		output = fmt.Appendf(output, "%x\n", sum)
	}
	return output, nil
}

// Launcher returns a script that starts this very binary as the application.
// A project on the same machine signs it and serves it as the main program. Under
// confinement it starts the agent's copy, as no other may be within reach.
func Launcher() ([]byte, error) {
	if runtime.GOOS == "windows" { // where a script could not spell every path
		return fmt.Appendf(nil, "@\"%%FETCHAGENT_PROGRAM%%\" %s %%*\r\n@exit /b %%errorlevel%%\r\n", modeFlag), nil
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return fmt.Appendf(nil, "#!/bin/sh\nown='%s'\nexec \"${FETCHAGENT_PROGRAM:-$own}\" %s \"$@\"\n", strings.ReplaceAll(self, "'", `'\''`), modeFlag), nil
}

// LauncherSuffix returns what the name of a [Launcher] must end in.
func LauncherSuffix() string {
	if runtime.GOOS == "windows" {
		return ".cmd"
	}
	return ""
}

// NeedArgs returns the command line that makes a task need video memory: it
// fails with "out of memory" on a card that [CardEnv] says has less.
func NeedArgs(bytes int64) string { return fmt.Sprintf("--%s %d", needFlag, bytes) }

// CardEnv returns the environment entry that gives the memory of one card, by
// BOINC's type name, such as NVIDIA, and device number. A card without an
// entry has room for anything.
func CardEnv(gpuType string, device int, bytes int64) string {
	return fmt.Sprintf("%s=%d", cardVariable(gpuType, device), bytes)
}

func cardVariable(gpuType string, device int) string {
	return fmt.Sprintf("FETCHAGENT_DEMO_%s_%d", strings.ToUpper(gpuType), device)
}
