package fetch

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Policy is a way of deciding. The zero value is [Device].
type Policy string

// The policies.
const (
	// Device plays the queue forward card by card.
	Device Policy = "device"
	// Stock decides as BOINC's own client does, faults included.
	Stock Policy = "stock"
)

// MarshalText implements [encoding.TextMarshaler].
func (p Policy) MarshalText() ([]byte, error) { return []byte(cmp.Or(p, Device)), nil }

// UnmarshalText accepts the name of a policy.
func (p *Policy) UnmarshalText(name []byte) error {
	if read := Policy(name); read == Device || read == Stock {
		*p = read
		return nil
	}
	return fmt.Errorf("the policies are %s and %s", Device, Stock)
}

// Occasion is why one project is planned for.
type Occasion int

// The occasions.
const (
	routine Occasion = iota
	// Named plans as if no other project could be asked. Waits and backoffs hold.
	Named
	// Reporting sizes a request that is made anyway. It leaves to a project of
	// better priority what that one could supply.
	Reporting
	// Forced is Named without waits and backoffs, and always gives a request.
	Forced
)

// Plan decides what to ask of all projects.
func (p Policy) Plan(s *Snapshot) Decision { return p.PlanFor(s, None, routine) }

// PlanFor decides what to ask of one project, an index into s.Projects.
// [Reporting] and [Forced] give exactly one request, which may ask for nothing.
func (p Policy) PlanFor(s *Snapshot, project int, why Occasion) Decision {
	if p == Stock {
		return planStock(s, project, why)
	}
	return planDevice(s, project, why)
}

// None stands for the index of no project or class.
const None = -1

// Decision is what to ask for, and why.
type Decision struct {
	// Requests are in the order in which to make them. Each reply changes the
	// snapshot, so an agent makes the first and plans again.
	Requests []Request
	// Asks has an entry for each project planned for, best priority first, and
	// within it for the CPU and each set of cards that the project is asked for together.
	Asks []Ask
	// Next is when to plan again if nothing happens first. It is after
	// Snapshot.Now, by a day at most.
	Next float64
}

// Request is the work part of one scheduler request.
type Request struct {
	Project int
	// Asks has an entry for the CPU and for one class of each vendor, the class
	// to describe, whether or not it wants work.
	Asks []Ask
	// WorkSeconds is work_req_seconds. Only [Stock] leaves it 0 while wanting work.
	WorkSeconds float64

	// The server counts both against its limits.
	pile      stockpile
	uploading int
}

// Ask is what one project is asked for the CPU or for one class of cards.
type Ask struct {
	Project  int
	Resource wire.Resource
	Class    int // index into Snapshot.Classes; None for the CPU
	// Cards are those that it is asked for. Only cuts their description down.
	Cards CardSet
	Only  API
	wire.Demand
	Reason Reason

	// The rest is for judging the reply.
	classID      string
	availability float64
	backedOff    bool     // it only rides along
	gluttedApps  []string // more tasks of these would feed no device
}

// Of returns the request's entry for a resource. It has no demand, and no
// class, if the host lacks the resource.
func (r *Request) Of(res wire.Resource) Ask {
	if i := slices.IndexFunc(r.Asks, func(a Ask) bool { return a.Resource == res }); i >= 0 {
		return r.Asks[i]
	}
	return Ask{Project: r.Project, Resource: res, Class: None}
}

// WantsWork reports whether anything is asked for.
func (r *Request) WantsWork() bool {
	return slices.ContainsFunc(r.Asks, func(a Ask) bool { return a.Seconds > 0 })
}

// Apply writes the amounts into a request that already has its GPU blocks.
func (r *Request) Apply(req *wire.Request) {
	req.WorkSeconds = r.WorkSeconds
	for _, a := range r.Asks {
		req.SetDemand(a.Resource, a.Demand)
	}
}

// wakeup finds the earliest time at which a decision could change.
type wakeup struct{ now, next float64 }

func newWakeup(now float64) wakeup { return wakeup{now, now + day} }

// at notes a known instant.
func (w *wakeup) at(t float64) {
	if t > w.now {
		w.next = min(w.next, t)
	}
}

// after notes a forecast. Forecasts are never exact, so a floor keeps them from
// closing in on their moment in ever smaller steps.
func (w *wakeup) after(seconds, floor float64) {
	if !math.IsNaN(seconds) {
		w.at(w.now + max(seconds, floor))
	}
}

const (
	hour = 3600
	day  = 86400
)

// waitReason says why a project may not be contacted yet, if so.
func waitReason(p *Project, now float64) Reason {
	switch {
	case p.InFlight:
		return Reason{Code: InFlight}
	case p.History.RetryAt > max(now, p.NotBefore):
		return Reason{Code: Unreachable, Count: p.History.Failures, Until: p.History.RetryAt}
	case p.NotBefore > now:
		return Reason{Code: RequestDelay, Until: p.NotBefore}
	}
	return Reason{}
}

// limitReason names the tightest concurrency limit, of the project or of some of its apps.
func limitReason(code Code, p *Project, apps func(func(int, *App) bool)) Reason {
	r := Reason{Code: code, Max: p.MaxConcurrent}
	for _, a := range apps {
		if a.MaxConcurrent > 0 && (r.Max == 0 || a.MaxConcurrent < r.Max) {
			r.Max, r.App = a.MaxConcurrent, a.Name
		}
	}
	for _, a := range apps {
		if r.Max == 0 && a.PerCard != nil {
			r.Max, r.App, r.PerCard = slices.Max(a.PerCard), a.Name, true
		}
	}
	return r
}

// maxRunnable is the number of tasks beyond which a project's buffer is not filled.
const maxRunnable = 1000
