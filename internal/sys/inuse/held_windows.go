package inuse

import (
	"errors"

	"golang.org/x/sys/windows"
)

// held takes a denial too, which is what one gets for replacing an open file, or for using one that is being deleted.
func held(err error) bool {
	return errors.Is(err, windows.ERROR_SHARING_VIOLATION) || errors.Is(err, windows.ERROR_ACCESS_DENIED)
}
