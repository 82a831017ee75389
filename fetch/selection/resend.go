package selection

import (
	"math"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// LostTask is a task in progress that a request neither listed nor reported,
// and that the server therefore resent or expired.
type LostTask struct {
	Name string
	// Was is the version in which it was last sent, which the server disregards.
	Was         wire.VersionID
	WasResource wire.Resource
	// ResentTo is empty for a task that was expired, for the reason in Why.
	ResentTo wire.Resource
	Why      Failure
}

// resendLost leaves the remaining lost tasks alone once nothing more is wanted.
func (x *exchange) resendLost() {
	for _, held := range x.listed() {
		if t := x.byName[held.Name]; t != nil {
			t.listedIn = x.requests
		}
	}
	looked := false
	for _, t := range x.host.held {
		lost := t.listedIn != x.requests
		if t.State != Sent || looked && !lost {
			continue
		}
		if looked = true; !x.hungry() {
			break
		}
		if lost && x.resendOrExpire(t) && len(x.sent) >= x.Config.TasksPerReply {
			break
		}
	}
	if len(x.sent) > 0 {
		x.refuse(Failure{Check: CheckResentFirst, Have: float64(len(x.sent))}, 0)
	}
}

func (x *exchange) resendOrExpire(t *task) (resent bool) {
	var l checklist
	outcome := LostTask{Name: t.Name, Was: t.Version, WasResource: t.Resource}
	if o, allowed := x.testLost(&l, t); l.passed() {
		t.Resends++
		x.send(t, o, allowed)
		x.say(low, wire.ResentPrefix+t.Name)
		outcome.ResentTo = t.Resource
	} else {
		t.State, outcome.Why = Expired, l.failed[0]
		x.expired = append(x.expired, t)
		x.say(low, expiredPrefix+t.Name+expiredSuffix)
	}
	x.lost = append(x.lost, outcome)
	return l.passed()
}

// testLost returns the version in which a task can be resent, and the seconds that it then has.
func (x *exchange) testLost(l *checklist, t *task) (o *offer, allowed float64) {
	if !l.require(!t.app.Deprecated, Failure{Check: CheckCurrent}) || !l.require(x.isSelected(t.app), Failure{Check: CheckSelected}) {
		return nil, 0
	}
	if o = x.choose(t.app, &t.Job, x.Config.Older.ResendIgnoresRequest); o == nil {
		l.require(false, x.whyNoVersion(t))
		return nil, 0
	}
	if !l.require(!t.Cancelled && !t.redundant, Failure{Check: CheckNeeded}) {
		return nil, 0
	}
	if x.testRoom(l, &t.Job); !l.passed() {
		x.noteUnfit(t.app, l.failed[0])
		return nil, 0
	}

	// It keeps its deadline if it can. If not, it is tested against a whole new
	// period, but must be able to run in half of its first one.
	if allowed = max(t.Deadline-x.now, 0); allowed > 0 {
		var first checklist
		if x.testDeadline(&first, &t.Job, o, allowed); !first.passed() {
			x.tooSlow, allowed = true, t.Job.DelaySeconds
			x.testDeadline(l, &t.Job, o, allowed)
		}
	}
	need := x.duration(&t.Job, o)
	have := math.Floor(min(max((t.Deadline-t.SentAt)/2, t.Deadline-math.Floor(x.now)), allowed))
	l.require(need <= have, Failure{Check: CheckDeadline, Need: need, Have: have})
	return o, allowed
}

// whyNoVersion gives what stands in the way of the version that a lost task had.
func (x *exchange) whyNoVersion(t *task) Failure {
	if t.version != nil && !x.anonymous() {
		if v := x.judgeVersion(t.version); len(v.Failed) > 0 {
			return v.Failed[0]
		}
	} else if !x.wants(t.own) {
		return Failure{Check: CheckAsked}
	}
	return Failure{Check: CheckHasVersion}
}
