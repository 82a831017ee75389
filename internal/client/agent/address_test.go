//go:build linux || windows

package agent

import (
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/fetchagent/fetchagent/internal/client/api"
)

// internet serves one project under every name, by either scheme, and has no network.
type internet struct {
	sync.Mutex
	project http.Handler
	// master is what replies name, and redirects leads from one origin to another.
	master    string
	redirects map[string]string
	// keyed lists the origins that were sent the key.
	keyed []string
}

func (n *internet) RoundTrip(req *http.Request) (*http.Response, error) {
	n.Lock()
	defer n.Unlock()
	var body []byte
	if req.Body != nil {
		body, _ = io.ReadAll(req.Body)
	}
	origin, w := req.URL.Scheme+"://"+req.URL.Host+"/", httptest.NewRecorder()
	if strings.Contains(string(body)+req.URL.String()+req.Referer(), accountKey) {
		n.keyed = append(n.keyed, origin)
	}
	if to := n.redirects[origin]; to != "" && req.Method == http.MethodPost {
		http.Redirect(w, req, to+req.URL.Path[1:], http.StatusMovedPermanently)
	} else {
		n.project.ServeHTTP(w, httptest.NewRequestWithContext(req.Context(), req.Method, "http://localhost"+req.URL.RequestURI(), strings.NewReader(string(body))))
	}
	resp := w.Result()
	text := strings.ReplaceAll(w.Body.String(), "http://localhost/", origin)
	if n.master != "" {
		text = regexp.MustCompile(`<master_url>[^<]*`).ReplaceAllString(text, "<master_url>"+n.master)
	}
	resp.Body, resp.ContentLength, resp.Request = io.NopCloser(strings.NewReader(text)), -1, req
	return resp, nil
}

// onInternet attaches the rig's project as http://alpha.example/ instead.
func onInternet(t *testing.T) (*rig, *internet) {
	r := newRig(t, jobs(50, 0), lasting(0))
	r.must(api.Detach{Project: r.url})
	n := &internet{project: r.project}
	r.url, r.Transport, r.LoopbackOnly = "http://alpha.example/", n, false
	r.must(api.Attach{URL: r.url, Key: accountKey})
	return r, n
}

var takeWork = api.Fetch{Force: true, TakeWork: true}

func TestAProjectIsFollowedToItsNewAddress(t *testing.T) {
	t.Parallel()
	for named, want := range map[string]string{
		"https://alpha.example":     "https://alpha.example/",
		"http://www.alpha.example/": "http://www.alpha.example/",
		"http://beta.example/":      "http://alpha.example/",
	} {
		r, n := onInternet(t)
		n.master = named
		r.must(takeWork)
		r.must(takeWork)
		s, moved := r.status(), r.found("project-moved")
		if n.keyed[1] != want || s.Projects[0].Master() != want || len(s.Tasks) == 0 || (moved.Code != "") != (want == r.url) {
			t.Errorf("%s: the key went to %v; %+v", named, n.keyed, moved)
		}
		if want == r.url {
			if !strings.Contains(moved.Fix, "attach http://alpha.example/ --trust beta.example") {
				t.Errorf("the fix is %q", moved.Fix)
			}
			r.must(api.Attach{URL: r.url, Trust: []string{"beta.example"}})
			r.must(takeWork)
			if r.must(takeWork); n.keyed[3] != named || r.found("project-moved").Code != "" {
				t.Errorf("once trusted, the key went to %v", n.keyed)
			}
		}
	}
}

func TestAKeyNeverGoesByHTTPAgain(t *testing.T) {
	t.Parallel()
	const secure = "https://alpha.example/"
	for name, reach := range map[string]func(*rig, *internet){
		"by attaching": func(r *rig, _ *internet) { r.must(api.Attach{URL: secure, Key: accountKey}) },
		"by a reply":   func(_ *rig, n *internet) { n.master = secure },
		"by redirect":  func(r *rig, n *internet) { n.redirects = map[string]string{r.url: secure} },
	} {
		r, n := onInternet(t)
		reach(r, n)
		r.must(takeWork)
		n.master, n.redirects, n.keyed = r.url, nil, nil
		r.must(takeWork)
		r.must(api.Attach{URL: r.url, Key: accountKey})
		r.must(takeWork)
		a, err := Open(t.Context(), r.Options)
		if err != nil {
			t.Fatal(err)
		}
		get, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, r.url+"download/f?auth="+accountKey, nil)
		if resp, err := a.transport(false).RoundTrip(get); err == nil {
			resp.Body.Close()
		}
		if a.Close(); !slices.Equal(n.keyed, []string{secure, secure, secure}) || len(r.status().Projects) != 1 {
			t.Errorf("%s: the key went to %v", name, n.keyed)
		}
	}
}

func TestARedirectToAStrangerNamesTheWayOut(t *testing.T) {
	t.Parallel()
	r, n := onInternet(t)
	n.redirects = map[string]string{r.url: "https://beta.example/"}
	if out := r.do(takeWork); !strings.Contains(out.Error, "`fetchagent attach http://alpha.example/ --trust beta.example`") || slices.Contains(n.keyed, "https://beta.example/") {
		t.Fatalf("%s; the key went to %v", out.Error, n.keyed)
	}
	r.must(api.Attach{URL: r.url, Trust: []string{"beta.example"}})
	r.must(takeWork)
}
