package runner

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"
	"unicode"

	"golang.org/x/sys/windows"

	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
	"github.com/fetchagent/fetchagent/internal/sys/procs"
)

var native system = win32{}

type win32 struct{}

// tryLock takes a byte far past the end, since nobody else can read what is locked.
func (win32) tryLock(f *os.File) (bool, error) {
	err := windows.LockFileEx(windows.Handle(f.Fd()), windows.LOCKFILE_EXCLUSIVE_LOCK|windows.LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &windows.Overlapped{OffsetHigh: 1})
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return false, nil
	}
	return err == nil, err
}

// newMemory takes a name that nobody can foresee. The API tries it first among the
// machine's global names, where a stock client's memory, or anyone's, may be waiting.
func (win32) newMemory(*job) (sharedMemory, error) {
	name := "boinc_" + rand.Text()
	memory, err := (&appipc.InitData{MemoryName: name}).Attach()
	return sharedMemory{Memory: memory, name: name, segment: noSegment}, err
}

// spell prefers the short form of a path with spaces or beyond ASCII. Applications read paths in
// the machine's old code page, and are used to C:\ProgramData\BOINC. Not every disk keeps short names.
func (win32) spell(dir string) string {
	beyondASCII := func(r rune) bool { return r > unicode.MaxASCII }
	if strings.ContainsFunc(dir, beyondASCII) || strings.Contains(dir, " ") {
		short := make([]uint16, windows.MAX_PATH)
		if n, err := windows.GetShortPathName(windows.StringToUTF16Ptr(dir), &short[0], windows.MAX_PATH); err == nil && n < windows.MAX_PATH {
			dir = windows.UTF16ToString(short)
		}
	}
	if strings.ContainsFunc(dir, beyondASCII) {
		return ""
	}
	return dir
}

// environment names this program, which is the test project's application. Windows
// itself looks for libraries beside an application and in its slot.
func (win32) environment(*job) []string {
	self, _ := os.Executable()
	return []string{"FETCHAGENT_PROGRAM=" + self}
}

// measure counts nothing as swapped: Windows tells only what is committed, which includes a GPU's memory.
func (win32) measure(s *supervisor, _ time.Duration) (resident, swapped int64) {
	for _, pid := range s.members() {
		resident += procs.ResidentBytes(pid)
	}
	return resident, 0
}

func (win32) hostFault(start syscall.Errno) error {
	switch start {
	case windows.ERROR_NOT_ENOUGH_MEMORY, windows.ERROR_OUTOFMEMORY, windows.ERROR_COMMITMENT_LIMIT, windows.ERROR_NO_SYSTEM_RESOURCES,
		windows.ERROR_NOT_ENOUGH_QUOTA, windows.ERROR_SHARING_VIOLATION, windows.ERROR_INTERNAL_ERROR:
		return fmt.Errorf("the application could not be started: %w", start)
	case windows.ERROR_ACCESS_DENIED, windows.ERROR_VIRUS_INFECTED, windows.ERROR_VIRUS_DELETED,
		windows.ERROR_ACCESS_DISABLED_BY_POLICY, windows.ERROR_SYSTEM_INTEGRITY_POLICY_VIOLATION:
		return fmt.Errorf("the system will not run the application, as when an antivirus or a policy forbids it: %w", start)
	case windows.ERROR_DIRECTORY, windows.ERROR_FILENAME_EXCED_RANGE:
		return fmt.Errorf("the application could not be started, as when the path of the data directory is too long: %w", start)
	}
	return nil
}
