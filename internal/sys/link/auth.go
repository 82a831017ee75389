package link

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"sync"

	"github.com/icholy/digest"
)

// Auth is a method of giving a proxy its password.
type Auth string

// Without a choice it is Basic until the proxy offers Digest. Under any other method, the password is not sent.
const (
	Basic  Auth = "basic"
	Digest Auth = "digest"
)

func (a Auth) allows(method Auth) bool { return a == method || a == "" || a == "default" }

// login is the last challenge of a proxy that wants a digest.
type login struct {
	mu        sync.Mutex
	proxy     string
	challenge *digest.Challenge
	uses      int
}

// hear reports whether a proxy's answer brings a challenge.
func (l *Link) hear(proxy *url.URL, resp *http.Response) bool {
	if resp.StatusCode != http.StatusProxyAuthRequired || proxy == nil || !l.route.Load().Auth.allows(Digest) {
		return false
	}
	challenge, err := digest.FindChallenge(http.Header{"Www-Authenticate": resp.Header.Values("Proxy-Authenticate")})
	if err != nil {
		return false
	}
	l.login.mu.Lock()
	defer l.login.mu.Unlock()
	l.login.proxy, l.login.challenge, l.login.uses = proxy.Host, challenge, 0
	return true
}

func (l *login) challengedBy(proxy *url.URL) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.proxy == proxy.Host
}

// answer returns the header for a request to a proxy, or nil if that wants no digest.
func (l *Link) answer(proxy *url.URL, method, target string) http.Header {
	l.login.mu.Lock()
	defer l.login.mu.Unlock()
	if !isHTTP(proxy) || proxy.User == nil || l.login.proxy != proxy.Host || !l.route.Load().Auth.allows(Digest) {
		return nil
	}
	l.login.uses++
	password, _ := proxy.User.Password()
	c, err := digest.Digest(l.login.challenge, digest.Options{Method: method, URI: target, Count: l.login.uses, Username: proxy.User.Username(), Password: password})
	if err != nil {
		return nil // the proxy's refusal says enough
	}
	return http.Header{"Proxy-Authorization": {c.String()}}
}

func isHTTP(proxy *url.URL) bool {
	return proxy != nil && (proxy.Scheme == "http" || proxy.Scheme == "https")
}

// proxyForTransport keeps the password from net/http, which knows only [Basic], unless that is the method.
func (l *Link) proxyForTransport(req *http.Request) (*url.URL, error) {
	proxy, err := l.proxy(req)
	if auth := l.route.Load().Auth; !isHTTP(proxy) || auth == Basic || auth.allows(Basic) && !l.login.challengedBy(proxy) {
		return proxy, err
	}
	bare := *proxy
	bare.User = nil
	return &bare, err
}

func (l *Link) connectHeader(_ context.Context, _ *url.URL, target string) (http.Header, error) {
	proxy, err := l.proxy(&http.Request{URL: &url.URL{Scheme: "https", Host: target}})
	return l.answer(proxy, http.MethodConnect, target), err
}

var errChallenged = errors.New("the proxy does not take the user name and password")

func (l *Link) connected(_ context.Context, proxy *url.URL, _ *http.Request, resp *http.Response) error {
	if l.hear(proxy, resp) {
		return errChallenged
	}
	return nil
}

// send makes a request a second time if the proxy meets the first with a challenge.
func (l *Link) send(req *http.Request) (*http.Response, error) {
	resp, challenged, err := l.try(req)
	if !challenged || req.Body != nil && req.Body != http.NoBody && req.GetBody == nil {
		return resp, err
	}
	if err == nil {
		resp.Body.Close()
	}
	if req.GetBody != nil {
		if req.Body, err = req.GetBody(); err != nil {
			return nil, err
		}
	}
	resp, _, err = l.try(req)
	return resp, err
}

func (l *Link) try(req *http.Request) (resp *http.Response, challenged bool, err error) {
	transport := l.base
	if l.route.Load().HTTP10 {
		transport = l.old
	}
	// Inside a tunnel, headers are the server's.
	var proxy *url.URL
	if req = req.Clone(req.Context()); req.URL.Scheme == "http" {
		proxy, _ = l.proxy(req) // the transport reports an error
		maps.Copy(req.Header, l.answer(proxy, req.Method, "http://"+req.URL.Host+req.URL.RequestURI()))
	}
	if resp, err = transport.RoundTrip(req); err != nil {
		return nil, errors.Is(err, errChallenged), err
	}
	return resp, isHTTP(proxy) && l.hear(proxy, resp), nil
}
