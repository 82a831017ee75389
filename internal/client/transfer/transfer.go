// Package transfer downloads and uploads one file at a time. Each call makes
// one attempt at each address; when to try again is for the caller to decide.
// Two calls for the same file must not overlap.
package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"time"

	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/internal/sys/stall"
	"github.com/fetchagent/fetchagent/internal/version"
	"github.com/fetchagent/fetchagent/schedclient"
)

const defaultStall = 5 * time.Minute

// Client makes transfers.
type Client struct {
	// HTTP should have no overall timeout, since files may take hours.
	HTTP *http.Client
	// Stall is how long nothing may move; 0 means five minutes.
	Stall time.Duration
	// Disk, if set, bounds downloads.
	Disk *Disk
}

// Progress hears how many bytes of a transfer are done. The total is 0 while
// unknown. It may be nil, and may be called from another goroutine.
type Progress func(done, total int64)

// Error is every error of a transfer. [store.DiskFull] recognises a full disk in it.
type Error struct {
	Err error
	// Permanent is set when trying again cannot help.
	Permanent bool
	// RetryAfter is the wait that the server asked for, or 0.
	RetryAfter time.Duration
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Local reports whether a transfer failed for a fault of this host, which no server can mend.
func Local(err error) bool {
	_, ofAFile := errors.AsType[*fs.PathError](err)
	_, ofAMove := errors.AsType[*os.LinkError](err)
	return ofAFile || ofAMove || store.DiskFull(err) || errors.Is(err, ErrNoRoom)
}

func permanent(err error) error { return &Error{Err: err, Permanent: true} }

// describe returns err as an [Error] that says what was being done.
func describe(verb, name string, err error) error {
	if err == nil {
		return nil
	}
	e := classify(err)
	e.Err = fmt.Errorf("%s %s: %w", verb, name, err)
	return &e
}

// classify takes whatever has not been called permanent to be worth a retry.
func classify(err error) Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return Error{err, e.Permanent, e.RetryAfter}
	}
	return Error{Err: err}
}

// firstSuccess tries each address. It fails for good only if all of them do.
func firstSuccess[T any](ctx context.Context, addresses []T, try func(T) error) error {
	verdict := Error{Err: errors.New("the project gave no address for it"), Permanent: true}
	for _, address := range addresses {
		err := try(address)
		if err == nil {
			return nil
		}
		if ctx.Err() != nil || Local(err) {
			return &Error{Err: err}
		}
		if e := classify(err); verdict.Permanent {
			verdict = e
		} else {
			verdict.RetryAfter = max(verdict.RetryAfter, e.RetryAfter)
		}
	}
	return &verdict
}

// attempt is the traffic with one address, which ends when it stalls.
type attempt struct {
	ctx      context.Context
	http     *http.Client
	progress Progress
}

func (c *Client) attempt(ctx context.Context, progress Progress) *attempt {
	watched := *c.HTTP
	watched.Transport = stall.Transport{Base: watched.Transport, After: cmp.Or(c.Stall, defaultStall)}
	return &attempt{ctx, &watched, progress}
}

func (a *attempt) request(method, url string) (*http.Request, error) {
	req, err := http.NewRequestWithContext(a.ctx, method, url, nil)
	if err != nil {
		return nil, permanent(err)
	}
	if req.URL.Scheme != "http" && req.URL.Scheme != "https" {
		return nil, permanent(fmt.Errorf("%.80q is not a web address", url))
	}
	req.Header.Set("User-Agent", version.UserAgent())
	return req, nil
}

func statusError(resp *http.Response) *Error {
	return &Error{
		Err:        fmt.Errorf("%s answered %d %s", resp.Request.URL.Host, resp.StatusCode, http.StatusText(resp.StatusCode)),
		RetryAfter: schedclient.RetryAfter(resp.Header, time.Now()),
	}
}

// meter reports the bytes that are read through it.
type meter struct {
	*attempt
	from        io.Reader
	done, total int64
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.from.Read(p)
	if n > 0 {
		m.done += int64(n)
		if m.progress != nil {
			m.progress(m.done, m.total)
		}
	}
	return n, err
}
