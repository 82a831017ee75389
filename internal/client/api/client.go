package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
)

// Client is the [Agent] that is running in another process.
type Client struct{ transport http.RoundTripper }

// Dial fails unless an agent is running in the data directory.
func Dial(dataDir string) (*Client, error) {
	dial := func(context.Context, string, string) (net.Conn, error) { return withSocket(dataDir, net.Dial) }
	conn, err := withSocket(dataDir, net.Dial)
	if err != nil {
		return nil, err
	}
	return &Client{&http.Transport{DialContext: dial, DisableKeepAlives: true}}, conn.Close()
}

func call[R, O any](ctx context.Context, c *Client, name string, order O) (R, error) {
	var out answer[R]
	if err := c.post(ctx, name, order, &out); err != nil {
		return *new(R), fmt.Errorf("the running fetchagent did not answer: %w; restart it if it is another release", err)
	}
	if out.Error != "" {
		return out.Result, errors.New(out.Error)
	}
	return out.Result, nil
}

func (c *Client) post(ctx context.Context, name string, order, out any) error {
	body, err := json.Marshal(order)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://fetchagent/v1/"+name, bytes.NewReader(body))
	if err != nil {
		return err
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return errors.New("it does not understand this command")
	}
	return json.NewDecoder(resp.Body).Decode(out)
}

// Snapshot implements [Agent].
func (c *Client) Snapshot(ctx context.Context) (*Snapshot, error) {
	return call[*Snapshot](ctx, c, "snapshot", struct{}{})
}

// Events implements [Agent].
func (c *Client) Events(ctx context.Context, after uint64) ([]Event, error) {
	return call[[]Event](ctx, c, "events", after)
}

// History implements [Agent].
func (c *Client) History(ctx context.Context, o History) (Past, error) {
	return call[Past](ctx, c, "history", o)
}

// Attach implements [Agent].
func (c *Client) Attach(ctx context.Context, o Attach) (Attached, error) {
	return call[Attached](ctx, c, "attach", o)
}

// Detach implements [Agent].
func (c *Client) Detach(ctx context.Context, o Detach) (Detached, error) {
	return call[Detached](ctx, c, "detach", o)
}

// Fetch implements [Agent].
func (c *Client) Fetch(ctx context.Context, o Fetch) (*Fetched, error) {
	return call[*Fetched](ctx, c, "fetch", o)
}

// Pause implements [Agent].
func (c *Client) Pause(ctx context.Context, o Pause) (Changed, error) {
	return call[Changed](ctx, c, "pause", o)
}

// SetMode implements [Agent].
func (c *Client) SetMode(ctx context.Context, o SetMode) (Changed, error) {
	return call[Changed](ctx, c, "mode", o)
}

// Share implements [Agent].
func (c *Client) Share(ctx context.Context, o Share) (Changed, error) {
	return call[Changed](ctx, c, "share", o)
}

// Work implements [Agent].
func (c *Client) Work(ctx context.Context, o Work) (Changed, error) {
	return call[Changed](ctx, c, "work", o)
}

// Abort implements [Agent].
func (c *Client) Abort(ctx context.Context, o Abort) (Changed, error) {
	return call[Changed](ctx, c, "abort", o)
}

// Transfer implements [Agent].
func (c *Client) Transfer(ctx context.Context, o TransferOrder) (Changed, error) {
	return call[Changed](ctx, c, "transfer", o)
}
