//go:build peers

package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/boinc/codesign"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/lab/emulate"
	"github.com/fetchagent/fetchagent/internal/testkit/peertest"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// elementPaths lists the elements below e, down to a depth.
func elementPaths(e *boincxml.Element, prefix string, depth int) (paths []string) {
	for c := range e.Children() {
		if paths = append(paths, prefix+c.Name); depth > 1 {
			paths = append(paths, elementPaths(c, prefix+c.Name+"/", depth-1)...)
		}
	}
	return paths
}

// The stock client and the agent get the same orders, on the same cards, and must then tell the manager the same.
func TestPeerStockClientTellsTheManagerTheSame(t *testing.T) {
	if !peertest.InNamespace(t) {
		return
	}
	r := newManagedRig(t, 0, testproject.Options{})
	r.must(api.Detach{Project: r.url})
	r.host.Load().System.AltPlatforms = []string{"i686-pc-linux-gnu"} // which the stock client may find on this machine
	orders := wire.ManagerReply{
		Dynamic: true, RepeatSeconds: 2, Opaque: "<host_id>7</host_id>",
		GlobalPreferences: "<mod_time>100</mod_time>\n<work_buf_min_days>0.25</work_buf_min_days>\n<run_on_batteries/>",
		Accounts: []wire.Account{
			// No totals are sent, which 8.3.0 would take up and 7.20.5 not.
			{Share: new(250.0), NoNewWork: new(true), Suspend: new(true)},
			{URL: r.url, Key: accountKey, Signature: "00\n."},
		},
	}
	r.join(orders)
	r.must(syncOrder{})
	ours := r.lastRequest()

	dir := t.TempDir()
	for name, content := range map[string]string{
		"acct_mgr_url.xml": fmt.Sprintf("<acct_mgr>\n<name>m</name>\n<url>%s</url>\n</acct_mgr>\n", r.joining().URL),
		// The stock client does not escape the name itself.
		"acct_mgr_login.xml": fmt.Sprintf("<acct_mgr_login>\n<login>Vol &amp;amp; Co</login>\n<password_hash>%s</password_hash>\n</acct_mgr_login>\n", codesign.Sum([]byte("secretvol & co"))),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	env, err := emulate.Install(t.TempDir(), *r.host.Load(), emulate.Faults{})
	if err != nil {
		t.Fatal(err)
	}
	stock := peertest.Start(t, dir, peertest.Options{Env: env, Args: []string{"--no_gui_rpc", "--skip_cpu_benchmarks"}})
	stock.WaitFor("Attaching to "+r.site.URL, time.Minute)
	stock.WaitFor("Bad signature for URL "+r.url, time.Minute)
	// It takes a new project's share only from the second reply.
	r.eventually("the stock client has asked thrice", func() bool { return len(r.site.ManagerExchanges()) >= 5 })
	theirs := r.lastRequest()
	if theirs.Request == nil {
		t.Fatalf("%s\n%s", theirs.Text, stock.Output())
	}

	type told struct {
		Login, Hash, Opaque, Mode, Platform, Card string
		Buffer, WebPreferencesAt                  float64
		KnowsItsLastID                            bool
		Projects                                  []wire.ProjectState
	}
	essence := func(q *wire.ManagerRequest) told {
		return told{
			q.Login, string(q.PasswordHash), q.Opaque, q.RunMode, q.Platform, q.Host.Coprocs.NVIDIA.Name,
			q.Preferences.BufferMinDays, modified(q.WebPreferences), q.PreviousCPID == q.CPID, q.Projects,
		}
	}
	ownDisk := cmp.FilterPath(func(p cmp.Path) bool { return p.Last().String() == ".DiskUsage" }, cmp.Ignore())
	if diff := cmp.Diff(essence(theirs.Request), essence(ours.Request), ownDisk); diff != "" {
		t.Errorf("(-stock +ours)\n%s", diff)
	}

	paths := func(x testproject.ManagerExchange) []string {
		doc, err := boincxml.Parse(x.Text, "acct_mgr_request")
		if err != nil {
			t.Fatal(err)
		}
		return slices.Concat(elementPaths(doc.Root, "", 1), elementPaths(doc.Root.Child("project"), "project/", 1))
	}
	// fetchagent does not divide the disk among projects.
	sent := append(paths(ours), "project/disk_share")
	for _, path := range paths(theirs) {
		if !slices.Contains(sent, path) {
			t.Errorf("only the stock client sends %s", path)
		}
	}
}
