package link

import (
	"crypto/md5"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/icholy/digest"
)

// digestProxy answers plain requests itself, and tunnels. Each nonce is good once. It notes how it was asked.
func digestProxy(t *testing.T) (proxy *url.URL, seen func() []string) {
	var mu sync.Mutex
	var asked []string
	nonce := 0
	sum := func(parts ...string) string { return fmt.Sprintf("%x", md5.Sum([]byte(strings.Join(parts, ":")))) }
	admits := func(w http.ResponseWriter, req *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		header := req.Header.Get("Proxy-Authorization")
		method, _, _ := strings.Cut(header, " ")
		asked = append(asked, strings.TrimSpace(req.Proto+" "+method))
		c, err := digest.ParseCredentials(header)
		right := err == nil && c.Response == sum(sum("me:here:secret"), fmt.Sprint(nonce), fmt.Sprintf("%08x", c.Nc), c.Cnonce, "auth", sum(req.Method, req.RequestURI))
		nonce++
		w.Header().Set("Proxy-Authenticate", fmt.Sprintf(`Digest realm="here", nonce="%d", qop="auth"`, nonce))
		return right
	}
	proxy = serve(t, func(w http.ResponseWriter, req *http.Request) {
		if !admits(w, req) {
			w.WriteHeader(http.StatusProxyAuthRequired)
		} else if req.Method != http.MethodConnect {
			n, _ := io.Copy(io.Discard, req.Body)
			fmt.Fprint(w, n)
		} else if server, err := net.Dial("tcp", req.Host); err == nil {
			client, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprint(client, "HTTP/1.0 200 OK\r\n\r\n")
			go func() { _, _ = io.Copy(server, client); server.Close() }()
			_, _ = io.Copy(client, server)
			client.Close()
		}
	})
	proxy.User = url.UserPassword("me", "secret")
	return proxy, func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(asked)
	}
}

func TestAProxyIsSpokenToAsSet(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		n, _ := io.Copy(io.Discard, req.Body)
		fmt.Fprint(w, n, req.Header.Get("Proxy-Authorization"))
	}))
	defer server.Close()
	for _, c := range []struct {
		route    Route
		admitted bool
		want     []string
	}{
		{Route{}, true, []string{"HTTP/1.1 Basic", "HTTP/1.1 Digest"}},
		{Route{Auth: Digest}, true, []string{"HTTP/1.1", "HTTP/1.1 Digest"}},
		{Route{Auth: Digest, HTTP10: true}, true, []string{"HTTP/1.0", "HTTP/1.0 Digest"}},
		{Route{Auth: Basic}, false, []string{"HTTP/1.1 Basic"}},
		{Route{Auth: "ntlm"}, false, []string{"HTTP/1.1"}},
	} {
		for _, scheme := range []string{"http", "https"} {
			l, to := New(), &url.URL{Scheme: scheme, Host: server.Listener.Addr().String(), Path: "/a", RawQuery: "b"}
			l.base.TLSClientConfig = server.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
			l.old.TLSClientConfig = l.base.TLSClientConfig.Clone()
			var seen func() []string
			c.route.Proxy, seen = digestProxy(t)
			l.SetRoute(c.route)
			got, err := post(l, to, 5000)
			if (got == "5000") != c.admitted || !slices.Equal(seen(), c.want) {
				t.Errorf("%s by %+v: got %q, %v; the proxy saw %q", scheme, c.route, got, err, seen())
			}
			l.CloseIdleConnections()
			if again, _ := post(l, to, 7); (again == "7") != c.admitted {
				t.Errorf("%s by %+v: with a stale nonce, got %q", scheme, c.route, again)
			}
		}
	}
}
