package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"
)

var errInterrupted = errors.New("interrupted")

// windingDown lists the commands that have work to put in order after a signal, and take the time that needs.
var windingDown = []string{"run", "watch", "serve", "emulate", "fetch", "detach", "reset", "faults", "import", "export"}

// endOnSignal ends any other command that has not heeded the first signal, such as one deep in a long read.
func endOnSignal(ctx context.Context, command string) (stop func() bool) {
	const grace = 2 * time.Second
	return context.AfterFunc(ctx, func() {
		if !slices.Contains(windingDown, command) {
			time.Sleep(grace)
			fmt.Fprintln(os.Stderr, "fetchagent:", errInterrupted)
			os.Exit(exitFailed)
		}
	})
}

// interruptible is a reader that gives up at a signal, which a read of a terminal or pipe does not.
type interruptible struct {
	done <-chan struct{}
	from io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	var n int
	var err error
	own, read := make([]byte, len(p)), make(chan struct{})
	go func() {
		n, err = r.from.Read(own)
		close(read)
	}()
	select {
	case <-read:
		return copy(p, own[:n]), err
	case <-r.done:
		return 0, errInterrupted
	}
}
