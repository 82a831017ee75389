package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/fetchagent/fetchagent/internal/text/output"
)

// The socket lies in a directory that only the owner can enter. A connection
// carries one [Order] and one [Output], as JSON.
const controlDir, socketName = "control", "socket"

const maxOrderBytes = 1 << 20

// Output is the result of an order, ready to print.
type Output struct {
	JSON, Text string
	// Error may come with the rest, as when one project of several fails.
	Error string
}

// withSocket calls use with a path to the socket that is short enough for any
// data directory: an address holds only 108 bytes.
func withSocket[T any](dataDir string, use func(network, address string) (T, error)) (T, error) {
	dir, err := os.Open(filepath.Join(dataDir, controlDir))
	if err != nil {
		return *new(T), err
	}
	defer dir.Close()
	return use("unix", fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketName))
}

// listen serves orders until stop, which waits for those under way.
func (a *Agent) listen(ctx context.Context) (stop func(), err error) {
	dir := filepath.Join(a.Dir, controlDir)
	socket := filepath.Join(dir, socketName)
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700), os.RemoveAll(socket)); err != nil {
		return nil, err
	}
	listener, err := withSocket(a.Dir, net.Listen)
	if err != nil {
		return nil, err
	}
	if unix, ok := listener.(*net.UnixListener); ok {
		unix.SetUnlinkOnClose(false) // that path is gone with its descriptor
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				sleep(ctx, time.Second)
				continue
			}
			serving.Go(func() { a.serve(ctx, conn) })
		}
	})
	return func() {
		listener.Close()
		os.Remove(socket)
		serving.Wait()
	}, os.Chmod(socket, 0o600)
}

func (a *Agent) serve(ctx context.Context, conn net.Conn) {
	const patience = 10 * time.Second
	defer conn.Close()
	var order Order
	_ = conn.SetReadDeadline(time.Now().Add(patience))
	decoder := json.NewDecoder(io.LimitReader(conn, maxOrderBytes))
	decoder.DisallowUnknownFields()
	out := Output{Error: "the running fetchagent does not understand this command; restart it if it is an older release"}
	if decoder.Decode(&order) == nil {
		out = a.Do(ctx, order)
	}
	_ = conn.SetWriteDeadline(time.Now().Add(patience))
	_ = json.NewEncoder(conn).Encode(out) // the caller may have left
}

// Do gives an order to the agent that is running in the data directory. If
// none is, it opens the directory and carries the order out itself.
func Do(ctx context.Context, o Options, order Order) (Output, error) {
	conn, err := withSocket(o.Dir, net.Dial)
	if errors.Is(err, fs.ErrPermission) {
		return Output{}, fmt.Errorf("only the owner of %s may use it: %w", o.Dir, err)
	}
	if err != nil {
		a, openErr := Open(ctx, o)
		if openErr == nil {
			return a.Do(ctx, order), a.Close()
		}
		// An agent may have started meanwhile.
		if conn, err = withSocket(o.Dir, net.Dial); err != nil {
			return Output{}, openErr
		}
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var out Output
	if err := errors.Join(json.NewEncoder(conn).Encode(order), json.NewDecoder(conn).Decode(&out)); err != nil {
		return out, fmt.Errorf("the running fetchagent did not answer: %w", err)
	}
	return out, nil
}

// Do carries out an order.
func (a *Agent) Do(ctx context.Context, order Order) (out Output) {
	view, err := a.obey(ctx, order)
	if view != nil {
		var asJSON, asText strings.Builder
		err = errors.Join(err, output.JSON(&asJSON, view), output.Text(&asText, view.WriteText))
		out.JSON, out.Text = asJSON.String(), asText.String()
	}
	if err != nil {
		out.Error = err.Error()
	}
	return out
}
