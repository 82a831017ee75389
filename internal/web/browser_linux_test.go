//go:build peers

package web

import (
	"context"
	"sync"
	"testing"

	"github.com/fetchagent/fetchagent/internal/testkit/browsertest"
)

func open(b *browsertest.Browser, source Source) *Server {
	b.Helper()
	s, err := Listen("127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(s.Close)
	s.Serve(source)
	b.Open(s.URL)
	return s
}

func TestPeerChromium(t *testing.T) {
	b := browsertest.Start(t)
	open(b, demoMachine(t).overview)
	b.Show("empty", 1200, "light")

	open(b, hostile(t).overview)
	b.Show("hostile", 1200, "light")
	b.Show("hostile", 320, "light")
	b.Expect(`window.injected === undefined && document.scripts.length == 1 && document.body.innerText.includes("<script>window.injected")`)
	// Should markup ever get through, the policy still stops it.
	b.Eval(`document.body.append(Object.assign(document.createElement("script"), {text: "window.injected = 1"}))`)
	b.Expect(`window.injected === undefined`)

	m := aDay(t)
	var mu sync.Mutex
	server := open(b, func(ctx context.Context) (*Overview, error) {
		mu.Lock()
		defer mu.Unlock()
		return m.overview(ctx)
	})
	b.Show("day", 1200, "light")
	b.Show("day", 1200, "dark")
	b.Show("day", 360, "dark")
	b.Expect(`document.querySelectorAll(".device").length == 4 && document.querySelector(".track .used").getBoundingClientRect().width > 200`)

	b.Eval(`scrollTo(0, 900); window.sameDocument = true; window.before = document.querySelector("time").textContent`)
	mu.Lock()
	m.pass(5)
	mu.Unlock()
	b.Await(`document.querySelector("time").textContent != before`)
	b.Expect(`sameDocument && scrollY == 900 && document.getElementById("gone").textContent == ""`)

	server.Close()
	b.Await(`document.getElementById("gone").textContent.includes("has stopped")`)
	b.Expect(`document.getElementById("gone").getBoundingClientRect().top == 0 && document.querySelectorAll(".device").length == 4`)
	b.Show("gone", 360, "light")
}
