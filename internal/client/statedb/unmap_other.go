//go:build !linux

package statedb

// Unmap does nothing here, where no process keeps the state open for long.
func (*DB) Unmap() {}
