package proof

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/fetchagent/fetchagent/internal/client/store"
)

const mountsVar = "FETCHAGENT_PROOF_OWN_MOUNTS"

// withOwnMounts runs a top-level test again in a user and mount namespace, and
// returns true in that run. In the first it takes over the verdict.
func withOwnMounts(t *testing.T) bool {
	if os.Getenv(mountsVar) != "" {
		return true
	}
	var out strings.Builder
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", append(os.Args[1:], "-test.v", "-test.count=1", "-test.run=^"+t.Name()+"$")...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), mountsVar+"=1"), &out, &out
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	if err := cmd.Start(); err != nil {
		t.Skipf("a small disk needs a user namespace, which this system refuses: %v", err)
	}
	err := cmd.Wait()
	t.Logf("in the namespace:\n%s", &out)
	check(t, err)
	if strings.Contains(out.String(), "--- SKIP") {
		t.SkipNow()
	}
	return false
}

// disk is a file system that can be filled.
type disk struct {
	t   *testing.T
	dir string
}

// newDisk needs [withOwnMounts]. The disk takes only as much memory as is on it.
func newDisk(t *testing.T) *disk {
	d := &disk{t, t.TempDir()}
	if err := syscall.Mount("proof", d.dir, "tmpfs", 0, "size=64m"); err != nil {
		t.Skipf("this system refuses to mount a tmpfs in a user namespace: %v", err)
	}
	t.Cleanup(func() { check(t, syscall.Unmount(d.dir, syscall.MNT_DETACH)) })
	return d
}

func (d *disk) ballast() string { return filepath.Join(d.dir, "ballast") }

// fill takes all the room but for so many pages.
func (d *disk) fill(spare int) {
	f, err := os.OpenFile(d.ballast(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	check(d.t, err)
	defer f.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = f.Write(block)
	}
	if !store.DiskFull(err) {
		d.t.Fatal(err)
	}
	info, err := f.Stat()
	check(d.t, err)
	check(d.t, f.Truncate(info.Size()-int64(spare*os.Getpagesize())))
}

func (d *disk) free() { check(d.t, os.RemoveAll(d.ballast())) }
