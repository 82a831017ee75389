package statedb

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"

	"go.etcd.io/bbolt"

	"github.com/fetchagent/fetchagent/internal/client/state"
)

// In format 1 a record had no checksum, each spec held its whole program, and a file was only a name in these.
type (
	host1 struct {
		state.Host
		Paused bool `json:"paused"`
	}
	project1 struct {
		state.Project
		Sticky map[string]struct {
			Size    int64   `json:"size"`
			Expires float64 `json:"expires"`
			Absent  bool    `json:"absent"`
		} `json:"sticky"`
		Garbage []string `json:"garbage"`
	}
	spec1 struct {
		state.Spec
		CodeSignKey string `json:"code_sign_key"`
	}
)

// migrate brings format 1 up to date in one transaction, so that a kill leaves the one or the other.
func migrate(bolt *bbolt.DB) error {
	old := false
	if err := bolt.View(func(tx *bbolt.Tx) error {
		old = meta.in(tx) != nil && string(meta.in(tx).Get(formatKey)) == "1"
		return nil
	}); err != nil || !old {
		return err
	}
	return bolt.Update(func(tx *bbolt.Tx) error {
		m := migration{tx: tx, files: map[state.FileID]*state.File{}}
		m.readTasks()
		m.readProjects()
		m.readHost()
		m.Files = slices.Collect(maps.Values(m.files))
		_, programsErr := tx.CreateBucket([]byte(programs))
		_, filesErr := tx.CreateBucket([]byte(files))
		if err := errors.Join(programsErr, filesErr, sealAll(tx, exchanges), sealAll(tx, summaries), sealAll(tx, runs)); err != nil {
			return err
		}
		return errors.Join(apply(tx, &m.Changes), meta.in(tx).Put(formatKey, []byte(strconv.Itoa(Format))))
	})
}

// A record that cannot be read stays as it is, and so is found damaged when it is loaded.
type migration struct {
	state.Changes
	tx    *bbolt.Tx
	files map[state.FileID]*state.File
}

func (m *migration) readTasks() {
	c := tasks.in(m.tx).Cursor()
	for key, value := c.First(); key != nil; key, value = c.Next() {
		t, spec := new(state.Task), new(spec1)
		if json.Unmarshal(value, t) != nil {
			continue
		}
		if m.Tasks = append(m.Tasks, t); json.Unmarshal(specs.in(m.tx).Get(key), spec) != nil || spec.Task == nil {
			continue
		}
		t.Inputs, t.Outputs, spec.Project = names(spec.Task.Workunit.Inputs), names(spec.Task.Result.Outputs), t.Project
		m.Specs = append(m.Specs, spec.Spec)
		for _, f := range filesOf(t, spec.Task, spec.CodeSignKey) {
			// Format 1 checked signatures as files came, and sums are checked again before each use.
			if f.State == state.Wanted && (t.Stage == state.Ready || t.Started) && f.MD5 != "" {
				f.State, f.Verified, f.Key = state.Present, f.Signed, ""
			}
			if known := m.files[f.ID()]; known == nil || known.State == state.Wanted {
				m.files[f.ID()] = &f
			}
		}
	}
}

func (m *migration) readProjects() {
	c := projects.in(m.tx).Cursor()
	for key, value := c.First(); key != nil; key, value = c.Next() {
		p := new(project1)
		if json.Unmarshal(value, p) != nil {
			continue
		}
		m.Projects, m.Clock.At = append(m.Projects, &p.Project), max(m.Clock.At, p.RecentAt)
		// Of a file that no task names, only the name is known. The next task describes it.
		named := func(name string, as state.FileState) *state.File {
			id := state.FileID{Project: p.URL, Name: name}
			if m.files[id] == nil {
				m.files[id] = &state.File{Project: p.URL, State: as}
				m.files[id].Name = name
			}
			return m.files[id]
		}
		for name, sticky := range p.Sticky {
			f := named(name, state.Present)
			if f.Sticky, f.Size, f.Expires = true, sticky.Size, sticky.Expires; sticky.Absent && f.State == state.Present {
				f.State = state.Wanted
			}
		}
		for _, v := range p.Versions {
			for _, name := range v.Files {
				named(name, state.Wanted).Signed = true
			}
		}
		for _, name := range p.Garbage {
			named(name, state.Unwanted)
		}
	}
}

func (m *migration) readHost() {
	h := new(host1)
	if json.Unmarshal(meta.in(m.tx).Get(hostKey), h) != nil {
		return
	}
	if h.Paused {
		h.Modes.Computing = state.Switch{Lasting: state.Never}
	}
	m.Host, m.Clock.At = &h.Host, max(m.Clock.At, h.DowntimeAt)
}

func sealAll(tx *bbolt.Tx, b bucket) error {
	c := b.in(tx).Cursor()
	for key, value := c.First(); key != nil; key, value = c.Next() {
		if err := b.in(tx).Put(key, seal(bytes.Clone(value))); err != nil {
			return err
		}
		c.Seek(key) // a change may have moved it
	}
	return nil
}
