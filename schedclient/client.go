// Package schedclient talks to a BOINC project: it finds the schedulers, looks
// up an account, and makes one scheduler RPC. It keeps no state, and never
// repeats a request that the server may have acted on.
package schedclient

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"path"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/fetchagent/fetchagent/internal/sys/stall"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
	"github.com/fetchagent/fetchagent/internal/version"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// DefaultStall is long because a busy scheduler can think for a minute.
const DefaultStall = 2 * time.Minute

const (
	maxRedirects = 5
	maxPageBytes = 8 * textfile.MB
	// A body that trickles in is given up after this many stall periods.
	stallsPerRequest = 10
)

// Client makes requests. Its zero value is ready to use.
type Client struct {
	// Transport is [http.DefaultTransport] if nil, which verifies certificates
	// and takes proxies from the environment.
	Transport http.RoundTripper
	// Stall is how long the server may send nothing; [DefaultStall] if 0.
	Stall time.Duration
	// Trusted are hosts that a secret may follow a redirect to, beyond the project's own domains.
	Trusted []string
}

// request is one logical request, which redirects may repeat.
type request struct {
	url        string
	post       []byte // nil for a GET
	limitBytes int64
	// own lists the addresses whose hosts may see the request. It is nil when
	// the request holds no secret.
	own []string
}

// page is a body, and where it came from.
type page struct {
	text string
	at   *url.URL
	// posted is set if the request's body went there.
	posted bool
}

// do follows redirects itself, as net/http turns a redirected POST into a GET
// and goes to any host.
func (c *Client) do(ctx context.Context, r request) (page, *Error) {
	at, err := url.Parse(r.url)
	if err != nil {
		return page{}, &Error{Cause: Unreachable, Err: errors.New("its address is not a URL")}
	}
	answered := false // by a redirect to the answer
	fail := func(e *Error) (page, *Error) {
		e.URL, e.Delivered = public(at), e.Delivered || answered
		return page{}, e
	}
	for range maxRedirects + 1 {
		text, next, failure := c.hop(ctx, at, r)
		if failure != nil {
			return fail(failure)
		} else if next == nil {
			return page{text, at, r.post != nil}, nil
		}
		// A 303 says where to get the answer, unless it only names the same program in its new place.
		if next.seeOther && r.post != nil && path.Base(next.Path) != path.Base(at.Path) {
			r.post, answered = nil, true
		}
		switch {
		case at.Scheme == "https" && next.Scheme != "https":
			return fail(badRedirect(next.URL, "which is not encrypted"))
		case r.own != nil && !c.trusts(r.own, next.URL):
			failure := badRedirect(next.URL, "which is not one of the project's own hosts")
			failure.Stranger = next.Host
			return fail(failure)
		}
		at = next.URL
	}
	return fail(&Error{Cause: BadRedirect, Err: errors.New("it redirects in a loop")})
}

type redirect struct {
	*url.URL
	seeOther bool
}

// hop returns either a body or the address of a redirect.
func (c *Client) hop(ctx context.Context, at *url.URL, r request) (string, *redirect, *Error) {
	patience := cmp.Or(c.Stall, DefaultStall)
	ctx, stop := context.WithTimeoutCause(ctx, stallsPerRequest*patience, stall.Err)
	defer stop()

	var sent atomic.Bool
	trace := &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }}
	resp, err := send(httptrace.WithClientTrace(ctx, trace), stall.Transport{Base: c.Transport, After: patience}, at, r.post)
	if err != nil {
		return "", nil, transportError(err, sent.Load(), patience)
	}
	defer resp.Body.Close()

	switch resp.StatusCode {
	case http.StatusOK:
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		if next, err := resp.Location(); err == nil {
			return "", &redirect{next, resp.StatusCode == http.StatusSeeOther}, nil
		}
		fallthrough
	default:
		return "", nil, statusError(resp)
	}
	text, err := textfile.Decode(resp.Body, r.limitBytes)
	if errors.As(err, new(textfile.TooLargeError)) {
		return "", nil, &Error{Cause: BadBody, Delivered: true, Err: err}
	} else if err != nil {
		return "", nil, transportError(err, true, patience)
	}
	return text, nil, nil
}

func send(ctx context.Context, by http.RoundTripper, to *url.URL, post []byte) (*http.Response, error) {
	method := http.MethodGet
	if post != nil {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(ctx, method, to.String(), bytes.NewReader(post))
	if err != nil {
		return nil, errors.New("its address is not a URL")
	}
	req.Header.Set("User-Agent", version.UserAgent())
	if post != nil {
		req.Header.Set("Content-Type", "text/xml")
	}
	// Requests are minutes apart, and a connection that the server has since
	// closed would look like a lost reply.
	req.Close = true
	return by.RoundTrip(req)
}

func transportError(err error, sent bool, patience time.Duration) *Error {
	switch {
	case errors.Is(err, stall.Err):
		return &Error{Cause: Stalled, Delivered: sent, Err: errors.New("no progress for " + patience.String())}
	case sent:
		return &Error{Cause: Broken, Delivered: true, Err: err}
	}
	return &Error{Cause: Unreachable, Err: err}
}

func statusError(resp *http.Response) *Error {
	e := &Error{Cause: HTTPStatus, Status: resp.StatusCode}
	// A crashed scheduler or an impatient gateway answers after the work was done.
	e.Delivered = e.Status >= 500 && e.Status != http.StatusServiceUnavailable
	e.RetryAfter = RetryAfter(resp.Header, time.Now())
	return e
}

// RetryAfter returns the wait that a response asks for, at most two days, or 0.
func RetryAfter(h http.Header, now time.Time) time.Duration {
	value := h.Get("Retry-After")
	seconds, err := strconv.ParseFloat(value, 64)
	if err != nil {
		until, err := http.ParseTime(value)
		if err != nil {
			return 0
		}
		seconds = until.Sub(now).Seconds()
	}
	if !(seconds > 0) {
		return 0
	}
	return time.Duration(min(seconds, wire.MaxDelaySeconds) * float64(time.Second))
}
