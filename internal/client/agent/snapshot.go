package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/health"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/client/statedb"
	"github.com/fetchagent/fetchagent/internal/diagnose/rules"
	"github.com/fetchagent/fetchagent/internal/sys/activity"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/plain"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Snapshot implements [api.Agent].
func (a *Agent) Snapshot(ctx context.Context) (*api.Snapshot, error) { return a.SnapshotIn(ctx, nil) }

// SnapshotIn implements [api.Agent]. It holds the lock only to copy.
func (a *Agent) SnapshotIn(_ context.Context, room []api.Task) (s *api.Snapshot, err error) {
	var held int
	a.read(func(float64) { held = len(a.engine.Tasks()) })
	room = slices.Grow(room[:0], held)
	a.read(func(now float64) {
		if a.running == nil {
			a.engine.Foresee(now)
		}
		s = Describe(a.engine, now, room)
		s.Unconfined, s.Frozen = a.unconfined(), a.frozen
		a.addProcesses(s.Tasks)
		s.Access = accessOf(&a.config.Client)
		if s.Totals = a.meter.Read(time.Now()); a.running != nil {
			s.Began = a.engine.Wall(a.began)
		}
		a.addProgress(s.Transfers, now)
		s.Faults = a.faults()
		s.Limits.Unobeyed, s.Limits.Unsensed = a.obeying.unobeyed, a.obeying.unsensed
	})
	readings := a.Cards.Evidence()
	s.AddReadings(readings)
	s.Findings = rules.OfTelemetry(readings, true)
	return s, Complete(s, a.db)
}

// faults is called under the lock.
func (a *Agent) faults() (all []api.Fault) {
	for _, text := range a.configFaults {
		all = append(all, api.Fault{Kind: api.BadConfiguration, Text: text})
	}
	for _, record := range a.damage {
		all = append(all, api.Fault{Kind: api.DamagedRecord, Text: "A record of " + statedb.FileName + " was damaged: " + record + "."})
	}
	if a.storeErr != nil {
		all = append(all, api.Fault{Kind: api.UnwritableState, Text: "Nothing new starts: " + a.storeErr.Error() + "."})
	}
	return all
}

// Describe copies what an engine knows, with instants by the wall clock. The tasks are put in room, which may be nil.
func Describe(e *engine.Engine, now float64, room []api.Task) *api.Snapshot {
	s := describeProjects(e, e.Projects(), now)
	allowed := e.Limits(now)
	s.Modes, s.Limits = describeModes(e, now), describeLimits(e, &allowed)
	s.Rest, s.Offline = s.Limits.Computing.Reason, !allowed.Network.Allows()
	if s.Plan = planOf(&e.LastPlan().Snapshot, e.LastPlan().Decision); e.Call() != nil {
		s.Asking = e.Call().Project.URL
	}
	s.Manager = describeManager(e)
	s.Plan.Basis.Now, s.Plan.Next, s.Transfers = e.Wall(s.Plan.Basis.Now), e.Wall(s.Plan.Next), describeTransfers(e)
	for i := range s.Plan.Asks {
		s.Plan.Asks[i].Reason.Until = wallOrZero(e, s.Plan.Asks[i].Reason.Until)
	}
	used := cardIDs(e.Cards())
	for i := range s.Host.Devices {
		d := &s.Host.Devices[i]
		set := e.Settings().Cards[d.ID]
		s.Devices = append(s.Devices, api.Device{
			ID: d.ID, Resource: wire.Resource(d.Vendor), Count: 1,
			Ignored: d.Usable() && !slices.Contains(used, d.ID), Paused: set.Paused, TasksAtOnce: set.Tasks, Sharing: describeSharing(e, d.ID),
			Hold: describeHold(e, allowed.Cards[d.ID]), IgnoredBy: e.LeftOutBy(d.ID),
		})
	}
	s.Devices = append(s.Devices, api.Device{ID: activity.CPU, Resource: wire.CPU, Count: e.CPUs()})

	ids := map[fetch.CardSet][]string{} // thousands of tasks share a few lists
	s.Tasks = slices.Grow(room, len(e.Tasks()))[:len(e.Tasks())]
	for i, t := range e.Tasks() {
		cards := t.MayRunOn()
		if ids[cards] == nil {
			ids[cards] = cardIDs(e.Devices(cards))
		}
		describeTask(e, &s.Tasks[i], t, ids[cards], now)
	}
	return s
}

func cardIDs(cards []*probe.Device) []string {
	return output.List(cards, func(d *probe.Device) string { return d.ID })
}

func wallOrZero(e *engine.Engine, instant float64) float64 {
	if instant == 0 {
		return 0
	}
	return e.Wall(instant)
}

func describeSetback(e *engine.Engine, s *state.Setback) *api.Setback {
	if s == nil {
		return nil
	}
	return &api.Setback{Why: s.Why, Since: e.Wall(s.Since), OfHost: s.Blame == state.HostFault}
}

func describeModes(e *engine.Engine, now float64) map[api.Activity]api.Switch {
	m, modes := e.Settings().Modes, map[api.Activity]api.Switch{}
	for name, s := range switches(&m) {
		described := api.Switch{Mode: api.Mode(s.At(now)), Lasting: api.Mode(cmp.Or(s.Lasting, state.Auto))}
		if now < s.Until {
			described.Until = e.Wall(s.Until)
		}
		modes[name] = described
	}
	return modes
}

// describeProjects returns the part of a snapshot that [health.Standing] reads.
func describeProjects(e *engine.Engine, projects []*engine.Project, now float64) *api.Snapshot {
	return &api.Snapshot{Now: e.Wall(now), Host: e.Host(), Projects: output.List(projects, func(p *engine.Project) api.Project {
		a := &p.Account
		out := api.Project{
			URL: p.URL, Name: p.Name, HostID: p.HostID, Share: p.Share(), Tasks: p.Held(), NextRequest: wallOrZero(e, p.NextRequest()),
			Paused: p.Paused, NoNewWork: p.NoNewWork, Detaching: p.Detaching, NoWorkFor: slices.Clone(p.NoWorkFor),
			UsableMemory: p.UsableMemory, WaitingForCards: e.WaitingForCards(p), Managed: p.Managed != nil,
			DetachWhenDone: p.DetachWhenDone, Forbidden: slices.Clone(p.Forbidden()), Failures: p.History.Failures,
			Anonymous: p.Anonymous(), NonCPUIntensive: p.NonCPUIntensive, Ended: p.Ended,
			Succeeded: p.Tally.Succeeded, Failed: p.Tally.Failed, About: describeAbout(&p.About),
			Account: api.Account{
				UserID: a.UserID, UserName: a.UserName, TeamID: a.TeamID, TeamName: a.TeamName, Venue: a.Venue,
				UserCredit: api.Credit(a.UserCredit), HostCredit: api.Credit(a.HostCredit),
			},
		}
		out.AppsInDoubt, out.Refusals = p.AppsInDoubt(), output.List(p.Refusals, func(r state.Refusal) api.Refusal {
			r.Cards = slices.Clone(r.Cards)
			return api.Refusal(r)
		})
		out.Excluded, out.CardsLeftOut = cardIDs(e.ShutOut(p)), out.WaitingForCards > 0 && e.LeavesOutCardsOf(p)
		if m := p.Managed; m != nil {
			out.StoppedByManager, out.ForbiddenByManager = m.NoNewWork, m.NoWorkFor
		}
		out.Address, out.Offered, out.Declined = p.Route.Address, p.Route.Offered, p.Route.Declined
		if out.Confinement = api.Confinement(p.Confinement); p.Denial != nil {
			out.Denied, out.Denial = p.Denial.Version, p.Denial.Said
		}
		for _, tr := range p.Troubles {
			if tr.Ban.Until > now {
				out.Bars = append(out.Bars, api.Bar{Version: tr.Version, Card: tr.Card, Until: e.Wall(tr.Ban.Until), LastFailure: tr.Last})
			}
		}
		for _, c := range p.Closures {
			if c.Ban.Until > now {
				out.Closures = append(out.Closures, api.Closure{Resource: c.Resource, Cards: cardIDs(e.ClassCards(c.Class)), Version: c.Version, Until: e.Wall(c.Ban.Until), Why: c.Why})
			}
		}
		return out
	})}
}

func describeTask(e *engine.Engine, out *api.Task, t *engine.Task, cards []string, now float64) {
	*out = api.Task{Project: t.Project, Name: t.Name, Version: t.Version, Resource: t.Usage.Resource, Cards: cards}
	out.State, out.Paused, out.Obstacle = taskState(t, now), t.Paused, api.Obstacle(t.Obstacle())
	out.Fraction, out.Elapsed, out.Remaining = t.Fraction, t.ElapsedAt(now), t.Remaining(now)
	out.Received, out.Deadline, out.Setback = e.Wall(t.ReceivedAt), t.Deadline-t.Owner().Skew, describeSetback(e, t.Setback)
	usage := t.Uses()
	out.VideoMemory = t.GPURAM
	out.CPUs, out.GPUs, out.FLOP, out.Memory, out.CPUSeconds = usage.CPUs, usage.GPUs, t.FLOP, t.Memory, t.CPUSeconds
	if t.Running() && !t.Frozen() {
		out.Running = &api.Running{Since: e.Wall(t.StartedAt()), CPUs: t.Occupies("").CPUs, Cards: cardIDs(t.Cards())}
	}
	if t.End != nil {
		out.End = &api.End{At: e.Wall(t.End.At), State: t.End.State, ExitStatus: t.End.ExitStatus, Message: t.End.Message}
	}
}

func taskState(t *engine.Task, now float64) api.TaskState {
	switch {
	case t.Frozen():
		return api.TaskSuspended
	case t.Running():
		return api.TaskRunning
	case t.Paused && t.End == nil:
		return api.TaskPaused
	case t.Suspended():
		return api.TaskSuspended
	case t.WaitsForCard():
		return api.TaskNoCard
	case t.Stage == state.Ready && t.NotBefore > now:
		return api.TaskPostponed
	case t.Stage != state.Done:
		return api.TaskState(t.Stage)
	case t.End.State == wire.Uploaded:
		return api.TaskFinished
	case t.End.State == wire.Aborted:
		return api.TaskAborted
	}
	return api.TaskFailed
}

// planOf copies a decision, with as much of its snapshot as explains it.
func planOf(s *fetch.Snapshot, d fetch.Decision) api.Plan {
	d.Asks = slices.Clone(d.Asks)
	return api.Plan{Decision: d, Basis: fetch.Snapshot{
		Now: s.Now, Buffer: s.Buffer, CPUs: s.CPUs, Cards: slices.Clone(s.Cards), Classes: slices.Clone(s.Classes),
		Projects: output.List(s.Projects, func(p fetch.Project) fetch.Project {
			return fetch.Project{URL: p.URL, Name: p.Name, Share: p.Share, Refused: slices.Clone(p.Refused)}
		}),
	}}
}

// Records is what is stored of each project, and not held by the engine.
type Records interface {
	Summary(url string) (*state.Summary, error)
	Key(url string) (wire.Secret, error)
}

// Complete adds to a description the last exchanges, each device's standing and the findings,
// and takes out the account keys, which a server may have put anywhere. It needs no lock.
func Complete(s *api.Snapshot, r Records) error {
	s.Findings = append(probe.Rules.Check(s.Host), append(health.Standing.Check(s), s.Findings...)...)
	var keys []wire.Secret
	for i := range s.Projects {
		p := &s.Projects[i]
		key, keyErr := r.Key(p.URL)
		last, err := r.Summary(p.URL)
		if err = errors.Join(err, keyErr); err != nil {
			return err
		}
		if keys = append(keys, key); last != nil {
			for _, f := range last.Findings {
				f.Subject.Project = p.URL // which is not stored
				s.Findings = append(s.Findings, f)
			}
			p.Last = &api.Summary{
				Time: int64(last.At), Tasks: last.Tasks, Messages: append([]string{}, last.Messages...), Error: output.OrNull(last.Error), Reported: last.Reported,
				Asked: output.List(last.Asked, func(a state.Ask) api.Ask { return api.Ask(a) }),
				Came:  output.List(last.Came, func(b state.Batch) api.Batch { return api.Batch(b) }),
			}
		}
	}
	health.Explain(s)
	s.Findings = append(s.Findings, slices.Concat(health.Progress.Check(s), health.Settings.Check(&s.Limits))...)
	s.Findings = withoutEchoes(s.Findings)
	finding.Sort(s.Findings)
	mask := func(text string) string { return words.Redacted(text, keys) }
	for _, own := range []any{s.Devices, s.Projects, s.Transfers, s.Faults, s.Findings, s.Plan.Basis.Projects, s.Plan.Asks} {
		plain.EditStrings(own, mask)
	}
	// There may be thousands of tasks, for which reflection is too slow.
	for i := range s.Tasks {
		t := &s.Tasks[i]
		t.Name, t.Version.App, t.Version.PlanClass = mask(t.Name), mask(t.Version.App), mask(t.Version.PlanClass)
		if t.End != nil || t.Setback != nil {
			plain.EditStrings(t, mask)
		}
	}
	return nil
}

// History implements [api.Agent].
func (a *Agent) History(_ context.Context, o api.History) (past api.Past, err error) {
	var moves []map[string]string // that are not stored yet
	a.read(func(float64) { moves = a.engine.Changes().MovedCards })
	runs, err := a.db.Runs(o.Since)
	for i := range runs {
		moveRun(&runs[i], moves)
	}
	if err != nil {
		return past, err
	}
	if a.read(func(float64) { past.Host = a.engine.Host() }); o.Card != "" {
		cards, err := findCards(past.Host, o.Card)
		if err != nil {
			return past, err
		}
		runs = slices.DeleteFunc(runs, func(r state.Run) bool {
			return !slices.ContainsFunc(cards, func(d *probe.Device) bool { return slices.Contains(r.Cards, d.ID) })
		})
	}
	if o.Last > 0 {
		runs = runs[max(len(runs)-o.Last, 0):]
	}
	past.Runs = output.List(runs, DescribeRun)
	a.keys.maskIn(past.Runs)
	return past, nil
}

// DescribeRun converts a record.
func DescribeRun(r state.Run) api.Run {
	return api.Run{
		Project: r.Project, Task: r.Name, Version: r.Version, Cards: r.Cards, CPUs: r.CPUs, Start: r.Start, End: r.End,
		Outcome: api.Outcome(r.Outcome), ExitStatus: r.ExitStatus, Message: r.Message,
	}
}
