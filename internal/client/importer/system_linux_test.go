package importer

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
)

const (
	clientsLock          = "lockfile"
	stopStock, stopAgent = "sudo systemctl stop boinc-client", "sudo systemctl stop fetchagent-run"
)

func (h *host) lock(name string) {
	h.write(h.stock, name, "")
	f, err := os.OpenFile(filepath.Join(h.stock, name), os.O_RDWR, 0)
	h.must(err)
	h.Cleanup(func() { f.Close() })
	h.must(unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}))
}

func TestServiceLayout(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can act for two accounts")
	}
	const boincUser, agentUser = 61001, 61002
	h := newHost(t, "7.20.5")
	top := filepath.Dir(h.stock)
	if filepath.Dir(top) != "/dev/shm" {
		h.must(os.Chmod(filepath.Dir(top), 0o755))
	}
	h.must(os.Chmod(top, 0o755))
	h.must(os.Mkdir(h.agent, 0o700))
	h.must(os.Chown(h.agent, agentUser, agentUser))
	for name, mode := range map[string]os.FileMode{appconfig.ClientConfigFile: 0o664, guirpc.PasswordFile: 0o640} {
		etc := filepath.Join(top, "etc", name)
		h.write(top, "etc/"+name, h.read(h.stock, name))
		h.must(errors.Join(os.Remove(filepath.Join(h.stock, name)), os.Symlink(etc, filepath.Join(h.stock, name)), os.Chown(etc, 0, boincUser), os.Chmod(etc, mode)))
	}
	each := func(dir string, do func(path string) error) {
		h.must(filepath.WalkDir(dir, func(path string, _ os.DirEntry, err error) error { return errors.Join(err, do(path)) }))
	}
	ownedBy := func(uid uint32) func(string) error {
		return func(path string) error {
			var stat unix.Stat_t
			if err := unix.Lstat(path, &stat); err != nil || stat.Uid == uid {
				return err
			}
			return fmt.Errorf("%s belongs to %d", path, stat.Uid)
		}
	}
	each(h.stock, func(path string) error { return os.Lchown(path, boincUser, boincUser) })
	whole := h.stocks()

	// A link to what the stock client's account may not read gives the agent's nothing.
	h.must(os.WriteFile(filepath.Join(top, "private"), []byte("root's"), 0o600))
	h.must(os.Symlink(filepath.Join(top, "private"), filepath.Join(h.stock, "remote_hosts.cfg")))
	h.refuses(Import, "permission denied")
	h.must(os.Remove(filepath.Join(h.stock, "remote_hosts.cfg")))

	h.do(Import)
	each(h.agent, ownedBy(agentUser))
	each(h.stock, ownedBy(boincUser))
	h.same("the owner", "agent", h.owner(whole))
	h.write(h.agent, appconfig.ClientConfigFile, "<cc_config/>")
	h.write(h.agent, guirpc.PasswordFile, "another\n")
	h.do(Export)
	each(h.agent, ownedBy(agentUser))
	each(h.stock, ownedBy(boincUser))
	h.same("the owner", "stock", h.owner(whole))
	h.same("the settings", []string{"<cc_config/>", "secret\n", "another\n"},
		[]string{h.read(top, "etc/cc_config.xml"), h.read(top, "etc/"+guirpc.PasswordFile), h.read(h.stock, guirpc.PasswordFile)})
}
