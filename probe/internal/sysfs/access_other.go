//go:build !unix

package sysfs

func denied(string) bool { return false }
