package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/diagnose/bundle"
	"github.com/fetchagent/fetchagent/internal/sys/activity"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
	"github.com/fetchagent/fetchagent/internal/version"
	"github.com/fetchagent/fetchagent/internal/web"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/detect"
)

// agentRecord is what doctor, plan and config know of the agent, and what a bundle of it
// carries. It takes chosen parts of a snapshot, so that nothing added to that is published unseen.
type agentRecord struct {
	Version string
	Now     time.Time
	Running bool
	// Notice says why nothing computes, if so.
	Notice   string
	Manager  *managerRecord
	Projects []projectRecord
	Devices  []deviceRecord
	Tasks    []TaskStatus
	Findings []doctorFinding
	// A bundle holds the plan in words, which no damage can make refer to what is not there.
	Plan api.Plan `json:"-"`
	Skew float64  `json:"-"`
	// Runs are those of the last day, and Log the events of the present run.
	Runs []api.Run
	Log  []string

	host      probe.Host
	exchanges []bundle.Exchange
	private   []string
}

type managerRecord struct {
	URL     string
	Dynamic bool
}

type projectRecord struct {
	diagnose.AgentProject
	Share                      float64
	Tasks                      int
	Managed, Paused, NoNewWork bool
}

type deviceRecord struct {
	ID    string
	State activity.State
	Why   []string
	Fixes []string
}

func recordAgent(ctx context.Context, a api.Agent, o api.Examine) (*agentRecord, error) {
	s, err := a.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	x, examineErr := a.Examine(ctx, o)
	past, historyErr := a.History(ctx, api.History{Since: s.Now - activity.Day})
	events, eventsErr := a.Events(ctx, 0)
	if err := cmp.Or(examineErr, historyErr, eventsErr); err != nil {
		return nil, err
	}
	overview := web.RunOverview(s, past.Runs)
	r := &agentRecord{
		Version: version.String(), Now: time.Unix(int64(s.Now), 0).UTC(), Running: s.Began > 0, Notice: *cmp.Or(overview.Notice, new("")),
		Devices:  output.List(overview.Devices, func(d web.DeviceOverview) deviceRecord { return deviceRecord{d.ID, d.State, d.Why, d.Fixes()} }),
		Tasks:    output.List(s.Tasks, func(t api.Task) TaskStatus { return taskStatus(s.Host, &t) }),
		Findings: output.List(s.Findings, newDoctorFinding),
		Plan:     x.Plan, Skew: x.Skew, Runs: past.Runs, Log: output.List(events, eventLine), host: s.Host,
	}
	if m := s.Manager; m != nil {
		r.Manager, r.private = &managerRecord{m.URL, m.Dynamic}, []string{m.UserName, m.TeamName}
	}
	for _, p := range s.Projects {
		var known api.Dossier
		if i := slices.IndexFunc(x.Projects, func(d api.Dossier) bool { return d.URL == p.URL }); i >= 0 {
			known = x.Projects[i]
		}
		r.Projects = append(r.Projects, projectRecord{
			diagnose.AgentProject{URL: p.URL, Name: p.Name, Versions: known.Versions}, p.Share, p.Tasks, p.Managed, p.Paused, p.NoNewWork,
		})
		r.exchanges = append(r.exchanges, bundle.Exchange{Project: p.URL, Request: known.Request, Reply: known.Reply})
		r.private = append(r.private, p.Account.UserName, p.Account.TeamName)
	}
	return r, nil
}

func eventLine(e api.Event) string {
	details := output.List(e.Details, func(d api.Detail) string { return "; " + d.Key + ": " + d.Value })
	return fmt.Sprint(time.Unix(int64(e.At), 0).UTC().Format(time.DateTime), " ", e.Level, " ", e.Text, strings.Join(details, ""))
}

func readAgentRecord(dir string) (r *agentRecord, err error) {
	path := filepath.Join(dir, diagnose.AgentFile)
	text, err := textfile.Read(path, 256*textfile.MB)
	if err != nil {
		return nil, err
	}
	r = new(agentRecord)
	if err := json.Unmarshal([]byte(text), r); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	r.host, err = detect.Load(filepath.Join(dir, diagnose.ProfileFile))
	return r, err
}

// agentBundle returns the files of a bundle, with the findings that its reader will see.
func agentBundle(e *diagnose.Evidence, r *agentRecord) (bundle.Files, error) {
	files, err := bundle.CollectAgent(e, r, r.exchanges, r.private)
	if err != nil {
		return nil, err
	}
	packed := ownDir{recorded: true}
	if packed.path, err = unpack(files); err == nil {
		e, err = packed.evidence(r)
	}
	if err != nil {
		return nil, fmt.Errorf("the bundle would not be readable: %w", err)
	}
	return files, cmp.Or(addView(files, "findings", newAgentDoctorView("this bundle", e, r, true)), addView(files, "plan", r.plan()))
}

func addView(files bundle.Files, name string, v output.View) error {
	var asJSON, asText bytes.Buffer
	err := cmp.Or(output.JSON(&asJSON, v), output.Text(&asText, v.WriteText))
	files[name+".json"], files[name+".txt"] = asJSON.Bytes(), asText.Bytes()
	return err
}

// plan is the view of the plan command.
func (r *agentRecord) plan() Plan {
	v := NewPlan(fetch.Device, &r.Plan.Basis, r.Plan.Decision)
	v.Now, v.NextChange = v.Now-r.Skew, v.NextChange-r.Skew
	for i := range v.Projects {
		for _, p := range r.Projects {
			if p.URL == v.Projects[i].URL {
				v.Projects[i].Tasks = p.Tasks
			}
		}
	}
	return v
}

// recordedPlan is the plan that a bundle holds.
type recordedPlan struct {
	Plan
	text string
}

func (v recordedPlan) WriteText(w io.Writer) { fmt.Fprint(w, v.text) }

// ownPlan returns nil where the stock client is meant. At is 0 for now.
func (s *stockClient) ownPlan(cmd *cobra.Command, policy fetch.Policy, at float64) (output.View, error) {
	r, err := s.ownRecord(cmd, api.Examine{PlanAt: at})
	switch {
	case r == nil || err != nil:
		return nil, err
	case policy != fetch.Device:
		return nil, usagef("%s is fetchagent's own, and --policy %s is for the stock client's directory", s.name(), policy)
	case !s.own.recorded:
		return r.plan(), nil
	case at != 0:
		return nil, usagef("a bundle of fetchagent's holds only the plan of its own time, so leave out --now")
	}
	var v recordedPlan
	asJSON, err := textfile.Read(filepath.Join(s.own.path, "plan.json"), 16*textfile.MB)
	if err != nil {
		return nil, err
	}
	if v.text, err = textfile.Read(filepath.Join(s.own.path, "plan.txt"), 16*textfile.MB); err != nil {
		return nil, err
	}
	return &v, json.Unmarshal([]byte(asJSON), &v.Plan)
}
