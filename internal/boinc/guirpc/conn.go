// Package guirpc holds the messages of BOINC's GUI RPC that both its ends use here, and
// talks to a running stock client: it asks what that is doing, and has it reread its files.
package guirpc

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
)

const (
	// DefaultPort is where the client listens unless started with --gui_rpc_port.
	DefaultPort = "31416"

	maxReplyBytes = 256 * textfile.MB // the state takes about 2 KB a task
	timeout       = 15 * time.Second  // the client answers between its other duties
)

// ErrUnauthorized is a call that needs the password of gui_rpc_auth.cfg.
var ErrUnauthorized = errors.New("the client did not accept the GUI RPC password")

// Conn is a connection. It takes one call at a time, and is of no further use
// once one has failed for any reason but [ErrUnauthorized].
type Conn struct {
	conn    net.Conn
	limited io.LimitedReader
	reader  *bufio.Reader
}

// Dial connects over "tcp" or "unix". Locally, only the calls that change
// something need [Conn.Authorize].
func Dial(ctx context.Context, network, address string) (*Conn, error) {
	conn, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	c := &Conn{conn: conn, limited: io.LimitedReader{R: conn}}
	c.reader = bufio.NewReader(&c.limited)
	return c, nil
}

// Close ends the connection.
func (c *Conn) Close() error { return c.conn.Close() }

// Authorize proves that we know the password, without sending it.
func (c *Conn) Authorize(ctx context.Context, password string) error {
	challenge, err := c.call(ctx, "<auth1/>", "nonce")
	if err != nil {
		return err
	}
	_, err = c.call(ctx, "<auth2>\n<nonce_hash>"+Proof(challenge.Text(), password)+"</nonce_hash>\n</auth2>", "authorized")
	return err
}

func (c *Conn) exchange(ctx context.Context, request string) (string, error) {
	if err := c.conn.SetDeadline(time.Now().Add(timeout)); err != nil {
		return "", err
	}
	defer context.AfterFunc(ctx, func() { c.conn.Close() })()
	if _, err := fmt.Fprintf(c.conn, "<%s>\n%s\n</%[1]s>\n%[3]c", RequestRoot, request, EndOfMessage); err != nil {
		return "", err
	}
	c.limited.N = maxReplyBytes
	reply, err := c.reader.ReadString(EndOfMessage)
	switch {
	case c.limited.N == 0:
		return "", textfile.TooLargeError{LimitBytes: maxReplyBytes}
	case errors.Is(err, io.EOF):
		return "", errors.New("the client closed the connection")
	}
	return strings.ToValidUTF8(reply, "\ufffd"), err
}

// call returns the reply's element of the given name.
func (c *Conn) call(ctx context.Context, request, name string) (*boincxml.Element, error) {
	reply, err := c.exchange(ctx, request)
	if err != nil {
		return nil, err
	}
	doc, err := boincxml.Parse(reply, ReplyRoot)
	switch {
	case err != nil:
		return nil, fmt.Errorf("not a BOINC client's reply: %w", err)
	case doc.Root.Child(name) != nil:
		return doc.Root.Child(name), nil
	case doc.Root.Child("unauthorized") != nil:
		return nil, ErrUnauthorized
	}
	return nil, fmt.Errorf("the client's reply has no <%s>: %.200q", name, doc.Root.Text())
}

func ask[T any](ctx context.Context, c *Conn, request, name string) (v T, err error) {
	e, err := c.call(ctx, request, name)
	boincxml.Decode(e, &v)
	return v, err
}
