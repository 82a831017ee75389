// Package stall gives up on HTTP requests in which nothing moves. An overall
// timeout will not do, as a large file may rightly take hours.
package stall

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"
)

// Err is the error of a request, or of reading its response, that has stalled.
var Err = errors.New("the transfer has stalled")

// Transport ends a request when no byte of either body has moved for After.
type Transport struct {
	Base  http.RoundTripper // [http.DefaultTransport] if nil
	After time.Duration
}

// RoundTrip implements [http.RoundTripper].
func (t Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(req.Context())
	w := watchdog{ctx, time.AfterFunc(t.After, func() { cancel(Err) }), t.After}
	end := func() {
		w.timer.Stop()
		cancel(nil)
	}
	if req = req.WithContext(ctx); req.Body != nil && req.Body != http.NoBody {
		req.Body = body{req.Body, w, func() {}}
	}
	resp, err := cmp.Or(t.Base, http.DefaultTransport).RoundTrip(req)
	if err = w.note(err); err != nil {
		end()
		return nil, err
	}
	resp.Body = body{resp.Body, w, end}
	return resp, nil
}

type watchdog struct {
	ctx   context.Context
	timer *time.Timer
	after time.Duration
}

// note takes the outcome of a step, and names a stall as the cause of its failure.
func (w watchdog) note(err error) error {
	if err == nil {
		w.timer.Reset(w.after)
	} else if !errors.Is(err, io.EOF) && errors.Is(context.Cause(w.ctx), Err) {
		return Err
	}
	return err
}

type body struct {
	io.ReadCloser
	watchdog
	closed func()
}

func (b body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	return n, b.note(err)
}

func (b body) Close() error {
	defer b.closed()
	return b.ReadCloser.Close()
}
