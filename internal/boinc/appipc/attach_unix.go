//go:build unix

package appipc

import (
	"errors"
	"os"
)

// Attach opens the memory from the application's side, in its slot.
func (d *InitData) Attach() (Memory, error) {
	if d.MemoryKey != MappedFile {
		return nil, errors.New("this application's version must state an api_version of 6 or later")
	}
	return os.OpenFile(MemoryFile, os.O_RDWR, 0)
}
