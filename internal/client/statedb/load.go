package statedb

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Load reads the state. A damaged record is named, and is made again from the others as far as they tell.
func (db *DB) Load() (*state.State, error) {
	l := loader{State: new(state.State)}
	hurt, err := db.salvage()
	if err != nil {
		return l.State, err
	}
	for _, b := range hurt {
		l.note("some among its %s, whose page could not be read; a task among them is lost unless its project sends it again", b)
	}
	err = db.view(func(tx *bbolt.Tx) error {
		l.tx = tx
		l.load()
		return nil
	})
	return l.State, err
}

type loader struct {
	*state.State
	tx *bbolt.Tx
}

func (l *loader) note(format string, args ...any) {
	l.Damage = append(l.Damage, fmt.Sprintf(format, args...))
}

// all returns the sound records of a bucket, and the keys of the others.
func all[T any](tx *bbolt.Tx, b bucket) (records []T, damaged [][]byte) {
	records = make([]T, 0, b.in(tx).Stats().KeyN)
	c := b.in(tx).Cursor()
	for key, value := c.First(); key != nil; key, value = c.Next() {
		if records = append(records, *new(T)); decode(value, &records[len(records)-1]) != nil {
			records, damaged = records[:len(records)-1], append(damaged, bytes.Clone(key))
		}
	}
	return records, damaged
}

func (l *loader) load() {
	_ = decode(meta.in(l.tx).Get(clockKey), &l.Clock) // without it, the wall clock is taken
	var lostProjects, lostTasks, lostFiles [][]byte
	l.Projects, lostProjects = all[state.Project](l.tx, projects)
	l.Tasks, lostTasks = all[state.Task](l.tx, tasks)
	l.Files, lostFiles = all[state.File](l.tx, files)

	for _, url := range lostProjects {
		l.rebuildProject(string(url))
	}
	if decode(meta.in(l.tx).Get(hostKey), &l.Host) != nil {
		l.rebuildHost()
	}
	for _, key := range lostTasks {
		l.dropTask(key)
	}
	for _, key := range lostFiles {
		url, name, _ := bytes.Cut(key, []byte{0})
		l.Repairs.RemovedFiles = append(l.Repairs.RemovedFiles, state.FileID{Project: string(url), Name: string(name)})
		l.note("that of file %.255s, which is checked again before it is used", name)
	}
	if len(l.Damage) > 0 {
		l.describeFiles()
	}

	shared := map[coproc.Description]*coproc.Description{}
	for i := range l.Tasks {
		if d := l.Tasks[i].Description; d != nil && shared[*d] == nil {
			shared[*d] = d
		} else if d != nil {
			l.Tasks[i].Description = shared[*d]
		}
	}
}

// lastRequest returns an empty one if none can be read.
func (l *loader) lastRequest(url string) *wire.Request {
	var x state.Exchange
	if decode(exchanges.in(l.tx).Get([]byte(url)), &x) == nil {
		if req, err := wire.ParseRequest(x.Request); err == nil {
			// The reply may have been cut short.
			if doc, err := boincxml.Parse(x.Reply, "scheduler_reply"); err == nil {
				id, _ := doc.Root.Child("hostid").Float()
				req.HostID = cmp.Or(int64(id), req.HostID)
			}
			return req
		}
	}
	return new(wire.Request)
}

// rebuildProject keeps the host's id and sequence number, without which the server would write off its tasks.
func (l *loader) rebuildProject(url string) {
	req := l.lastRequest(url)
	l.Projects = append(l.Projects, state.Project{URL: url, HostID: req.HostID, Seqno: req.Seqno + 1, CodeSignKey: req.CodeSignKey})
	l.note("that of project %.255s, whose tasks are kept but not its pauses or what was learnt of it", url)
}

func (l *loader) rebuildHost() {
	l.Host = *NewHost()
	for i := range l.Projects {
		if was := l.lastRequest(l.Projects[i].URL).Host; was.CPID != "" {
			l.Host.CPID, l.Host.Name = was.CPID, was.DomainName
		}
	}
	l.note("that of this computer, so that its pauses and the settings of its cards are lost")
}

func (l *loader) dropTask(key []byte) {
	if len(key) != len(number(0)) {
		return
	}
	serial := binary.BigEndian.Uint64(key)
	name := fmt.Sprint("number ", serial)
	if spec, err := readSpec(l.tx, serial); err == nil {
		name = spec.Task.Result.Name
	}
	l.Repairs.RemovedTasks = append(l.Repairs.RemovedTasks, serial)
	l.note("that of task %s, which is lost unless its project sends it again", name)
}

// describeFiles adds the versions and files that tasks need and that have no record.
func (l *loader) describeFiles() {
	known := map[state.FileID]bool{}
	for i := range l.Files {
		known[l.Files[i].ID()] = true
	}
	for i := range l.Tasks {
		t := &l.Tasks[i]
		at := slices.IndexFunc(l.Projects, func(p state.Project) bool { return p.URL == t.Project })
		spec, err := readSpec(l.tx, t.Serial)
		if at < 0 || err != nil {
			continue
		}
		p := &l.Projects[at]
		if !t.Carrier && !slices.ContainsFunc(p.Versions, func(v state.Version) bool { return v.ID == t.Version }) {
			v := state.Version{ID: t.Version, Usage: t.Usage, GPURAM: t.GPURAM, FLOPS: t.FLOPS}
			if !t.Anonymous {
				v.Files = names(spec.Task.Version.Files)
			}
			p.Versions = append(p.Versions, v)
		}
		for _, f := range filesOf(t, spec.Task, p.CodeSignKey) {
			if !known[f.ID()] {
				known[f.ID()], l.Files = true, append(l.Files, f)
			}
		}
	}
}

func names(refs []wire.FileRef) (all []string) {
	for _, ref := range refs {
		all = append(all, ref.Name)
	}
	return all
}

// filesOf returns the records that a task's description calls for. None is taken to be right before it is checked.
func filesOf(t *state.Task, sent *wire.Task, key string) (all []state.File) {
	programs := names(sent.Version.Files)
	for _, f := range sent.Files {
		record := state.File{Project: t.Project, File: f, State: state.Wanted}
		if record.Signed = !t.Anonymous && slices.Contains(programs, f.Name); record.Signed {
			record.Key = key
		}
		if !slices.Contains(t.Outputs, f.Name) {
			all = append(all, record)
		}
	}
	if t.End != nil {
		for _, f := range t.End.Outputs {
			record := state.File{Project: t.Project, File: f, State: state.Sent}
			if t.Stage == state.Uploading && len(f.Destinations()) > 0 {
				record.State = state.Unsent
			}
			all = append(all, record)
		}
	}
	return all
}
