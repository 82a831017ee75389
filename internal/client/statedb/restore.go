package statedb

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"go.etcd.io/bbolt"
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
	if err := os.MkdirAll(filepath.Dir(db.path), 0o700); err != nil {
		return err
	}
	return db.replace(func(next *bbolt.DB) error { return bbolt.Compact(next, db.bolt, 0) })
}

// replace goes over to a new file, which is locked before it has its name.
func (db *DB) replace(fill func(*bbolt.DB) error) error {
	draft := db.path + "." + rand.Text()
	defer os.Remove(draft)
	next, err := openBolt(draft, 0)
	if err != nil {
		return err
	}
	identity, err := os.Stat(draft)
	if err = errors.Join(err, fill(next)); err == nil {
		err = os.Rename(draft, db.path)
	}
	if err != nil {
		return errors.Join(err, next.Close())
	}
	db.swap.Lock()
	defer db.swap.Unlock()
	next, db.bolt, db.identity = db.bolt, next, identity
	return next.Close()
}
