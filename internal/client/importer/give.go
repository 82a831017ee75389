package importer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
	"github.com/fetchagent/fetchagent/internal/client/runner"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/client/statedb"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/datadir"
	"github.com/fetchagent/fetchagent/internal/sys/owned"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// projectOut is one project on its way to the stock client.
type projectOut struct {
	*giving
	ours    *state.Project
	theirs  *datadir.Project
	records map[string]*state.File
	// files and workunits hold what has been listed, as the client drops a second of one name.
	files     map[string]*datadir.File
	workunits map[string]bool
	folder    carriage
}

func (g *giving) giveProject(ours *state.Project) error {
	key, err := g.db.Key(ours.URL)
	if err != nil {
		return err
	}
	p := &projectOut{
		giving: g, ours: ours, theirs: g.projectOut(ours, key),
		records: map[string]*state.File{}, files: map[string]*datadir.File{}, workunits: map[string]bool{},
	}
	for i := range g.held.Files {
		if f := &g.held.Files[i]; f.Project == ours.URL {
			p.records[f.Name] = f
		}
	}
	from, _, _ := store.ProjectDirs(ours.URL)
	p.folder = carriage{
		from: from, to: datadir.ProjectDir(ours.URL), more: datadir.TrickleFiles(ours.Trickles), moved: map[string]string{},
		skip: func(name string) bool { return p.records[name] != nil && p.records[name].State == state.Unwanted },
	}
	for i := range g.held.Tasks {
		if t := &g.held.Tasks[i]; t.Project == ours.URL {
			if err := p.giveTask(t); err != nil {
				return fmt.Errorf("task %s: %w", t.Name, err)
			}
		}
	}
	for _, f := range p.records {
		if f.Sticky && f.State != state.Unwanted || slices.Contains(names(slices.Concat(ours.ProjectFiles, ours.UserFiles)), f.Name) {
			p.input(f.File)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.files)) {
		p.theirs.Files = append(p.theirs.Files, *p.files[name])
	}
	if p.theirs.URL != ours.Master() {
		g.evidence.moved = append(g.evidence.moved, ours)
	}
	if ours.Managed != nil && ours.Managed.OwnKey {
		g.evidence.ownKeys = append(g.evidence.ownKeys, ours)
	}
	if len(ours.NoWorkFor) > 0 {
		g.evidence.narrowed = append(g.evidence.narrowed, ours)
	}
	g.contents.Projects, g.carriage = append(g.contents.Projects, p.theirs), append(g.carriage, p.folder)
	return nil
}

// list enters a file, by its record if it has one, unless it is there.
func (p *projectOut) list(sent wire.File) (f *datadir.File, record *state.File, fresh bool) {
	if record = p.records[sent.Name]; p.files[sent.Name] != nil {
		return p.files[sent.Name], record, false
	}
	f = &datadir.File{File: sent}
	if record != nil && record.State != state.Unwanted && len(record.URLs)+len(record.DownloadURLs)+len(record.UploadURLs)+len(record.GzippedURLs)+len(record.MD5) > 0 {
		f.File, f.SignatureRequired = record.File, record.Signed
		p.instant(&record.Expires, &f.Expires)
	}
	f.DownloadURLs, f.UploadURLs, f.URLs, f.StickyLifetime = f.Sources(), f.Destinations(), nil, 0
	p.files[f.Name] = f
	return f, record, true
}

func (p *projectOut) has(name string) bool { return p.agent.Has(filepath.Join(p.folder.from, name)) }

// input lists a file that is downloaded, and reports whether it is here.
func (p *projectOut) input(sent wire.File) bool {
	f, record, fresh := p.list(sent)
	_, partial, _ := store.ProjectDirs(p.ours.URL)
	switch plain, _ := store.PartialNames(f.Name); {
	case !fresh:
	case record != nil && record.State != state.Wanted && record.State != state.Unwanted && p.has(f.Name):
		f.Status, f.Uploaded = datadir.Present, record.State == state.Sent
	case !p.has(f.Name) && len(f.GzippedURLs) == 0 && p.agent.Has(filepath.Join(partial, plain)):
		p.folder.moved[f.Name] = filepath.Join(partial, plain) // the download goes on from there
	}
	return f.Status == datadir.Present
}

// output lists a file that a task makes. Those that it has made are in made.
func (p *projectOut) output(t *state.Task, sent wire.File, made []wire.File) {
	f, record, _ := p.list(sent)
	i := slices.IndexFunc(made, func(m wire.File) bool { return m.Name == f.Name })
	if f.Status, f.Uploaded = datadir.Absent, false; i < 0 {
		if f.MD5, f.Size = "", 0; t.End != nil {
			f.UploadURLs = nil // or the client would wait for it
		}
		return
	}
	f.MD5, f.Size = cmp.Or(made[i].MD5, f.MD5), cmp.Or(made[i].Size, f.Size)
	unsent := record != nil && record.State == state.Unsent
	if f.Uploaded = !unsent && len(f.UploadURLs) > 0; unsent || f.Sticky && p.has(f.Name) {
		f.Status = datadir.Present
	}
}

// placeholder stands for the description of a task that has none, and is only to be reported.
func placeholder(t *state.Task) *wire.Task {
	const app = "unknown"
	sent := &wire.Task{App: wire.App{Name: app}, Workunit: wire.Workunit{Name: t.Name, App: app, FLOP: 1, FLOPBound: 1}}
	sent.Result.Workunit, sent.Version.App, sent.Version.VersionNum = t.Name, app, 1
	return sent
}

func (p *projectOut) giveTask(t *state.Task) error {
	sent := placeholder(t)
	switch spec, err := p.db.Spec(t.Serial); {
	case err == nil:
		sent = spec.Task
	case !errors.Is(err, statedb.ErrDamaged):
		return err
	case t.End == nil || t.Stage == state.Uploading:
		p.held.Damage = append(p.held.Damage, "that of task "+t.Name+", which is given back")
		t.Stage, t.End = state.Done, &state.End{State: wire.Aborted, ExitStatus: boinc.ExitAbortedByClient, Message: err.Error()}
	}
	version := p.describe(t, sent)
	if version.Platform == "" && t.Anonymous {
		return fmt.Errorf("the stock client's platform is not known; start it once in %s, and stop it again", p.stock.Path)
	}
	r := datadir.Result{Result: sent.Result, State: stock.Downloaded}
	r.Platform, r.VersionNum, r.PlanClass, r.Deadline = version.Platform, version.VersionNum, version.PlanClass, t.Deadline-p.ours.Skew
	p.task(t, &r)
	r.Suspended = r.Suspended && !slices.Contains(p.kept.Held, t.TaskID)
	outputs := names(r.Outputs)
	for _, f := range sent.Files {
		if !slices.Contains(outputs, f.Name) && !p.input(f) || t.Carrier {
			r.State = stock.Downloading
		}
	}
	var made []wire.File
	if t.End != nil {
		made = t.End.Outputs
		p.giveEnd(t, &r)
	} else if carried, err := p.giveSlot(t, &r, sent); err != nil {
		return err
	} else if carried != nil {
		made = carried.Sent
	} else {
		for _, name := range outputs {
			p.records[name] = &state.File{State: state.Unwanted} // or a new run might append to it
		}
	}
	for _, f := range sent.Files {
		if slices.Contains(outputs, f.Name) {
			p.output(t, f, made)
		}
	}
	p.theirs.Results = append(p.theirs.Results, r)
	return nil
}

// describe lists a task's app, version and workunit, and returns the version as listed.
func (p *projectOut) describe(t *state.Task, sent *wire.Task) wire.VersionID {
	theirs, v := p.theirs, sent.Version
	v.Platform = cmp.Or(v.Platform, p.contents.Platform)
	if !slices.ContainsFunc(theirs.Apps, func(a wire.App) bool { return a.Name == sent.App.Name }) {
		theirs.Apps = append(theirs.Apps, sent.App)
	}
	if !slices.ContainsFunc(theirs.Versions, func(known wire.AppVersion) bool { return known.VersionID == v.VersionID }) {
		v.FLOPS = cmp.Or(v.FLOPS, t.FLOPS)
		theirs.Versions = append(theirs.Versions, v)
	}
	if !p.workunits[sent.Workunit.Name] {
		p.workunits[sent.Workunit.Name] = true
		theirs.Workunits = append(theirs.Workunits, datadir.Workunit{Workunit: sent.Workunit, VersionNum: v.VersionNum})
	}
	return v.VersionID
}

func (p *projectOut) giveEnd(t *state.Task, r *datadir.Result) {
	r.Say(t.End.Message, t.End.Stderr)
	r.State, r.ReadyToReport = stock.TaskState(t.End.State), true
	switch {
	case t.End.State == wire.DownloadFailed:
		r.State = stock.ComputeError // the client would read that state as a success
	case t.End.State == wire.Uploaded && t.Stage == state.Uploading:
		r.State, r.ReadyToReport, r.Completed = stock.Uploading, false, 0
	}
}

// giveSlot returns nil for a task that is to start from the beginning.
func (p *projectOut) giveSlot(t *state.Task, r *datadir.Result, sent *wire.Task) (*runner.Carried, error) {
	number, started := p.slots[store.Owner{Project: t.Project, Task: t.Name}]
	if !started {
		return nil, nil
	}
	from := store.SlotDir(number)
	carried, err := owned.Get(p.agent, from, func(slot string) (*runner.Carried, error) { return runner.Carry(slot, sent) })
	if carried == nil {
		return nil, err
	}
	if r.State != stock.Downloaded {
		p.evidence.restarted = append(p.evidence.restarted, t)
		return nil, nil
	}
	at := carried.Checkpoint
	r.Active = &datadir.Active{
		Project: p.theirs.URL, Task: t.Name, Slot: number, Memory: carried.PeakMemory,
		CPUSeconds: at.CPUSeconds, Elapsed: at.ElapsedSeconds, Fraction: at.FractionDone, FractionElapsed: at.ElapsedSeconds,
	}
	slot := carriage{from: from, to: datadir.SlotDir(number), skip: clientsOwn}
	if carried.Trickle != "" {
		slot.moved = map[string]string{appipc.TrickleUpFile: filepath.Join(from, carried.Trickle)}
	}
	for output, name := range carried.Displaced {
		p.folder.moved[output] = filepath.Join(from, name)
	}
	p.carriage = append(p.carriage, slot)
	return carried, nil
}
