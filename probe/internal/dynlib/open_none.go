//go:build nodrivers || !(linux || darwin || windows)

package dynlib

import (
	"errors"
	"fmt"
)

func open(string) (uintptr, error) {
	return 0, fmt.Errorf("this build loads no drivers: %w", errors.ErrUnsupported)
}

func symbol(uintptr, string) uintptr { return 0 }

func register(any, uintptr) {}
