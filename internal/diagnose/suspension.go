package diagnose

import (
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/stock"
)

// Reasons that only a log gives.
const (
	RemoteDesktop guirpc.Suspension = -1 - iota
	OtherReason
)

// Halt is something that the client has suspended. The zero value is none.
type Halt struct {
	Reason guirpc.Suspension
	// Logged is the event, where the log tells of it.
	Logged []eventlog.Condition
}

// loggedReasons has a part of the client's words for each reason, in lower case. The first match counts.
var loggedReasons = []struct {
	part   string
	reason guirpc.Suspension
}{
	{"on batteries", guirpc.OnBatteries}, {"in use", guirpc.UserActive}, {"user is active", guirpc.UserActive}, {"user request", guirpc.UserRequest},
	{"time of day", guirpc.TimeOfDay}, {"benchmarks", guirpc.Benchmarks}, {"disk", guirpc.DiskFull}, {"no recent", guirpc.NoRecentInput},
	{"initial delay", guirpc.StartDelay}, {"exclusive", guirpc.ExclusiveApp}, {"cpu is busy", guirpc.CPUBusy}, {"cpu usage", guirpc.CPUBusy},
	{"limit exceeded", guirpc.TransferQuota}, {"operating system", guirpc.BySystem}, {"wifi", guirpc.NoWiFi}, {"battery low", guirpc.BatteryLow},
	{"thermal", guirpc.BatteryHot}, {"gui not", guirpc.NoGUI}, {"podman", guirpc.PodmanStarting}, {"charge wait", guirpc.BatteryCharging}, {"heat wait", guirpc.BatteryCooling},
}

// ReasonOf returns the reason of an event that suspends something.
func ReasonOf(event *eventlog.Line) guirpc.Suspension {
	if event.Kind == eventlog.RemoteDesktop {
		return RemoteDesktop
	}
	said := strings.ToLower(event.Args[0])
	for _, r := range loggedReasons {
		if strings.Contains(said, r.part) {
			return r.reason
		}
	}
	return OtherReason
}

// halt goes by the volunteer's own choice, then by a running client's word, then by the log.
func (d *Diagnosis) halt(mode stock.Mode, live func(guirpc.Status) guirpc.Suspension, kind eventlog.Kind) Halt {
	switch logged := d.Standing(kind); {
	case mode == stock.Never:
		return Halt{Reason: guirpc.UserRequest}
	case d.Live != nil && live != nil:
		if why := live(d.Live.Status); why != guirpc.Throttled {
			return Halt{Reason: why}
		}
	case logged != nil && !d.Stopped():
		last := logged[len(logged)-1:]
		return Halt{ReasonOf(last[0].Line), last}
	}
	return Halt{}
}

func (d *Diagnosis) findHalts() {
	d.Computing = d.halt(d.Dir.RunMode, func(s guirpc.Status) guirpc.Suspension { return s.Tasks }, eventlog.Suspended)
	d.Network = d.halt(d.Dir.NetworkMode, func(s guirpc.Status) guirpc.Suspension { return s.Network }, eventlog.NetworkSuspended)
	// A copy without a log still has the hours, and its own time.
	if prefs := d.Dir.Preferences.Stock; !d.Local && !d.Undated && d.HasState() && len(d.Log.Lines) == 0 {
		there := d.Now.In(time.FixedZone("", d.Dir.Host.TimezoneSeconds))
		if d.Dir.RunMode == stock.ByPreferences && !prefs.Computing.Allows(there) {
			d.Computing.Reason = guirpc.TimeOfDay
		}
		if d.Dir.NetworkMode == stock.ByPreferences && !prefs.Network.Allows(there) {
			d.Network.Reason = guirpc.TimeOfDay
		}
	}
	if d.GPUs = d.halt(d.Dir.GPUMode, func(s guirpc.Status) guirpc.Suspension { return s.GPUs }, eventlog.GPUSuspended); d.GPUs.Reason == 0 {
		d.GPUs = d.halt(0, nil, eventlog.RemoteDesktop) // of which the GUI RPC says nothing
	}
}

// Suspension returns why no GPU computes at present, or 0.
func (d *Diagnosis) Suspension() guirpc.Suspension {
	if d.Computing.Reason != 0 && d.Dir.GPUMode != stock.Never {
		return d.Computing.Reason
	}
	return d.GPUs.Reason
}
