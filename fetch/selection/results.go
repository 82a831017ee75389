package selection

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// abortedByProject is the one failing exit status that costs no quota.
const abortedByProject = 202

// takeReports acknowledges every report that it reads, whatever it makes of it.
func (x *exchange) takeReports() {
	reports := x.request.Reports
	if limit := x.Config.MaxReportsRead; limit > 0 && len(reports) > limit {
		reports, x.reportsCut = reports[:limit], true
	}
	if limit := x.Config.MaxReportsHandled; limit > 0 && len(reports) > limit {
		reports = reports[:limit]
	}
	for _, report := range reports {
		x.reply.Acks = append(x.reply.Acks, wire.Named{Name: report.Name})
		t := x.byName[report.Name]
		// The server takes names with these words for reports of file transfers.
		if t == nil || t.host.key != x.host.key || strings.Contains(t.Name, "download") || strings.Contains(t.Name, "upload") {
			continue
		}
		switch t.State {
		case Sent, TimedOut, Expired:
			x.accept(t, report)
		case Valid, Invalid:
			// A host that repeats itself has missed a reply, and perhaps tasks with it.
			x.missedReply = x.missedReply || !slices.Contains(x.succeeded, t)
		}
	}
}

func (x *exchange) accept(t *task, report wire.Report) {
	t.Report, t.HostID, t.host = &report, x.host.id, x.host
	r := x.host.records[t.program]
	if !report.Succeeded() {
		if t.State = Failed; report.ExitStatus != abortedByProject {
			r.penalise(x.Config.DailyQuota)
		}
		return
	}
	t.State, x.succeeded = Valid, append(x.succeeded, t)
	if most := x.Config.DailyQuota; r != nil && r.Quota < most {
		r.Quota = min(2*r.Quota, most)
	}
}

func (r *record) penalise(dailyQuota int) {
	if r != nil {
		r.Quota, r.ConsecutiveValid = max(min(r.Quota, dailyQuota)-1, 1), 0
	}
}

// timeOut also drops from the host's list the tasks that have ended.
func (s *Server) timeOut(h *host, now float64) {
	h.held = slices.DeleteFunc(h.held, func(t *task) bool {
		if t.State == Sent && t.Deadline < now {
			t.State = TimedOut
			h.records[t.program].penalise(s.index.Config.DailyQuota)
		}
		return t.State != Sent
	})
}

// settle does what follows a reply, and so has no bearing on it.
func (x *exchange) settle() {
	// A record, and so a quota, starts only after the reply that first sends a version.
	for _, p := range x.firsts {
		r := x.host.records[p]
		if r == nil {
			r = x.host.addRecord(p, History{Quota: x.Config.DailyQuota})
		}
		r.JobsToday++
	}
	for _, t := range x.succeeded {
		x.validate(t)
	}
	for _, t := range x.expired {
		x.host.records[t.program].penalise(x.Config.DailyQuota) // as for any missed deadline
	}
}

func (x *exchange) validate(t *task) {
	if x.Validate != nil && !x.Validate(t.Task) {
		t.State = Invalid
	}
	r := x.host.records[t.program]
	if r == nil {
		return
	}
	if t.State == Invalid {
		if r.ConsecutiveValid = 0; r.Quota > x.Config.DailyQuota {
			r.Quota--
		}
		return
	}
	r.Quota++
	r.ConsecutiveValid++
	elapsed := min(cmp.Or(t.Report.ElapsedSeconds, t.Report.CPUSeconds), x.now-t.SentAt)
	if elapsed <= 0 {
		return
	}
	hostMean.add(&r.TimeSamples, &r.SecondsPerFLOP, elapsed/t.Job.FLOP)
	if ratio := elapsed * t.peak / t.Job.FLOP; ratio > 0 {
		hostMean.add(&r.PeakSamples, &r.PeakRatio, ratio)
		if v := t.version; v != nil {
			versionMean.add(&v.PeakSamples, &v.PeakRatio, ratio)
		}
	}
}

// mean is a plain average for its first samples, and a moving one after them.
type mean struct{ plainSamples, weight float64 }

var hostMean, versionMean = mean{20, 0.01}, mean{100, 0.001}

func (m mean) add(samples, average *float64, sample float64) {
	if *samples > 0 && *average > 0 {
		sample = min(sample, 10**average)
	}
	weight := m.weight
	if *samples++; *samples < m.plainSamples {
		weight = 1 / *samples
	}
	*average += weight * (sample - *average)
}

// sendAborts tells the host which of its tasks are of no more use.
func (x *exchange) sendAborts() {
	for _, held := range x.listed() {
		switch t := x.byName[held.Name]; {
		case t == nil || t.host != x.host || t.Cancelled:
			x.reply.Aborts = append(x.reply.Aborts, wire.Named{Name: held.Name})
			x.say(low, "Result "+held.Name+" is no longer usable")
		case t.redundant || t.State == TimedOut || t.State == Expired:
			x.reply.AbortsIfUnstarted = append(x.reply.AbortsIfUnstarted, wire.Named{Name: held.Name})
		}
	}
}
