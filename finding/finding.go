// Package finding holds what all of fetchagent's checks have in common: a
// stable code and a severity. Each check keeps its own numbers beside them.
package finding

// Code names a kind of finding, in lower case with hyphens. Codes never change.
type Code string

// Severity says how much a finding matters.
type Severity string

// The severities.
const (
	Info    Severity = "info"    // worth knowing; nothing is wrong
	Warning Severity = "warning" // work is, or may be, lost or slower than it could be
	Error   Severity = "error"   // tasks fail or a device cannot work
)

// Rank orders severities, the gravest first.
func (s Severity) Rank() int {
	switch s {
	case Error:
		return 0
	case Warning:
		return 1
	default:
		return 2
	}
}
