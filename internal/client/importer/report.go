package importer

import (
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Outcome is how far a command went.
type Outcome string

// The outcomes.
const (
	Planned  Outcome = "planned"
	Declined Outcome = "declined"
	Done     Outcome = "done"
	// DoneBefore means that the host had changed hands already. Whatever was left to do has been done.
	DoneBefore Outcome = "done-before"
	// Unfinished is what a dry run says of a command that was cut short.
	Unfinished Outcome = "unfinished"
)

// Report is what changes hands.
type Report struct {
	Outcome            Outcome
	AgentDir, StockDir string
	HostName           string
	Manager            string // its URL
	Projects           []Project
	Tasks              []Task
	Settings           []string // the names of files
	Findings           []finding.Finding
}

// Project is an attached project. HostID is 0 until its first reply.
type Project struct {
	URL, Name string
	HostID    int64
}

// Task is a held task. One that is Started takes its slot along.
type Task struct {
	state.TaskID
	State   api.TaskState
	Started bool
}

// report lists what a state holds.
func (s *session) report(outcome Outcome, held *state.State) Report {
	r := Report{Outcome: outcome, AgentDir: s.agent.Path, StockDir: s.stock.Path, HostName: held.Host.Name}
	if m := held.Host.Manager; m != nil {
		r.Manager = m.URL
	}
	for i := range held.Projects {
		p := &held.Projects[i]
		r.Projects = append(r.Projects, Project{p.URL, p.Name, p.HostID})
	}
	for i := range held.Tasks {
		t := &held.Tasks[i]
		r.Tasks = append(r.Tasks, Task{t.TaskID, taskState(t), t.Started && t.End == nil})
	}
	return r
}

func taskState(t *state.Task) api.TaskState {
	switch {
	case t.Stage == state.Uploading:
		return api.TaskUploading
	case t.End != nil && t.End.State == wire.Aborted:
		return api.TaskAborted
	case t.End != nil && (t.End.State != wire.Uploaded || t.End.ExitStatus != 0):
		return api.TaskFailed
	case t.End != nil:
		return api.TaskFinished
	case t.Paused:
		return api.TaskPaused
	case t.Stage == state.Received:
		return api.TaskReceived
	}
	return api.TaskReady
}
