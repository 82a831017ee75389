package agent

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/probe/detect"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Machine implements [api.Agent].
func (a *Agent) Machine(context.Context) (m api.Machine, _ error) {
	var host probe.Host
	a.read(func(now float64) {
		host = a.engine.Host()
		m.Info, m.Time, m.Preferences = a.engine.HostInfo(now), a.engine.TimeStats(now), a.config.Prefs
		if m.Platforms = []string{host.System.Platform}; !a.config.Client.NoAltPlatform {
			m.Platforms = slices.Concat(m.Platforms, host.System.AltPlatforms, a.config.Client.AltPlatforms)
		}
		web, venue := newestPreferences(output.List(a.engine.Projects(), func(p *engine.Project) *state.Project { return &p.Project }))
		if site, err := appconfig.ReadPreferences(web, nil, venue); web != nil && err == nil {
			m.SitePreferences = &site.Meant
		}
	})
	for r, classes := range coproc.Report(host, coproc.Options{Policy: coproc.Floor}) {
		if len(classes) > 0 {
			m.Coprocs.Set(r, &classes[0].Block)
		}
	}
	return m, nil
}

// Disk implements [api.Agent]. It walks the data directory.
func (a *Agent) Disk(context.Context) (d api.Disk, err error) {
	if d.Total, d.Free, err = detect.Disk(a.Dir); err != nil {
		return d, err
	}
	d.Used, d.Projects = a.files.Usage(), map[string]int64{}
	a.read(func(float64) {
		d.Allowed = int64(a.config.Prefs.UsableDisk(float64(d.Total), float64(d.Free), float64(d.Used)))
		for _, p := range a.engine.Projects() {
			d.Projects[p.URL] = 0
		}
	})
	for url := range d.Projects {
		d.Projects[url] = a.files.UsageOf(url)
	}
	return d, nil
}

// Reprobe implements [api.Agent].
func (a *Agent) Reprobe(ctx context.Context, o api.Probe) error {
	if a.Probe == nil {
		return errNotRunning
	}
	if o.Benchmark {
		detect.Benchmark(ctx, a.Dir)
	}
	if a.reprobe(ctx); o.Benchmark {
		a.read(func(float64) { a.Log.Info("benchmark", "each CPU", words.Speed(a.engine.Host().Benchmark.FLOPS)) })
	}
	return ctx.Err()
}

var errNotRunning = errors.New("`fetchagent run` is not active")

// Quit implements [api.Agent].
func (a *Agent) Quit(context.Context) (err error) {
	a.read(func(float64) {
		if a.running == nil {
			err = errNotRunning
			return
		}
		a.Log.Info("told to quit")
		a.quit()
	})
	return err
}

// The reports of the last hour are remembered, up to this many.
const keptReports, keptReportSeconds = 2000, 60 * 60

// noteReports remembers the tasks that a reply acknowledges. It is called under the lock, before the engine forgets them.
func (a *Agent) noteReports(call *engine.Call, reply *wire.Reply) {
	for _, r := range call.Request.Reports {
		if t := call.Project.Task(r.Name); t != nil && slices.Contains(reply.Acks, wire.Named{Name: r.Name}) {
			a.reported = last(append(a.reported, api.Reported{
				Project: t.Project, Task: t.Name, App: t.Version.App, ExitStatus: r.ExitStatus,
				Elapsed: r.ElapsedSeconds, CPUSeconds: r.CPUSeconds, Ended: a.engine.Wall(t.End.At), At: float64(time.Now().Unix()),
			}), keptReports)
		}
	}
}

// Reported implements [api.Agent].
func (a *Agent) Reported(context.Context) (recent []api.Reported, _ error) {
	a.read(func(float64) { recent = slices.Clone(a.reported) })
	since := float64(time.Now().Unix() - keptReportSeconds)
	return slices.DeleteFunc(recent, func(r api.Reported) bool { return r.At < since }), nil
}

// addProcesses tells what only the tasks' processes know. It is called under the lock, with the engine's tasks described.
func (a *Agent) addProcesses(described []api.Task) {
	for i, t := range a.engine.Tasks() {
		if !t.Started {
			continue
		}
		if p := a.processes[t]; p != nil && p.Process != nil {
			r := p.Reading()
			described[i].CPUSeconds = r.CPUSeconds
			described[i].Process = &api.Process{Slot: r.Slot, PID: r.PID, CheckpointCPUSeconds: r.CheckpointCPUSeconds, Resident: r.Resident}
		}
	}
}
