//go:build !linux

package confine

import (
	"errors"
	"os"
)

// Available says why programs cannot be confined here.
func Available() error { return errors.New("only Linux has the means") }

// Ruleset fails as [Available] does.
func (Policy) Ruleset() (*os.File, error) { return nil, Available() }
