package api

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Fetch asks one project, or all, for the work that is wanted now: once for the
// CPU and each class of cards, which may take several requests.
type Fetch struct {
	Project string
	// Force makes exactly one request to each, whatever the waits.
	Force  bool
	DryRun bool
	// TakeWork takes tasks from beyond loopback even though nothing is running them.
	TakeWork bool
	// Wait is how long a project's delay between two of these requests is waited out.
	Wait time.Duration
}

// Fetched is the result of [Fetch].
type Fetched struct {
	Host   probe.Host
	DryRun bool
	Now    float64 // by the wall clock
	// Plan, Limits and Findings are from before the first request.
	Plan      Plan
	Limits    Limits
	Findings  []finding.Finding
	Exchanges []Exchange
	// Withheld lists the projects that were not contacted, as nothing would run their tasks.
	Withheld []string
	// Postponed, if set, is a project that allows a wanted request only in PostponedFor.
	Postponed    string
	PostponedFor float64
}

// Plan is a decision of work fetch.
type Plan struct {
	// Basis holds what the decision's indexes and reasons refer to, and no tasks.
	Basis fetch.Snapshot
	fetch.Decision
}

// Exchange is one request of ours and what came of it.
type Exchange struct {
	Project, ProjectName string
	HostID               int64
	// Plan holds only the asks for work.
	Plan     Plan
	Reported int
	Tasks    []Arrival
	Messages []string
	// Notices are those of the messages that ask the volunteer to act, and that no other finding tells of.
	Notices  []string
	Findings []finding.Finding
	// Refusals has an entry for each set of devices that was asked for in vain.
	Refusals []Refusal
	// Error says why no usable reply came, Refusal why the account or host was
	// refused, and KeyRefusal why we refused a new code-signing key.
	Error, Refusal, KeyRefusal string
}

// Title is the project's name or, until a reply has given one, its URL.
func (x *Exchange) Title() string { return cmp.Or(x.ProjectName, x.Project) }

// Failure returns why the exchange did not do its job, or nil.
func (x *Exchange) Failure() error {
	switch {
	case x.Error != "":
		return errors.New(x.Error)
	case x.Refusal != "":
		return fmt.Errorf("%s: %s", x.Project, x.Refusal)
	}
	return nil
}

// Arrival is a task of a reply.
type Arrival struct {
	Name     string
	Version  wire.VersionID
	Resource wire.Resource
	Cards    []string // that it may run on
	GPURAM   int64
	// Deadline and Seconds, the server's estimate, are 0 if unknown.
	Deadline, Seconds float64
	Resent, Damaged   bool
	// GivenBack says why a sound task cannot be run here, if so.
	GivenBack string
}

// Summary is what is kept of a project's last exchange. It is stored in words.
type Summary struct {
	Time     int64    `json:"time"`
	Tasks    int      `json:"tasks"`
	Messages []string `json:"messages"`
	Error    *string  `json:"error"`
	Reported int      `json:"reported"`
	Asked    []Ask    `json:"asked"`
	Came     []Batch  `json:"came"`
}

// Ask is the work that was asked for some devices, and why.
type Ask struct {
	Devices string  `json:"devices"`
	Seconds float64 `json:"req_secs"`
	Reason  string  `json:"reason"`
}

// Batch is the tasks of one version that came for some devices.
type Batch struct {
	Tasks   int    `json:"tasks"`
	Version string `json:"version"`
	Devices string `json:"devices"`
}

// Count adds a task that came.
func (s *Summary) Count(version, devices string) {
	i := slices.IndexFunc(s.Came, func(b Batch) bool { return b.Version == version && b.Devices == devices })
	if i < 0 {
		i, s.Came = len(s.Came), append(s.Came, Batch{Version: version, Devices: devices})
	}
	s.Came[i].Tasks++
	s.Tasks++
}
