package api

import (
	"errors"
	"io/fs"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"

	"github.com/Microsoft/go-winio"
	"golang.org/x/sys/windows"
)

func TestThePipeIsItsOwnersAlone(t *testing.T) {
	dir := t.TempDir()
	stop, err := Serve(t.Context(), dir, &Client{})
	if err != nil {
		t.Fatal(err)
	}
	conn, err := dial(dir)
	if err != nil {
		t.Fatal(err)
	}
	access, err := windows.GetSecurityInfo(windows.Handle(conn.(interface{ Fd() uintptr }).Fd()), windows.SE_KERNEL_OBJECT, windows.DACL_SECURITY_INFORMATION)
	if conn.Close(); err != nil {
		t.Fatal(err)
	}
	sharedtest.AdmitsOnlyUs(t, "the pipe", access)
	stop()

	// It stands for another account's pipe, under the name that an agent has left behind.
	stranger, err := winio.ListenPipe(pipeName(dir), &winio.PipeConfig{SecurityDescriptor: "O:BAD:(A;;GA;;;WD)"})
	if errors.Is(err, windows.ERROR_INVALID_OWNER) {
		t.Skip("only an administrator can make a pipe for another")
	} else if err != nil {
		t.Fatal(err)
	}
	defer stranger.Close()
	go func() {
		if conn, err := stranger.Accept(); err == nil {
			_, _ = conn.Read(make([]byte, 1))
			conn.Close()
		}
	}()
	if _, err := dial(dir); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "another account") {
		t.Errorf("a stranger's pipe: %v", err)
	}
}
