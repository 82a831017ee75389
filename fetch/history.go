package fetch

import (
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// History is what earlier exchanges with a project have taught. The zero value
// is a new project. It is made to be stored, and its JSON keys are stable.
//
// Its methods return the new history and leave the old one as it was. Call
// [History.Sending] before a request, and store the result first; then one of
// [History.Replied], [History.NotSent] and [History.Failed].
type History struct {
	Lanes []Lane `json:"lanes,omitempty"`
	// NoApps holds the resources that the project, at NoAppsAt, had no app for.
	NoApps   []wire.Resource `json:"no_apps,omitempty"`
	NoAppsAt float64         `json:"no_apps_at,omitempty"`

	// Failures counts the requests in a row that got no usable reply.
	Failures int     `json:"failures,omitempty"`
	RetryAt  float64 `json:"retry_at,omitempty"`

	// Unanswered is work that was asked for and may have been sent unseen.
	// Attempts counts the requests for it that may have reached the server.
	Unanswered []Asked `json:"unanswered,omitempty"`
	Attempts   int     `json:"attempts,omitempty"`

	// Ration is how many tasks the next reply is expected to hold at most. It is
	// 0 until a reply falls short.
	Ration int `json:"ration,omitempty"`
	// Ceiling is how many tasks were held when the project last named a limit.
	Ceiling int `json:"ceiling,omitempty"`
	// Most and MostOnGPUs are the most tasks that were ever held at once.
	Most       int `json:"most,omitempty"`
	MostOnGPUs int `json:"most_on_gpus,omitempty"`
}

// Lane is the history of the CPU or of one class of cards.
type Lane struct {
	Resource wire.Resource `json:"resource"`
	// Class is a [Class] ID. Empty, it stands for each class of the resource that has no lane of its own.
	Class   string  `json:"class,omitempty"`
	Backoff Backoff `json:"backoff,omitzero"`
	// Of the tasks last received: their mean and greatest device-seconds, and
	// the least time allowed for one.
	TaskSeconds    float64 `json:"task_seconds,omitempty"`
	LongestSeconds float64 `json:"longest_seconds,omitempty"`
	DeadlineSpan   float64 `json:"deadline_span,omitempty"`
	// ServedAt is when it last got a task that could feed a device.
	ServedAt float64 `json:"served_at,omitempty"`
	// PlanClasses are the last few that such tasks came in.
	PlanClasses []string `json:"plan_classes,omitempty"`
	// Most is the most tasks of the resource that were held after it was served.
	// Capped is set when a limit has since been named at that number.
	Most   int  `json:"most,omitempty"`
	Capped bool `json:"capped,omitempty"`
}

// Backoff is a pause in asking, after a reply without work.
type Backoff struct {
	Since    float64 `json:"since"`
	Until    float64 `json:"until"`
	Interval float64 `json:"interval"` // before it was randomised
	// Futile is set when the project has no app that would feed the device.
	Futile bool `json:"futile,omitempty"`
	// CrowdedOut is set from a reply whose tasks all went to other resources
	// until the next that has any. Empty ones show nothing of the lane's chances.
	CrowdedOut bool `json:"crowded_out,omitempty"`
	// Held is set when the cause was a limit on tasks in progress. It is how
	// many were held then, and Busy how long they would keep the lane at work.
	Held int     `json:"held,omitempty"`
	Busy float64 `json:"busy,omitempty"`
}

// Asked is one part of a request.
type Asked struct {
	Resource  wire.Resource `json:"resource"`
	Class     string        `json:"class,omitempty"`
	Seconds   float64       `json:"seconds"`
	Instances float64       `json:"instances,omitempty"`
	Delay     float64       `json:"delay,omitempty"`
}

// lane returns what is known of a class.
func (h *History) lane(r wire.Resource, class string) (found Lane) {
	for _, l := range h.Lanes {
		if l.Resource == r && l.Class == class {
			return l
		} else if l.Resource == r && l.Class == "" {
			found = l
		}
	}
	found.Resource, found.Class = r, class
	return found
}

func (h *History) setLane(l Lane) {
	h.Lanes = slices.DeleteFunc(slices.Clone(h.Lanes), func(o Lane) bool { return o.Resource == l.Resource && o.Class == l.Class })
	h.Lanes = append(h.Lanes, l)
}

// Sending notes a request that is about to be sent. If no reply is noted, for
// whatever cause, [Device] next asks so as to get the lost tasks back.
func (h History) Sending(r *Request) History {
	if !r.WantsWork() {
		return h
	}
	if slices.ContainsFunc(r.Asks, func(a Ask) bool { return a.Reason.Code == Recovering }) {
		h.Attempts++
		return h // the tasks of the first are still the ones to get back
	}
	h.Unanswered, h.Attempts = nil, 1
	for _, a := range r.Asks {
		if a.Seconds > 0 {
			h.Unanswered = append(h.Unanswered, Asked{a.Resource, a.classID, a.Seconds, a.Instances, a.EstimatedDelay})
		}
	}
	return h
}

// NotSent takes back [History.Sending], for a request that surely never reached
// the scheduler. If the project is at fault, call [History.Failed] too.
func (h History) NotSent(r *Request) History {
	if r.WantsWork() {
		h.Attempts--
	}
	if h.Attempts <= 0 {
		h.Unanswered, h.Attempts = nil, 0
	}
	return h
}

// Failed backs the whole project off after a request that got no usable reply:
// by [Policy.RetryPause] from one minute, times 0.5 to 1. random is
// uniform from 0 to 1.
func (h History) Failed(p Policy, now, random float64) History {
	h.RetryAt = now + p.RetryPause(60, h.Failures)*(1+random)/2
	h.Failures++
	return h
}

// Forgiven ends the backoffs after empty replies, of one resource or with "" of all.
func (h History) Forgiven(r wire.Resource) History {
	h.Lanes = slices.Clone(h.Lanes)
	for i := range h.Lanes {
		if r == "" || h.Lanes[i].Resource == r {
			h.Lanes[i].Backoff = Backoff{}
		}
	}
	h.NoApps = slices.DeleteFunc(slices.Clone(h.NoApps), func(o wire.Resource) bool { return r == "" || o == r })
	return h
}

// RetryPause returns the wait after something has failed once and then some
// more times. [Stock] doubles it up to four hours, and so comes back about as long
// after an outage as that lasted. [Device] doubles it up to five minutes, and
// then adds a sixteenth each time, up to an hour.
func (p Policy) RetryPause(first float64, more int) float64 {
	pause := first
	for range min(more, 64) {
		if p == Stock {
			pause = min(2*pause, 4*hour)
		} else {
			pause = min(max(min(2*pause, 300), pause+pause/droughtParts), hour)
		}
	}
	return pause
}

// Finished notes that a task has been computed and uploaded, which ends the
// stock client's backoff for its resource. [Device] needs no telling.
func (h History) Finished(p Policy, r wire.Resource) History {
	for _, l := range h.Lanes {
		if p == Stock && l.Resource == r && l.Backoff != (Backoff{}) {
			l.Backoff = Backoff{}
			h.setLane(l)
		}
	}
	return h
}

// Replied learns from the reply to r. tasks are the reply's, as [wire.Reply.Tasks]
// gives them, and random is uniform from 0 to 1. The reply's request delay is
// not kept here: it belongs in [Project.NotBefore].
func (h History) Replied(p Policy, r *Request, reply *wire.Reply, tasks []wire.Task, now, random float64) History {
	if reply.ProjectDown {
		return h.NotSent(r).Failed(p, now, random)
	}
	h.Failures, h.RetryAt = 0, 0
	h.NoApps, h.NoAppsAt = nil, 0
	for _, name := range reply.NoAppsFor {
		res, _ := wire.ResourceOfType(name)
		h.NoApps, h.NoAppsAt = append(h.NoApps, res), now
	}
	o := outcome{request: r, now: now, random: random}
	o.read(reply, tasks)
	if p == Stock {
		h.learnAsStock(&o)
	} else {
		h.learn(&o)
	}
	return h
}

// outcome is a reply, reduced to what work fetch learns from.
type outcome struct {
	request     *Request
	now, random float64
	got         [nResources]delivery
	tasks       int
	resent      bool
	// What the messages say.
	limit, tooSoon bool
	unfit          [nResources]bool
}

// delivery is what came for one resource.
type delivery struct {
	tasks, useful               int
	seconds, longest, instances float64
	span                        float64
	planClasses                 []string
}

func (o *outcome) read(reply *wire.Reply, tasks []wire.Task) {
	for _, m := range reply.Messages {
		o.readMessage(m.Raw)
	}
	for i := range tasks {
		t := &tasks[i]
		u := t.Usage()
		o.resent = o.resent || t.Resent
		r := resourceIndex(u.Resource())
		if t.Damage != nil || r == None {
			continue
		}
		ask, d := o.request.Of(u.Resource()), &o.got[r]
		o.tasks++
		d.tasks++
		if !slices.Contains(ask.gluttedApps, t.Workunit.App) {
			d.useful, d.planClasses = d.useful+1, withRecent(d.planClasses, t.Version.PlanClass)
		}
		d.instances += u.Instances()
		if u.FLOPS > 0 {
			// As the server reckons it against the request.
			seconds := t.Workunit.FLOP / u.FLOPS / max(fraction(ask.availability), 0.1) * u.Instances()
			d.seconds, d.longest = d.seconds+seconds, max(d.longest, seconds)
		}
		if span := t.Result.Deadline - o.now; !t.Resent && span > 0 && (d.span == 0 || span < d.span) {
			d.span = span
		}
	}
}

// withRecent adds names to a short list, which it leaves as it was. The oldest give way.
func withRecent(list []string, names ...string) []string {
	const most = 16
	for _, name := range names {
		if !slices.Contains(list, name) {
			list = append(slices.Clone(list[max(len(list)+1-most, 0):]), strings.Clone(name))
		}
	}
	return list
}

// getsAllOf reports whether a lane has been sent every plan class that another has.
func (l *Lane) getsAllOf(other *Lane) bool {
	return !slices.ContainsFunc(other.PlanClasses, func(name string) bool { return !slices.Contains(l.PlanClasses, name) })
}

// readMessage knows the server's wording, which is all that marks these cases.
func (o *outcome) readMessage(text string) {
	has := func(s string) bool { return strings.Contains(text, s) }
	switch {
	case has("limit on tasks in progress"), has("reached limit of"), has("per-CPU limit of"):
		o.limit = true
	case has("request too recent"):
		o.tooSoon = true
	case has("to process tasks using your computer's"):
		o.unfit[resourceIndex(wire.NVIDIA)] = o.unfit[resourceIndex(wire.NVIDIA)] || has("NVIDIA")
		o.unfit[resourceIndex(wire.AMD)] = o.unfit[resourceIndex(wire.AMD)] || has("AMD") || has("ATI")
		o.unfit[resourceIndex(wire.Intel)] = o.unfit[resourceIndex(wire.Intel)] || has("Intel")
	}
}

// grown returns the next backoff: twice the last, from first up to a day, times 0.5 to 1.5.
func (b Backoff) grown(first float64, o *outcome) Backoff {
	interval := min(max(2*b.Interval, first), day)
	return Backoff{Since: o.now, Until: o.now + interval*(0.5+o.random), Interval: interval}
}

// firstBackoff follows the first empty reply.
const firstBackoff = 600
