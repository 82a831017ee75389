package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/fetchagent/fetchagent/internal/sys/private"
)

// ControlDir holds the socket, in the data directory. Only the owner can enter it.
const ControlDir = "control"

const (
	maxOrderBytes = 1 << 20
	// patience is how long a client may take to send an order, or to read the answer.
	patience = 10 * time.Second
)

// routes serves each method as POST /v1/NAME, with its order and [answer] in JSON.
func routes(ctx context.Context, a Agent) http.Handler {
	mux := http.NewServeMux()
	for name, handler := range map[string]http.Handler{
		"snapshot": serving(ctx, asking(a.Snapshot)),
		"events":   serving(ctx, a.Events),
		"history":  serving(ctx, a.History),
		"examine":  serving(ctx, a.Examine),
		"attach":   serving(ctx, a.Attach),
		"detach":   serving(ctx, a.Detach),
		"reset":    serving(ctx, a.Reset),
		"fetch":    serving(ctx, a.Fetch),

		"machine":          serving(ctx, asking(a.Machine)),
		"disk":             serving(ctx, asking(a.Disk)),
		"reported":         serving(ctx, asking(a.Reported)),
		"site/config":      serving(ctx, a.SiteConfig),
		"site/account":     serving(ctx, a.FindAccount),
		"detach-when-done": serving(ctx, a.DetachWhenDone),
		"config/read":      serving(ctx, a.ReadConfig),
		"config/write":     serving(ctx, telling(a.WriteConfig)),
		"config/reread":    serving(ctx, telling(func(ctx context.Context, _ none) error { return a.Reread(ctx) })),
		"probe":            serving(ctx, telling(a.Reprobe)),
		"quit":             serving(ctx, telling(func(ctx context.Context, _ none) error { return a.Quit(ctx) })),

		"manager/join":  serving(ctx, a.JoinManager),
		"manager/sync":  serving(ctx, asking(a.SyncManager)),
		"manager/leave": serving(ctx, asking(a.LeaveManager)),

		"pause": serving(ctx, a.Pause),
		"mode":  serving(ctx, a.SetMode),
		"share": serving(ctx, a.Share),
		"work":  serving(ctx, a.Work),
		"abort": serving(ctx, a.Abort),

		"transfer": serving(ctx, a.Transfer),
		"confine":  serving(ctx, a.Confine),
	} {
		mux.Handle("POST /v1/"+name, handler)
	}
	return http.MaxBytesHandler(mux, maxOrderBytes)
}

// none stands for the order or the result of a method that has none.
type none = struct{}

func asking[R any](ask func(context.Context) (R, error)) func(context.Context, none) (R, error) {
	return func(ctx context.Context, _ none) (R, error) { return ask(ctx) }
}

func telling[O any](tell func(context.Context, O) error) func(context.Context, O) (none, error) {
	return func(ctx context.Context, o O) (none, error) { return none{}, tell(ctx, o) }
}

type answer[R any] struct {
	Result R
	Error  string
}

// serving ends an order's context when the agent's ends, or when its client withdraws it.
func serving[O, R any](agent context.Context, obey func(context.Context, O) (R, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var order O
		decoder := json.NewDecoder(r.Body)
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&order); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body) // only then is the connection watched
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(agent, cancel)()
		result, err := obey(ctx, order)
		out := answer[R]{Result: result}
		if err != nil {
			out.Error = err.Error()
		}
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(patience))
		_ = json.NewEncoder(w).Encode(out) // the client may have left
	}
}

// Serve answers on a data directory's socket until stop, which waits for the orders under way.
func Serve(ctx context.Context, dataDir string, a Agent) (stop func(), err error) {
	dir := filepath.Join(dataDir, ControlDir)
	if err := errors.Join(private.MkdirAll(dir), os.Chmod(dir, 0o700)); err != nil {
		return nil, err
	}
	token, err := newToken(dataDir)
	if err != nil {
		return nil, err
	}
	listener, withdraw, err := listen(dataDir)
	if err != nil {
		return nil, err
	}
	server := &http.Server{Handler: needing(token, routes(ctx, a)), ReadTimeout: patience}
	go func() { _ = server.Serve(listener) }() // it ends with Shutdown
	return func() {
		withdraw()
		_ = server.Shutdown(context.WithoutCancel(ctx))
	}, nil
}
