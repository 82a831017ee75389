package sharedtest

import (
	"regexp"
	"testing"

	"golang.org/x/sys/windows"

	"github.com/fetchagent/fetchagent/internal/sys/private"
)

// OwnerOnly fails the test unless a file or directory is open to its owner, and to nobody else but the system.
func OwnerOnly(tb testing.TB, path string) {
	tb.Helper()
	access, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
	must(tb, err)
	AdmitsOnlyUs(tb, path, access)
}

// AdmitsOnlyUs is [OwnerOnly] for an object's access list.
func AdmitsOnlyUs(tb testing.TB, name string, access *windows.SECURITY_DESCRIPTOR) {
	tb.Helper()
	user, err := private.User()
	must(tb, err)
	admitted := map[string]bool{}
	for _, entry := range regexp.MustCompile(`\(A;[^)]*;([^;)]+)\)`).FindAllStringSubmatch(access.String(), -1) {
		admitted[entry[1]] = true
	}
	if delete(admitted, "SY"); len(admitted) != 1 || !admitted[user.String()] {
		tb.Errorf("%s has the access list %v", name, access)
	}
}

// UnderWine tells Wine from Windows.
func UnderWine() bool {
	return windows.NewLazySystemDLL("ntdll.dll").NewProc("wine_get_version").Find() == nil
}
