package statedb

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// program is what thousands of specs have in common.
type program struct {
	App     wire.App
	Version wire.AppVersion // without its speed, which changes from reply to reply
	Files   []wire.File
}

type storedSpec struct {
	state.Spec
	Program string  `json:"program"`
	FLOPS   float64 `json:"flops,omitempty"`
}

// split takes the program out of a task, whose files begin with those of its version.
func split(t *wire.Task) (own wire.Task, p program) {
	n := 0
	for n < len(t.Files) && slices.ContainsFunc(t.Version.Files, func(ref wire.FileRef) bool { return ref.Name == t.Files[n].Name }) {
		n++
	}
	own, p = *t, program{t.App, t.Version, t.Files[:n]}
	own.App, own.Version, own.Files, p.Version.FLOPS = wire.App{}, wire.AppVersion{}, t.Files[n:], 0
	return own, p
}

func putSpecs(tx *bbolt.Tx, all []state.Spec) error {
	// The tasks of one version in one reply share its list of files, which spares comparing them.
	type origin struct {
		project string
		version wire.VersionID
		files   *wire.FileRef
	}
	b, hashes := specs.in(tx), map[origin]string{}
	b.FillPercent = 1
	for _, s := range all {
		own, p := split(s.Task)
		from := origin{s.Project, p.Version.VersionID, nil}
		if len(p.Version.Files) > 0 {
			from.files = &p.Version.Files[0]
		}
		if hashes[from] == "" || from.files == nil {
			text, err := json.Marshal(p)
			sum := sha256.Sum256(text)
			hashes[from] = hex.EncodeToString(sum[:12])
			if err := errors.Join(err, programs.in(tx).Put(within(s.Project, hashes[from]), seal(text))); err != nil {
				return err
			}
		}
		stored := storedSpec{s, hashes[from], s.Task.Version.FLOPS}
		stored.Task = &own
		if err := put(b, number(s.Serial), &stored); err != nil {
			return err
		}
	}
	return nil
}

func readSpec(tx *bbolt.Tx, serial uint64) (*state.Spec, error) {
	var s storedSpec
	var p program
	if err := cmp.Or(decode(specs.in(tx).Get(number(serial)), &s), decode(programs.in(tx).Get(within(s.Project, s.Program)), &p)); err != nil {
		return nil, err
	}
	t := s.Task
	t.App, t.Version, t.Files = p.App, p.Version, append(p.Files, t.Files...)
	t.Version.FLOPS = s.FLOPS
	return &s.Spec, nil
}

// Spec returns a task as its project sent it. The error may be [ErrDamaged].
func (db *DB) Spec(serial uint64) (spec *state.Spec, err error) {
	failure := db.view(func(tx *bbolt.Tx) error {
		spec, err = readSpec(tx, serial)
		return nil
	})
	return spec, cmp.Or(failure, err)
}
