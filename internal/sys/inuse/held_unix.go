//go:build unix

package inuse

func held(error) bool { return false }
