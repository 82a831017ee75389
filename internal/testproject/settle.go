package testproject

import (
	"context"
	"net"
	"net/http"
	"time"
)

// countConnection is the server's [http.Server.ConnState].
func (p *Project) countConnection(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		p.connections.Add(1)
	case http.StateClosed, http.StateHijacked:
		p.connections.Add(-1)
	default:
	}
}

// Settle waits until a project from [Start] has dealt with all that its clients
// sent before they ended. On a busy machine that can outlast the start of the next one.
func (p *Project) Settle(ctx context.Context) error {
	// Connections are accepted in order, so once this is answered, all of theirs are counted.
	req, err := http.NewRequestWithContext(ctx, http.MethodHead, p.URL+"settle", nil)
	if err != nil {
		return err
	}
	reply, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return err
	}
	_ = reply.Body.Close() // there is none
	for p.connections.Load() > 0 && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	return ctx.Err()
}
