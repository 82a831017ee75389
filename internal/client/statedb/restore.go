package statedb

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"go.etcd.io/bbolt"

	"github.com/fetchagent/fetchagent/internal/sys/private"
)

// keepInPlace sees to it that the open file is still the one that the next start
// will read. If it has been deleted, it is written again from what is open.
func (db *DB) keepInPlace() error {
	switch named, err := os.Stat(db.path); {
	case errors.Is(err, fs.ErrNotExist):
		if err := db.restore(); err != nil {
			return fmt.Errorf("it has been deleted: %w", err)
		}
	case err != nil:
		return err
	case !os.SameFile(named, db.identity):
		return errors.New("another file has taken its place; delete that one to go on, or restart to use it")
	}
	return nil
}

func (db *DB) restore() error {
	if err := private.MkdirAll(filepath.Dir(db.path)); err != nil {
		return err
	}
	return db.replace(func(next *bbolt.DB) error { return bbolt.Compact(next, db.bolt, 0) })
}

// replace goes over to a new file.
func (db *DB) replace(fill func(*bbolt.DB) error) error {
	draft, err := newDraft(db.path)
	if err != nil {
		return err
	}
	defer os.Remove(draft)
	next, err := openBolt(draft, 0)
	if err != nil {
		return err
	}
	if err := fill(next); err != nil {
		return errors.Join(err, next.Close())
	}
	return db.adopt(next)
}
