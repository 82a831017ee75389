//go:build !linux

package service

// BecomeOwner does nothing: only on Linux does an administrator work in a service's directory.
func BecomeOwner(string) error { return nil }
