//go:build !linux && !windows

package runner

// native is nil where no way to run tasks has been tested.
var native system
