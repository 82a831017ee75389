//go:build unix

package stock

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"github.com/fetchagent/fetchagent/internal/text/textfile"
)

// configuredPlaces returns the directory that Debian's package names.
func configuredPlaces() []string {
	text, _ := textfile.Read("/etc/boinc-client/config.properties", textfile.MB) // most systems have no such file
	for line := range strings.Lines(text) {
		if key, dir, _ := strings.Cut(line, "="); strings.TrimSpace(key) == "data_dir" {
			return []string{strings.TrimSpace(dir)}
		}
	}
	return nil
}

// accessAdvice names the group of a file or, if even that is hidden, of the directory that hides it.
func accessAdvice(path string) string {
	info, err := os.Stat(path)
	for err != nil && path != filepath.Dir(path) {
		path = filepath.Dir(path)
		info, err = os.Stat(path)
	}
	group := "boinc"
	if err == nil {
		if stat, ok := info.Sys().(*syscall.Stat_t); ok {
			group = strconv.FormatUint(uint64(stat.Gid), 10)
		}
		if g, err := user.LookupGroupId(group); err == nil {
			group = g.Name
		}
		if info.Mode()&0o040 == 0 {
			return fmt.Sprintf("its group, %s, may not read it either: run this with sudo", group)
		}
	}
	command := "sudo usermod -aG " + group + " $USER"
	if runtime.GOOS == "darwin" {
		command = "sudo dseditgroup -o edit -a $USER " + group
	}
	return fmt.Sprintf("join the group %s (%s) and log in again", group, command)
}
