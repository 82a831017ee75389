// Package link is the one way out to the network. It takes each HTTP request
// through the volunteer's proxy, at no more than their rates, and counts the bytes.
package link

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/fetchagent/fetchagent/internal/sys/stall"
)

// Route says how requests leave.
type Route struct {
	// Proxy carries all of them, to loopback too. If it is nil, the environment's holds.
	Proxy *url.URL
	// Auth is the one method by which an HTTP proxy gets its password, if only one will do.
	Auth Auth
	// HTTP10 has what is not encrypted sent as HTTP/1.0, and nothing as HTTP/2.
	HTTP10 bool
	// Direct lists the hosts that go through none, in lower case. ".example.org" is a domain, and "" every host.
	Direct []string
	// Err refuses every request, so that none bypasses a proxy that cannot be read.
	Err error
	// A body that moves under LeastBytes in Window has stalled.
	LeastBytes int64
	Window     time.Duration
}

// Link is an [http.RoundTripper] whose settings may change while it is in use.
type Link struct {
	base, old *http.Transport
	login     login
	route     atomic.Pointer[Route]
	up, down  direction
}

// direction is shared by all the bodies that go one way.
type direction struct {
	limiter *rate.Limiter
	moved   atomic.Int64
}

// New returns a link without limits.
func New() *Link {
	l := &Link{base: http.DefaultTransport.(*http.Transport).Clone()}
	l.base.Proxy, l.base.GetProxyConnectHeader, l.base.OnProxyConnectResponse = l.proxyForTransport, l.connectHeader, l.connected
	l.old = downgraded(l.base)
	l.up.limiter, l.down.limiter = rate.NewLimiter(rate.Inf, 0), rate.NewLimiter(rate.Inf, 0)
	l.route.Store(&Route{})
	return l
}

// SetRoute holds from the next request on.
func (l *Link) SetRoute(r Route) { l.route.Store(&r) }

// SetRates holds at once. They are bytes a second, and 0 is no limit.
func (l *Link) SetRates(up, down float64) {
	l.up.setRate(up)
	l.down.setRate(down)
}

func (d *direction) setRate(bytes float64) {
	limit := rate.Limit(bytes)
	if bytes <= 0 {
		limit = rate.Inf
	}
	if limit != d.limiter.Limit() {
		// A tenth of a second at a time, so that no transfer among several looks stalled.
		d.limiter.SetBurst(int(min(max(bytes/10, 1), 1<<30)))
		d.limiter.SetLimit(limit)
	}
}

// Moved returns the bytes of the bodies that were sent and received since the last call.
func (l *Link) Moved() (up, down int64) { return l.up.moved.Swap(0), l.down.moved.Swap(0) }

// CloseIdleConnections closes those that are kept for further requests.
func (l *Link) CloseIdleConnections() { l.base.CloseIdleConnections() }

func (l *Link) proxy(req *http.Request) (*url.URL, error) {
	r, host := l.route.Load(), strings.ToLower(req.URL.Hostname())
	switch {
	case slices.ContainsFunc(r.Direct, func(d string) bool { return d == "" || d == host || d[0] == '.' && strings.HasSuffix("."+host, d) }):
		return nil, nil //nolint:nilnil // no proxy
	case r.Proxy != nil || r.Err != nil:
		return r.Proxy, r.Err
	}
	return http.ProxyFromEnvironment(req)
}

// RoundTrip implements [http.RoundTripper].
func (l *Link) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	paced := func(b io.ReadCloser, d *direction) io.ReadCloser {
		if b == nil || b == http.NoBody {
			return b
		}
		return &body{ReadCloser: b, direction: d, ctx: ctx, route: l.route.Load()}
	}
	req = req.WithContext(ctx)
	req.Body = paced(req.Body, &l.up)
	if again := req.GetBody; again != nil {
		req.GetBody = func() (io.ReadCloser, error) {
			b, err := again()
			return paced(b, &l.up), err
		}
	}
	resp, err := l.send(req)
	if err == nil {
		resp.Body = paced(resp.Body, &l.down)
	}
	return resp, err
}

type body struct {
	io.ReadCloser
	*direction
	ctx   context.Context //nolint:containedctx // that of its request
	route *Route
	// recent is the bytes moved since.
	since  time.Time
	recent int64
}

func (b *body) Read(p []byte) (int, error) {
	limited := b.limiter.Limit() != rate.Inf
	if limited {
		p = p[:min(len(p), b.limiter.Burst())]
	}
	n, err := b.ReadCloser.Read(p)
	b.moved.Add(int64(n))
	if limited {
		b.since = time.Time{} // it is slow because we make it so
		if stopped := b.wait(n); stopped != nil {
			return n, stopped
		}
	} else if err == nil && b.crawls(n) {
		err = stall.Err
	}
	return n, err
}

// wait pays for some bytes. The rate may have been lowered since they were read.
func (b *body) wait(bytes int) error {
	turn := b.limiter.ReserveN(time.Now(), min(bytes, b.limiter.Burst()))
	if !turn.OK() || turn.Delay() == 0 {
		return nil
	}
	select {
	case <-time.After(turn.Delay()):
		return nil
	case <-b.ctx.Done():
		turn.Cancel()
		return b.ctx.Err()
	}
}

func (b *body) crawls(bytes int) bool {
	if b.recent += int64(bytes); b.since.IsZero() || b.recent >= b.route.LeastBytes {
		b.since, b.recent = time.Now(), 0
		return false
	}
	return time.Since(b.since) > b.route.Window
}
