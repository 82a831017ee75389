//go:build !windows

package service

import (
	"errors"
	"os/exec"
	"runtime"
)

func noLogOn() error {
	if runtime.GOOS == "linux" {
		return errUseUnits
	}
	return errors.New("only on Windows is `run` started at log-on")
}

// AtLogOn works only on Windows.
func AtLogOn() ([]string, error) { return nil, noLogOn() }

// SetAtLogOn works only on Windows.
func SetAtLogOn([]string) error { return noLogOn() }

// Detach works only on Windows.
func Detach(*exec.Cmd) error { return noLogOn() }
