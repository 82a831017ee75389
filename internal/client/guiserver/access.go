package guiserver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/sys/atomicfile"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
)

// lines returns those of a small file, trimmed.
func lines(dir, name string) ([]string, error) {
	text, err := textfile.Read(filepath.Join(dir, name), textfile.MB)
	all := strings.Split(text, "\n")
	for i := range all {
		all[i] = strings.TrimSpace(all[i])
	}
	return all, err
}

// loadPassword makes one where there is none. An empty file would let every user of the computer steer.
func loadPassword(dir string) (string, error) {
	all, err := lines(dir, guirpc.PasswordFile)
	if password := firstOf(all); password != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return password, err
	}
	path, password := filepath.Join(dir, guirpc.PasswordFile), rand.Text()
	// The empty file's mode, or its link's target, may be open to all.
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	return password, atomicfile.WriteSecret(path, []byte(password+"\n"))
}

func firstOf(lines []string) string {
	if i := slices.IndexFunc(lines, func(line string) bool { return line != "" }); i >= 0 {
		return lines[i]
	}
	return ""
}

// SavedAddress returns the address that a data directory asks to be served at, or "".
func SavedAddress(dir string) (string, error) {
	all, err := lines(dir, guirpc.AddressFile)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return firstOf(all), err
}

// SplitAddress reads a host and port, or a port alone.
func SplitAddress(address string) (host, port string, err error) {
	if port = address; strings.Contains(address, ":") {
		host, port, _ = net.SplitHostPort(address)
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return "", "", fmt.Errorf("%q is neither a port, such as %[2]s, nor a host and port, such as 127.0.0.1:%[2]s", address, guirpc.DefaultPort)
	}
	return host, port, nil
}

// Listen takes an address. Without a host it is loopback or, if the data
// directory's settings admit other computers, every interface.
func Listen(ctx context.Context, address, dir string) (net.Listener, error) {
	host, port, err := SplitAddress(address)
	if err != nil {
		return nil, err
	}
	config, _, _ := appconfig.ReadFile(filepath.Join(dir, appconfig.ClientConfigFile), appconfig.ReadClientConfig) // the agent tells of its faults
	if host == "" && !config.Meant.AllowRemoteGUIRPC && len(remoteHosts(dir)) == 0 {
		host = "127.0.0.1"
	}
	return new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(host, port))
}

// remoteHosts returns the names and addresses that are listed. A file that cannot be read lists none.
func remoteHosts(dir string) (hosts []string) {
	all, _ := lines(dir, guirpc.RemoteHostsFile)
	for _, line := range all {
		if host, _, _ := strings.Cut(strings.ReplaceAll(line, ";", "#"), "#"); host != "" {
			hosts = append(hosts, strings.TrimSpace(host))
		}
	}
	return hosts
}

func addressOf(a net.Addr) netip.Addr {
	parsed, _ := netip.ParseAddrPort(a.String())
	return parsed.Addr().Unmap().WithZone("")
}

func (s *Server) admitsAny(ctx context.Context) bool {
	snapshot, err := s.agent.Snapshot(ctx)
	return err == nil && snapshot.Access.AnyHost
}

// refusal says why another computer may not connect, or "". The list is read and resolved each time.
func (s *Server) refusal(ctx context.Context, peer netip.Addr) string {
	hosts := remoteHosts(s.dir)
	if slices.Contains(hosts, peer.String()) || s.admitsAny(ctx) {
		return ""
	}
	for _, host := range hosts {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		found, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		if cancel(); slices.ContainsFunc(found, func(a netip.Addr) bool { return a.Unmap() == peer }) {
			return ""
		}
	}
	return "it is not listed in " + guirpc.RemoteHostsFile
}

func (s *Server) announce(ctx context.Context, address net.Addr) {
	file := filepath.Join(s.dir, guirpc.PasswordFile)
	s.log.Info("serving the GUI RPC", "address", address.String(), "password", "in "+file)
	if !addressOf(address).IsLoopback() && len(remoteHosts(s.dir)) == 0 && !s.admitsAny(ctx) {
		s.log.Warn("other computers will be refused", "fix", "List them in "+filepath.Join(s.dir, guirpc.RemoteHostsFile)+".")
	}
}
