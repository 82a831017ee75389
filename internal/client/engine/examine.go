package engine

import (
	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// PlanAsAt is [Engine.Plan] for all projects, as if the clock stood at another instant and all else as now.
func (e *Engine) PlanAsAt(at, now float64) (*fetch.Snapshot, fetch.Decision) {
	s := e.fillSnapshot(now)
	s.Now = at
	return s, e.cfg.Policy.Plan(s)
}

// AppVersions returns the volunteer's own versions or else those that the project has sent, without their files.
func (p *Project) AppVersions() (all []wire.AppVersion) {
	for _, v := range p.setup.OwnVersions {
		all = append(all, wire.AppVersion{VersionID: v.VersionID, Usage: wireUsage(fetch.UsageOf(v.Usage), v.FLOPS), GPURAM: v.GPURAM})
	}
	if all != nil {
		return all
	}
	for _, v := range p.Versions {
		all = append(all, wire.AppVersion{VersionID: v.ID, Usage: wireUsage(v.Usage, v.FLOPS), GPURAM: v.GPURAM})
	}
	return all
}
