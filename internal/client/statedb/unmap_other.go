//go:build !linux

package statedb

// Unmap leaves it to the system to let go of pages.
func (*DB) Unmap() {}
