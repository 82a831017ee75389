package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/state"
)

func TestStalledReaderBlocksNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("under the race detector, 10,000 tasks outlast the server's patience with a reader")
	}
	t.Parallel()
	r := newRig(t, jobs(1, 0), lasting(600))
	r.must(forceOrder)
	r.must(api.Pause{Paused: true})
	r.crowd(func(t *state.Task) { t.Paused = true })
	r.start()
	dir, err := os.Open(filepath.Join(r.Dir, api.ControlDir))
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	// The answer is megabytes, far more than the socket holds, and only its head is read for now.
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", fmt.Sprintf("/proc/self/fd/%d/socket", dir.Fd()))
	}}
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://fetchagent/v1/snapshot", strings.NewReader("{}"))
	if resp, err := transport.RoundTrip(req); err != nil || resp.Body.Close() != nil || resp.StatusCode != http.StatusForbidden {
		t.Fatalf("a caller that cannot list the directory got %v, %v", resp, err)
	}
	tokens, _ := filepath.Glob(filepath.Join(dir.Name(), "token-*"))
	req, _ = http.NewRequestWithContext(t.Context(), http.MethodPost, req.URL.String(), strings.NewReader("{}"))
	req.Header.Set("Fetchagent-Token", filepath.Base(tokens[0]))
	resp, err := transport.RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()

	r.must(api.Pause{})
	_ = r.agent.await(t.Context(), func() bool { return len(r.agent.processes) == 1 })
	// Had they waited for the reader, it would have been cut off first.
	var late struct{ Result api.Snapshot }
	if err := json.NewDecoder(resp.Body).Decode(&late); err != nil || len(late.Result.Tasks) != 10_000 || late.Result.Rest != api.RestPaused {
		t.Errorf("the reader got %d tasks, resting %q: %v", len(late.Result.Tasks), late.Result.Rest, err)
	}
}
