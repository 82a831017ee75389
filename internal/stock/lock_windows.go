package stock

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/windows"
)

// lockHolder reports whether a client runs in a directory. It takes no file here, but a
// mutex for the whole machine, which can only be that of the installed client's directory.
func lockHolder(dir string) (pid int, held bool) {
	dir, _ = filepath.Abs(dir)
	if !slices.ContainsFunc(Places(), func(place string) bool { return strings.EqualFold(filepath.Clean(place), dir) }) {
		return 0, false
	}
	mutex, err := windows.OpenMutex(windows.SYNCHRONIZE, false, windows.StringToUTF16Ptr(`Global\BoincSingleInstance`))
	if err == nil {
		// At once, since no client can start while it exists.
		_ = windows.CloseHandle(mutex)
	}
	// That of a client which runs as a service is another account's.
	return 0, err == nil || errors.Is(err, windows.ERROR_ACCESS_DENIED)
}
