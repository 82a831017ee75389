package schedclient

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Project says where a project is.
type Project struct {
	MasterURL string
	// Schedulers are tried in order. With none, the master page is read first.
	Schedulers []string
	// Stale has the master page read first all the same, as after repeated
	// failures. If that fails, Schedulers are tried.
	Stale bool
	// SecureHost, if set, is where the project has been reached by https. The key then goes by nothing less.
	SecureHost string
}

// Answer is the outcome of [Client.Call].
type Answer struct {
	// Reply and the Text that it was read from are set only on success.
	Reply *wire.Reply
	Text  string
	// Schedulers and SecureHost are those to use next time, whatever the outcome.
	Schedulers []string
	SecureHost string
}

// Call makes one scheduler RPC. It moves on to the next scheduler only while
// the request cannot have been acted on, and rereads the master page when a
// scheduler seems to have moved. The error is an [*Error].
func (c *Client) Call(ctx context.Context, p Project, req *wire.Request) (Answer, error) {
	call := rpc{client: c, master: p.MasterURL, req: req, body: req.Encode()}
	call.answer.SecureHost = cmp.Or(p.SecureHost, SecureHost(p.MasterURL))
	call.answer.Schedulers = Safest(p.Schedulers, call.answer.SecureHost)
	if p.Stale && len(p.Schedulers) > 0 {
		_ = call.reread(ctx) // the old list may still do
	}
	call.tryEach(ctx)
	if call.answer.Reply == nil && (call.failure == nil || call.moved && !call.final()) {
		var failure *Error
		if err := call.reread(ctx); err == nil {
			call.tryEach(ctx)
		} else if call.failure == nil && errors.As(err, &failure) {
			failure.Delivered = false // that was the page, not the request
			call.failure = failure
		}
	}
	if call.answer.Reply == nil {
		return call.answer, call.failure
	}
	return call.answer, nil
}

type rpc struct {
	client *Client
	master string
	req    *wire.Request
	body   []byte

	tried   []string
	moved   bool
	failure *Error
	answer  Answer
}

// reread takes the schedulers from the master page.
func (r *rpc) reread(ctx context.Context) error {
	address := r.master
	// Whoever can change the page can send the key anywhere.
	if secured := Secured(address, r.answer.SecureHost); SecureHost(secured) == r.answer.SecureHost {
		address = secured
	}
	home, err := r.client.Home(ctx, address)
	if err == nil {
		r.answer.SecureHost = cmp.Or(r.answer.SecureHost, SecureHost(home.URL))
		r.answer.Schedulers = Safest(home.Schedulers, r.answer.SecureHost)
	}
	return err
}

// final reports whether the last failure rules out another try now.
func (r *rpc) final() bool { return r.failure.Delivered || r.failure.RetryAfter > 0 }

func (r *rpc) tryEach(ctx context.Context) {
	list := r.answer.Schedulers
	for i, address := range list {
		if slices.Contains(r.tried, address) {
			continue
		}
		r.tried = append(r.tried, address)
		address = Secured(address, r.answer.SecureHost) // one before it may have led up to https
		if address, r.failure = r.try(ctx, address); r.failure == nil {
			r.answer.Schedulers = Safest(slices.Concat([]string{address}, list[i+1:], list[:i]), r.answer.SecureHost)
			return
		}
		r.answer.Schedulers = slices.Concat(list[i+1:], list[:i+1])
		r.moved = r.moved || r.failure.Cause == BadRedirect || r.failure.Cause == Unreachable || r.failure.Status == 404 || r.failure.Status == 410
		if r.final() || ctx.Err() != nil {
			return
		}
	}
}

// try returns the scheduler's address, with https if it has led up to that.
func (r *rpc) try(ctx context.Context, address string) (string, *Error) {
	own := append([]string{r.master}, r.answer.Schedulers...)
	got, failure := r.client.do(ctx, request{url: address, post: r.body, limitBytes: wire.MaxBytes, own: own})
	if failure != nil {
		if failure.Cause != Unreachable {
			r.answer.SecureHost = cmp.Or(r.answer.SecureHost, SecureHost(failure.URL))
		}
		return address, failure
	}
	if host := SecureHost(got.at.String()); host != "" && got.posted {
		if r.answer.SecureHost = cmp.Or(r.answer.SecureHost, host); SecureHost(address) == "" {
			address = got.at.String()
		}
	}
	reply, err := wire.ParseReply(got.text)
	if err != nil {
		return address, &Error{Cause: BadBody, URL: address, Delivered: true, Err: err}
	}
	for i := range reply.Messages {
		// Some servers quote the key that they refuse.
		reply.Messages[i].Raw = wire.Redact(reply.Messages[i].Raw, r.req.Authenticator)
	}
	r.answer.Reply, r.answer.Text = reply, got.text
	return address, nil
}
