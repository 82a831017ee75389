//go:build !linux

package runner

import "os"

func startSupervisor(string, orders, *os.File, *os.File) (*supervisor, error) {
	return nil, ErrLinuxOnly
}

func tryLock(*os.File) (bool, error)    { return false, ErrLinuxOnly }
func newSegment() (sharedMemory, error) { return sharedMemory{}, ErrLinuxOnly }

func isOurs(string) bool { return true }
func mayRun(string) bool { return true }

type stirs struct{}

func (*stirs) use() func()                 { return func() {} }
func (*stirs) next(string) <-chan struct{} { return nil }
