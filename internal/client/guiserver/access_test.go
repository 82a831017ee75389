//go:build linux || windows

package guiserver

import (
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
)

const pauseAll = "<set_run_mode><never/></set_run_mode>"

func (r *rig) wantUnchanged() {
	r.t.Helper()
	if mode := r.snapshot().Modes[api.Computing].Mode; mode != api.Auto {
		r.t.Errorf("the mode became %s", mode)
	}
}

func TestOnlyViewsAreOpenWithoutThePassword(t *testing.T) {
	r := newRig(t, nil)
	for name := range views {
		if !strings.HasPrefix(name, "get_") && name != "exchange_versions" {
			t.Errorf("%s is open", name)
		}
		r.dial().want("<"+name+"/>", "!<unauthorized", "!<error")
	}
	for _, name := range slices.Concat(slices.Collect(maps.Keys(orders)), slices.Collect(maps.Keys(privateViews))) {
		p := r.dial()
		p.want("<"+name+"><never/></"+name+">", "<unauthorized/>")
		p.Close()
	}
	p := r.dial()
	p.want("<no_such_thing/>", "<error>unrecognized op")
	p.want("<get_cc_status/>"+pauseAll, "<cc_status>")
	p.want(pauseAll, "<unauthorized/>")
	p.want(pauseAll, "<unauthorized/>")
	p.wantClosed()
	r.wantUnchanged()
}

func TestAWrongProofEndsTheConnection(t *testing.T) {
	r := newRig(t, nil)
	overheard := r.dial().login(password)
	for _, attempt := range []func(*peer) string{
		func(p *peer) string { return p.login("guess") },
		func(p *peer) string { return p.login("") },
		func(p *peer) string { p.ask("<auth1/>"); return overheard },
		func(*peer) string {
			return "<auth2><nonce_hash>" + guirpc.Proof("", password) + "</nonce_hash></auth2>"
		},
	} {
		p := r.dial()
		p.want(attempt(p), "<unauthorized/>")
		p.wantClosed()
	}
	r.owner().want(pauseAll, "<success/>")
}

func TestAMissingOrEmptyPasswordIsMadeOnce(t *testing.T) {
	shared := filepath.Join(t.TempDir(), "shared")
	check(t, os.WriteFile(shared, []byte("\n"), 0o644))
	for name, prepare := range map[string]func(path string) error{
		"missing": func(string) error { return nil },
		"blank":   func(path string) error { return os.WriteFile(path, []byte("\ufeff \r\n"), 0o644) },
		"linked":  func(path string) error { return os.Symlink(shared, path) },
	} {
		if name == "linked" && !sharedtest.CanSymlink(t) {
			continue
		}
		dir := t.TempDir()
		path := filepath.Join(dir, guirpc.PasswordFile)
		check(t, prepare(path))
		first, err := loadPassword(dir)
		check(t, err)
		again, err := loadPassword(dir)
		check(t, err)
		sharedtest.OwnerOnly(t, path)
		info, err := os.Lstat(path)
		if check(t, err); len(first) < 20 || again != first || !info.Mode().IsRegular() {
			t.Errorf("%s: %q, then %q, with mode %v", name, first, again, info.Mode())
		}
	}
}

func TestAnEmptyPasswordFileLetsNobodySteer(t *testing.T) {
	r := newRig(t, nil, guirpc.PasswordFile, "\n")
	r.dial().want(pauseAll, "<unauthorized/>")
	p := r.dial()
	p.want(p.login(""), "<unauthorized/>")
	r.wantUnchanged()
	p = r.dial()
	p.want(p.login(strings.TrimSpace(r.read(guirpc.PasswordFile))), "<authorized/>")
}

func TestAWebPageIsRefused(t *testing.T) {
	r := newRig(t, nil)
	body := "<boinc_gui_rpc_request>\n" + pauseAll + "\n</boinc_gui_rpc_request>\n\x03"
	for _, method := range []string{"POST", "OPTIONS", "GET"} {
		p := r.dial()
		fmt.Fprintf(p, "%s / HTTP/1.1\r\nHost: %s\r\nOrigin: http://page.example\r\nContent-Length: %d\r\n\r\n%s%[4]s", method, r.address, 2*len(body), body)
		answer, _ := io.ReadAll(p)
		holds(t, method, string(answer), "HTTP/1.0 403", "!boinc_gui_rpc_reply", "!Access-Control")
	}
	r.wantUnchanged()
}

// elsewhere makes its connections seem to come from another computer.
type elsewhere struct{ net.Listener }

type foreignConn struct{ net.Conn }

func (l elsewhere) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return foreignConn{conn}, err
}

func (foreignConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 7), Port: 1} }

func TestOtherComputersNeedBOINCsSettingsAndThePassword(t *testing.T) {
	const anyHost = "<cc_config><options><allow_remote_gui_rpc>1</allow_remote_gui_rpc></options></cc_config>"
	for name, c := range map[string]struct {
		files    []string
		admitted bool
	}{
		"no setting": {nil, false},
		"not listed": {[]string{guirpc.RemoteHostsFile, "# 192.0.2.7\n192.0.2.70\n"}, false},
		"listed":     {[]string{guirpc.RemoteHostsFile, "\ufeff; mine\r\n 192.0.2.7 # the laptop\r\n"}, true},
		"any":        {[]string{"cc_config.xml", anyHost}, true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, func(_ *Server, l net.Listener) net.Listener { return elsewhere{l} }, c.files...)
			if p := r.dial(); !c.admitted {
				p.send("<auth1/>")
				p.wantClosed()
				return
			}
			r.dial().want("<get_state/>", "<unauthorized/>")
			r.owner().want("<get_state/>", "<client_state>")
		})
	}
}

func TestAPortAloneIsLoopback(t *testing.T) {
	for _, address := range []string{"0", ":0"} {
		l, err := Listen(t.Context(), address, t.TempDir())
		if check(t, err); !addressOf(l.Addr()).IsLoopback() {
			t.Errorf("%s is served at %v", address, l.Addr())
		}
		l.Close()
	}
	for _, bad := range []string{"localhost", "1:2:3", "70000", "host:"} {
		if _, _, err := SplitAddress(bad); err == nil {
			t.Errorf("%q was taken", bad)
		}
	}
}

func TestSlowAndSilentPeersHoldNothingUp(t *testing.T) {
	r := newRig(t, nil)
	manager, deaf := r.owner(), r.dial()
	go func() {
		for range 20_000 {
			deaf.send("<get_state/>") // it never reads
		}
	}()
	var silent []*peer
	for i := range 3 * maxConnections {
		if silent = append(silent, r.dial()); i%2 == 0 {
			fmt.Fprint(silent[i], "<boinc_gui_rpc_request>\n<get_st")
		}
	}
	r.owner().want(pauseAll, "<success/>")
	manager.want("<get_cc_status/>", "<task_mode>3<")
	silent[0].wantClosed()
}

func TestRequestsAreLimitedInSizeAndTime(t *testing.T) {
	r := newRig(t, func(s *Server, l net.Listener) net.Listener { s.patience = 2 * time.Second; return l })
	idle, long, halting := r.dial(), r.dial(), r.dial()
	long.want("<get_state>"+strings.Repeat(" ", maxRequestBytes)+"</get_state>", "<error>the request is longer than 256 KB")
	long.wantClosed()
	fmt.Fprint(halting, "<boinc_gui")
	halting.wantClosed()
	idle.want(strings.Repeat("<a>", 20_000), "<error>")
	idle.want("", "<error>missing request")
	idle.want("<get_cc_status/>", "<cc_status>")
}
