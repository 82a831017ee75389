package service

import (
	"fmt"
	"os"
	"os/user"
	"strconv"
	"syscall"
)

// BecomeOwner makes a process of root's the user who owns dir, for good. Then
// it leaves no file that the owner cannot use, and follows no link that one of
// the owner's applications has planted to a file of root's.
func BecomeOwner(dir string) error {
	var owner syscall.Stat_t
	if exists := syscall.Stat(dir, &owner) == nil; !exists || owner.Uid == 0 || os.Geteuid() != 0 {
		return nil
	}
	uid := strconv.FormatUint(uint64(owner.Uid), 10)
	var groups []int
	if account, err := user.LookupId(uid); err == nil {
		ids, _ := account.GroupIds() // without video and render, the probe says what is missing
		for _, id := range ids {
			if gid, err := strconv.Atoi(id); err == nil {
				groups = append(groups, gid)
			}
		}
		_ = os.Setenv("HOME", account.HomeDir) // where drivers keep their caches
	}
	err := syscall.Setgroups(groups)
	if err == nil {
		err = syscall.Setgid(int(owner.Gid))
	}
	if err == nil {
		err = syscall.Setuid(int(owner.Uid))
	}
	if err != nil {
		return fmt.Errorf("cannot become user %s, who owns %s: %w", uid, dir, err)
	}
	return nil
}
