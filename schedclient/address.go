package schedclient

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

var defaultPorts = map[string]string{"http": "80", "https": "443"}

func hostname(u *url.URL) string { return strings.ToLower(u.Hostname()) }

// MasterURL turns a project's address as people type it into its one
// spelling: a scheme (https unless on loopback), a lower-case host, and a final slash.
func MasterURL(typed string) (string, error) {
	typed = strings.TrimSpace(typed)
	if !strings.Contains(typed, "://") {
		if IsLoopback("http://" + typed) {
			typed = "http://" + typed
		} else {
			typed = "https://" + typed
		}
	}
	u, err := url.Parse(typed)
	switch {
	case err != nil:
		// The error of url.Parse would repeat the text, which may be a key typed in the wrong place.
		return "", fmt.Errorf("the project's address is not a URL: %w", errors.Unwrap(err))
	case defaultPorts[u.Scheme] == "":
		return "", fmt.Errorf("a project's address starts with https:// or http://, not %s://", u.Scheme)
	case u.Hostname() == "":
		return "", errors.New("the project's address has no host name")
	case u.User != nil || u.RawQuery != "":
		return "", fmt.Errorf("a project's address has no user name or query; try %s", public(u))
	}
	u.Host = strings.TrimSuffix(strings.ToLower(u.Host), ":"+defaultPorts[u.Scheme])
	u.Path = strings.TrimRight(strings.TrimSuffix(u.Path, "index.php"), "/") + "/"
	return public(u), nil
}

// IsLoopback reports whether an address names this machine, without looking it up.
func IsLoopback(address string) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	ip, err := netip.ParseAddr(u.Hostname())
	return hostname(u) == "localhost" || err == nil && ip.IsLoopback()
}

// ErrNotLoopback is what a [LoopbackOnly] transport answers for any other host.
var ErrNotLoopback = errors.New("it is not on this machine, and only loopback is allowed here")

// LoopbackOnly returns a transport that refuses every other host, wherever a
// master page, a redirect or a reply may point.
func LoopbackOnly(next http.RoundTripper) http.RoundTripper { return loopbackOnly{next} }

type loopbackOnly struct{ next http.RoundTripper }

func (t loopbackOnly) RoundTrip(r *http.Request) (*http.Response, error) {
	if !IsLoopback(r.URL.String()) {
		if r.Body != nil {
			r.Body.Close()
		}
		return nil, ErrNotLoopback
	}
	return t.next.RoundTrip(r)
}
