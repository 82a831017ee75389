package statedb

import (
	"syscall"

	"go.etcd.io/bbolt"
)

// Unmap lets go of the pages of the file that have been read. They come back when they are needed.
func (db *DB) Unmap() {
	// The mapping cannot move during a transaction. A failure only leaves the pages in place.
	_ = db.view(func(tx *bbolt.Tx) error {
		_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, db.bolt.Info().Data, uintptr(tx.Size()), syscall.MADV_DONTNEED)
		return nil
	})
}
