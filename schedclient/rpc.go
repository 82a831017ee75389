package schedclient

import (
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
}

// Answer is the outcome of [Client.Call].
type Answer struct {
	// Reply and the Text that it was read from are set only on success.
	Reply *wire.Reply
	Text  string
	// Schedulers is the list to use next time, whatever the outcome.
	Schedulers []string
}

// Call makes one scheduler RPC. It moves on to the next scheduler only while
// the request cannot have been acted on, and rereads the master page when a
// scheduler seems to have moved. The error is an [*Error].
func (c *Client) Call(ctx context.Context, p Project, req *wire.Request) (Answer, error) {
	call := rpc{client: c, master: p.MasterURL, req: req, body: req.Encode()}
	call.answer.Schedulers = p.Schedulers
	if p.Stale && len(p.Schedulers) > 0 {
		if fresh, err := c.Schedulers(ctx, p.MasterURL); err == nil {
			call.answer.Schedulers = fresh
		}
	}
	call.tryEach(ctx)
	if call.answer.Reply == nil && (call.failure == nil || call.moved && !call.final()) {
		var failure *Error
		if fresh, err := c.Schedulers(ctx, p.MasterURL); err == nil {
			call.answer.Schedulers = fresh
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

// final reports whether the last failure rules out another try now.
func (r *rpc) final() bool { return r.failure.Delivered || r.failure.RetryAfter > 0 }

func (r *rpc) tryEach(ctx context.Context) {
	list := r.answer.Schedulers
	for i, address := range list {
		if slices.Contains(r.tried, address) {
			continue
		}
		r.tried = append(r.tried, address)
		if r.failure = r.try(ctx, address); r.failure == nil {
			r.answer.Schedulers = slices.Concat(list[i:], list[:i])
			return
		}
		r.answer.Schedulers = slices.Concat(list[i+1:], list[:i+1])
		r.moved = r.moved || r.failure.Cause == BadRedirect || r.failure.Cause == Unreachable || r.failure.Status == 404 || r.failure.Status == 410
		if r.final() || ctx.Err() != nil {
			return
		}
	}
}

func (r *rpc) try(ctx context.Context, address string) *Error {
	own := append([]string{r.master}, r.answer.Schedulers...)
	text, failure := r.client.do(ctx, request{url: address, post: r.body, limitBytes: wire.MaxBytes, own: own})
	if failure != nil {
		return failure
	}
	reply, err := wire.ParseReply(text)
	if err != nil {
		return &Error{Cause: BadBody, URL: address, Delivered: true, Err: err}
	}
	for i := range reply.Messages {
		// Some servers quote the key that they refuse.
		reply.Messages[i].Raw = wire.Redact(reply.Messages[i].Raw, r.req.Authenticator)
	}
	r.answer.Reply, r.answer.Text = reply, text
	return nil
}
