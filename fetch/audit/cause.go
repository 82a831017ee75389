package audit

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Reason is why a server sends no work, or not the best.
type Reason string

// The reasons. Where one has evidence, the comment says what [Cause.Number] is.
const (
	Quota        Reason = "quota"         // tasks that failed lately
	Limit        Reason = "limit"         // tasks held
	OwnLimit     Reason = "own-limit"     // the account's own limit on tasks
	SharedCap    Reason = "shared-cap"    // tasks that the host now has
	SwitchedOff  Reason = "switched-off"  // by the account's preferences
	AppSelection Reason = "app-selection" // apps selected
	NoApp        Reason = "no-app"
	NoWork       Reason = "no-work"  // the feeder is empty
	Taken        Reason = "taken"    // tasks that other resources got before the feeder ran empty
	Pairing      Reason = "pairing"  // tasks are paired among devices of one type
	Deadline     Reason = "deadline" // seconds of work queued or wanted in store
	Unsuited     Reason = "unsuited" // no version accepts the device
	Driver       Reason = "driver"
	HostMemory   Reason = "memory"
	Disk         Reason = "disk"
	Software     Reason = "software" // VirtualBox, Docker, WSL or a newer client is needed
	TooSoon      Reason = "too-soon"
	Down         Reason = "down"
	Account      Reason = "account"
	Platform     Reason = "platform"
	BadRequest   Reason = "bad-request"
	OldServer    Reason = "old-server" // it reads only work_req_seconds; its version
)

// Severity says how much a refusal for this reason matters.
func (r Reason) Severity() finding.Severity {
	switch r {
	case Account, Platform, BadRequest:
		return finding.Error
	case NoWork, NoApp, Limit, OwnLimit, TooSoon, Down, Pairing, SwitchedOff, AppSelection:
		return finding.Info
	}
	return finding.Warning
}

// Likelihood is how well a cause is supported.
type Likelihood int

// The likelihoods, from the least.
const (
	Possible Likelihood = iota // nothing rules it out
	Likely                     // some evidence points to it
	Certain                    // the reply's fields, or the model, show it
	Stated                     // the server said so, in Text
)

// Cause is a reason with its evidence.
type Cause struct {
	Reason     Reason
	Likelihood Likelihood
	Resource   wire.Resource       // where it concerns only one
	Number     float64             // see the reasons; 0 is no evidence
	Text       string              // the server's message
	Tests      []selection.Failure // the model's
}

// phrases maps parts of servers' messages, in lower case, to reasons. The first match counts.
var phrases = []struct {
	reason Reason
	parts  []string
}{
	{Account, []string{"account key", "security key", "not accepting requests from this host"}},
	{Platform, []string{"support computers of type", "computer type is not supported", "platform '"}},
	{BadRequest, []string{"error in request", "incomplete request", "syntax error in app_info"}},
	{Down, []string{"shut down for maintenance", "server error", "server can't open", "project encountered internal error"}},
	{TooSoon, []string{"too recent", "another scheduler instance"}},
	{Quota, []string{"daily quota", "daily job limit"}},
	{Limit, []string{"limit on tasks in progress", "limit of", "per-cpu limit"}},
	{Deadline, []string{"finish in time"}},
	{Disk, []string{"disk space"}},
	{Unsuited, []string{"video ram", "is required to run tasks", "doesn't have a usable version", "doesn't have a version", "compute capability"}},
	{HostMemory, []string{"mb ram", "mb of ram", "enough memory"}},
	{Driver, []string{"driver to process", "or later is needed", "newer driver"}},
	{SwitchedOff, []string{"set to not accept them"}},
	{AppSelection, []string{"applications you have selected", "science/location preferences"}},
	{Pairing, []string{"committed to other platforms"}},
	{Software, []string{"virtualbox", "docker", "wsl", "newer boinc", "newer version of boinc", "software is too old"}},
	{NoWork, []string{"no tasks available", "no jobs available", "no work available", "tasks are available for", "work is available for", "no work from project"}},
}

// statedCauses returns the reasons that messages give, the gravest first.
func statedCauses(messages []string) []Cause {
	var causes []Cause
	for _, m := range messages {
		lower := strings.ToLower(m)
		for _, p := range phrases {
			if !slices.ContainsFunc(p.parts, func(part string) bool { return strings.Contains(lower, part) }) {
				continue
			}
			cause := Cause{Reason: p.reason, Likelihood: Stated, Resource: resourceIn(m), Text: strings.TrimSpace(m)}
			if !slices.ContainsFunc(causes, func(c Cause) bool { return c.Reason == cause.Reason && c.Resource == cause.Resource }) {
				causes = append(causes, cause)
			}
			break
		}
	}
	rank(causes)
	return causes
}

func resourceIn(message string) wire.Resource {
	for i, name := range [...]string{"for CPU", "NVIDIA", "ATI GPU", "Intel GPU", "Apple GPU"} {
		if strings.Contains(message, name) {
			return wire.Resources()[i]
		}
	}
	return ""
}

// rank sorts by likelihood, and what is known for sure by gravity. Guesses keep their order.
func rank(causes []Cause) {
	slices.SortStableFunc(causes, func(a, b Cause) int {
		if a.Likelihood != b.Likelihood || a.Likelihood < Certain {
			return cmp.Compare(b.Likelihood, a.Likelihood)
		}
		return cmp.Compare(a.Reason.Severity().Rank(), b.Reason.Severity().Rank())
	})
}
