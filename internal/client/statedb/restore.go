package statedb

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"go.etcd.io/bbolt"

	"github.com/fetchagent/fetchagent/internal/client/store"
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
	draft := db.path + "." + rand.Text()
	defer os.Remove(draft)
	if err := db.bolt.View(func(tx *bbolt.Tx) error { return tx.CopyFile(draft, store.FileMode) }); err != nil {
		return err
	}
	// It is locked before it has its name.
	next, err := openBolt(draft, 0)
	if err != nil {
		return err
	}
	identity, err := os.Stat(draft)
	if err = errors.Join(err, next.Sync()); err == nil {
		err = os.Link(draft, db.path)
	}
	if err != nil {
		return errors.Join(err, next.Close())
	}
	db.swap.Lock()
	defer db.swap.Unlock()
	next, db.bolt, db.identity = db.bolt, next, identity
	return next.Close()
}
