package stock

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

// lockHolder reports whether a client has the file open, which it does without sharing.
func lockHolder(path string) (pid int, held bool) {
	f, err := os.Open(path)
	if err == nil {
		f.Close()
	}
	return 0, errors.Is(err, windows.ERROR_SHARING_VIOLATION)
}
