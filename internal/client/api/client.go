package api

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// Client is the [Agent] that is running in another process.
type Client struct{ dir, token string }

// ErrNoAnswer is an agent that is there and stands still.
var ErrNoAnswer = errors.New("the running fetchagent does not answer; " + howToRouse)

// Silence is how long an agent may take to give a sign of life.
var Silence = 8 * time.Second

// Dial fails unless an agent is running in the data directory, and answers. So no
// order is left with one that stands still, to be obeyed when nobody expects it.
func Dial(ctx context.Context, dataDir string) (*Client, error) {
	c := &Client{dir: dataDir}
	if err := c.ping(ctx); err != nil {
		return nil, err
	}
	c.token = readToken(dataDir)
	return c, nil
}

func (c *Client) ping(ctx context.Context) error {
	conn, err := dial(c.dir)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_ = conn.SetDeadline(time.Now().Add(Silence))
	if _, err = io.WriteString(conn, "HEAD / HTTP/1.0\r\n\r\n"); err == nil {
		_, err = conn.Read(make([]byte, 1024))
	}
	if timedOut(err) {
		return ErrNoAnswer
	}
	return cmp.Or(ctx.Err(), err)
}

func timedOut(err error) bool {
	cause, ok := errors.AsType[net.Error](err)
	return ok && cause.Timeout()
}

func call[R, O any](ctx context.Context, c *Client, name string, order O) (R, error) {
	var out answer[R]
	switch err := c.post(ctx, name, order, &out); {
	case err == nil && out.Error != "":
		return out.Result, errors.New(out.Error)
	case err == nil:
		return out.Result, nil
	case ctx.Err() != nil:
		return *new(R), fmt.Errorf("%w; `fetchagent status` shows how far the running fetchagent got", ctx.Err())
	case errors.Is(err, ErrNoAnswer):
		return *new(R), err
	default:
		return *new(R), fmt.Errorf("the running fetchagent did not answer: %w; restart it if it is another release", err)
	}
}

func command[O any](ctx context.Context, c *Client, name string, order O) error {
	_, err := call[none](ctx, c, name, order)
	return err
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
	req.Header.Set(tokenHeader, c.token)
	conn, err := dial(c.dir)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := cmp.Or(ctx.Err(), req.Write(conn)); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go c.attend(ctx, conn)
	resp, err := http.ReadResponse(bufio.NewReader(conn), req)
	if timedOut(err) {
		return ErrNoAnswer
	} else if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return errors.New("it does not understand this command")
	}
	return json.NewDecoder(resp.Body).Decode(out)
}

// attend lets an order take as long as the agent lives. When ctx ends it withdraws
// the order, and leaves a moment for the answer, which says whether that was in time.
func (c *Client) attend(ctx context.Context, conn net.Conn) {
	for alive := true; alive; {
		select {
		case <-ctx.Done():
			alive = false
		case <-time.After(time.Second):
			// One that is shutting down takes no new callers, and still answers this one.
			alive = !errors.Is(c.ping(ctx), ErrNoAnswer)
		}
	}
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
	_ = conn.SetDeadline(time.Now().Add(time.Second))
}

// Snapshot implements [Agent].
func (c *Client) Snapshot(ctx context.Context) (*Snapshot, error) {
	return call[*Snapshot](ctx, c, "snapshot", struct{}{})
}

// SnapshotIn implements [Agent].
func (c *Client) SnapshotIn(ctx context.Context, _ []Task) (*Snapshot, error) { return c.Snapshot(ctx) }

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

// Confine implements [Agent].
func (c *Client) Confine(ctx context.Context, o Confine) (Confined, error) {
	return call[Confined](ctx, c, "confine", o)
}

// Reset implements [Agent].
func (c *Client) Reset(ctx context.Context, o Reset) (WasReset, error) {
	return call[WasReset](ctx, c, "reset", o)
}
