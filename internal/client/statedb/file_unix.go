//go:build unix

package statedb

import (
	"errors"
	"os"
	"time"

	"go.etcd.io/bbolt"
)

// inspect has nothing to do where opening a file does not change it.
func inspect(string, time.Duration) error { return nil }

// adopt puts a draft in the state's place, or closes it. It is locked before it has that name.
func (db *DB) adopt(next *bbolt.DB) error {
	identity, err := os.Stat(next.Path())
	if err == nil {
		err = os.Rename(next.Path(), db.path)
	}
	if err != nil {
		return errors.Join(err, next.Close())
	}
	db.swap.Lock()
	defer db.swap.Unlock()
	next, db.bolt, db.identity = db.bolt, next, identity
	return next.Close()
}
