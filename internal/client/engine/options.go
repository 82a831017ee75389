package engine

import (
	"cmp"
	"slices"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// shownHost is the host less what cc_config.xml hides. A card that only OpenCL offers goes with it.
func (e *Engine) shownHost() probe.Host {
	host := e.host
	if e.cfg.Client.NoOpenCL {
		host = host.Keep(func(d *probe.Device) bool { return d.CUDA != nil || d.CAL != nil })
		host.Devices, host.OpenCLCPUs = slices.Clone(host.Devices), nil
		for i := range host.Devices {
			d := &host.Devices[i]
			d.OpenCL, d.OpenCLIndex, d.OpenCLVersion = nil, probe.Fact[int]{}, probe.Fact[probe.Version]{}
		}
	}
	return host
}

// shownName is what projects are told that the host is called.
func (e *Engine) shownName() string {
	if e.cfg.Client.SuppressNetInfo {
		return ""
	}
	return cmp.Or(e.cfg.Client.DeviceName, e.settings.Name)
}

func (e *Engine) shownDiskUsage() wire.DiskUsage {
	if e.cfg.Client.NoDiskUsage {
		return wire.DiskUsage{}
	}
	return wire.DiskUsage{UsedTotal: e.conditions.DiskUsed}
}

// setOr returns a number of cc_config.xml if it is set to a positive one.
func setOr(n, usual int) int { return cmp.Or(max(n, 0), usual) }

// haste returns how many times faster than by default past work is forgotten.
func (e *Engine) haste() float64 {
	const usualDays = 10
	return usualDays / cmp.Or(max(e.cfg.Client.RECHalfLifeDays, 0), usualDays)
}

// giveUpOverdue aborts a task that is later than the volunteer allows.
func (e *Engine) giveUpOverdue(t *Task, now float64) {
	if days := e.cfg.Client.MaxOverdueDays; days != nil && *days >= 0 && t.lane != nil && now-t.project.Unwitnessed > t.Deadline+*days*day {
		e.abort(t, wire.Aborted, boinc.ExitOverdue, "it was later than max_overdue_days allows", now)
	}
}

// AbortAll gives back every task that is not computed, and returns the projects
// that have something to be told. They are asked for no work in telling them.
func (e *Engine) AbortAll(now float64) (toTell []*Project) {
	for _, t := range e.tasks {
		if t.lane != nil {
			e.abort(t, wire.Aborted, boinc.ExitAbortedByUser, "the client exited, and abort_jobs_on_exit is set", now)
		}
	}
	for _, p := range e.projects {
		if e.PassProject(p); p.HasReports() {
			toTell = append(toTell, p)
		}
	}
	return toTell
}
