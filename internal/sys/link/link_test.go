package link

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/internal/sys/stall"
)

func serve(t *testing.T, handle http.HandlerFunc) *url.URL {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return &url.URL{Scheme: "http", Host: server.Listener.Addr().String()}
}

func post(l *Link, to *url.URL, bytesUp int) (string, error) {
	resp, err := (&http.Client{Transport: l}).Post(to.String(), "", bytes.NewReader(make([]byte, bytesUp)))
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return string(text), err
}

// socks answers a request itself, with the login and the address that it was given.
func socks(t *testing.T) *url.URL {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		in := bufio.NewReader(conn)
		take := func(n byte) []byte {
			b := make([]byte, n)
			_, _ = io.ReadFull(in, b)
			return b
		}
		take(take(2)[1])
		fmt.Fprint(conn, "\x05\x02")
		user, password := take(take(2)[1]), take(take(1)[0])
		fmt.Fprint(conn, "\x01\x00")
		to := take(10)[4:8]
		fmt.Fprint(conn, "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00")
		_, _ = http.ReadRequest(in)
		fmt.Fprintf(conn, "HTTP/1.0 200 OK\r\n\r\n%s:%s to %s", user, password, net.IP(to))
	}()
	return &url.URL{Scheme: "socks5", Host: listener.Addr().String(), User: url.UserPassword("me", "pw")}
}

func TestRoutes(t *testing.T) {
	origin := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "direct") })
	proxy := serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Proxy-Authorization")) })
	proxy.User = url.UserPassword("me", "pw")
	l, unreadable := New(), errors.New("unreadable")
	for _, c := range []struct {
		Route
		want string
	}{
		{Route{}, "direct"},
		{Route{Proxy: proxy, Direct: []string{"7.0.0.1", ".example"}}, "Basic bWU6cHc="},
		{Route{Proxy: proxy, Direct: []string{"127.0.0.1"}}, "direct"},
		{Route{Proxy: socks(t)}, "me:pw to 127.0.0.1"},
		{Route{Err: unreadable}, ""},
	} {
		l.SetRoute(c.Route)
		if got, err := post(l, origin, 0); got != c.want || !errors.Is(err, c.Err) {
			t.Errorf("%+v: %q, %v", c.Route, got, err)
		}
	}
}

func TestTransfersShareEachRate(t *testing.T) {
	const size = 10_000
	origin := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, strings.Repeat("x", 2*size))
	})
	for _, rates := range [][2]float64{{5 * size, 0}, {0, 10 * size}} {
		l, began := New(), time.Now()
		l.SetRates(rates[0], rates[1])
		var all sync.WaitGroup
		for range 3 {
			all.Go(func() {
				if got, err := post(l, origin, size); err != nil || len(got) != 2*size {
					t.Errorf("%d bytes, %v", len(got), err)
				}
			})
		}
		all.Wait()
		if up, down := l.Moved(); up != 3*size || down != 6*size || time.Since(began) < 490*time.Millisecond { // 0.6 s, less a burst
			t.Errorf("at %v: %d up and %d down in %v", rates, up, down, time.Since(began))
		}
	}
}

func TestATrickleHasStalled(t *testing.T) {
	origin := serve(t, func(w http.ResponseWriter, r *http.Request) {
		for i := 0; i < 500 && r.Context().Err() == nil; i++ {
			fmt.Fprint(w, "x")
			_ = http.NewResponseController(w).Flush()
			time.Sleep(10 * time.Millisecond)
		}
	})
	l := New()
	l.SetRoute(Route{LeastBytes: 1000, Window: 50 * time.Millisecond})
	if _, err := post(l, origin, 0); !errors.Is(err, stall.Err) {
		t.Error(err)
	}
}
