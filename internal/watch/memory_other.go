//go:build !linux

package watch

// unmapCode leaves it to the system to trim what is resident.
func unmapCode() {}
