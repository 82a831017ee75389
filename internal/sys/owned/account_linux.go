package owned

import (
	"os"
	"os/user"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"
)

type account struct {
	uid, gid int
	groups   []int
}

func (a *account) same(b *account) bool { return a == b || a != nil && b != nil && a.uid == b.uid }

// ownerOf returns nil unless we are root and the owner is not.
func ownerOf(path string) *account {
	var stat unix.Stat_t
	if os.Geteuid() != 0 || unix.Lstat(path, &stat) != nil || stat.Uid == 0 {
		return nil
	}
	a := &account{uid: int(stat.Uid), gid: int(stat.Gid)}
	if u, err := user.LookupId(strconv.Itoa(a.uid)); err == nil {
		a.gid, _ = strconv.Atoi(u.Gid) // a number, on Linux
		ids, _ := u.GroupIds()         // without them, a refusal names the file
		for _, id := range ids {
			if gid, err := strconv.Atoi(id); err == nil {
				a.groups = append(a.groups, gid)
			}
		}
	}
	return a
}

// Ours reports whether we can act as the directory's owner.
func (d *Dir) Ours() bool {
	var stat unix.Stat_t
	return os.Geteuid() == 0 || unix.Stat(d.Path, &stat) != nil || int(stat.Uid) == os.Geteuid()
}

// Do calls work with the owner's rights to files. Goroutines that it starts do not have them, and calls must not nest.
func (d *Dir) Do(work func() error) error {
	if d.owner == nil {
		return work()
	}
	// These three calls change one thread alone.
	become := func(a *account) error {
		if err := unix.Setgroups(a.groups); err != nil {
			return os.NewSyscallError("setgroups", err)
		}
		_, _ = unix.SetfsgidRetGid(a.gid)
		_, _ = unix.SetfsuidRetUid(a.uid)
		// They report no failure, but a repeat tells what holds.
		if uid, _ := unix.SetfsuidRetUid(a.uid); uid != a.uid {
			return os.NewSyscallError("setfsuid", unix.EPERM)
		}
		return nil
	}
	groups, err := unix.Getgroups()
	if err != nil {
		return err
	}
	runtime.LockOSThread()
	defer func() {
		if become(&account{0, os.Getegid(), groups}) == nil {
			runtime.UnlockOSThread()
		}
	}()
	if err := become(d.owner); err != nil {
		return err
	}
	return work()
}
