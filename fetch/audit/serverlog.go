package audit

import (
	"slices"

	"github.com/fetchagent/fetchagent/internal/boinc/schedlog"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// OfServerLog outlines a request from the scheduler's own log, which states every reason.
func OfServerLog(r *schedlog.Request) *Outline {
	o := &Outline{WantsWork: r.Demands == nil && (r.Versions != nil || r.Bars != nil), Received: r.Tasks}
	for _, resource := range wire.Resources() {
		if r.Demands[resource].Seconds > 0 {
			o.WantsWork, o.Wanted = true, append(o.Wanted, resource)
		}
	}
	for _, task := range r.Expired {
		o.Messages = append(o.Messages, "Didn't resend lost task "+task)
	}
	// A paste may end before the reply, or leave out the version that passed.
	open := slices.ContainsFunc(r.Versions, func(v *schedlog.Version) bool { return v.Bar == nil })
	if !o.WantsWork || r.Tasks > 0 || !r.Replied && open {
		return o
	}
	state := func(prefix string, b *schedlog.Bar) {
		const most = 6
		if b != nil && b.Topic != "" && len(o.Refusal) < most && !slices.ContainsFunc(o.Refusal, func(c Cause) bool { return c.Text == prefix+b.Text }) {
			o.Refusal = append(o.Refusal, Cause{Reason: Reason(b.Topic), Likelihood: Stated, Text: prefix + b.Text})
		}
	}
	for _, v := range r.Versions {
		if v.PlanClass != "" {
			state(v.PlanClass+": ", v.Bar)
		} else {
			state("", v.Bar)
		}
	}
	for i := range r.Bars {
		state("", &r.Bars[i])
	}
	if rank(o.Refusal); o.Refusal == nil && r.Replied && r.Expired == nil {
		o.Refusal = o.refusalCauses()
	}
	return o
}
