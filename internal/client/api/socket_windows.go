package api

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"github.com/Microsoft/go-winio"
	"golang.org/x/sys/windows"

	"github.com/fetchagent/fetchagent/internal/sys/private"
)

const howToRouse = "if text is selected in its window, Esc there goes on"

// pipeName is new with each token, since any user can list the pipes, and take a name that is free.
func pipeName(dataDir string) string {
	return fmt.Sprintf(`\\.\pipe\fetchagent-%.16x`, sha256.Sum256([]byte(readToken(dataDir))))
}

// listen makes a pipe that admits neither another account nor another computer.
func listen(dataDir string) (_ net.Listener, withdraw func(), err error) {
	ownerOnly, err := private.Descriptor()
	if err != nil {
		return nil, nil, err
	}
	// Only in message mode can a caller close its half, to withdraw an order.
	const buffer = 64 << 10
	listener, err := winio.ListenPipe(pipeName(dataDir), &winio.PipeConfig{SecurityDescriptor: ownerOnly, MessageMode: true, InputBufferSize: buffer, OutputBufferSize: buffer})
	if err != nil {
		return nil, nil, err
	}
	// The library keeps one instance that it never serves. Windows gives that no caller, but Wine the first.
	if plug, err := os.Open(pipeName(dataDir)); err == nil {
		plug.Close()
	}
	return listener, func() {}, nil
}

func dial(dataDir string) (net.Conn, error) {
	if _, err := os.ReadDir(filepath.Join(dataDir, ControlDir)); err != nil {
		return nil, err
	}
	conn, err := winio.DialPipe(pipeName(dataDir), &Silence)
	if timedOut(err) {
		return nil, ErrNoAnswer // it takes no callers
	} else if err != nil {
		return nil, err
	}
	if !isOurs(conn) {
		return nil, errors.Join(fmt.Errorf("another account has taken the name of an agent that has ended: %w", fs.ErrNotExist), conn.Close())
	}
	return conn, nil
}

// isOurs keeps orders, with their account keys, from a stranger's pipe.
func isOurs(conn net.Conn) bool {
	pipe, ok := conn.(interface{ Fd() uintptr })
	user, err := private.User()
	if !ok || err != nil {
		return false
	}
	access, err := windows.GetSecurityInfo(windows.Handle(pipe.Fd()), windows.SE_KERNEL_OBJECT, windows.OWNER_SECURITY_INFORMATION)
	if err != nil {
		return false
	}
	owner, _, err := access.Owner()
	return err == nil && owner != nil && owner.Equals(user)
}
