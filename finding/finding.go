// Package finding is the one form in which fetchagent says that something is
// wrong, and the rules by which it comes to say so.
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

// Finding is one thing worth telling: what is so, with its numbers, and what to
// do about it. Both may quote a server or a driver, control codes and all.
type Finding struct {
	Code     Code     `json:"code"`
	Severity Severity `json:"severity"`
	Message  string   `json:"message"`
	Fix      string   `json:"fix"`
	// Each command's JSON has its own keys for these.
	Subject Subject `json:"-"`
	// Tasks names those that it concerns, and Lines has each occurrence in an event log.
	Tasks []string `json:"-"`
	Lines []int    `json:"-"`
	// Cause names the likeliest one, for a code that can have several.
	Cause string `json:"-"`
	// Cure, if there is a safe one, edits the files as the evidence holds them in
	// memory. It keeps that evidence alive.
	Cure func() error `json:"-"`
}

// Subject is what a finding concerns. A field that does not apply is empty.
type Subject struct {
	Project  string // its master URL or, in a log, its name
	App      string
	Resource string // "cpu", "nvidia" and so on
	Device   string // a card's id
	Task     string
	File     string
	Line     int // in File
}

// overlaps reports whether two subjects can be the same thing.
func (s Subject) overlaps(t Subject) bool {
	agree := func(a, b string) bool { return a == "" || b == "" || a == b }
	return agree(s.Project, t.Project) && agree(s.App, t.App) && agree(s.Resource, t.Resource) &&
		agree(s.Device, t.Device) && agree(s.Task, t.Task) && agree(s.File, t.File)
}
