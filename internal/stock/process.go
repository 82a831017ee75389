package stock

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
)

// ErrRunning means that a client is at work in the data directory.
var ErrRunning = errors.New("the stock client is running")

// Process is a client that is running in a data directory.
type Process struct {
	Dir string
	// Port is where it listens on loopback.
	Port string
	// Elsewhere is set when it has a network of its own, as in a container. Its
	// port on our loopback would be another program's.
	Elsewhere bool
}

// Locate looks for the client of a data directory, without contacting anything.
func Locate(dir string) (p Process, running bool) {
	p = Process{Dir: dir, Port: guirpc.DefaultPort}
	pid, running := lockHolder(dir)
	if pid == 0 {
		// With allow_multiple_clients it takes no lock.
		pid = workingIn(dir)
	}
	if pid == 0 {
		return p, running
	}
	proc := filepath.Join("/proc", strconv.Itoa(pid))
	commandLine, _ := os.ReadFile(filepath.Join(proc, "cmdline")) // only Linux has these files
	args := strings.Split(string(commandLine), "\x00")
	if i := slices.IndexFunc(args, func(a string) bool { return strings.TrimLeft(a, "-") == "gui_rpc_port" }); i >= 0 && i+1 < len(args) {
		p.Port = args[i+1]
	}
	ours, _ := os.Readlink("/proc/self/ns/net")
	theirs, _ := os.Readlink(filepath.Join(proc, "ns", "net"))
	p.Elsewhere = cmp.Or(theirs, ours) != ours
	return p, true
}

// workingIn returns the id of a client whose working directory is dir, or 0.
func workingIn(dir string) int {
	want, _ := os.Stat(dir)
	processes, _ := os.ReadDir("/proc")
	for _, entry := range processes {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || want == nil {
			continue
		}
		proc := filepath.Join("/proc", entry.Name())
		if cwd, err := os.Stat(filepath.Join(proc, "cwd")); err == nil && os.SameFile(cwd, want) {
			if name, _ := os.ReadFile(filepath.Join(proc, "comm")); slices.Contains([]string{"boinc\n", "boinc_client\n"}, string(name)) {
				return pid
			}
		}
	}
	return 0
}

// Connect reaches the client, without a password.
func (p Process) Connect(ctx context.Context) (*guirpc.Conn, error) {
	socket := filepath.Join(p.Dir, "boinc_socket") // with --gui_rpc_unix_domain
	if info, err := os.Lstat(socket); err == nil && info.Mode()&fs.ModeSocket != 0 {
		if c, err := guirpc.Dial(ctx, "unix", socket); err == nil {
			return c, nil
		}
	}
	if p.Elsewhere {
		return nil, errors.New("it runs in another network namespace")
	}
	return guirpc.Dial(ctx, "tcp", net.JoinHostPort("127.0.0.1", p.Port))
}

// Password returns the data directory's GUI RPC password. Debian's is empty.
func Password(dir string) (string, error) {
	text, err := textfile.Read(filepath.Join(dir, "gui_rpc_auth.cfg"), textfile.MB)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	line, _, _ := strings.Cut(text, "\n")
	return strings.TrimSpace(line), err
}
