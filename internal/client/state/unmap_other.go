//go:build !linux

package state

// Unmap does nothing here, where no process keeps the state open for long.
func (*DB) Unmap() {}
