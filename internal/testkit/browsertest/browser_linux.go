package browsertest

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

var screenshots = flag.String("screenshots", "", "write pictures of the page into this directory")

// Browser is a tab of headless Chromium, driven over the DevTools pipe.
type Browser struct {
	*testing.T
	commands *os.File
	replies  *bufio.Reader
	session  string
	lastID   int
}

type object = map[string]any

// Start runs Chromium until the test ends.
func Start(t *testing.T) *Browser {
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
	b := &Browser{T: t, commands: commands, replies: bufio.NewReader(replies)}
	target := b.call("Target.createTarget", object{"url": "about:blank"}).TargetID
	b.session = b.call("Target.attachToTarget", object{"targetId": target, "flatten": true}).SessionID
	return b
}

type result struct {
	TargetID, SessionID string
	Data                []byte
	Result              struct{ Value any }
}

func (b *Browser) call(method string, params object) result {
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

// Eval returns the value of a JavaScript expression.
func (b *Browser) Eval(expression string) any {
	b.Helper()
	return b.call("Runtime.evaluate", object{"expression": expression}).Result.Value
}

// Await returns once an expression is true.
func (b *Browser) Await(condition string) {
	b.Helper()
	for deadline := time.Now().Add(time.Minute); b.Eval(condition) != true; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("never true: %s\n%s", condition, b.Eval("document.body.innerText"))
		}
	}
}

// Expect checks that an expression is true.
func (b *Browser) Expect(condition string) {
	b.Helper()
	if got := b.Eval(condition); got != true {
		b.Errorf("%s is %v", condition, got)
	}
}

// Says returns once the text of the first element that a selector matches has all of some texts.
func (b *Browser) Says(selector string, texts ...string) {
	b.Helper()
	wanted, _ := json.Marshal(texts)
	b.Await(fmt.Sprintf(`%s.every(text => document.querySelector(%q)?.innerText.includes(text))`, wanted, selector))
}

// Open loads a page.
func (b *Browser) Open(url string) {
	b.Helper()
	b.call("Page.navigate", object{"url": url})
	b.Await(fmt.Sprintf(`location.href == %q && document.readyState == "complete"`, url))
}

// Show lays the page out at a width and in a colour scheme, and checks that it fits and that no text is cut.
func (b *Browser) Show(name string, width int, scheme string) {
	b.Helper()
	b.call("Emulation.setDeviceMetricsOverride", object{"width": width, "height": 640, "deviceScaleFactor": 1, "mobile": false})
	b.call("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": scheme}}})
	b.Expect(fmt.Sprintf("innerWidth == %d && document.documentElement.scrollWidth <= innerWidth", width))
	b.Expect(`![...document.querySelectorAll("body :not(svg, svg *, .scroll)")].some(e => e.scrollWidth > e.clientWidth + 1 && getComputedStyle(e).overflowX != "visible")`)
	b.Expect(fmt.Sprintf(`getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128 == %v`, scheme == "dark"))
	if *screenshots != "" {
		clip := object{"x": 0, "y": 0, "width": width, "height": b.Eval("Math.min(document.documentElement.scrollHeight, 3000)"), "scale": 1}
		picture := b.call("Page.captureScreenshot", object{"captureBeyondViewport": true, "clip": clip}).Data
		if err := os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d-%s.png", name, width, scheme)), picture, 0o644); err != nil {
			b.Error(err)
		}
	}
}
