package owned

import (
	"encoding/binary"
	"os"
	"os/user"
	"strconv"

	"golang.org/x/sys/unix"
)

// Share lets others read a private file, as far as can be: a group if the owner
// is in it, and a user, unless 0, if the file system has access control lists.
func (d *Dir) Share(name, group string, uid int) {
	const read, write = 4, 2
	gid, path := -1, d.Join(name)
	if g, err := user.LookupGroup(group); err == nil {
		gid, _ = strconv.Atoi(g.Gid) // a number, on Linux
	}
	_ = d.Change(func() error {
		var groupMay uint16
		if gid >= 0 && os.Chown(path, -1, gid) == nil && os.Chmod(path, 0o640) == nil {
			groupMay = read
		}
		if uid == 0 {
			return nil
		}
		// The layout is that of linux/posix_acl_xattr.h.
		const version, owner, namedUser, owningGroup, mask, others = 2, 0x01, 0x02, 0x04, 0x10, 0x20
		list, err := binary.Append(binary.LittleEndian.AppendUint32(nil, version), binary.LittleEndian, []struct {
			Tag, May uint16
			ID       uint32
		}{{owner, read | write, 0}, {namedUser, read, uint32(uid)}, {owningGroup, groupMay, 0}, {mask, read, 0}, {others, 0, 0}})
		if err != nil {
			return err
		}
		return unix.Setxattr(path, "system.posix_acl_access", list, 0)
	})
}
