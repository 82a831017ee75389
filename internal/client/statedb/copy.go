package statedb

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/fetchagent/fetchagent/internal/client/store"
)

// Copy puts the state of one data directory, which another process may have open, into another.
func Copy(from, to string) error {
	in, err := os.Open(filepath.Join(from, FileName))
	if err != nil {
		return err
	}
	defer in.Close()
	// A commit writes to unused pages, and then to one of the first two. While those stay the same, so does all that they lead to.
	head := func() []byte {
		pages := make([]byte, 2*os.Getpagesize())
		_, _ = in.ReadAt(pages, 0) // opening the copy finds a short file
		return pages
	}
	const tries = 50
	for range tries {
		before := head()
		out, err := os.OpenFile(filepath.Join(to, FileName), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, store.FileMode)
		if err != nil {
			return err
		}
		if _, err = in.Seek(0, io.SeekStart); err == nil {
			_, err = io.Copy(out, in)
		}
		if err = errors.Join(err, out.Close()); err != nil || bytes.Equal(before, head()) {
			return err
		}
	}
	return ErrInUse
}
