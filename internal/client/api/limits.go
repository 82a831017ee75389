package api

import (
	"cmp"
	"fmt"
	"math"

	"github.com/fetchagent/fetchagent/internal/text/words"
)

// Limits are what the modes and the volunteer's preferences allow now.
type Limits struct {
	// GPUs is set when every card is held; [Device.Hold] tells of each.
	Computing, GPUs, Network Hold
	InUse                    bool
	// Duty is the part of the time in which tasks run. Memory is in bytes, and Up and Down in bytes a second.
	CPUs, Duty, Memory, Up, Down Cap
	// Traffic is that of the last days, the oldest first.
	Traffic []Traffic
	// Unobeyed lists what is set and not obeyed, and Unsensed the readings that cannot be taken.
	Unobeyed []Unobeyed
	Unsensed []Unsensed
}

// Cap is an amount, and the tag that sets it. That is "" if nothing is held back.
type Cap struct {
	Value   float64 `json:"value"`
	Setting string  `json:"setting"`
}

// Traffic is the bytes moved on one local day, counted from 1970.
type Traffic struct {
	Day      int
	Up, Down int64
}

// Unobeyed is some tags of a file, and why they have no effect.
type Unobeyed struct {
	File, Why string
	Tags      []string
	// Harmless is set when nothing happens that the volunteer has asked not to.
	Harmless bool
}

// Unsensed is something that a preference depends on, and why it is not known.
type Unsensed struct{ What, Why string }

// What may be [Unsensed].
const (
	SensedInput    = "the desktop's keyboard and mouse do"
	SensedPrograms = "exclusive applications run"
	SensedLoad     = "other programs' load"
)

// Hold keeps something from going on. The zero Hold does not.
type Hold struct {
	Reason Rest `json:"reason"`
	// Setting is the tag that asks for it, and Program the exclusive application that runs.
	Setting string `json:"setting,omitempty"`
	Program string `json:"program,omitempty"`
	// Until is when it ends if nothing else happens; 0 if time alone does not end it.
	Until float64 `json:"until,omitempty"`
}

// Rest is why something may not go on.
type Rest string

// The reasons; "" is none.
const (
	RestPaused     Rest = "paused"
	RestBattery    Rest = "battery"
	RestHours      Rest = "hours"
	RestInUse      Rest = "in-use"
	RestNoInput    Rest = "no-input"
	RestStartDelay Rest = "start-delay"
	RestExclusive  Rest = "exclusive-app"
	RestLoad       Rest = "cpu-load"
	RestVolume     Rest = "transfer-volume"
	RestRemote     Rest = "remote-desktop"
	RestSleep      Rest = "sleep"
)

var rests = map[Rest]struct {
	number int
	words  string
}{
	RestBattery:    {1, "while the machine is on its battery"},
	RestInUse:      {2, "while the computer is in use"},
	RestPaused:     {4, "while it is paused"},
	RestHours:      {8, "at this hour"},
	RestNoInput:    {128, "while nobody uses the computer"},
	RestStartDelay: {256, "so soon after starting"},
	RestExclusive:  {512, "while %q runs"},
	RestLoad:       {1024, "while other programs keep the CPUs busy"},
	RestVolume:     {2048, "while its allowance is spent"},
	RestRemote:     {4096, "while the desktop is remote or disconnected"},
	RestSleep:      {4096, "while the machine goes to sleep"},
}

// SuspendReason returns BOINC's number for the reason, as in task_suspend_reason; 0 for none.
func (r Rest) SuspendReason() int { return rests[r].number }

// Words says when a hold applies, by which setting, and for how long: "at this hour (start_hour), for another 3 h".
func (h Hold) Words(now float64) string {
	text := cmp.Or(rests[h.Reason].words, string(h.Reason))
	if h.Reason == RestExclusive {
		text = fmt.Sprintf(text, h.Program)
	}
	if h.Setting != "" {
		text += " (" + h.Setting + ")"
	}
	if left := words.Span(math.Ceil(h.Until - now)); h.Until > now && h.Reason == RestInUse {
		text += ", until it is left alone for another " + left
	} else if h.Until > now {
		text += ", for another " + left
	}
	return text
}

// Notice is a sentence on why no task may run, or "".
func (l *Limits) Notice(now float64) string {
	switch l.Computing.Reason {
	case "":
		return ""
	case RestPaused:
		return "Everything is paused; `fetchagent resume` goes on."
	default:
		return "No task runs " + l.Computing.Words(now) + "."
	}
}
