// Package acctmgr is the policy towards an account manager: what it is told,
// which of its orders are obeyed, and when it is next contacted. The agent
// makes the requests, and carries the orders out.
package acctmgr

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/codesign"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// PasswordHash is what a manager is sent in place of a password.
func PasswordHash(login, password string) wire.Secret {
	// BOINC lowers only ASCII letters.
	lower := strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, login)
	return wire.Secret(codesign.Sum([]byte(password + lower)))
}

// Session is what a request carries over from earlier replies.
type Session struct {
	// Secret is the hash of Login's password or, without a Login, an authenticator.
	Login                string
	Secret               wire.Secret
	PreviousCPID, Opaque string

	Dynamic, SendAllTasks, SendActiveTasks bool
}

// Project is an attached project, with what a snapshot does not say of it.
type Project struct {
	api.Project
	// Master is its address now, which differs from URL once it has moved.
	Master string
	Key    wire.Secret
	// OwnKey is set when Key is not one that the manager gave.
	OwnKey                bool
	DetachWhenDone, Ended bool
	DiskUsage             int64
	Tally                 wire.Tally
	Failures              int
	Unserved              []wire.Resource
}

// Host is the agent as a manager may hear of it.
type Host struct {
	Snapshot *api.Snapshot
	Projects []Project
	// Description is a scheduler request to no project.
	Description *wire.Request
	// WebPreferences are those from a web site that are in force, as markup.
	WebPreferences string
}

// Request returns what the manager is told. It holds only the keys that came from the manager.
func Request(s Session, h Host) *wire.ManagerRequest {
	d := h.Description
	r := &wire.ManagerRequest{
		CPID: d.Host.CPID, PreviousCPID: s.PreviousCPID, DomainName: d.Host.DomainName, Opaque: s.Opaque,
		ClientVersion: fmt.Sprintf("%d.%d.%d", d.ClientMajor, d.ClientMinor, d.ClientRelease),
		RunMode:       string(h.Snapshot.Modes[api.Computing].Lasting),
		Platform:      d.Platform, AltPlatforms: d.AltPlatforms,
		Preferences: d.Preferences, WebPreferences: h.WebPreferences,
		Host: wire.ManagedHost{HostInfo: d.Host, Coprocs: d.Coprocs}, TimeStats: d.TimeStats, NetStats: d.NetStats,
	}
	if s.Login == "" {
		r.Authenticator = s.Secret
	} else {
		r.Login, r.PasswordHash = s.Login, s.Secret
	}
	for i := range h.Projects {
		r.Projects = append(r.Projects, projectState(&h.Projects[i], h.Snapshot.Tasks, s.Dynamic))
	}
	for i := range h.Snapshot.Tasks {
		if t := &h.Snapshot.Tasks[i]; s.SendAllTasks || s.SendActiveTasks && started(t) {
			r.Tasks = append(r.Tasks, taskState(t))
		}
	}
	return r
}

func started(t *api.Task) bool { return t.End == nil && (t.Running != nil || t.Elapsed > 0) }

func projectState(p *Project, tasks []api.Task, dynamic bool) wire.ProjectState {
	s := wire.ProjectState{
		URL: cmp.Or(p.Master, p.URL), Name: p.Name, HostID: p.HostID, Share: p.Share, Managed: p.Managed, DiskUsage: p.DiskUsage,
		Suspended: p.Paused, NoNewWork: p.NoNewWork || p.Detaching, DetachWhenDone: p.DetachWhenDone || p.Detaching, Ended: p.Ended,
	}
	if p.Managed && !p.OwnKey {
		s.Key = p.Key
	}
	for i := range tasks {
		switch t := &tasks[i]; {
		case t.Project != p.URL || t.End != nil:
		case started(t):
			s.InProgress += t.Remaining
		default:
			s.NotStarted += t.Remaining
		}
	}
	if dynamic {
		s.Tally, s.Failures = p.Tally, &p.Failures
		for _, r := range wire.Resources() {
			if slices.Contains(p.Unserved, r) {
				s.Unserved = append(s.Unserved, r.Type())
			}
		}
	}
	return s
}

func taskState(t *api.Task) wire.TaskState {
	s := wire.TaskState{
		Name: t.Name, Project: t.Project, VersionNum: t.Version.VersionNum, PlanClass: t.Version.PlanClass,
		Received: t.Received, Deadline: t.Deadline, Remaining: t.Remaining,
	}
	if started(t) {
		s.Active = &wire.ActiveTask{Executing: t.Running != nil, Fraction: t.Fraction, Elapsed: t.Elapsed}
	}
	return s
}
