package fetch

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Exchange is a request for work and its reply, as far as work fetch looks at them.
type Exchange struct {
	At float64 `json:"at"`
	// Chance is uniform from 0 to 1, and spreads the pauses that follow.
	Chance float64 `json:"chance"`
	// Held counts the project's tasks that were still to be computed after the
	// reply, in the order of [wire.Resources]. Uploading counts those that were
	// computed and could not be reported yet.
	Held      [nResources]int `json:"held"`
	Uploading int             `json:"uploading,omitempty"`
	// Limit is set when the reply named a limit on tasks in progress.
	Limit bool `json:"limit,omitempty"`
	// Answers has an entry for each resource that was asked for or served, in the same order.
	Answers []Answer `json:"answers"`
}

// Asked is one part of a request.
type Asked struct {
	Resource  wire.Resource `json:"resource"`
	Class     string        `json:"class,omitempty"`
	Only      API           `json:"only,omitempty"`
	Seconds   float64       `json:"seconds"`
	Instances float64       `json:"instances,omitempty"`
	Delay     float64       `json:"delay,omitempty"`
}

// Answer is what came of one part of a request.
type Answer struct {
	Asked
	Got []Delivery `json:"got,omitempty"`
	// Unfit is set when the reply said that the card described falls short.
	Unfit bool `json:"unfit,omitempty"`
	// Forgiven is set on a refusal after which the volunteer has changed something.
	Forgiven bool `json:"forgiven,omitempty"`
}

// Delivery is the tasks of one version in a reply.
type Delivery struct {
	App       string  `json:"app"`
	PlanClass string  `json:"plan_class,omitempty"`
	Tasks     int     `json:"tasks"`
	Instances float64 `json:"instances"`
	// Seconds and Longest are device-seconds, as the server reckons them from FLOPS.
	Seconds float64 `json:"seconds"`
	Longest float64 `json:"longest"`
	FLOPS   float64 `json:"flops"`
	// Span is the least time that was allowed for one; 0 if unknown.
	Span float64 `json:"span,omitempty"`
	// Surplus is set when the app had more queued than the devices that it may use could take.
	Surplus bool `json:"surplus,omitempty"`
}

// way is a way of asking: for the CPU, or with one description of some cards.
type way struct {
	resource wire.Resource
	class    string
	only     API
}

func (a *Asked) way() way { return way{a.Resource, a.Class, a.Only} }
func (a *Ask) way() way   { return way{a.Resource, a.classID, a.Only} }

func (a *Ask) asked() Asked {
	return Asked{a.Resource, a.classID, a.Only, a.Seconds, a.Instances, a.EstimatedDelay}
}

var noAnswer Answer

func (x *Exchange) answerFor(r wire.Resource) *Answer {
	for i := range x.Answers {
		if x.Answers[i].Resource == r {
			return &x.Answers[i]
		}
	}
	return &noAnswer
}

// answerTo returns nil if the exchange did not go that way.
func (x *Exchange) answerTo(w way) *Answer {
	if a := x.answerFor(w.resource); a.way() == w {
		return a
	}
	return nil
}

func (x *Exchange) tasks() (n int) {
	for i := range x.Answers {
		n += x.Answers[i].tasks()
	}
	return n
}

func (a *Answer) tasks() int { return a.total().Tasks }

func (a *Answer) total() (sum Delivery) {
	for i := range a.Got {
		d := &a.Got[i]
		sum.Tasks, sum.Instances, sum.Seconds, sum.Longest = sum.Tasks+d.Tasks, sum.Instances+d.Instances, sum.Seconds+d.Seconds, max(sum.Longest, d.Longest)
		sum.allow(d.Span)
	}
	return sum
}

func (d *Delivery) allow(span float64) {
	if span > 0 && (d.Span == 0 || span < d.Span) {
		d.Span = span
	}
}

// served reports whether tasks came that could feed a device.
func (a *Answer) served() bool {
	return slices.ContainsFunc(a.Got, func(d Delivery) bool { return !d.Surplus })
}

// short reports whether less came than was asked for.
func (a *Answer) short() bool {
	got := a.total()
	return got.Seconds < 0.9*a.Seconds || got.Instances < a.Instances-1
}

func (h *History) read(r *Request, reply *wire.Reply, tasks []wire.Task, now, random float64) (x Exchange, resent, tooSoon bool) {
	x = Exchange{At: now, Chance: random, Held: r.pile, Uploading: r.uploading}
	var answers [nResources]Answer
	for _, m := range reply.Messages {
		switch said := m.Statement(); said.Topic {
		case wire.TopicLimit:
			x.Limit = true
		case wire.TopicTooSoon:
			tooSoon = true
		case wire.TopicDriver, wire.TopicUnsuited:
			if i := resourceIndex(said.Resource); i > cpu {
				answers[i].Unfit = true
			}
		}
	}
	for i := range tasks {
		t := &tasks[i]
		u := t.Usage()
		resent = resent || t.Resent
		if k := resourceIndex(u.Resource()); t.Damage == nil && k != None {
			ask := r.Of(u.Resource())
			answers[k].add(t, &ask, now)
			x.Held[k]++
		}
	}
	for k, res := range wire.Resources() {
		a, ask := &answers[k], r.Of(res)
		if a.Asked = ask.asked(); len(a.Got) > 0 || a.Seconds > 0 && !slices.Contains(h.NoApps, res) {
			x.Answers = append(x.Answers, *a)
		}
	}
	return x, resent, tooSoon
}

func (a *Answer) add(t *wire.Task, ask *Ask, now float64) {
	app, planClass, u := t.Workunit.App, t.Version.PlanClass, t.Usage()
	i := slices.IndexFunc(a.Got, func(d Delivery) bool { return d.App == app && d.PlanClass == planClass })
	if i < 0 {
		// The copies keep the reply from staying in memory.
		i, a.Got = len(a.Got), append(a.Got, Delivery{App: strings.Clone(app), PlanClass: strings.Clone(planClass), Surplus: slices.Contains(ask.gluttedApps, app)})
	}
	d := &a.Got[i]
	d.Tasks, d.Instances = d.Tasks+1, d.Instances+within(u.Instances(), 0, maxUsage)
	if u.FLOPS > 0 {
		seconds := within(t.Workunit.FLOP/u.FLOPS/max(fraction(ask.availability), 0.1)*u.Instances(), 0, maxSeconds)
		d.Seconds, d.Longest, d.FLOPS = d.Seconds+seconds, max(d.Longest, seconds), u.FLOPS
	}
	if !t.Resent {
		d.allow(within(t.Result.Deadline-now, 0, maxSeconds))
	}
}

// A history keeps its last recentExchanges and, up to maxExchanges, the older ones that still tell something.
const recentExchanges, maxExchanges = 8, 64

// memory is how long a version is taken to be on offer, and a limit to stand, without being seen again.
const memory = 7 * day

// record adds an exchange, and drops the old ones that others have superseded.
func (h *History) record(x Exchange) {
	for _, a := range x.Answers {
		if len(h.Lanes) > 0 {
			h.endBackoff(a.Resource)
		}
	}
	h.Since = min(cmp.Or(h.Since, x.At), x.At)
	all := append(slices.Clone(h.Exchanges), x)
	// Each exchange that is the best witness of some fact stays.
	type fact struct {
		way
		kind, app, planClass string
	}
	witness, mostHeld := map[fact]int{}, 0
	for i := range all {
		old := &all[i]
		old.At = min(old.At, x.At) // the clock has been set back
		fresh := x.At-old.At < memory
		if held := everything.count(old.Held); fresh && held >= mostHeld {
			witness[fact{kind: "most held"}], mostHeld = i, held
		}
		for k := range old.Answers {
			a := &old.Answers[k]
			witness[fact{way: a.way(), kind: "asked"}] = i
			if old.Limit && fresh {
				witness[fact{way: a.way(), kind: "limit"}] = i
			}
			drought := fact{way: a.way(), kind: "first refusal"}
			if _, begun := witness[drought]; a.served() {
				delete(witness, drought)
				witness[fact{way: a.way(), kind: "served"}] = i
			} else if !begun {
				witness[drought] = i
			}
			for _, d := range a.Got {
				if fresh {
					witness[fact{a.way(), "version", d.App, d.PlanClass}] = i
				}
			}
		}
	}
	keep := make([]bool, len(all))
	for _, i := range witness {
		keep[i] = true
	}
	h.Exchanges = all[:0]
	for i := range all {
		if keep[i] || i >= len(all)-recentExchanges {
			h.Exchanges = append(h.Exchanges, all[i])
		}
	}
	h.Exchanges = h.Exchanges[max(len(h.Exchanges)-maxExchanges, 0):]
}
