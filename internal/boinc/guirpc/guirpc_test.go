package guirpc

import (
	"bufio"
	"crypto/md5"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
)

func recorded(t *testing.T, name string) string {
	return sharedtest.Read(t, sharedtest.Sample(t, "recordings/lifecycle/gui-rpc/"+name))
}

// answering connects to a client that gives the replies in turn and then hangs up.
func answering(t *testing.T, replies ...string) (c *Conn, requests chan string) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	requests = make(chan string, len(replies))
	go func() {
		defer l.Close()
		conn, err := l.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		r := bufio.NewReader(conn)
		for _, reply := range replies {
			request, _ := r.ReadString(EndOfMessage)
			requests <- strings.TrimSuffix(request, "\x03")
			fmt.Fprint(conn, reply+"\x03")
		}
	}()
	if c, err = Dial(t.Context(), "tcp", l.Addr().String()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c, requests
}

func TestAuthorize(t *testing.T) {
	c, requests := answering(t, recorded(t, "01-auth1.reply"), recorded(t, "02-auth2.reply"))
	if err := c.Authorize(t.Context(), "sesame"); err != nil {
		t.Fatal(err)
	}
	first, second := <-requests, <-requests
	if first != recorded(t, "01-auth1.request") || !strings.Contains(second, fmt.Sprintf(">%x<", md5.Sum([]byte("1798219307.629286sesame")))) {
		t.Errorf("sent %s%s", first, second)
	}
}

func TestRecordedReplies(t *testing.T) {
	c, requests := answering(t, recorded(t, "06-get_results.reply"), recorded(t, "11-get_messages.reply"))
	tasks, err := c.Tasks(t.Context(), true)
	if err != nil || len(tasks) != 2 || <-requests != recorded(t, "06-get_results.request") {
		t.Fatalf("%+v, %v", tasks, err)
	}
	if typ, n, devices := tasks[0].GPUs(); typ != "NVIDIA" || n != 1 || !slices.Equal(devices, []int{0}) || !tasks[0].Running() || tasks[0].Active.FractionDone != 0.125 {
		t.Errorf("%+v", tasks[0])
	}
	messages, err := c.Messages(t.Context(), 187)
	if err != nil || len(messages) != 7 || messages[0] != (Message{188, 1798220474, "", 1, "Re-reading cc_config.xml"}) {
		t.Errorf("%+v, %v", messages, err)
	}
}

func TestResources(t *testing.T) {
	for text, want := range map[string]string{
		"0.2 CPUs + 0.5 AMD/ATI GPUs (device 2)":      "ATI 0.5 [2]",
		"1 CPU + 2 NVIDIA GPUs (devices 0, 3)":        "NVIDIA 2 [0 3]",
		"0.1 CPUs + 1 Intel GPU":                      "intel_gpu 1 []",
		"1 CPU + 1 NVIDIA GPU (device 1) on GTX 1650": "NVIDIA 1 [1]",
		"4 CPUs": " 0 []",
	} {
		typ, n, devices := (&Task{Resources: text}).GPUs()
		if got := fmt.Sprint(typ, " ", n, " ", devices); got != want {
			t.Errorf("%s: %s", text, got)
		}
	}
}

func TestFailures(t *testing.T) {
	c, _ := answering(t, "<boinc_gui_rpc_reply><seqno>3</seqno></boinc_gui_rpc_reply>", recorded(t, "07-read_cc_config-unauthorized.reply"), "HTTP/1.1 400")
	if _, err := c.Reread(t.Context()); !errors.Is(err, ErrUnauthorized) {
		t.Errorf("without a password: %v", err)
	}
	if _, err := c.Status(t.Context()); err == nil || !strings.Contains(err.Error(), "not a BOINC client") {
		t.Errorf("another program: %v", err)
	}
	if _, err := c.Status(t.Context()); err == nil {
		t.Error("no error from a closed connection")
	}
}
