package watch

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// unmapCode lets go of the program's own code and constants, which are most of
// what is resident and of which sampling needs little. They come back from the
// file when used. A mapping that has pages of its own, such as relocated ones, is left alone.
func unmapCode() {
	self, _ := os.Executable()
	maps, _ := os.ReadFile("/proc/self/smaps")
	var start, end uintptr
	for line := range strings.Lines(string(maps)) {
		fields := strings.Fields(line)
		switch {
		case len(fields) > 1 && !strings.HasSuffix(fields[0], ":"):
			start, end = 0, 0
			if (fields[1] == "r-xp" || fields[1] == "r--p") && strings.HasSuffix(line, " "+self+"\n") {
				_, _ = fmt.Sscanf(fields[0], "%x-%x", &start, &end)
			}
		case len(fields) > 1 && (fields[0] == "Anonymous:" || fields[0] == "Swap:") && fields[1] != "0":
			start, end = 0, 0
		case len(fields) > 0 && fields[0] == "VmFlags:" && start < end: // a mapping's last line
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED)
		}
	}
}
