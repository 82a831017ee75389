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

// The reasons. Those that a server can state are spelt as their [wire.Topic].
// Where one has evidence, the comment says what [Cause.Number] is.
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
	GPURequired  Reason = "gpu-required"
	Bandwidth    Reason = "bandwidth"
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

// statedCauses returns the reasons that the messages give, the gravest first.
func (o *Outline) statedCauses() (causes []Cause) {
	for i, s := range o.statements {
		if !s.Topic.Refuses() {
			continue
		}
		cause := Cause{Reason: Reason(s.Topic), Likelihood: Stated, Resource: s.Resource, Text: strings.TrimSpace(o.Messages[i])}
		// Each missing program is a way in, whereas other reasons are only repeated app by app.
		if !slices.ContainsFunc(causes, func(c Cause) bool {
			return c.Reason == cause.Reason && c.Resource == cause.Resource && (c.Reason != Software || c.Text == cause.Text)
		}) {
			causes = append(causes, cause)
		}
	}
	rank(causes)
	return causes
}

// Said returns the first message on a topic, or "".
func (o *Outline) Said(topic wire.Topic) string {
	if i := slices.IndexFunc(o.statements, func(s wire.Statement) bool { return s.Topic == topic }); i >= 0 {
		return strings.TrimSpace(o.Messages[i])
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
