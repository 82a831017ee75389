package input

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/jezek/xgb"
	"github.com/jezek/xgb/screensaver"
	"github.com/jezek/xgb/xproto"
)

// The library would write to standard error, past our log.
func init() { xgb.Logger.SetOutput(io.Discard) }

// X11 asks the screen saver extension of local servers, and stays connected to them.
type X11 struct{ servers map[string]*server }

type server struct {
	conn   *xgb.Conn
	failed time.Time
	// pending is set while a question is unanswered, as when the server is stopped.
	pending chan answer
}

type answer struct {
	conn *xgb.Conn
	idle time.Duration
	err  error
}

var errLeftAlone = errors.New("it failed a moment ago")

// Idle implements [Screens].
func (x *X11) Idle(display string) (time.Duration, error) {
	if x.servers == nil {
		x.servers = map[string]*server{}
	}
	if x.servers[display] == nil {
		x.servers[display] = &server{}
	}
	s := x.servers[display]
	if time.Since(s.failed) < retry {
		return 0, errLeftAlone
	}
	if s.pending == nil {
		pending, conn := make(chan answer, 1), s.conn
		s.pending = pending
		go func() { pending <- askScreen(conn, display) }()
	}
	a := answer{conn: s.conn, err: os.ErrDeadlineExceeded}
	select {
	case a = <-s.pending:
		s.pending = nil
	case <-time.After(patience):
	}
	if s.conn = a.conn; a.err != nil {
		s.failed = time.Now()
	}
	return a.idle, a.err
}

func askScreen(conn *xgb.Conn, display string) answer {
	var err error
	if conn == nil {
		if conn, err = dial(display); err != nil {
			return answer{err: err}
		}
		err = screensaver.Init(conn)
	}
	var info *screensaver.QueryInfoReply
	if err == nil {
		info, err = screensaver.QueryInfo(conn, xproto.Drawable(xproto.Setup(conn).Roots[0].Root)).Reply()
	}
	if err != nil || info == nil {
		conn.Close()
		return answer{err: errors.Join(err, net.ErrClosed)}
	}
	return answer{conn: conn, idle: time.Duration(info.MsSinceUserInput) * time.Millisecond}
}

// dial falls back on the abstract socket, which a service with a /tmp of its own can still reach.
func dial(display string) (*xgb.Conn, error) {
	conn, err := xgb.NewConnDisplay(display)
	if err == nil {
		return conn, nil
	}
	number, _, _ := strings.Cut(display[1:], ".")
	socket, err := net.DialTimeout("unix", "@/tmp/.X11-unix/X"+number, patience)
	if err != nil {
		return nil, err
	}
	if conn, err = xgb.NewConnNet(socket); err != nil {
		socket.Close()
	}
	return conn, err
}
