package statedb

import (
	"encoding/binary"
	"errors"
	"os"
	"time"

	"go.etcd.io/bbolt"

	"github.com/fetchagent/fetchagent/internal/sys/inuse"
)

// inspect meets damage, as an error or a panic, before the file is opened for writing.
// There bbolt would first lengthen it, and after a panic leave it open and mapped for good.
func inspect(path string, wait time.Duration) error {
	bolt, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: wait})
	if err != nil {
		return err
	}
	defer bolt.Close()
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return bolt.View(func(tx *bbolt.Tx) error {
		if _, err := f.ReadAt(make([]byte, 1), tx.Size()-1); err != nil {
			return errors.New("it is cut short")
		}
		meta.in(tx) // reads the first page of records
		return checkFreeList(tx, f)
	})
}

// checkFreeList reads the heads of two pages, as bbolt looks at this list only while it opens a file.
func checkFreeList(tx *bbolt.Tx, f *os.File) error {
	const kindAt, freeListKind, freeListAt = 8, 0x10, 48
	head, size := make([]byte, freeListAt+8), int64(tx.DB().Info().PageSize)
	_, err := f.ReadAt(head, int64(tx.ID()%2)*size)
	if err == nil {
		_, err = f.ReadAt(head, int64(binary.NativeEndian.Uint64(head[freeListAt:]))*size)
	}
	if err != nil || binary.NativeEndian.Uint16(head[kindAt:]) != freeListKind {
		return errors.New("its list of free pages cannot be read")
	}
	return nil
}

// adopt puts a draft in the state's place, or closes it. Windows renames neither while it is open.
func (db *DB) adopt(next *bbolt.DB) error {
	draft := next.Path()
	if err := next.Close(); err != nil {
		return err
	}
	db.swap.Lock()
	defer db.swap.Unlock()
	renameErr := errors.Join(db.bolt.Close(), inuse.Wait(func() error { return os.Rename(draft, db.path) }))
	// Should another process come between, the closed one refuses all that we ask.
	bolt, err := openBolt(db.path, 0)
	if err == nil {
		db.bolt = bolt
		db.identity, err = os.Stat(db.path)
	}
	return errors.Join(renameErr, err)
}
