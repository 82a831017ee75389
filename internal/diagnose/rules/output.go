package rules

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/diagnose"
)

// This file reads the cause of a failure from what the task wrote.

// lacking matches the words of the loaders of Linux, macOS, Android and Windows. One of its groups is what they lack.
var lacking = regexp.MustCompile("(?:error while loading shared libraries:|Error loading shared library) (\\S+):|version [`'‘]([^'’]+)['’] not found|" +
	`(\S+): cannot open shared object|Library not loaded: (\S+)|library "([^"]+)" not found|(?i:([\w.+-]+\.dll)\W* (?:was not found|not found|is missing))`)

// dllNotFound is the exit status with which Windows ends a program that lacks a library, which it does not name.
const dllNotFound = -1073741515

var _ = Table.Add(rule{
	Code: "library-missing", Topic: finding.Tasks, Severity: finding.Error, Hides: []finding.Code{failing},
	Meaning: "The output of an app's latest failed tasks names a library, or a version of one, that is not there",
	Check: func(d *diagnose.Diagnosis, report report) {
		for _, p := range d.Dir.Projects {
			for _, app := range failedApps(d, p) {
				t := d.Tally(p, app, nil)
				f := finding.Finding{Subject: finding.Subject{Project: p.URL, App: app}, Cause: string(diagnose.Failures), Tasks: t.Failed}
				var what string
				for _, task := range t.Failed[:t.Streak] {
					if m := lacking.FindStringSubmatch(d.Output(p, task)); m != nil && what == "" {
						what, f.Fix = strings.Join(m[1:], ""), "Install the package that has it (apt-file search or dnf provides finds that). Until then, stop new tasks for the project."
						if m[2] != "" {
							f.Fix = "The system's libraries are older than the app needs. Upgrade the system, or choose another app and tell the project."
						}
					}
				}
				if what == "" && t.Streak > 0 && int32(t.ExitStatus) == dllNotFound {
					what, f.Fix = "a DLL", "Install the Visual C++ runtime, and for a GPU app the vendor's driver. Then reset the project."
				}
				if what != "" {
					f.Message = fmt.Sprintf("%s needs %s, which is not there. It failed %s.", appWords(p, app), what, diagnose.OfLast(len(t.Failed), t.Total))
					report(f)
				}
			}
		}
	},
})

// errorSigns are tried in order, from words that only a cause has to those of its consequences.
var errorSigns = []*regexp.Regexp{
	regexp.MustCompile(`\bCL_[A-Z]+_[A-Z_]+|CUDA_ERROR|cudaError[A-Z]|\bVERR_|[a-z](?:Error|Exception): |(?i:out of memory|access violation|bad_alloc|process creation .*failed|execv:|illegal instruction|permission denied|no space left)`),
	regexp.MustCompile(`(?i)\b(?:error|fatal|exception|failed|cannot|can't|couldn't|unable to|segmentation|SIG(?:SEGV|ABRT|ILL|FPE|BUS)|assertion|exceeded)\b`),
}

// noSign matches lines that only say how the task ended, or that all was well.
var noSign = regexp.MustCompile(`(?i)exited with code|exit (?:code|status)|boinc_finish|\b(?:no|0) errors?\b|^</?\w+>$`)

var clientSays = regexp.MustCompile(`<message>\s*([^<\r\n]+)`)

// errorLine returns the line of a task's output that best tells why it failed, or "".
func errorLine(output string) string {
	const tail = 64 << 10 // as much as a client reports
	lines := strings.Split(output[max(len(output)-tail, 0):], "\n")
	for _, sign := range errorSigns {
		for _, line := range lines {
			if line = strings.TrimSuffix(strings.TrimSpace(line), "</message>"); sign.MatchString(line) && (sign == errorSigns[0] || !noSign.MatchString(line)) {
				return boincxml.Unescape(line)
			}
		}
	}
	// The client's own account comes first, and is all that there is of a task that it killed or that a signal did.
	if m := clientSays.FindStringSubmatch(output); m != nil && !noSign.MatchString(m[1]) {
		return boincxml.Unescape(m[1])
	}
	return ""
}
