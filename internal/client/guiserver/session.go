package guiserver

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"weak"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/client/api"
)

// How far a peer is trusted.
const (
	stranger int32 = iota
	reader         // it is on this computer, and has sent a request
	owner          // it knows the password
)

// session is one connection.
type session struct {
	*Server
	conn    net.Conn
	trust   atomic.Int32
	heardAt atomic.Int64

	local           bool
	nonce           string
	refused, ending bool
	program         string // the peer's name for itself
	site, account   job
	noticesSeen     *int // the edition, once it has asked
	lastEvent       uint64

	// spare does not outlast a collection, so that a silent peer holds no memory. held is it, during a request.
	spare weak.Pointer[scratch]
	held  *scratch
}

// scratch is the memory that one poll after another uses.
type scratch struct {
	// A viewer asks for several things in a burst, which one snapshot serves.
	snapshot *api.Snapshot
	takenAt  time.Time
	markup   []byte // of the tasks in one reply
}

const burst = 200 * time.Millisecond

func compareSessions(a, b *session) int {
	return cmp.Or(cmp.Compare(a.trust.Load(), b.trust.Load()), cmp.Compare(a.heardAt.Load(), b.heardAt.Load()))
}

// look returns a snapshot whose tasks are valid until the next request.
func (c *session) look(ctx context.Context) (*api.Snapshot, error) {
	var room []api.Task
	if last := c.held.snapshot; last != nil && time.Since(c.held.takenAt) < burst {
		return last, nil
	} else if last != nil {
		room = last.Tasks
	}
	s, err := c.agent.SnapshotIn(ctx, room)
	if err == nil {
		c.held.snapshot, c.held.takenAt = s, time.Now()
	}
	return s, err
}

// results returns the markup of the tasks that are wanted.
func (c *session) results(s *api.Snapshot, wanted func(*api.Task) bool) reply {
	start := len(c.held.markup)
	c.held.markup = c.tasks.appendTo(c.held.markup, s, wanted)
	return reply{c.held.markup[start:]}
}

// interrupt leaves a moment for the reply to an order to quit.
func (c *session) interrupt() { time.AfterFunc(100*time.Millisecond, func() { c.conn.Close() }) }

func (c *session) serve(ctx context.Context) {
	peer := addressOf(c.conn.RemoteAddr())
	if c.local = peer.IsLoopback(); !c.local {
		if why := c.refusal(ctx, peer); why != "" {
			c.warn(why, c.conn.RemoteAddr())
			return
		}
	}
	for in := bufio.NewReader(c.conn); !c.ending; {
		request, err := c.read(in)
		switch {
		case errors.Is(err, errForeign):
			c.warn(err.Error(), c.conn.RemoteAddr())
			_ = c.conn.SetWriteDeadline(time.Now().Add(c.patience))
			_, _ = io.WriteString(c.conn, "HTTP/1.0 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
			return
		case errors.Is(err, errTooLong):
			_ = c.write(failure(err))
			return
		case err == nil && strings.HasPrefix(request, "</"):
			// BoincTasks Js ends a file's text with the end mark too, and waits for no second reply.
		case err != nil || c.write(c.answer(ctx, request)) != nil:
			return
		}
	}
}

var (
	errForeign = errors.New("it speaks another protocol, as a web page would")
	errTooLong = fmt.Errorf("the request is longer than %d KB", maxRequestBytes>>10)
)

// read waits for a request for as long as it takes, but not for the rest of one.
func (c *session) read(in *bufio.Reader) (string, error) {
	_ = c.conn.SetReadDeadline(time.Time{})
	for {
		first, err := in.ReadByte()
		if err != nil {
			return "", err
		}
		if first == '<' {
			break
		} else if first > ' ' {
			// A browser lets a page choose the body, but never how a request begins.
			return "", errForeign
		}
	}
	if whole, _ := in.Peek(in.Buffered()); bytes.IndexByte(whole, guirpc.EndOfMessage) < 0 {
		_ = c.conn.SetReadDeadline(time.Now().Add(c.patience))
	}
	for request := []byte{'<'}; ; {
		part, err := in.ReadSlice(guirpc.EndOfMessage)
		if request = append(request, part...); len(request) > maxRequestBytes {
			return "", errTooLong
		} else if !errors.Is(err, bufio.ErrBufferFull) {
			c.heardAt.Store(time.Now().UnixNano())
			return string(bytes.ToValidUTF8(request, []byte("\ufffd"))), err
		}
	}
}

func (c *session) write(body reply) error {
	_ = c.conn.SetWriteDeadline(time.Now().Add(c.patience))
	whole := net.Buffers(slices.Concat(opening(guirpc.ReplyRoot), body, closing(guirpc.ReplyRoot), reply{{guirpc.EndOfMessage}}))
	_, err := whole.WriteTo(c.conn)
	return err
}

func (c *session) answer(ctx context.Context, text string) reply {
	if c.held = c.spare.Value(); c.held == nil {
		c.held = new(scratch)
		c.spare = weak.Make(c.held)
	}
	c.held.markup = c.held.markup[:0]
	defer func() { c.held = nil }()
	doc, err := boincxml.Parse(text, guirpc.RequestRoot)
	if err != nil {
		return failure(fmt.Errorf("not a request: %w", err))
	}
	for request := range doc.Root.Children() {
		body, err := c.dispatch(ctx, request)
		if err != nil {
			return failure(err)
		}
		return body
	}
	return failure(errors.New("missing request"))
}

var unauthorized = markup("<unauthorized/>\n")

func (c *session) dispatch(ctx context.Context, request *boincxml.Element) (reply, error) {
	if c.local {
		c.trust.CompareAndSwap(stranger, reader)
	}
	op, needs := views[request.Name], reader
	if order := orders[request.Name]; order != nil {
		op, needs = order, owner
		defer func() { c.held.takenAt = time.Time{} }()
	} else if private := privateViews[request.Name]; private != nil {
		op, needs = private, owner
	}
	switch {
	case request.Name == "auth1":
		c.nonce = rand.Text()
		return leaf("nonce", c.nonce), nil
	case request.Name == "auth2":
		return c.authorize(request.Child("nonce_hash").Text()), nil
	case c.trust.Load() < needs:
		c.ending, c.refused = c.refused, true
		return unauthorized, nil
	case op == nil:
		return nil, fmt.Errorf("unrecognized op: %.60s", request.Name)
	}
	return op(ctx, c, request)
}

// authorize gives a peer one try.
func (c *session) authorize(proof string) reply {
	nonce := c.nonce
	c.nonce = ""
	right := nonce != "" && subtle.ConstantTimeCompare([]byte(strings.ToLower(proof)), []byte(guirpc.Proof(nonce, c.password))) == 1
	if !right {
		c.warn("the password is wrong", c.conn.RemoteAddr())
		c.ending = true
		return unauthorized
	}
	c.trust.Store(owner)
	return markup("<authorized/>\n")
}
