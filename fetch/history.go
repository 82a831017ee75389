package fetch

import (
	"slices"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// History is what a project was asked and what it answered. The zero value is a
// new project. It is made to be stored, and its JSON keys are stable. It holds no
// conclusions: [Device] draws them each time that it plans.
//
// Its methods return the new history and leave the old one as it was. Call
// [History.Sending] before a request, and store the result first; then one of
// [History.Replied], [History.NotSent] and [History.Failed].
type History struct {
	// Exchanges are the recent and the telling ones, oldest first.
	Exchanges []Exchange `json:"exchanges,omitempty"`
	// Since is the time of the first that there was.
	Since float64 `json:"since,omitempty"`
	// Delay is the wait between requests that the last reply asked for.
	Delay float64 `json:"delay,omitempty"`
	// NoApps holds the resources that the project, at NoAppsAt, had no app for.
	NoApps   []wire.Resource `json:"no_apps,omitempty"`
	NoAppsAt float64         `json:"no_apps_at,omitempty"`
	// Lanes holds the backoffs of [Stock]. [Device] heeds one that it inherits until it has asked for that resource itself.
	Lanes []Lane `json:"lanes,omitempty"`

	// Failures counts the requests in a row that got no usable reply.
	Failures int     `json:"failures,omitempty"`
	RetryAt  float64 `json:"retry_at,omitempty"`

	// Unanswered is work that was asked for and may have been sent unseen.
	// Attempts counts the requests for it that may have reached the server.
	Unanswered []Asked `json:"unanswered,omitempty"`
	Attempts   int     `json:"attempts,omitempty"`
}

// Lane is the backoff of a resource or, if Class is set, of one class of it.
type Lane struct {
	Resource wire.Resource `json:"resource"`
	Class    string        `json:"class,omitempty"`
	Backoff  Backoff       `json:"backoff,omitzero"`
}

// Backoff is a pause in asking, after a reply without work.
type Backoff struct {
	Since    float64 `json:"since"`
	Until    float64 `json:"until"`
	Interval float64 `json:"interval"` // before it was randomised
}

// firstBackoff follows the first empty reply.
const firstBackoff = 600

func (h *History) backoff(r wire.Resource, class string) Backoff {
	for _, l := range h.Lanes {
		if l.Resource == r && (l.Class == "" || l.Class == class) {
			return l.Backoff
		}
	}
	return Backoff{}
}

func (h *History) endBackoff(r wire.Resource) {
	h.Lanes = slices.DeleteFunc(slices.Clone(h.Lanes), func(l Lane) bool { return l.Resource == r || r == "" })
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
			h.Unanswered = append(h.Unanswered, a.asked())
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
// by [Policy.RetryPause] from one minute, or two for [Stock], times 0.5 to 1.
// random is uniform from 0 to 1.
func (h History) Failed(p Policy, now, random float64) History {
	first := 60.0
	if p == Stock {
		first *= 2
	}
	h.RetryAt = now + p.RetryPause(first, h.Failures)*(1+random)/2
	h.Failures++
	return h
}

// Forgiven ends the pauses after refusals of a resource, or with "" of all, so that it may be asked for at once.
func (h History) Forgiven(r wire.Resource) History {
	h.endBackoff(r)
	h.NoApps = slices.DeleteFunc(slices.Clone(h.NoApps), func(o wire.Resource) bool { return o == r || r == "" })
	h.Exchanges = slices.Clone(h.Exchanges)
	for i := range h.Exchanges {
		x := &h.Exchanges[i]
		x.Answers = slices.Clone(x.Answers)
		for k := range x.Answers {
			a := &x.Answers[k]
			a.Forgiven = a.Forgiven || (a.Resource == r || r == "") && !a.served()
		}
	}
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
	if p == Stock && len(h.Lanes) > 0 {
		h.endBackoff(r)
	}
	return h
}

// Replied learns from the reply to r. tasks are the reply's, as [wire.Reply.Tasks]
// gives them, and random is uniform from 0 to 1. The end of the reply's
// request delay belongs in [Project.NotBefore].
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
	h.Delay = within(reply.RequestDelay, 0, day)
	x, resent, tooSoon := h.read(r, reply, tasks, now, random)
	if p == Stock {
		h.learnAsStock(r, &x)
		return h
	}
	if r.WantsWork() {
		h.settleUnanswered(&x, resent)
	}
	if resent || tooSoon {
		// A server that resends sends nothing new, so neither reply shows what it has.
		x.Answers = slices.DeleteFunc(x.Answers, func(a Answer) bool { return len(a.Got) == 0 })
		for i := range x.Answers {
			x.Answers[i].Seconds, x.Answers[i].Instances = 0, 0
		}
	}
	if len(x.Answers) > 0 {
		h.record(x)
	}
	return h
}

// settleUnanswered takes resent tasks off the work that was lost. A reply holds
// only so many of them, so more may be waiting until one comes with none.
func (h *History) settleUnanswered(x *Exchange, resent bool) {
	rest, more := slices.Clone(h.Unanswered), false
	for i := range rest {
		if a := &rest[i]; resourceIndex(a.Resource) != None && !slices.Contains(h.NoApps, a.Resource) {
			got := x.answerFor(a.Resource).total()
			a.Seconds, a.Instances = max(a.Seconds-got.Seconds, 0), max(a.Instances-got.Instances, 0)
			more = more || a.Seconds > 0 || a.Instances > 0
		}
	}
	h.Unanswered, h.Attempts = nil, 0
	if resent && more {
		h.Unanswered, h.Attempts = rest, 1
	}
}
