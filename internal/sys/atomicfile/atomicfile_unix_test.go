//go:build unix

package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestWriteThroughLinkKeepsModeAndOwner(t *testing.T) {
	dir := t.TempDir()
	target, link := filepath.Join(dir, "etc", "cc_config.xml"), filepath.Join(dir, "cc_config.xml")
	owner := os.Getuid()
	if owner == 0 {
		owner = 1234
	}
	if err := errors.Join(os.Mkdir(filepath.Dir(target), 0o755), os.Symlink("etc/cc_config.xml", link),
		Write(link, []byte("first"), 0o664), os.Chown(target, owner, -1)); err != nil {
		t.Fatal(err)
	}
	old, err := os.Open(link)
	if err != nil {
		t.Fatal(err)
	}
	defer old.Close()
	if err := Write(link, []byte("second!"), 0o600); err != nil {
		t.Fatal(err)
	}
	info, err := os.Lstat(target)
	if err != nil {
		t.Fatal(err)
	}
	if info.Size() != 7 || info.Mode() != 0o664 || int(info.Sys().(*syscall.Stat_t).Uid) != owner {
		t.Errorf("the target has size %d, mode %v, owner %v", info.Size(), info.Mode(), info.Sys())
	}
	if seen, _ := old.Stat(); seen.Size() != 5 {
		t.Error("a reader of the old file saw it change")
	}
	if left, _ := os.ReadDir(filepath.Dir(target)); len(left) != 1 {
		t.Errorf("left behind: %v", left)
	}
}
