//go:build unix

package api

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
)

const (
	socketName = "socket"
	howToRouse = "if it was stopped with Ctrl-Z, `fg` in its terminal goes on"
)

// withSocket calls use with a path to the socket that is short enough for any
// data directory: an address holds only 108 bytes.
func withSocket[T any](dataDir string, use func(network, address string) (T, error)) (T, error) {
	dir, err := os.Open(filepath.Join(dataDir, ControlDir))
	if err != nil {
		return *new(T), err
	}
	defer dir.Close()
	return use("unix", fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketName))
}

// listen also returns what turns new callers away.
func listen(dataDir string) (_ net.Listener, withdraw func(), err error) {
	socket := filepath.Join(dataDir, ControlDir, socketName)
	if err := os.RemoveAll(socket); err != nil {
		return nil, nil, err
	}
	listener, err := withSocket(dataDir, net.Listen)
	if err != nil {
		return nil, nil, err
	}
	if unix, ok := listener.(*net.UnixListener); ok {
		unix.SetUnlinkOnClose(false) // that path is gone with its descriptor
	}
	return listener, func() { os.Remove(socket) }, os.Chmod(socket, 0o600)
}

func dial(dataDir string) (net.Conn, error) {
	conn, err := withSocket(dataDir, net.Dial)
	if errors.Is(err, syscall.EAGAIN) {
		return nil, ErrNoAnswer // its queue is full
	}
	return conn, err
}
