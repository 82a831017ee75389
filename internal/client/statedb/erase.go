package statedb

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"github.com/fetchagent/fetchagent/internal/client/state"
)

// EditRuns rewrites the runs whose message or cards edit changes.
func (db *DB) EditRuns(edit func(*state.Run)) (err error) {
	defer catchDamage(db.path, &err)()
	edited := map[string]*state.Run{}
	err = db.bolt.View(func(tx *bbolt.Tx) error {
		return runs.in(tx).ForEach(func(key, value []byte) error {
			r := new(state.Run)
			if decode(value, r) == nil {
				message, cards := r.Message, slices.Clone(r.Cards)
				if edit(r); r.Message != message || !slices.Equal(r.Cards, cards) {
					edited[string(key)] = r
				}
			}
			return nil
		})
	})
	if err != nil || len(edited) == 0 {
		return err
	}
	return db.bolt.Update(func(tx *bbolt.Tx) (err error) {
		for key, r := range edited {
			err = errors.Join(err, put(runs.in(tx), []byte(key), r))
		}
		return err
	})
}

// EraseDeleted zeroes the pages that are no longer in use, in which deleted
// and replaced records would stay readable. It needs no room on the disk.
func (db *DB) EraseDeleted() (err error) {
	defer catchDamage(db.path, &err)()
	if err := db.keepInPlace(); err != nil {
		return err // it writes by name, and must not zero another file
	}
	// No page is taken into use while a writer is open, and only a reader from before it can be in a freed one.
	tx, err := db.bolt.Begin(true)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	for db.bolt.Stats().OpenTxN > 0 {
		time.Sleep(time.Millisecond)
	}
	f, err := os.OpenFile(db.path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	size := db.bolt.Info().PageSize
	page, zeros := make([]byte, size), make([]byte, size)
	for id := range int(tx.Size()) / size {
		if info, err := tx.Page(id); err != nil {
			return err
		} else if info == nil || info.Type != "free" {
			continue
		}
		if _, err = f.ReadAt(page, int64(id)*int64(size)); err == nil && !bytes.Equal(page, zeros) {
			_, err = f.WriteAt(zeros, int64(id)*int64(size))
		}
		if err != nil {
			return err
		}
	}
	return f.Sync()
}
