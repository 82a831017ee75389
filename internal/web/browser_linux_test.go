//go:build peers

package web

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"
)

var screenshots = flag.String("screenshots", "", "write pictures of the page into this directory")

// browser is a tab of headless Chromium, driven over the DevTools pipe.
type browser struct {
	*testing.T
	commands *os.File
	replies  *bufio.Reader
	session  string
	lastID   int
}

type object = map[string]any

func startBrowser(t *testing.T) *browser {
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--hide-scrollbars", "--remote-debugging-pipe", "--user-data-dir=" + t.TempDir(),
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it does not start otherwise
	}
	theirCommands, commands, _ := os.Pipe()
	replies, theirReplies, _ := os.Pipe()
	cmd := exec.Command("chromium", args...)
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{theirCommands, theirReplies}, &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	theirCommands.Close()
	theirReplies.Close()
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
		commands.Close()
		replies.Close()
	})
	_ = replies.SetReadDeadline(time.Now().Add(3 * time.Minute))
	b := &browser{T: t, commands: commands, replies: bufio.NewReader(replies)}
	target := b.call("Target.createTarget", object{"url": "about:blank"}).TargetID
	b.session = b.call("Target.attachToTarget", object{"targetId": target, "flatten": true}).SessionID
	return b
}

type result struct {
	TargetID, SessionID string
	Data                []byte
	Result              struct{ Value any }
}

func (b *browser) call(method string, params object) result {
	b.Helper()
	b.lastID++
	message := object{"id": b.lastID, "method": method, "params": params}
	if b.session != "" {
		message["sessionId"] = b.session
	}
	command, _ := json.Marshal(message)
	fmt.Fprintf(b.commands, "%s\x00", command)
	for {
		var reply struct {
			ID     int
			Result result
			Error  json.RawMessage
		}
		text, err := b.replies.ReadBytes(0)
		if err != nil || json.Unmarshal(text[:len(text)-1], &reply) != nil || reply.Error != nil {
			b.Fatalf("%s: %v %s", method, err, text)
		}
		if reply.ID == b.lastID {
			return reply.Result
		}
	}
}

func (b *browser) eval(expression string) any {
	b.Helper()
	return b.call("Runtime.evaluate", object{"expression": expression}).Result.Value
}

func (b *browser) await(condition string) {
	b.Helper()
	for deadline := time.Now().Add(time.Minute); b.eval(condition) != true; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("never true: %s\n%s", condition, b.eval("document.body.innerText"))
		}
	}
}

func (b *browser) expect(condition string) {
	b.Helper()
	if got := b.eval(condition); got != true {
		b.Errorf("%s is %v", condition, got)
	}
}

func (b *browser) open(source Source) *Server {
	b.Helper()
	s, err := Listen("127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(s.Close)
	s.Serve(source)
	b.call("Page.navigate", object{"url": s.URL})
	b.await(fmt.Sprintf(`location.href == %q && document.readyState == "complete"`, s.URL))
	return s
}

// show lays the page out at a width and in a colour scheme, and checks that it fits.
func (b *browser) show(name string, width int, scheme string) {
	b.Helper()
	b.call("Emulation.setDeviceMetricsOverride", object{"width": width, "height": 640, "deviceScaleFactor": 1, "mobile": false})
	b.call("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": scheme}}})
	b.expect(fmt.Sprintf("innerWidth == %d && document.documentElement.scrollWidth <= innerWidth", width))
	b.expect(fmt.Sprintf(`getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128 == %v`, scheme == "dark"))
	if *screenshots != "" {
		clip := object{"x": 0, "y": 0, "width": width, "height": b.eval("Math.min(document.documentElement.scrollHeight, 3000)"), "scale": 1}
		picture := b.call("Page.captureScreenshot", object{"captureBeyondViewport": true, "clip": clip}).Data
		if err := os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d-%s.png", name, width, scheme)), picture, 0o644); err != nil {
			b.Error(err)
		}
	}
}

func TestPeerChromium(t *testing.T) {
	b := startBrowser(t)
	b.open(demoMachine(t).overview)
	b.show("empty", 1200, "light")

	b.open(hostile(t).overview)
	b.show("hostile", 1200, "light")
	b.show("hostile", 320, "light")
	b.expect(`window.injected === undefined && document.scripts.length == 1 && document.body.innerText.includes("<script>window.injected")`)
	// Should markup ever get through, the policy still stops it.
	b.eval(`document.body.append(Object.assign(document.createElement("script"), {text: "window.injected = 1"}))`)
	b.expect(`window.injected === undefined`)

	m := aDay(t)
	var mu sync.Mutex
	server := b.open(func(ctx context.Context) (*Overview, error) {
		mu.Lock()
		defer mu.Unlock()
		return m.overview(ctx)
	})
	b.show("day", 1200, "light")
	b.show("day", 1200, "dark")
	b.show("day", 360, "dark")
	b.expect(`document.querySelectorAll(".device").length == 4 && document.querySelector(".track .used").getBoundingClientRect().width > 200`)

	b.eval(`scrollTo(0, 900); window.sameDocument = true; window.before = document.querySelector("time").textContent`)
	mu.Lock()
	m.pass(5)
	mu.Unlock()
	b.await(`document.querySelector("time").textContent != before`)
	b.expect(`sameDocument && scrollY == 900 && document.getElementById("gone").textContent == ""`)

	server.Close()
	b.await(`document.getElementById("gone").textContent.includes("has stopped")`)
	b.expect(`document.getElementById("gone").getBoundingClientRect().top == 0 && document.querySelectorAll(".device").length == 4`)
	b.show("gone", 360, "light")
}
