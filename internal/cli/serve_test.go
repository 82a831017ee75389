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

// The 2012 fault, through the command: a reply is lost, and its tasks come back for a resource that was not asked for.
func TestServe(t *testing.T) {
	dir := sharedtest.Sample(t, "recordings/scheduler/named/lost-expired-resource-not-asked")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	output, stdout := io.Pipe()
	var log bytes.Buffer
	root := newRoot(new(globals))
	root.SetArgs([]string{"serve", "--json", "--project", filepath.Join(dir, "project"), "--drop-replies", "1", "--older", "resend-ignores-request"})
	root.SetOut(stdout)
	root.SetErr(&log)
	done := make(chan error, 1)
	go func() {
		done <- root.ExecuteContext(ctx)
		stdout.Close()
	}()

	var serving Serving
	if err := json.NewDecoder(output).Decode(&serving); err != nil {
		t.Fatal(err, <-done)
	}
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
