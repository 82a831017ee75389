package importer

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/sys/owned"
)

// withoutPassword links the stock client's file to an empty one, as Debian does, and returns that.
func (h *host) withoutPassword() string {
	top, link := filepath.Dir(h.stock), filepath.Join(h.stock, guirpc.PasswordFile)
	h.write(top, "etc/password", "\n")
	h.must(errors.Join(os.Remove(link), os.Symlink(filepath.Join(top, "etc/password"), link)))
	return filepath.Join(top, "etc/password")
}

func TestAnEmptyPasswordIsReplacedAndHandedBack(t *testing.T) {
	t.Parallel()
	for step, killed := 0, true; killed; step++ {
		h := newHost(t, "7.20.5")
		empty := h.withoutPassword()
		killed = h.kill(Import, step)
		h.do(Import)
		made := h.read(h.agent, guirpc.PasswordFile)
		info, err := os.Lstat(filepath.Join(h.stock, guirpc.PasswordFile))
		if h.must(err); len(made) < 20 || h.read(h.stock, guirpc.PasswordFile) != made || info.Mode()&^0o640 != 0 {
			t.Fatalf("step %d: the password is %q, and is lent with mode %v", step, made, info.Mode())
		}
		killed = h.kill(Export, step) || killed
		h.do(Export)
		files := h.tree(h.stock)
		h.same("handed back", []string{empty, "\n", ""}, []string{files[guirpc.PasswordFile], h.read(empty, ""), files[emptyPasswordFile]})
	}
}

func TestAPasswordChosenSinceIsKept(t *testing.T) {
	for _, atTheAgent := range []bool{true, false} {
		h := newHost(t, "7.20.5")
		h.withoutPassword()
		h.finds(h.do(Import), "import-empty-password", "gets one")
		h.write(map[bool]string{true: h.agent, false: h.stock}[atTheAgent], guirpc.PasswordFile, "chosen\n")
		h.do(Export)
		h.same("handed back", []string{"chosen\n", ""}, []string{h.read(h.stock, guirpc.PasswordFile), h.tree(h.stock)[emptyPasswordFile]})
	}
}

func TestOnlyTheVolunteerMayReadALentPassword(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can act for other accounts")
	}
	const volunteer, stranger = 61003, 61004
	h := newHost(t, "7.20.5")
	h.withoutPassword()
	top := filepath.Dir(h.stock)
	if _, err := unix.Getxattr(top, "system.posix_acl_access", nil); errors.Is(err, unix.ENOTSUP) || filepath.Dir(top) != "/dev/shm" {
		t.Skip("no open directory with access control lists")
	}
	o := h.options()
	o.Volunteer = volunteer
	_, err := Import(t.Context(), o)
	h.must(errors.Join(err, os.Chmod(top, 0o755), os.Chmod(h.stock, 0o755)))
	for uid, want := range map[int]error{volunteer: nil, stranger: fs.ErrPermission} {
		home := t.TempDir()
		h.must(os.Chown(home, uid, uid))
		as, err := owned.At(home, "")
		h.must(err)
		err = as.Do(func() error {
			_, err := os.ReadFile(filepath.Join(h.stock, guirpc.PasswordFile))
			return err
		})
		if !errors.Is(err, want) {
			t.Errorf("user %d got %v, want %v", uid, err, want)
		}
	}
}
