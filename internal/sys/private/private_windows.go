package private

import (
	"fmt"
	"io/fs"
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

// User returns the account that this process has, elevated or not.
func User() (*windows.SID, error) {
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return nil, err
	}
	return user.User.Sid, nil
}

// Privilege names the power, if this process has it, against which nothing is private, and says how to do without.
func Privilege() (power, cure string) {
	if !windows.GetCurrentProcessToken().IsElevated() {
		return "", ""
	}
	return "an administrator", "start it from an ordinary terminal"
}

// Descriptor returns, in SDDL, what admits only [User] and the system itself. It
// takes nothing from the directory above, and passes to all that is made below.
func Descriptor() (string, error) {
	user, err := User()
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("O:%[1]sD:P(A;OICI;FA;;;%[1]s)(A;OICI;FA;;;SY)", user), nil
}

// Trusted returns an error unless a file belongs to [User], the administrators or the system.
// Any account can make a folder in ProgramData, and so leave a file there for the others.
func Trusted(path string) error {
	access, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, windows.OWNER_SECURITY_INFORMATION)
	if err != nil {
		return &fs.PathError{Op: "finding the owner of", Path: path, Err: err}
	}
	if !trustedOwner(access) {
		return fmt.Errorf("%s belongs to another account, and not to the administrators", path)
	}
	return nil
}

func trustedOwner(access *windows.SECURITY_DESCRIPTOR) bool {
	owner, _, _ := access.Owner()
	user, err := User()
	return owner != nil && (err == nil && owner.Equals(user) ||
		owner.IsWellKnown(windows.WinBuiltinAdministratorsSid) || owner.IsWellKnown(windows.WinLocalSystemSid))
}

// Mkdir is [os.Mkdir].
func Mkdir(path string, perm fs.FileMode) error {
	return create("mkdir", path, perm, windows.CreateDirectory)
}

// Create opens a new file for reading and writing, and fails if there is one.
func Create(path string, perm fs.FileMode) (f *os.File, err error) {
	err = create("open", path, perm, func(name *uint16, access *windows.SecurityAttributes) error {
		h, err := windows.CreateFile(name, windows.GENERIC_READ|windows.GENERIC_WRITE, windows.FILE_SHARE_READ|windows.FILE_SHARE_WRITE,
			access, windows.CREATE_NEW, windows.FILE_ATTRIBUTE_NORMAL, 0)
		if err == nil {
			f = os.NewFile(uintptr(h), path)
		}
		return err
	})
	return f, err
}

func create(op, path string, perm fs.FileMode, call func(*uint16, *windows.SecurityAttributes) error) (err error) {
	defer func() {
		if err != nil {
			err = &fs.PathError{Op: op, Path: path, Err: err}
		}
	}()
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return err
	}
	if perm&0o077 != 0 {
		return call(name, nil)
	}
	text, err := Descriptor()
	if err != nil {
		return err
	}
	descriptor, err := windows.SecurityDescriptorFromString(text)
	if err != nil {
		return err
	}
	return call(name, &windows.SecurityAttributes{Length: uint32(unsafe.Sizeof(windows.SecurityAttributes{})), SecurityDescriptor: descriptor})
}
