//go:build !linux && !windows

package stock

import (
	"errors"
	"io"
)

// Hold takes the client's lock, on Linux and Windows.
func Hold(string) (io.Closer, error) { return nil, errors.ErrUnsupported }

// Stopped returns an error unless the client and its applications have all ended, on Linux and Windows.
func Stopped(string, bool) error { return errors.ErrUnsupported }
