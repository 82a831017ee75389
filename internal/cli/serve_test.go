package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/schedclient"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func startServe(ctx context.Context, t *testing.T, log io.Writer, args ...string) (serving Serving, _ <-chan error) {
	output, stdout := io.Pipe()
	root := newRoot(new(globals))
	root.SetArgs(append([]string{"serve", "--json"}, args...))
	root.SetOut(stdout)
	root.SetErr(log)
	done := make(chan error, 1)
	go func() {
		done <- root.ExecuteContext(ctx)
		stdout.Close()
	}()
	if err := json.NewDecoder(output).Decode(&serving); err != nil {
		t.Fatal(err, <-done)
	}
	return serving, done
}

// A project that was made of posted files answers the posted request with the version that the real server sent.
func TestServeWhatWasReproduced(t *testing.T) {
	for _, name := range []string{"gpu-ram-360-needs-384", "mixed-cards-best-reported"} {
		dir, out := sharedtest.Sample(t, "recordings/scheduler/named/"+name), filepath.Join(t.TempDir(), "case")
		alongside(t, t.TempDir(), "reproduce", filepath.Join(dir, "request.xml"), filepath.Join(dir, "reply.xml"), "--out", out)
		serving, _ := startServe(t.Context(), t, io.Discard, "--project", filepath.Join(out, "project"))
		req, _ := wire.ParseRequest(sharedtest.Read(t, dir, "request.xml"))
		recorded, _ := wire.ParseReply(sharedtest.Read(t, dir, "reply.xml"))
		answer, err := new(schedclient.Client).Call(t.Context(), schedclient.Project{MasterURL: serving.URL}, req)
		if err != nil {
			t.Fatal(name, err)
		}
		if got := answer.Reply; len(got.Results) == 0 || got.Results[0].PlanClass != recorded.Results[0].PlanClass {
			t.Errorf("%s: want %s:\n%s", name, recorded.Results[0].PlanClass, answer.Text)
		}
	}
}

// The 2012 fault, through the command: a reply is lost, and its tasks come back for a resource that was not asked for.
func TestServe(t *testing.T) {
	dir := sharedtest.Sample(t, "recordings/scheduler/named/lost-expired-resource-not-asked")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var log bytes.Buffer
	serving, done := startServe(ctx, t, &log, "--project", filepath.Join(dir, "project"), "--drop-replies", "1", "--older", "resend-ignores-request")
	req, _ := wire.ParseRequest(sharedtest.Read(t, dir, "request.xml"))
	var client schedclient.Client
	if _, err := client.Call(ctx, schedclient.Project{MasterURL: serving.URL}, req); err == nil {
		t.Error("the first reply arrived")
	}
	if answer, err := client.Call(ctx, schedclient.Project{MasterURL: serving.URL}, req); err != nil || len(answer.Reply.Results) != 4 {
		t.Errorf("the second: %v", err)
	}

	var explained bytes.Buffer
	explain := newRoot(new(globals))
	explain.SetArgs([]string{"explain", "--url", serving.URL, "--request", filepath.Join(dir, "request.xml")})
	explain.SetOut(&explained)
	if err := explain.ExecuteContext(ctx); err != nil || !strings.Contains(explained.String(), "opencl_ati") {
		t.Errorf("explain --url: %v\n%s", err, &explained)
	}

	stop()
	if err := <-done; err != nil || strings.Count(log.String(), "4 resent CPU tasks") != 2 || strings.Contains(log.String(), string(req.Authenticator)) {
		t.Errorf("%v\n%s", err, &log)
	}
}
