package agent

import (
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

// logs reports whether one of some log flags of cc_config.xml is on. None silences a warning.
func (a *Agent) logs(flags ...string) bool {
	set := a.obeying.options.Load().LogFlags
	return slices.ContainsFunc(flags, func(flag string) bool {
		on, given := set[flag]
		return on || !given && (flag == "task" || flag == "sched_ops")
	})
}

var silent = slog.New(slog.DiscardHandler)

// logIf is [Agent.logOf] for lines that log flags turn on or off.
func (a *Agent) logIf(url string, flags ...string) *slog.Logger {
	if !a.logs(flags...) {
		return silent
	}
	return a.logOf(url)
}

// logDetails tells why each device asked for what it did, and what came.
func (a *Agent) logDetails(x *api.Exchange) {
	if !a.logs("sched_op_debug", "work_fetch_debug") {
		return
	}
	log := a.logOf(x.Project).With("project", x.Title())
	for _, ask := range asks(x) {
		log.Info("asked", "for", ask.Devices, "work", words.Span(ask.Seconds), "why", ask.Reason)
	}
	for _, t := range x.Tasks {
		log.Info("received", "task", t.Name, "version", words.Version(t.Version), "estimate", words.Span(t.Seconds))
	}
}

// traced logs each request, without its query, which may hold a key.
type traced struct {
	http.RoundTripper
	agent *Agent
}

func (t traced) RoundTrip(req *http.Request) (*http.Response, error) {
	began := time.Now()
	resp, err := t.RoundTripper.RoundTrip(req)
	if err == nil { // a failure is told anyway
		t.agent.logIf("", "http_debug", "http_xfer_debug").Info("http", "method", req.Method, "url", req.URL.Scheme+"://"+req.URL.Host+req.URL.Path,
			"status", resp.StatusCode, "after", time.Since(began).Round(time.Millisecond))
	}
	return resp, err
}
