package agent

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/codesign"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// managedRig is a rig that has one project of its own, and a second that plays its account manager.
type managedRig struct {
	*rig
	site   *testproject.Project
	orders atomic.Pointer[wire.ManagerReply]
}

const (
	managedKey      = "7_a11ca11ca11ca11ca11ca11ca11c"
	login, password = "Vol & Co", "secret"
)

func newManagedRig(t *testing.T, tasks int, o testproject.Options) *managedRig {
	r := &managedRig{rig: newRig(t, jobs(0, 0), testproject.Options{})}
	source := jobs(tasks, 0)
	source.User.Key, source.User.Preferences.Share = managedKey, new(40.0)
	o.Email, o.Password = login, password
	o.Manager = &testproject.ManagerOptions{Orders: func(*wire.ManagerRequest) (*wire.ManagerReply, error) { return r.orders.Load(), nil }}
	r.site = testproject.StartFor(t, source, o)
	return r
}

func (r *managedRig) joining() api.JoinManager {
	return api.JoinManager{URL: r.site.URL + testproject.ManagerPath, Login: login, Password: password}
}

func (r *managedRig) join(orders wire.ManagerReply) api.Synced {
	r.t.Helper()
	r.orders.Store(&orders)
	return r.must(r.joining()).value.(api.Synced)
}

func (r *managedRig) sync(accounts ...wire.Account) {
	r.t.Helper()
	r.orders.Store(&wire.ManagerReply{Accounts: accounts})
	r.must(syncOrder{})
}

func (r *managedRig) lastRequest() testproject.ManagerExchange {
	all := r.site.ManagerExchanges()
	return all[len(all)-1]
}

// attached returns the zero value for a project that is not.
func (r *managedRig) attached(url string) api.Project {
	r.t.Helper()
	for _, p := range r.status().Projects {
		if p.URL == url {
			return p
		}
	}
	return api.Project{}
}

func (r *managedRig) finds(code finding.Code) bool {
	return slices.ContainsFunc(r.status().Findings, func(f finding.Finding) bool { return f.Code == code })
}

// Each order opens the directory anew, so all of this is across restarts.
func TestManagersSettingsWinAndLast(t *testing.T) {
	r := newManagedRig(t, 4, testproject.Options{})
	r.join(wire.ManagerReply{
		Opaque: "<id>R&D 7</id>", Keywords: &wire.Keywords{Yes: []int{1}, No: []int{20}},
		Accounts: []wire.Account{{Share: new(250.0), NoWorkFor: []string{"NVIDIA"}}},
	})
	r.fetch(api.Fetch{Project: r.site.URL})
	if p := r.attached(r.site.URL); !p.Managed || p.Share != 250 || p.Tasks == 0 {
		t.Errorf("after the project sent its own share: %+v", p)
	}
	for _, x := range r.site.Exchanges() {
		if k := x.Request.Keywords; x.Request.Demand(wire.NVIDIA).Seconds > 0 || k == nil || k.Yes[0] != 1 || k.No[0] != 20 {
			t.Errorf("the project was asked %+v", x.Request)
		}
	}

	r.sync(wire.Account{NoNewWork: new(true), Suspend: new(true), AbortUnstarted: true})
	if req := r.lastRequest().Request; req.Opaque != "<id>R&amp;D 7</id>" || req.PreviousCPID != req.CPID {
		t.Errorf("the manager was told %+v", req)
	}
	if p := r.attached(r.site.URL); p.Share != 40 || !p.NoNewWork || !p.Paused || r.states()["aborted"] != p.Tasks {
		t.Errorf("with flags and no share: %+v, %v", p, r.states())
	}
	r.sync(wire.Account{})
	if p := r.attached(r.site.URL); p.NoNewWork || !p.Paused {
		t.Errorf("with neither: %+v", p)
	}
	r.must(api.Work{Project: r.site.URL})
	r.sync(wire.Account{Share: new(0.0)})
	if p := r.attached(r.site.URL); !p.NoNewWork || p.Share != 0 {
		t.Errorf("after the volunteer stopped its work: %+v", p)
	}

	r.must(leaveOrder{})
	if p := r.attached(r.site.URL); p.Managed || p.Share != 40 || r.status().Manager != nil || r.do(syncOrder{}).Error == "" {
		t.Errorf("after leaving: %+v", p)
	}
}

func TestManagerHearsOnlyTheKeysThatItGave(t *testing.T) {
	r := newManagedRig(t, 0, testproject.Options{})
	r.join(wire.ManagerReply{Accounts: []wire.Account{{}}})
	r.sync(wire.Account{}, wire.Account{URL: r.url, Key: "another"})
	r.sync(wire.Account{}, wire.Account{URL: r.url})
	if x := r.lastRequest(); !r.attached(r.url).Managed || !strings.Contains(x.Text, managedKey) {
		t.Errorf("the manager was told %s", x.Text)
	}
	r.must(api.Attach{URL: r.site.URL, Key: accountKey})
	r.sync()
	for _, x := range r.site.ManagerExchanges() {
		if strings.Contains(x.Text, accountKey) {
			t.Errorf("the volunteer's own key went to the manager: %s", x.Text)
		}
	}
}

func TestManagersNewKeyLeavesTheProjectsSigningKeyPinned(t *testing.T) {
	r := newManagedRig(t, 0, testproject.Options{})
	r.join(wire.ManagerReply{Accounts: []wire.Account{{}}})
	r.fetch(api.Fetch{Project: r.site.URL, Force: true})
	r.sync(wire.Account{Key: "7_renewed"})
	r.do(api.Fetch{Project: r.site.URL, Force: true}) // which this project refuses
	if req := r.site.Exchanges()[1].Request; req.Authenticator != "7_renewed" || req.CodeSignKey == "" {
		t.Errorf("%+v", req)
	}
}

func TestBadSignaturesChangeNothing(t *testing.T) {
	r := newManagedRig(t, 0, testproject.Options{})
	stranger, err := codesign.NewSigner()
	if err != nil {
		t.Fatal(err)
	}
	forged := []wire.Account{
		{URL: r.site.URL, Key: managedKey, Signature: stranger.Sign([]byte(r.site.URL))},
		{URL: r.url, Suspend: new(true), Share: new(1.0), Signature: stranger.Sign([]byte(r.url))},
	}
	untouched := func(when string) {
		t.Helper()
		if all := r.status().Projects; len(all) != 1 || all[0].Managed || all[0].Paused || all[0].Share != 100 {
			t.Errorf("%s: %+v", when, all)
		}
	}
	if got := r.join(wire.ManagerReply{Accounts: forged}); len(got.Refused) != 2 || !r.finds("manager-order-refused") {
		t.Errorf("%+v", got)
	}
	untouched("signed with another key")

	r.orders.Store(&wire.ManagerReply{SigningKey: stranger.Key().String(), Accounts: forged})
	for _, order := range []any{syncOrder{}, r.joining()} {
		if got := r.do(order); !strings.Contains(got.Error, "not the one that it first sent") {
			t.Error(got)
		}
	}
	untouched("with that key offered")
	if s := r.status(); !r.finds("manager-failed") || s.Manager.NextContact < s.Now+590 {
		t.Errorf("%+v", s.Manager)
	}
}

func TestManagersSecretsAreMaskedAndItsAuthenticatorUsed(t *testing.T) {
	const authenticator = "feedfacefeedfacefeedface"
	hash := codesign.Sum([]byte("secretvol & co"))
	r := newManagedRig(t, 0, testproject.Options{})
	quote := strings.Join([]string{hash, authenticator, managedKey, accountKey}, " ")
	r.join(wire.ManagerReply{Authenticator: authenticator, Name: quote, Messages: []string{quote}, Accounts: []wire.Account{{Key: managedKey}}})
	shown := r.must(nil).String()

	wrong := r.joining()
	if wrong.Password = "guess"; r.do(wrong).value.(api.Synced).ErrorNum != -206 {
		t.Error("a wrong password was not told as one")
	}
	r.orders.Store(&wire.ManagerReply{Authenticator: authenticator, ErrorMessage: "no " + authenticator + " here"})
	shown += r.do(syncOrder{}).String() + r.must(nil).String() + r.shown.String()
	if req := r.lastRequest().Request; req.Authenticator != authenticator || req.Login != "" || req.PasswordHash != "" {
		t.Errorf("the manager was told %s", r.lastRequest().Text)
	}
	for secret := range strings.FieldsSeq(quote) {
		if strings.Contains(shown, secret) || !strings.Contains(shown, "no [redacted] here") {
			t.Fatalf("%s is shown: %s", secret, shown)
		}
	}
}

func TestWhosePreferencesHold(t *testing.T) {
	prefs := func(modified, days string) string {
		return "<mod_time>" + modified + "</mod_time><run_on_batteries/><work_buf_min_days>" + days + "</work_buf_min_days>"
	}
	r := newManagedRig(t, 0, testproject.Options{Preferences: prefs("200", "2")})
	holds := func(when string, want float64) {
		t.Helper()
		r.fetch(api.Fetch{Project: r.site.URL, Force: true})
		r.fetch(api.Fetch{Project: r.site.URL, Force: true})
		if all := r.site.Exchanges(); all[len(all)-1].Request.Preferences.BufferMinDays != want {
			t.Errorf("%s: %+v", when, all[len(all)-1].Request.Preferences)
		}
	}
	r.join(wire.ManagerReply{GlobalPreferences: prefs("100", "1"), Accounts: []wire.Account{{}}})
	holds("the manager's are older", 2)
	r.join(wire.ManagerReply{GlobalPreferences: prefs("100", "1"), Dynamic: true})
	holds("it is dynamic", 1)
	r.join(wire.ManagerReply{Venue: "work", GlobalPreferences: prefs("300", "3") + `<venue name="work">` + prefs("300", "4") + "</venue>"})
	holds("they are newer, and have a venue", 4)

	r.must(leaveOrder{})
	if kept, err := os.ReadFile(filepath.Join(r.Dir, "global_prefs.xml")); err != nil || !strings.Contains(string(kept), prefs("300", "3")) {
		t.Errorf("after leaving: %s, %v", kept, err)
	}
}

func TestDisallowAttachBindsTheManager(t *testing.T) {
	r := newManagedRig(t, 0, testproject.Options{})
	r.write("cc_config.xml", "<cc_config><options><disallow_attach>1</disallow_attach></options></cc_config>")
	if got := r.join(wire.ManagerReply{Accounts: []wire.Account{{}}}); len(r.status().Projects) != 1 || !strings.Contains(strings.Join(got.Refused, ""), "disallow_attach") {
		t.Errorf("%+v", got)
	}
}
