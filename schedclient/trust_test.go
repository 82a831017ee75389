package schedclient

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// web answers from handlers by address, and has no network. It notes where each POST went.
func web(posted *[]string, pages map[string]http.Handler) http.RoundTripper {
	return transportFunc(func(r *http.Request) (*http.Response, error) {
		if r.Method == http.MethodPost {
			*posted = append(*posted, r.URL.String())
		}
		w, h := httptest.NewRecorder(), pages[r.URL.String()]
		if h == nil {
			h = http.NotFoundHandler()
		}
		h.ServeHTTP(w, r)
		resp := w.Result()
		resp.Request = r
		return resp, nil
	})
}

func TestWhereAKeyFollowsARedirect(t *testing.T) {
	for _, c := range []struct {
		from, to string
		trusted  []string
		follows  bool
	}{
		{"https://alpha.example/", "https://www.alpha.example/", nil, true},
		{"http://www.alpha.example/", "https://sched.alpha.example:8443/", nil, true},
		{"https://a.uni.ac.uk/", "https://b.uni.ac.uk/", nil, true},
		{"http://localhost:81/", "http://www.localhost:81/", nil, true},
		{"https://uni.ac.uk/", "https://other.ac.uk/", nil, false},
		{"https://one.github.io/", "https://two.github.io/", nil, false},
		{"https://alpha.example/", "https://alpha.example.evil.example/", nil, false},
		{"http://192.0.2.1/", "http://198.51.2.1/", nil, false},
		{"https://alpha.example/", "http://www.alpha.example/", nil, false},
		{"https://alpha.example/", "https://beta.example/", []string{"beta.example"}, true},
		{"https://alpha.example/", "http://beta.example/", []string{"beta.example"}, false},
	} {
		var posted []string
		client := &Client{Trusted: c.trusted, Transport: web(&posted, map[string]http.Handler{
			c.from + "cgi": http.RedirectHandler(c.to+"cgi", http.StatusMovedPermanently), c.to + "cgi": http.HandlerFunc(scheduler),
		})}
		_, failure := call(t, client, c.from, c.from+"cgi")
		if (failure == nil) != c.follows || slices.Contains(posted, c.to+"cgi") != c.follows {
			t.Errorf("%s to %s: %v, posted to %v", c.from, c.to, failure, posted)
		}
	}
}

func TestSeeOther(t *testing.T) {
	const at = "https://alpha.example/"
	var posted []string
	client := &Client{Transport: web(&posted, map[string]http.Handler{
		at: http.RedirectHandler("/new/", http.StatusSeeOther), at + "new/": says("<scheduler>cgi</scheduler>"),
		at + "cgi": http.RedirectHandler("/new/cgi", http.StatusSeeOther), at + "new/cgi": http.HandlerFunc(scheduler),
		at + "queue": http.RedirectHandler("/answers/7", http.StatusSeeOther), at + "answers/7": says(goodReply),
	})}
	if home, err := client.Home(t.Context(), at); err != nil || !slices.Equal(home.Schedulers, []string{at + "new/cgi"}) {
		t.Errorf("the page: %v, %v", home, err)
	}
	for _, address := range []string{at + "cgi", at + "queue"} {
		if _, failure := call(t, client, at, address); failure != nil {
			t.Error(failure)
		}
	}
	if want := []string{at + "cgi", at + "new/cgi", at + "queue"}; !slices.Equal(posted, want) {
		t.Errorf("posted to %v, want %v", posted, want)
	}
}

func TestNeverHTTPAfterHTTPS(t *testing.T) {
	const open, secure = "http://alpha.example/", "https://alpha.example/"
	lists := func(addresses ...string) http.Handler {
		return says("<scheduler>" + strings.Join(addresses, "cgi</scheduler><scheduler>") + "cgi</scheduler>")
	}
	for name, c := range map[string]struct {
		project Project
		pages   map[string]http.Handler
	}{
		"the page names only http":    {Project{MasterURL: secure}, map[string]http.Handler{secure: lists(open)}},
		"the https scheduler is gone": {Project{MasterURL: open}, map[string]http.Handler{open: lists(open, secure)}},
		"the page has led up":         {Project{MasterURL: open}, map[string]http.Handler{open: http.RedirectHandler(secure, http.StatusMovedPermanently), secure: lists(open)}},
		"it was reached so before":    {Project{MasterURL: open, Schedulers: []string{open + "cgi"}, SecureHost: "alpha.example"}, map[string]http.Handler{open: lists(open)}},
	} {
		var posted []string
		c.pages[open+"cgi"] = http.HandlerFunc(scheduler)
		answer, err := (&Client{Transport: web(&posted, c.pages)}).Call(t.Context(), c.project, &wire.Request{Authenticator: testKey})
		if err == nil || !slices.Equal(posted, []string{secure + "cgi"}) || answer.SecureHost != "alpha.example" {
			t.Errorf("%s: %v, posted to %v, remembered %q", name, err, posted, answer.SecureHost)
		}
	}
}
