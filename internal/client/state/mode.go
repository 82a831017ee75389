package state

import "cmp"

// Mode says when an activity may go on.
type Mode string

// The modes.
const (
	Always Mode = "always" // whatever the preferences
	Auto   Mode = "auto"   // as the preferences allow
	Never  Mode = "never"
)

// Modes are the volunteer's switches. GPUs work only while computing goes on.
type Modes struct {
	Computing Switch `json:"computing,omitzero"`
	GPUs      Switch `json:"gpus,omitzero"`
	Network   Switch `json:"network,omitzero"`
}

// Switch is a lasting mode, and one that stands in for it until some time.
type Switch struct {
	Lasting   Mode    `json:"lasting,omitempty"` // [Auto] if empty
	Temporary Mode    `json:"temporary,omitempty"`
	Until     float64 `json:"until,omitempty"`
}

// At returns the mode in force.
func (s Switch) At(now float64) Mode {
	if now < s.Until {
		return s.Temporary
	}
	return cmp.Or(s.Lasting, Auto)
}
