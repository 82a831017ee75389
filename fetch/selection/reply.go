package selection

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// schedulerVersion is that of the server which the model follows.
const schedulerVersion = 803

func (c *Config) stoppedReply() *wire.Reply {
	return &wire.Reply{
		Messages:     []wire.Message{{Priority: low, Raw: "Project is temporarily shut down for maintenance"}},
		RequestDelay: c.MaintenanceSeconds, ProjectDown: true, Ended: c.Ended,
	}
}

func (p *Project) unreadableReply(err error) *wire.Reply {
	if p.Stopped {
		return p.Config.stoppedReply()
	}
	cause := "no start tag"
	if errors.Is(err, wire.ErrCutOff) {
		cause = "no end tag"
	} else if errors.Is(err, wire.ErrEmpty) {
		cause = "xp.get_tag() failed"
	}
	reply := &wire.Reply{Messages: []wire.Message{{Priority: low, Raw: "Error in request message: " + cause}}}
	p.Config.finish(reply, 0)
	return reply
}

var untranslate = strings.NewReplacer(`_("`, "", `")`, "")

// finish adds what every reply has, and suits the messages to the client's age.
func (c *Config) finish(reply *wire.Reply, client int) {
	reply.SchedulerVersion, reply.DontUseDCF = schedulerVersion, client >= 70028
	reply.MasterURL, reply.ProjectName, reply.Ended = c.MasterURL, c.Name, c.Ended
	if interval := float64(c.MinIntervalSeconds); interval != 0 {
		reply.RequestDelay = max(reply.RequestDelay, 1.01*interval, interval+1)
	}
	if client >= 61200 || len(reply.Messages) == 0 {
		return
	}
	joined := wire.Message{Priority: low}
	for i := range reply.Messages {
		m := &reply.Messages[i]
		m.Raw = untranslate.Replace(m.Raw)
		joined.Raw = strings.TrimSpace(joined.Raw + " " + m.Raw)
		if m.Priority == notice {
			m.Priority, joined.Priority = "high", notice
		}
	}
	if client <= lastClient4 {
		reply.Messages = []wire.Message{joined}
	}
}

func (x *exchange) describeAccount() {
	reply := x.reply
	reply.UserID, reply.NextRPCDelay = userID, x.Config.NextRPCSeconds
	reply.UserName, reply.TeamName = cmp.Or(x.User.Name, "Volunteer"), x.User.Team
	reply.ProjectPreferences = x.preferencesMarkup
	if !x.hasAppsForHost() {
		return
	}
	for k := range kinds {
		// Old clients are told of the first three resources, whether or not they have them.
		if !x.hasApps[k] && (x.machine.count[k] > 0 || k <= amd && x.machine.client < 70040) {
			reply.NoAppsFor = append(reply.NoAppsFor, k.resource().Type())
		}
	}
}

// markup holds the preferences that clients act on.
func (p *Preferences) markup() string {
	lines := []string{fmt.Sprintf("<resource_share>%g</resource_share>", *cmp.Or(p.Share, new(100.0)))}
	for k, tag := range [kinds]string{"no_cpu", "no_cuda", "no_ati", "no_intel_gpu", "no_apple_gpu"} {
		if p.refuses(kind(k)) {
			lines = append(lines, "<"+tag+">1</"+tag+">")
		}
	}
	return strings.Join(lines, "\n")
}

func (x *exchange) writeTasks() {
	x.reply.Workunits = slices.Grow(x.reply.Workunits, len(x.sent))
	x.reply.Results = slices.Grow(x.reply.Results, len(x.sent))
	for _, s := range x.sent {
		x.write(s.task, s.offer)
	}
}

// write describes a task, and its app and version unless the reply has them.
func (x *exchange) write(t *task, o *offer) {
	reply := x.reply
	if o.version != nil && !slices.ContainsFunc(reply.AppVersions, func(v wire.AppVersion) bool { return v.VersionID == o.id }) {
		if !slices.ContainsFunc(reply.Apps, func(a wire.App) bool { return a.Name == o.app.Name }) {
			reply.Apps = append(reply.Apps, wire.App{Name: o.app.Name, Title: o.app.Title})
		}
		v := wire.AppVersion{VersionID: o.id, Usage: o.onWire(), GPURAM: int64(o.gpuRAM)}
		if o.kind == nvidia && x.machine.client < 70000 {
			v.Coproc.Type = "CUDA"
		}
		reply.AppVersions = append(reply.AppVersions, v)
	}
	job := &t.Job
	reply.Workunits = append(reply.Workunits, wire.Workunit{
		Name: t.Workunit, App: o.app.Name, FLOP: job.FLOP * o.scale, FLOPBound: job.FLOPBound * o.scale,
		MemoryBound: cmp.Or(o.memory, job.MemoryMB*mb), DiskBound: job.DiskMB * mb,
	})
	reply.Results = append(reply.Results, wire.Result{
		Name: t.Name, Workunit: t.Workunit, Deadline: t.Deadline,
		Platform: o.id.Platform, VersionNum: o.id.VersionNum, PlanClass: o.id.PlanClass,
	})
}

func (u *usage) onWire() wire.Usage {
	out := wire.Usage{CPUs: u.cpus, FLOPS: u.flops, Cmdline: strings.TrimSpace(u.cmdline)}
	if u.kind != cpu {
		out.Coproc = &wire.CoprocUse{Type: u.kind.resource().Type(), Count: u.gpus}
	}
	return out
}
