package acctmgr

import (
	"slices"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/internal/boinc/codesign"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func signer(t *testing.T) *codesign.Signer {
	t.Helper()
	s, err := codesign.NewSigner()
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestWhatIsObeyedOfAnAccount(t *testing.T) {
	const own, managed, fresh = "https://own.example/", "https://managed.example/", "https://new.example/"
	manager, stranger := signer(t), signer(t)
	projects := []Project{
		{Project: api.Project{URL: own}, Key: "strong"},
		{Project: api.Project{URL: managed, Managed: true}, Key: "7_old"},
	}
	signed := func(url string, key wire.Secret) wire.Account {
		return wire.Account{URL: url, Key: key, Signature: manager.Sign([]byte(url))}
	}
	type outcome struct {
		project     string
		isNew, own  bool
		key         wire.Secret
		refusalSays string
	}
	for name, c := range map[string]struct {
		account wire.Account
		barred  string
		want    outcome
	}{
		"new":                          {account: signed(fresh, "k"), want: outcome{project: fresh, isNew: true, key: "k"}},
		"new, spelt otherwise":         {account: signed("https://NEW.example", "k"), want: outcome{project: fresh, isNew: true, key: "k"}},
		"new and unsigned":             {account: wire.Account{URL: fresh, Key: "k"}, want: outcome{refusalSays: "not signed"}},
		"new, signed by another":       {account: wire.Account{URL: fresh, Key: "k", Signature: stranger.Sign([]byte(fresh))}, want: outcome{refusalSays: "not signed"}},
		"new, with another's address":  {account: wire.Account{URL: fresh, Key: "k", Signature: manager.Sign([]byte(own))}, want: outcome{refusalSays: "not signed"}},
		"new without a key":            {account: signed(fresh, ""), want: outcome{refusalSays: "no account key"}},
		"new and barred":               {account: signed(fresh, "k"), barred: "it is barred", want: outcome{refusalSays: "it is barred"}},
		"new and to be left":           {account: wire.Account{URL: fresh, DetachWhenDone: new(true)}},
		"no web address":               {account: signed("file:///etc/", "k"), want: outcome{refusalSays: "https://"}},
		"taken over":                   {account: signed("http://own.example/", "strong"), want: outcome{project: own}},
		"taken over, another account":  {account: signed(own, "7_weak"), want: outcome{project: own, own: true}},
		"taken over without a key":     {account: signed(own, ""), want: outcome{project: own, own: true}},
		"not taken over unsigned":      {account: wire.Account{URL: own, Suspend: new(true)}, want: outcome{refusalSays: "stays yours"}},
		"the volunteer's is not left":  {account: wire.Account{URL: own, Detach: true, Signature: manager.Sign([]byte(own))}},
		"its own needs no signature":   {account: wire.Account{URL: managed, Detach: true}, want: outcome{project: managed}},
		"a weak key follows a weak":    {account: signed(managed, "7_new"), want: outcome{project: managed, key: "7_new"}},
		"a strong key replaces no key": {account: signed(managed, "strong"), want: outcome{project: managed}},
	} {
		v, err := Judge(&wire.ManagerReply{SigningKey: manager.Key().String(), Accounts: []wire.Account{c.account}}, "", projects, c.barred)
		var got outcome
		for _, o := range v.Orders {
			got = outcome{project: o.Project, isNew: o.New, own: o.OwnKey, key: o.NewKey}
		}
		if got.refusalSays = strings.Join(v.Refused, ""); c.want.refusalSays != "" && strings.Contains(got.refusalSays, c.want.refusalSays) {
			got.refusalSays = c.want.refusalSays
		}
		if err != nil || got != c.want {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, c.want)
		}
	}
}

func TestRepliesOfWhichNothingIsObeyed(t *testing.T) {
	pinned := signer(t).Key().String()
	for says, c := range map[string]struct {
		reply  wire.ManagerReply
		number int
	}{
		"no signing key":      {wire.ManagerReply{}, errSignature},
		"cannot be read":      {wire.ManagerReply{SigningKey: "1024\nabc"}, errSignature},
		"not the one":         {wire.ManagerReply{SigningKey: signer(t).Key().String()}, errSignature},
		"password is wrong":   {wire.ManagerReply{SigningKey: pinned, ErrorNum: -206}, errBadPassword},
		"down for the moment": {wire.ManagerReply{SigningKey: pinned, Error: "down for the moment"}, errOther},
	} {
		if _, err := Judge(&c.reply, pinned, nil, ""); err == nil || !strings.Contains(err.Error(), says) || ErrorNumber(err) != c.number {
			t.Errorf("%s: %v (%d)", says, err, ErrorNumber(err))
		}
	}
	if _, err := Judge(&wire.ManagerReply{SigningKey: strings.ReplaceAll(pinned, "\n", "\r\n")}, pinned, nil, ""); err != nil {
		t.Errorf("the same key, with other line ends: %v", err)
	}
}

func TestBackoffGrowsFromTenMinutesToADay(t *testing.T) {
	for _, c := range [][3]float64{{1, 0, 600}, {1, 1, 600}, {3, 0, 1200}, {3, 1, 2400}, {9, 1, day}, {1e6, 0, day / 2}} {
		if got := Backoff(int(c[0]), c[1]); got != c[2] {
			t.Errorf("after %v failures, at %v: %v, want %v", c[0], c[1], got, c[2])
		}
	}
}

func TestHungerAsksAfterTenMinutesAndThenEverMoreSeldom(t *testing.T) {
	host, err := probe.Builtin("gtx1660s-gtx1650")
	if err != nil {
		t.Fatal(err)
	}
	fed, hungry := host.Devices[0].ID, host.Devices[1].ID
	asks := func(edit func(*api.Snapshot)) (minutes []int) {
		s := &api.Snapshot{
			Host:    host,
			Devices: []api.Device{{ID: fed, Resource: wire.NVIDIA, Count: 1}, {ID: hungry, Resource: wire.NVIDIA, Count: 1}, {Resource: wire.CPU, Count: 4}},
			Tasks:   []api.Task{{Resource: wire.NVIDIA, Cards: []string{fed}}, {Resource: wire.CPU, Running: &api.Running{CPUs: 4}}},
		}
		edit(s)
		var h Hunger
		for minute := range 100 {
			if s.Now = 60 * float64(minute); h.Asks(s) {
				minutes = append(minutes, minute)
			}
		}
		return minutes
	}
	if got := asks(func(*api.Snapshot) {}); !slices.Equal(got, []int{10, 30, 70}) {
		t.Errorf("with a card that no task fits, it asked at minutes %v", got)
	}
	for name, edit := range map[string]func(*api.Snapshot){
		"all have work":      func(s *api.Snapshot) { s.Tasks[0].Cards = []string{fed, hungry} },
		"the card is paused": func(s *api.Snapshot) { s.Devices[1].Paused = true },
		"all is paused":      func(s *api.Snapshot) { s.Rest = api.RestPaused },
	} {
		if got := asks(edit); got != nil {
			t.Errorf("%s, and it asked at minutes %v", name, got)
		}
	}
}
