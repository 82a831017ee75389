package stall

import (
	"errors"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

// trickle gives a byte after each pause, unless the request has ended.
type trickle struct {
	req    *http.Request
	pauses []time.Duration
}

func (t *trickle) Read([]byte) (int, error) {
	if len(t.pauses) == 0 {
		return 0, io.EOF
	}
	select {
	case <-time.After(t.pauses[0]):
		t.pauses = t.pauses[1:]
		return 1, nil
	case <-t.req.Context().Done():
		return 0, t.req.Context().Err()
	}
}

type server func(*http.Request) (*http.Response, error)

func (s server) RoundTrip(r *http.Request) (*http.Response, error) { return s(r) }

func TestOnlyAPauseCounts(t *testing.T) {
	slow, stuck := []time.Duration{50, 50, 50}, []time.Duration{50, 70}
	for name, c := range map[string]struct {
		up, down []time.Duration
		want     error
	}{"slow": {slow, slow, nil}, "stuck sending": {stuck, slow, Err}, "stuck receiving": {slow, stuck, Err}} {
		synctest.Test(t, func(t *testing.T) {
			up := &trickle{pauses: c.up}
			req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://127.0.0.1/", up)
			resp, err := Transport{After: 60, Base: server(func(r *http.Request) (*http.Response, error) {
				up.req = r
				_, err := io.ReadAll(r.Body)
				return &http.Response{Body: io.NopCloser(&trickle{r, c.down})}, err
			})}.RoundTrip(req)
			if err == nil {
				_, err = io.ReadAll(resp.Body)
				resp.Body.Close()
			}
			if !errors.Is(err, c.want) {
				t.Errorf("%s: got %v", name, err)
			}
		})
	}
}
