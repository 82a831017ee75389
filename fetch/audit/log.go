package audit

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Logged is an exchange of which an event log tells.
type Logged struct {
	// Outline is shared by exchanges in a row that went alike, as hundreds do while a project is dry.
	*Outline
	Line int
}

// CheckLog outlines those of one project's exchanges that were answered. Failed are its tasks that failed.
func CheckLog(exchanges []eventlog.Exchange, failed []eventlog.Task) (all []Logged) {
	failed = slices.SortedFunc(slices.Values(failed), func(a, b eventlog.Task) int { return cmp.Compare(a.Index, b.Index) })
	served := map[wire.Resource]bool{}
	all = make([]Logged, 0, len(exchanges))
	var recent []eventlog.Task
	var unanswered []wire.Resource // what requests asked for since the last reply
	for i := range exchanges {
		e := &exchanges[i]
		if !e.Answered {
			unanswered = slices.Compact(append(unanswered, sketchLogged(e).Wanted...))
			continue
		}
		for len(failed) > 0 && failed[0].Index < e.Index {
			recent, failed = append(recent, failed[0]), failed[1:]
		}
		// Failures cut the quota, which is a daily one.
		for len(recent) > 0 && !recent[0].Finished.IsZero() && e.Time.Sub(recent[0].Finished) > 24*time.Hour {
			recent = recent[1:]
		}
		if n := len(all); n > 0 && all[n-1].failures == len(recent) && wentAlike(e, &exchanges[i-1]) {
			all = append(all, Logged{all[n-1].Outline, e.Line})
			continue
		}
		o := sketchLogged(e)
		o.Served, o.seenSent, o.failures = served, served, len(recent)
		o.traceResends(unanswered)
		o.Refusal = o.refusal()
		all, unanswered = append(all, Logged{o, e.Line}), nil
		for _, r := range wire.Resources() {
			if !served[r] && (e.Received[r] > 0 || e.Tasks > 0 && slices.Equal(o.Wanted, []wire.Resource{r})) {
				served = maps.Clone(served) // earlier outlines keep theirs
				served[r] = true
			}
		}
	}
	return all
}

// wentAlike reports whether two exchanges brought nothing, and are the same in all that an outline has.
func wentAlike(a, b *eventlog.Exchange) bool {
	return b.Answered && a.Tasks+b.Tasks == 0 && a.WantsWork == b.WantsWork && a.ServerVersion == b.ServerVersion &&
		slices.Equal(a.Wanted, b.Wanted) && slices.Equal(a.Messages, b.Messages) && maps.Equal(a.Demands, b.Demands) && maps.Equal(a.Received, b.Received)
}

func sketchLogged(e *eventlog.Exchange) *Outline {
	o := &Outline{WantsWork: e.WantsWork, Wanted: e.Wanted, Received: e.Tasks, Messages: e.Messages, statements: e.Statements, serverVersion: e.ServerVersion}
	if e.Demands != nil {
		o.Wanted = nil
	}
	for _, r := range wire.Resources() {
		f := Flow{Resource: r, Asked: e.Demands[r], Seconds: e.Received[r]}
		if f.Asked.Seconds > 0 {
			o.Wanted = append(o.Wanted, r)
		}
		if e.Demands != nil && (f.Asked.Seconds > 0 || f.Served()) {
			o.Flows = append(o.Flows, f)
		}
	}
	// The count is of the whole reply, so it is a resource's only if no other got work.
	if served := slices.DeleteFunc(slices.Clone(o.Flows), func(f Flow) bool { return !f.Served() }); len(served) == 1 {
		o.Flows[slices.Index(o.Flows, served[0])].Tasks = e.Tasks
	}
	// The stock client puts the CPU's figure in work_req_seconds.
	o.WorkSecondsZero = !o.wants(wire.CPU)
	return o
}

// traceResends notes resent tasks as moved where a log leaves no doubt: the
// lost request was for one resource, and the tasks came for one other.
func (o *Outline) traceResends(lost []wire.Resource) {
	came := o.Wanted
	if o.Flows != nil {
		came = nil
		for _, f := range o.Flows {
			if f.Served() {
				came = append(came, f.Resource)
			}
		}
	}
	if len(lost) != 1 || len(came) != 1 || lost[0] == came[0] {
		return
	}
	o.Moved = map[string][2]wire.Resource{}
	for _, m := range o.Messages {
		if name, ok := strings.CutPrefix(m, wire.ResentPrefix); ok {
			o.Moved[name] = [2]wire.Resource{lost[0], came[0]}
		}
	}
}
