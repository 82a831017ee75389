//go:build linux || windows

package agent

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
	"github.com/fetchagent/fetchagent/internal/testproject"
)

const actFlag = "--act"

// acting is an application that takes some of the [steps], and then finishes.
func acting(names string) testproject.App {
	if runtime.GOOS == "windows" { // in one line, as cmd.exe reads on in a file that may be gone by then
		return testproject.App{Program: fmt.Appendf(nil, "@\"%%FETCHAGENT_PROGRAM%%\" %s %s & exit 0\r\n", actFlag, names), Suffix: ".cmd"}
	}
	return testproject.App{Program: fmt.Appendf(nil, "#!/bin/sh\nexec '%s' %s %s\n", got(os.Executable()), actFlag, names)}
}

// scripted has the CPU's tasks run by [acting]. The right output is a copy of the input.
func scripted(names string) testproject.Options {
	app := acting(names)
	app.Output = func(input []byte) ([]byte, error) { return input, nil }
	return testproject.Options{Apps: map[string]testproject.App{"sieve": app}}
}

func init() {
	if len(os.Args) > 1 && os.Args[1] == actFlag {
		for _, name := range os.Args[2:] {
			steps[name]()
		}
		leave(appipc.FinishFile, "0\n")
	}
}

var steps = map[string]func(){
	"copy":         func() { put(linked("out"), text(linked("in"))) },
	"fail":         func() { leave(appipc.FinishFile, "7\n") },
	"put-off":      func() { leave(appipc.TemporaryExitFile, "0\n") },
	"change-input": func() { put(linked("in"), text(linked("in"))+"more\n") },
	"delete-input": func() { need(os.Remove(linked("in"))) },
	"await-go":     func() { put("waiting", ""); await(inProject("go")) },
	// Between "read" and "go" it holds the shared table as it found it, and computes nonsense from a wrong one.
	"use-table": func() {
		put("waiting", "")
		await(inProject("read"))
		table, err := os.ReadFile(linked("table"))
		put("has-read", "")
		await(inProject("go"))
		if need(err); string(table) != text(linked("table")) {
			put(linked("out"), "nonsense")
			leave(appipc.FinishFile, "0\n")
		}
	},
	"need-table":  func() { insist(text(linked("table")) != "") },
	"need-extras": func() { insist(text(linked("mine"))+text(linked(inProject("logo"))) == "minelogo_1") },
	"need-executable": func() {
		insist(got(os.Stat(linked("in"))).Mode()&0o100 != 0 || runtime.GOOS == "windows") // which has no modes
	},
	// It asks for each upload as the API does, but for the signal, which a restart stands in for.
	"send-parts": func() {
		for _, part := range []string{"part1", "part2", "part3", "part4"} {
			switch request, status := appipc.UploadRequestPrefix+part, appipc.UploadStatusPrefix+part; {
			case present(request):
				await(status)
			case present(status):
				insist(!present(linked(part)))
			default:
				put(linked(part), part+strings.Repeat(" ", 1e6))
				leave(request, "")
			}
		}
	},
	// It takes a moment, and says the account key wherever it can. Some of its tasks are put off once.
	"tell-the-key": func() {
		key := string(got(appipc.ParseInitData(text(appipc.InitDataFile))).Key)
		fmt.Fprintln(os.Stderr, key)
		if regexp.MustCompile(`(?m)_[36]$`).MatchString(text(linked("in"))) && !present("again") {
			put("again", "")
			leave(appipc.TemporaryExitFile, "0\nbusy with "+key+"\n")
		}
		time.Sleep(150 * time.Millisecond)
		put(linked("out"), text(linked("in")))
		leave(appipc.FinishFile, "0\ndone with "+key+"\n")
	},
}

// leave ends the application with a file, and without the second that the race detector lingers in [os.Exit].
func leave(name, content string) {
	_ = os.WriteFile(name, []byte(content), 0o600) // the runner sees if that fails
	syscall.Exit(0)
}

func need(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		leave(appipc.FinishFile, "1\n")
	}
}

func insist(holds bool) {
	if !holds {
		need(errors.New("a file is not as it should be"))
	}
}

func got[T any](value T, err error) T { need(err); return value }

func text(name string) string  { return string(got(os.ReadFile(name))) }
func put(name, content string) { need(os.WriteFile(name, []byte(content), 0o600)) }

func linked(name string) string {
	path, _ := appipc.Target([]byte(text(name)))
	return path
}

func inProject(name string) string { return filepath.Join(filepath.Dir(linked("in")), name) }

func present(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

func await(name string) {
	for !present(name) {
		time.Sleep(20 * time.Millisecond)
	}
}
