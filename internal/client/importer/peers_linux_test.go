//go:build peers

package importer

import (
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/internal/stock/datadir"
	"github.com/fetchagent/fetchagent/internal/testkit/peertest"
)

// The real client judges the states that a kill can leave on either side of the rename.
func TestPeerIsSilentWhileParked(t *testing.T) {
	if !peertest.InNamespace(t) {
		return
	}
	var calls atomic.Int64
	listener, err := net.Listen("tcp", "127.0.0.1:8000")
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		calls.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
	})}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()

	due := func() *host {
		h := newHost(t, "7.20.5").managed()
		h.write(h.stock, datadir.LoginFile, strings.Replace(managerLogin, "1900000000", "1", 1))
		return h
	}
	h := due()
	// boot returns how long the client took to call anybody, or 0 if it did not.
	boot := func(patience time.Duration) (took time.Duration) {
		calls.Store(0)
		client := peertest.Start(t, h.stock, peertest.Options{})
		client.WaitFor("Checking presence of", time.Minute)
		for began := time.Now(); time.Since(began) < patience && took == 0; time.Sleep(100 * time.Millisecond) {
			if calls.Load() > 0 {
				took = time.Since(began)
			}
		}
		if client.Stop(); took == 0 && len(h.contents().Projects) != 2 {
			t.Fatalf("the client was not attached:\n%s", client.Output())
		}
		return took
	}
	usual := boot(time.Minute)
	if usual == 0 {
		t.Fatal("a client that has the host calls nobody")
	}
	h = due()
	whole := h.stocks()

	h.killAt(Import, "handover.decided")
	if boot(usual+12*time.Second) != 0 {
		t.Error("the client calls a server after an import has been decided")
	}
	h.do(Import)
	h.killAt(Export, "handover.offered")
	if boot(usual+12*time.Second) != 0 {
		t.Error("the client calls a server before an export has been decided")
	}
	h.do(Export)
	h.same("the owner", "stock", h.owner(whole))
}
