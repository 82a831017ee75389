package confine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/landlock-lsm/go-landlock/landlock"
	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

// Available says why programs cannot be confined here, if so.
func Available() error {
	switch _, err := ll.LandlockGetABIVersion(); {
	case err == nil:
		return nil
	case errors.Is(err, unix.ENOSYS):
		return errors.New("this kernel has no Landlock")
	case errors.Is(err, unix.EOPNOTSUPP):
		return errors.New("this kernel was started with Landlock switched off")
	default:
		return fmt.Errorf("a system-call filter keeps Landlock from being used (%w)", err)
	}
}

// These are patterns.
var (
	system = []string{
		"/usr", "/bin", "/sbin", "/lib*", "/etc", "/opt", "/proc", "/sys", "/nix/store", "/gnu/store", "/snap", "/cvmfs",
		"/etc/resolv.conf", // often a link into /run
		"/run/udev/data", "/run/nvidia", "/run/opengl-driver*", "/var/cache/fontconfig",
	}
	devices = []string{
		"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom",
		"/dev/shm", // POSIX semaphores, as of OpenMP and Python
		"/dev/nvidia*", "/dev/dri", "/dev/kfd", "/dev/dxg", "/dev/ati", "/dev/accel", "/dev/mali*",
	}
	// Daemons that look up names, or serve NVIDIA's driver.
	sockets = []string{"/run/nscd", "/run/systemd/resolve", "/run/systemd/userdb", "/var/lib/sss/pipes", "/run/nvidia-persistenced", "/tmp/nvidia-mps"}
)

func matching(patterns []string) (paths []string) {
	for _, pattern := range patterns {
		found, _ := filepath.Glob(pattern) // the patterns are ours
		paths = append(paths, found...)
	}
	return paths
}

const (
	reading landlock.AccessFSSet = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSReadDir
	// A device node of its own making would let root's programs read the disk.
	writing = (ll.AccessFSResolveUnix<<1 - 1) &^ landlock.AccessFSSet(ll.AccessFSMakeChar|ll.AccessFSMakeBlock)
	ofFiles = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSIoctlDev | ll.AccessFSResolveUnix
)

// Ruleset returns the policy in the form that [Enter] takes. It restricts files,
// and as far as the kernel can, signals and Unix sockets. The network stays open.
func (p Policy) Ruleset() (*os.File, error) {
	abi, err := ll.LandlockGetABIVersion()
	if err != nil {
		return nil, Available()
	}
	config := landlock.Config{HandledAccessFS: landlock.V9.HandledAccessFS, Scoped: landlock.V9.Scoped}
	if abi < 2 {
		// Asked to allow moves between folders there, the library would restrict nothing at all.
		config.HandledAccessFS &^= ll.AccessFSRefer
	}
	private := resolved(p.Private)
	var rules []landlock.Rule
	allow := func(access landlock.AccessFSSet, paths ...string) {
		for _, path := range without(resolved(paths), private) {
			granted := access & config.HandledAccessFS
			if info, err := os.Stat(path); err != nil {
				continue
			} else if !info.IsDir() {
				granted &= ofFiles
			}
			rules = append(rules, landlock.PathAccess(granted, path).IgnoreIfMissing())
		}
	}
	allow(reading, slices.Concat(matching(system), p.Read)...)
	allow(writing, slices.Concat(matching(devices), p.Write)...)
	allow(ll.AccessFSResolveUnix, sockets...)
	if p.UsesGPU {
		// CUDA names its threads through /proc/self/task, which no rule can single out.
		allow(ll.AccessFSWriteFile|ll.AccessFSTruncate, "/proc")
		allow(ll.AccessFSReadDir, "/dev")
	}
	fd, _, err := config.BestEffort().NewRulesetFD(rules...)
	if err != nil {
		return nil, fmt.Errorf("the application cannot be confined: %w", err)
	} else if fd < 0 {
		return nil, errors.New("the application cannot be confined: Landlock would restrict nothing")
	}
	return os.NewFile(uintptr(fd), "ruleset"), nil
}

// Enter confines the calling thread for good, and so the programs that it
// starts. The goroutine must be locked to it, and never unlocked.
func Enter(ruleset int) error {
	// Those programs could otherwise trace this thread, and through its memory steer the free ones.
	if err := errors.Join(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0), unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)); err != nil {
		return err
	}
	return errors.Join(dropCapabilities(), ll.LandlockRestrictSelf(ruleset, 0))
}

// dropCapabilities leaves a thread of root's only the one that Landlock itself bounds. Others reach around it.
func dropCapabilities() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var held [2]unix.CapUserData
	if err := unix.Capget(&header, &held[0]); err != nil || held == [2]unix.CapUserData{} {
		return err
	}
	kept := held[0].Permitted & (1 << unix.CAP_DAC_OVERRIDE)
	held = [2]unix.CapUserData{{Effective: kept, Permitted: kept}}
	return unix.Capset(&header, &held[0])
}
