package selection

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Prediction is what a server would answer, and why.
type Prediction struct {
	Outcome
	// Reply names no files, and its new tasks have made-up names.
	Reply *wire.Reply
	// Rejected holds the versions whose plan class the server tried and refused,
	// sorted and without their platforms.
	Rejected []wire.VersionID

	// Refusals are the failed checks of the whole request. With one, no new task is sent.
	Refusals []Failure
	// Verdicts hold each version against the request as it arrived, in the
	// catalog's order. For an anonymous host the versions are its own. There
	// are none if the server never got as far as the host's platform.
	Verdicts   []Verdict
	Shortfalls []Shortfall
	Lost       []LostTask
	// Abandoned names the tasks written off, without a message, because the host seemed to attach anew.
	Abandoned []string
}

// Outcome is the part of a reply that does not depend on which of several like jobs was sent.
type Outcome struct {
	Tasks   []TaskGroup // sorted
	Expired []string    // sorted
	// Messages are sorted, and keep their translation marks.
	Messages     []string
	RequestDelay float64
}

// TaskGroup counts the tasks of one version in a reply.
type TaskGroup struct {
	App        string        `json:"app"`
	VersionNum int           `json:"version_num"`
	PlanClass  string        `json:"plan_class"`
	Resource   wire.Resource `json:"resource"`
	Resent     bool          `json:"resent"`
	Count      int           `json:"count"`
}

// Predict answers one request, as the first that a [Server] of the project
// would get. It fails only if the project is at fault. A request whose account
// key was redacted is taken to have had the right one.
func Predict(p *Project, req *wire.Request, now float64, random *rand.Rand) (*Prediction, error) {
	if key := req.Authenticator; string(key) == key.String() {
		open := *p
		open.User.Key, p = "", &open
	}
	s, err := NewServer(p, random)
	if err != nil {
		return nil, err
	}
	out, x := new(Prediction), s.newExchange(req, now)
	x.beforeSending = func() { out.Verdicts = x.judge() }
	out.Reply = x.run()
	counts := map[TaskGroup]int{}
	for _, s := range x.sent {
		counts[groupOf(s.task.Version, s.task.Resource, s.task.Resends > 0)]++
	}
	out.Outcome = sumUp(out.Reply, counts)
	out.Refusals, out.Shortfalls, out.Lost, out.Abandoned = x.refusals, x.shortfalls(), x.lost, x.abandoned
	for _, v := range x.rejected {
		out.Rejected = append(out.Rejected, wire.VersionID{App: v.App, VersionNum: v.id.VersionNum, PlanClass: v.PlanClass})
	}
	slices.SortFunc(out.Rejected, func(a, b wire.VersionID) int {
		return cmp.Or(cmp.Compare(a.App, b.App), cmp.Compare(a.VersionNum, b.VersionNum), cmp.Compare(a.PlanClass, b.PlanClass))
	})
	out.Rejected = slices.Compact(out.Rejected)
	return out, nil
}

// PredictUnreadable is [Predict] for a text on which [wire.ParseRequest] failed.
func PredictUnreadable(p *Project, err error) *Prediction {
	reply := p.unreadableReply(err)
	return &Prediction{
		Reply: reply, Outcome: sumUp(reply, nil),
		Refusals: []Failure{{Check: CheckReadable, HaveText: err.Error()}},
	}
}

const expiredPrefix, expiredSuffix = "Didn't resend lost task ", " (expired)"

// OutcomeOf sums up a reply, so that a real one can be compared with a predicted one.
func OutcomeOf(req *wire.Request, reply *wire.Reply) Outcome {
	counts := map[TaskGroup]int{}
	for _, t := range reply.Tasks(req) {
		usage := t.Usage()
		counts[groupOf(t.Version.VersionID, usage.Resource(), t.Resent)]++
	}
	return sumUp(reply, counts)
}

func groupOf(v wire.VersionID, r wire.Resource, resent bool) TaskGroup {
	return TaskGroup{App: v.App, VersionNum: v.VersionNum, PlanClass: v.PlanClass, Resource: r, Resent: resent}
}

func sumUp(reply *wire.Reply, counts map[TaskGroup]int) Outcome {
	out := Outcome{RequestDelay: reply.RequestDelay}
	for _, m := range reply.Messages {
		out.Messages = append(out.Messages, m.Raw)
		if name, ok := strings.CutPrefix(m.Raw, expiredPrefix); ok {
			out.Expired = append(out.Expired, strings.TrimSuffix(name, expiredSuffix))
		}
	}
	for g, n := range counts {
		g.Count = n
		out.Tasks = append(out.Tasks, g)
	}
	slices.Sort(out.Messages)
	slices.Sort(out.Expired)
	slices.SortFunc(out.Tasks, func(a, b TaskGroup) int {
		byResent := 1
		if b.Resent {
			byResent = -1
		}
		return cmp.Or(cmp.Compare(a.App, b.App), cmp.Compare(a.VersionNum, b.VersionNum),
			cmp.Compare(a.PlanClass, b.PlanClass), cmp.Compare(a.Resource, b.Resource), byResent)
	})
	return out
}
