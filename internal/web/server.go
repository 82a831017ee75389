// Package web serves the status page of `run` and `watch`, the same data as
// JSON, and Prometheus metrics. It only reads, and only when it is asked.
package web

import (
	"bytes"
	"context"
	"embed"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/fetchagent/fetchagent/internal/sys/loopback"
	"github.com/fetchagent/fetchagent/internal/text/output"
)

// Source takes an overview.
type Source func(context.Context) (*Overview, error)

// Server listens from the start, so that a bad address is refused before any work begins.
type Server struct {
	URL      string
	listener net.Listener
	http     http.Server
}

// Listen takes a loopback address.
func Listen(address string) (*Server, error) {
	listener, url, err := loopback.Listen(address)
	if err != nil {
		return nil, err
	}
	return &Server{URL: url, listener: listener, http: http.Server{
		ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
	}}, nil
}

// Serve starts to answer, until [Server.Close].
func (s *Server) Serve(source Source) {
	s.http.Handler = handler(source, minShelfLife)
	go func() { _ = s.http.Serve(s.listener) }() // it ends with Close
}

// Close frees the address, and cuts the connections.
func (s *Server) Close() {
	_ = s.http.Close()
	_ = s.listener.Close() // in case it never served
}

//go:embed page.css page.js icon.svg
var assets embed.FS

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

func handler(source Source, shelfLife time.Duration) http.Handler {
	c := &cache{source: source, shelfLife: shelfLife, turn: make(chan struct{}, 1)}
	// The mux takes HEAD for GET, and answers any other method with 405.
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", c.serving(document("text/html; charset=utf-8", writePage)))
	mux.Handle("GET /status.json", c.serving(document("application/json", output.JSON)))
	mux.Handle("GET /metrics", c.serving(serveMetrics))
	// Types are stated, since a registry on Windows can hold wrong ones.
	for name, kind := range map[string]string{"page.css": "text/css", "page.js": "text/javascript", "icon.svg": "image/svg+xml"} {
		mux.HandleFunc("GET /"+name, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", kind+"; charset=utf-8")
			http.ServeFileFS(w, r, assets, name)
		})
	}
	guarded := loopback.Only(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", policy)
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cache-Control", "no-store")
		guarded.ServeHTTP(w, r)
	})
}

type view func(http.ResponseWriter, *http.Request, *Overview)

func document(contentType string, write func(io.Writer, *Overview) error) view {
	return func(w http.ResponseWriter, _ *http.Request, v *Overview) {
		var body bytes.Buffer
		if err := write(&body, v); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", contentType)
		_, _ = body.WriteTo(w) // the reader has gone
	}
}

const (
	minShelfLife = time.Second
	// An overview is kept for thrift times as long as it took, which bounds
	// the share of a core that any number of readers can take.
	thrift       = 50
	maxShelfLife = 30 * time.Second
	// Waiting for a client that does not answer costs nothing, and its return should show soon.
	blindShelfLife = 5 * time.Second
)

// cache lets readers share an overview.
type cache struct {
	source    Source
	shelfLife time.Duration

	turn    chan struct{} // a lock that a reader can stop waiting for
	latest  *Overview
	err     error
	expires time.Time
}

func (c *cache) get(ctx context.Context) (*Overview, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if began := time.Now(); !began.Before(c.expires) {
		c.latest, c.err = c.source(ctx)
		longest := maxShelfLife
		if c.latest != nil && c.latest.Blind() {
			longest = blindShelfLife
		}
		if ctx.Err() == nil {
			c.expires = time.Now().Add(min(max(c.shelfLife, thrift*time.Since(began)), longest))
		}
	}
	return c.latest, c.err
}

func (c *cache) serving(serve view) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v, err := c.get(r.Context())
		if err != nil {
			http.Error(w, fmt.Sprintf("The status cannot be read: %v", err), http.StatusServiceUnavailable)
			return
		}
		serve(w, r, v)
	}
}
