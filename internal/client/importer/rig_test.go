//go:build linux || windows

package importer

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/handover"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/client/statedb"
	"github.com/fetchagent/fetchagent/internal/stock/datadir"
	"github.com/fetchagent/fetchagent/internal/sys/owned"
)

// These are the recordings'.
const (
	trip    = "http://127.0.0.1:8000/trip/"
	folder  = "projects/127.0.0.1_8000_trip/"
	account = "account_127.0.0.1_8000_trip.xml"
	key     = "0123456789abcdef0123456789abcdef"
)

var recordings = []string{"7.20.5", "8.3.0"}

// host is a computer with both data directories.
type host struct {
	*testing.T
	stock, agent string
}

func newHost(t *testing.T, recording string) *host {
	t.Helper()
	// Each step waits for the disk, and there are thousands.
	top, err := os.MkdirTemp("/dev/shm", "fetchagent-") //nolint:usetesting // TempDir cannot be told where
	if err != nil {
		top = t.TempDir()
	}
	t.Cleanup(func() { os.RemoveAll(top) })
	if top, err = filepath.Abs(top); err != nil { // under Wine it lacks its drive
		t.Fatal(err)
	}
	h := &host{t, filepath.Join(top, "boinc"), filepath.Join(top, "agent")}
	archive, err := txtar.ParseFile(filepath.Join("testdata", recording+".txtar"))
	h.must(err)
	h.must(txtar.Write(archive, h.stock))
	return h
}

const managerLogin = `<acct_mgr_login>
    <login>vol</login>
    <password_hash>5f4dcc3b5aa765d61d8327deb882cf99</password_hash>
    <previous_host_cpid>old</previous_host_cpid>
    <next_rpc_time>1900000000.000000</next_rpc_time>
    <opaque>
<host_id>7</host_id>
    </opaque>
    <dynamic>1</dynamic>
    <user_keywords><yes>1</yes><no>9</no></user_keywords>
</acct_mgr_login>
`

// managed adds an account manager and a second project, so that several files attach the client.
func (h *host) managed() *host {
	h.write(h.stock, datadir.ManagerFile, "<acct_mgr>\n<name>Boss</name>\n<url>http://127.0.0.1:8000/boss/</url>\n<send_gui_rpc_info/>\n<signing_key>\n1024\nabcd\n.\n</signing_key>\n</acct_mgr>\n")
	h.write(h.stock, datadir.LoginFile, managerLogin)
	h.write(h.stock, "account_127.0.0.1_8000_new.xml", "<account>\n<master_url>http://127.0.0.1:8000/new/</master_url>\n<authenticator>1_weak</authenticator>\n</account>\n")
	h.edit("<dont_use_dcf/>", "<dont_use_dcf/>\n<attached_via_acct_mgr/>\n<ams_resource_share_new>0.000000</ams_resource_share_new>\n<no_rsc_ams>NVIDIA</no_rsc_ams>")
	return h
}

func (h *host) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h *host) write(dir, name, content string) {
	h.Helper()
	h.must(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
	h.must(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
}

func (h *host) read(dir, name string) string {
	h.Helper()
	content, err := os.ReadFile(filepath.Join(dir, name))
	h.must(err)
	return string(content)
}

// edit replaces a text everywhere in the stock client's state.
func (h *host) edit(old, with string) {
	h.Helper()
	text := h.read(h.stock, boinc.StateFile)
	if !strings.Contains(text, old) {
		h.Fatalf("the state has no %q", old)
	}
	h.write(h.stock, boinc.StateFile, strings.ReplaceAll(text, old, with))
}

func (h *host) options() Options { return Options{AgentDir: h.agent, StockDir: h.stock} }

func (h *host) do(move command) *Report {
	h.Helper()
	r, err := move(h.Context(), h.options())
	h.must(err)
	return r
}

// refuses checks that a command fails with some words, and changes nothing.
func (h *host) refuses(move command, words string) {
	h.Helper()
	before := h.tree(filepath.Dir(h.stock))
	for _, dry := range []bool{true, false} {
		o := h.options()
		o.DryRun = dry
		if _, err := move(h.Context(), o); err == nil || !strings.Contains(err.Error(), words) {
			h.Errorf("with DryRun %v, got %v, want an error with %q", dry, err, words)
		}
	}
	h.same("after a refusal", before, h.tree(filepath.Dir(h.stock)))
}

type command = func(context.Context, Options) (*Report, error)

// tree returns the content of each file, and the target of each link.
func (h *host) tree(dir string) map[string]string {
	h.Helper()
	files := map[string]string{}
	h.must(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		name, _ := filepath.Rel(dir, path)
		name = filepath.ToSlash(name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil || entry.IsDir():
		case entry.Type() == fs.ModeSymlink:
			files[name], err = os.Readlink(path)
		default:
			files[name] = h.read(dir, name)
		}
		return err
	}))
	return files
}

// work returns the files that tasks need, less those that each client makes for itself.
func (h *host) work(dir string) map[string]string {
	files := h.tree(dir)
	for name := range files {
		if !strings.HasPrefix(name, "slots/") && !strings.HasPrefix(name, "projects/") || clientsOwn(filepath.Base(name)) {
			delete(files, name)
		}
	}
	return files
}

func (h *host) same(what string, want, got any, options ...cmp.Option) {
	h.Helper()
	if diff := cmp.Diff(want, got, options...); diff != "" {
		h.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// withState opens the agent's state as the agent does.
func (h *host) withState(use func(*statedb.DB, *state.State)) {
	h.Helper()
	db, err := statedb.Open(h.agent)
	h.must(err)
	defer db.Close()
	h.must(handover.Settle(&owned.Dir{Path: h.agent}, db))
	held, err := db.Load()
	h.must(err)
	use(db, held)
}

func (h *host) held() (held *state.State) {
	h.Helper()
	h.withState(func(_ *statedb.DB, s *state.State) { held = s })
	return held
}

func (h *host) contents() *datadir.Contents {
	h.Helper()
	c, err := datadir.Read(h.stock)
	h.must(err)
	return c
}

func find[T any](h *host, all []T, is func(*T) bool) *T {
	h.Helper()
	for i := range all {
		if is(&all[i]) {
			return &all[i]
		}
	}
	h.Fatalf("no such %T among %d", *new(T), len(all))
	return nil
}

func (h *host) task(name string) *state.Task {
	h.Helper()
	return find(h, h.held().Tasks, func(t *state.Task) bool { return t.Name == name })
}

func (h *host) file(prefix string) *state.File {
	h.Helper()
	return find(h, h.held().Files, func(f *state.File) bool { return strings.HasPrefix(f.Name, prefix) })
}

func (h *host) result(name string) *datadir.Result {
	h.Helper()
	return find(h, h.contents().Project(trip).Results, func(r *datadir.Result) bool { return r.Name == name })
}

func (h *host) finds(r *Report, code finding.Code, words string) {
	h.Helper()
	if !slices.ContainsFunc(r.Findings, func(f finding.Finding) bool { return f.Code == code && strings.Contains(f.Message, words) }) {
		h.Errorf("no %s with %q in %+v", code, words, r.Findings)
	}
}
