package schedclient

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

const (
	testKey   = "0123456789abcdef0123456789abcdef"
	goodReply = "<scheduler_reply>\n<project_name>Alpha</project_name>\n<request_delay>7</request_delay>\n</scheduler_reply>\n"
)

func serve(t *testing.T, h http.HandlerFunc) string {
	t.Helper()
	s := httptest.NewServer(h)
	t.Cleanup(s.Close)
	return s.URL + "/"
}

func says(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }
}

// scheduler answers only a POST that holds the key.
func scheduler(w http.ResponseWriter, r *http.Request) {
	if body, _ := io.ReadAll(r.Body); r.Method != http.MethodPost || !strings.Contains(string(body), testKey) {
		http.Error(w, "no request", http.StatusBadRequest)
		return
	}
	fmt.Fprint(w, goodReply)
}

func untouched(t *testing.T) http.HandlerFunc {
	return func(_ http.ResponseWriter, r *http.Request) { t.Errorf("unexpected %s %s", r.Method, r.URL) }
}

func call(t *testing.T, c *Client, master string, schedulers ...string) (Answer, *Error) {
	t.Helper()
	answer, err := c.Call(t.Context(), Project{MasterURL: master, Schedulers: schedulers}, &wire.Request{Authenticator: testKey})
	var failure *Error
	if err != nil && (!errors.As(err, &failure) || strings.Contains(err.Error(), testKey)) {
		t.Fatalf("error of the wrong type, or with the key: %v", err)
	}
	return answer, failure
}

func TestAcceptedReplies(t *testing.T) {
	inserted := func(s string) http.HandlerFunc {
		return says(strings.Replace(goodReply, "<project_name>", s+"<project_name>", 1))
	}
	for name, h := range map[string]http.HandlerFunc{
		"CRLF":             says(strings.ReplaceAll(goodReply, "\n", "\r\n")),
		"BOM":              says("\xef\xbb\xbf" + goodReply),
		"Latin-1":          inserted("<user_name>Andr\xe9</user_name>"),
		"unknown elements": inserted("<novel><request_delay>1</request_delay><x/></novel>"),
		"PHP warning":      says("<br />\n<b>Warning</b>: Undefined $x in <b>/a.php</b> on line <b>3</b><br />\n" + goodReply),
		"gzip": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			z := gzip.NewWriter(w)
			defer z.Close()
			fmt.Fprint(z, goodReply)
		},
		"chunks": func(w http.ResponseWriter, _ *http.Request) {
			for chunk := range slices.Chunk([]byte(goodReply), 5) {
				fmt.Fprintf(w, "%s", chunk)
				_ = http.NewResponseController(w).Flush()
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := serve(t, h)
			answer, failure := call(t, &Client{}, u, u)
			if failure != nil || answer.Reply.ProjectName != "Alpha" || answer.Reply.RequestDelay != 7 {
				t.Errorf("got %+v, %v", answer.Reply, failure)
			}
		})
	}
}

func TestRefusedReplies(t *testing.T) {
	for _, tc := range []struct {
		name  string
		h     http.HandlerFunc
		cause Cause
		names string
	}{
		{"HTTP error", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, goodReply, 500) }, HTTPStatus, "HTTP 500"},
		{"sign-in page", says("<!DOCTYPE html><HTML><form>Sign in"), BadBody, "sign-in"},
		{"empty", says(""), BadBody, "empty"},
		{"no closing tag", says(goodReply[:70]), BadBody, "cut off"},
		{"too deep", says("<scheduler_reply>" + strings.Repeat("<a>", boincxml.MaxDepth+1)), BadBody, "nested more than"},
		{"too large once unpacked", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			z, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
			defer z.Close()
			for block, n := make([]byte, 1<<20), 0; n <= wire.MaxBytes; n += len(block) {
				_, _ = z.Write(block)
			}
		}, BadBody, "limit of 64 MB"},
		{"short of its length", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "9999")
			fmt.Fprint(w, goodReply)
		}, Broken, "cut off"},
		{"reset", func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			_ = conn.(*net.TCPConn).SetLinger(0)
			conn.Close()
		}, Broken, "reset"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			first, second := serve(t, tc.h), serve(t, untouched(t))
			answer, failure := call(t, &Client{}, first, first, second)
			if failure == nil || failure.Cause != tc.cause || !failure.Delivered || !strings.Contains(failure.Error(), tc.names) {
				t.Fatalf("got %#v: %[1]v", failure)
			}
			if answer.Schedulers[0] != second {
				t.Errorf("the next call would start with %s again", answer.Schedulers[0])
			}
		})
	}
}

func TestStall(t *testing.T) {
	for _, before := range []string{"", goodReply[:30]} {
		u := serve(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			if before != "" {
				fmt.Fprint(w, before)
				_ = http.NewResponseController(w).Flush()
			}
			<-r.Context().Done()
		})
		if _, failure := call(t, &Client{Stall: 100 * time.Millisecond}, u, u); failure == nil || failure.Cause != Stalled {
			t.Errorf("after %q: %v", before, failure)
		}
	}
}

func TestRetryAfterEndsTheCall(t *testing.T) {
	busy := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "900")
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	if _, failure := call(t, &Client{}, busy, busy, serve(t, untouched(t))); failure == nil || failure.RetryAfter != 15*time.Minute {
		t.Errorf("got %#v", failure)
	}
}

func TestRetryAfter(t *testing.T) {
	now := time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)
	for value, want := range map[string]time.Duration{
		"120": 2 * time.Minute, "Fri, 02 Jan 2026 04:00:00 GMT": time.Hour, "99999999999999999999": 48 * time.Hour,
		"-5": 0, "NaN": 0, "soon": 0, "": 0,
	} {
		if got := RetryAfter(http.Header{"Retry-After": {value}}, now); got != want {
			t.Errorf("%q: got %v, want %v", value, got, want)
		}
	}
}

func TestNextSchedulerWhenOneIsDown(t *testing.T) {
	down := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	up := serve(t, scheduler)
	answer, failure := call(t, &Client{}, down, down, up)
	if failure != nil || !slices.Equal(answer.Schedulers, []string{up, down}) {
		t.Errorf("got %v, %v", answer.Schedulers, failure)
	}
}

func TestRedirectOnOwnHostPostsAgain(t *testing.T) {
	for _, status := range []int{301, 302, 307, 308} {
		mux := http.NewServeMux()
		mux.Handle("/old", http.RedirectHandler("/new", status))
		mux.HandleFunc("/new", scheduler)
		u := serve(t, mux.ServeHTTP)
		if _, failure := call(t, &Client{}, u, u+"old"); failure != nil {
			t.Errorf("%d: %v", status, failure)
		}
	}
}

func TestRedirectElsewhereRereadsTheMasterPage(t *testing.T) {
	var listed atomic.Value
	mux := http.NewServeMux()
	mux.Handle("/old", http.RedirectHandler(serve(t, untouched(t)), http.StatusTemporaryRedirect))
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "<!-- <scheduler>%s</scheduler> -->", listed.Load())
	})
	master := serve(t, mux.ServeHTTP)

	listed.Store(master + "old")
	if _, failure := call(t, &Client{}, master, master+"old"); failure == nil || failure.Cause != BadRedirect || failure.Delivered {
		t.Errorf("with the page unchanged: %v", failure)
	}
	moved := serve(t, scheduler)
	listed.Store(moved)
	if answer, failure := call(t, &Client{}, master, master+"old"); failure != nil || !slices.Equal(answer.Schedulers, []string{moved}) {
		t.Errorf("with the page changed: %v, %v", answer.Schedulers, failure)
	}
}

func TestHTTPS(t *testing.T) {
	open := serve(t, untouched(t))
	mux := http.NewServeMux()
	mux.Handle("/down", http.RedirectHandler(open, http.StatusFound))
	mux.Handle("/loop", http.RedirectHandler("/loop", http.StatusFound))
	mux.HandleFunc("/cgi", scheduler)
	s := httptest.NewTLSServer(mux)
	defer s.Close()
	trusting := &Client{Transport: s.Client().Transport}

	if _, failure := call(t, trusting, s.URL, s.URL+"/cgi"); failure != nil {
		t.Error(failure)
	}
	if _, failure := call(t, &Client{}, s.URL, s.URL+"/cgi"); failure == nil || !strings.Contains(failure.Error(), "certificate") {
		t.Errorf("with an unknown certificate: %v", failure)
	}
	if _, failure := call(t, trusting, s.URL, s.URL+"/loop"); failure == nil || failure.Cause != BadRedirect {
		t.Errorf("in a loop: %v", failure)
	}
	// Not even to one of the project's own hosts.
	_, failure := trusting.do(t.Context(), request{url: s.URL + "/down", post: []byte(testKey), own: []string{s.URL, open}})
	if failure == nil || !strings.Contains(failure.Error(), "not encrypted") {
		t.Errorf("from https to http: %v", failure)
	}
}

func TestQuotedKeyIsBlanked(t *testing.T) {
	u := serve(t, says(`<scheduler_reply><message priority="low">Bad key `+testKey+`</message></scheduler_reply>`))
	if answer, _ := call(t, &Client{}, u, u); answer.Reply.Messages[0].Text() != "Bad key [redacted]" {
		t.Errorf("got %q", answer.Reply.Messages[0].Text())
	}
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestLoopbackOnly(t *testing.T) {
	// This transport has no network, so a failure of the guard reaches nobody.
	var reached []string
	c := &Client{Transport: LoopbackOnly(transportFunc(func(r *http.Request) (*http.Response, error) {
		reached = append(reached, r.URL.Host)
		return &http.Response{StatusCode: 200, Body: io.NopCloser(strings.NewReader("<scheduler>http://project.invalid/cgi</scheduler>"))}, nil
	}))}
	_, failure := call(t, c, "http://localhost/")
	if failure == nil || !errors.Is(failure, ErrNotLoopback) || !slices.Equal(reached, []string{"localhost"}) {
		t.Errorf("got %v, and reached %v", failure, reached)
	}
}

func TestUnreachableSchedulerRereadsTheMasterPage(t *testing.T) {
	gone := httptest.NewServer(untouched(t))
	gone.Close()
	moved := serve(t, scheduler)
	master := serve(t, says("<scheduler>"+moved+"</scheduler>"))
	if answer, failure := call(t, &Client{}, master, gone.URL); failure != nil || !slices.Equal(answer.Schedulers, []string{moved}) {
		t.Errorf("got %v, %v", answer.Schedulers, failure)
	}
}
