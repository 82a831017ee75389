package procs

import (
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"strings"
)

// ErrHidden means that only one's own processes can be seen, as under the mount option hidepid.
var ErrHidden = errors.New("/proc hides other users' programs")

// Running returns those of some programs that run. Case and directories make no
// difference. With [ErrHidden] it still returns those that it saw.
func Running(proc fs.FS, programs []string) (found []string, err error) {
	seen := map[string]bool{}
	all := pids(proc)
	for _, pid := range all {
		for _, name := range namesOf(proc, strconv.Itoa(pid)) {
			seen[name] = true
		}
	}
	for _, program := range programs {
		if name := baseName(program); name != "" && seen[name] {
			found = append(found, program)
		}
	}
	if !slices.Contains(all, 1) {
		err = ErrHidden
	}
	return found, err
}

// namesOf gives the kernel's name for a process and the one that it was started by. Wine and
// Proton put the Windows path of the .exe there, whatever the game calls its main thread.
func namesOf(proc fs.FS, pid string) []string {
	cmdline, _ := fs.ReadFile(proc, pid+"/cmdline")
	if len(cmdline) == 0 { // it has ended, or is the kernel's
		return nil
	}
	comm, _ := fs.ReadFile(proc, pid+"/comm")
	args := strings.SplitN(string(cmdline), "\x00", 4)
	short := strings.ToLower(strings.TrimSuffix(string(comm), "\n"))
	names := []string{short, baseName(args[0])}
	// The kernel cuts its name to 15 bytes. A script's whole name follows the interpreter and its option.
	const cut = 15
	for _, arg := range args[1:min(len(args), 3)] {
		if name := baseName(arg); len(short) == cut && strings.HasPrefix(name, short) {
			names = append(names, name)
		}
	}
	return names
}

func baseName(path string) string {
	return strings.ToLower(strings.Trim(path[strings.LastIndexAny(path, `/\`)+1:], `"`))
}
