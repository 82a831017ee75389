package testproject_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/boinc/codesign"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/internal/client/transfer"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
	"github.com/fetchagent/fetchagent/schedclient"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// client is a small host that talks to a project with the product's own packages.
type client struct {
	t       *testing.T
	project *testproject.Project
	request wire.Request
	files   *store.Project
}

func newClient(t *testing.T, source *selection.Project, o testproject.Options) *client {
	p := testproject.StartFor(t, source, o)
	files := must(store.Open(t.TempDir()))
	t.Cleanup(func() { files.Close() })
	return &client{t: t, project: p, files: must(files.Project(p.URL)), request: wire.Request{
		Authenticator: "key", ClientMajor: 8, Platform: "x86_64-pc-linux-gnu", Held: &wire.HeldTasks{},
		Host:      wire.HostInfo{CPID: "one", CPUs: 4, CPUVendor: "x", OSName: "Linux", FLOPS: 5e9, Memory: 8 << 30, DiskFree: 50 << 30},
		TimeStats: wire.TimeStats{OnFraction: 1, ActiveFraction: 1},
	}}
}

func (c *client) call(seconds float64, reports ...wire.Report) (*wire.Reply, error) {
	c.request.Seqno++
	c.request.CPUSeconds, c.request.Reports = seconds, reports
	answer, err := new(schedclient.Client).Call(c.t.Context(), schedclient.Project{MasterURL: c.project.URL}, &c.request)
	if err != nil {
		return nil, err
	}
	c.request.HostID = max(c.request.HostID, answer.Reply.HostID)
	c.request.CodeSignKey, err = codesign.Pin(c.request.CodeSignKey, answer.Reply.CodeSignKey, answer.Reply.CodeSignKeySignature)
	return answer.Reply, err
}

// fetch asks for one task, and holds it.
func (c *client) fetch() wire.Task {
	c.t.Helper()
	tasks := must(c.call(1)).Tasks(&c.request)
	if len(tasks) != 1 || tasks[0].Damage != nil {
		c.t.Fatalf("got %+v", tasks)
	}
	c.request.Held.Tasks = append(c.request.Held.Tasks, wire.HeldTask{Name: tasks[0].Result.Name})
	return tasks[0]
}

func (c *client) download(task wire.Task) error {
	for _, f := range task.Files {
		if len(f.Sources()) > 0 {
			if err := (&transfer.Client{HTTP: http.DefaultClient}).Download(c.t.Context(), c.files, &f, transfer.Trust{Key: c.request.CodeSignKey}, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *client) rightOutput(task wire.Task) []byte {
	return must(demoapp.Output(must(c.files.ReadFile(task.Workunit.Inputs[0].Name))))
}

func output(task wire.Task) wire.File { return task.Files[len(task.Files)-1] }

func (c *client) upload(f wire.File, content []byte) error {
	if err := c.files.WriteFile(f.Name, content, 0o600); err != nil {
		return err
	}
	return (&transfer.Client{HTTP: http.DefaultClient}).Upload(c.t.Context(), c.files, f, false, nil)
}

func success(task wire.Task) wire.Report {
	return wire.Report{Name: task.Result.Name, State: wire.Uploaded, ElapsedSeconds: 1}
}

func bigOutput(selection.Task) demoapp.Job { return demoapp.Job{OutputBytes: 100_000} }

func TestResultsAreChecked(t *testing.T) {
	for flaw, spoil := range map[string]func(c *client, f wire.File, right []byte, cut *bool){
		"":                  func(c *client, f wire.File, right []byte, _ *bool) { _ = c.upload(f, right) },
		"before its output": func(*client, wire.File, []byte, *bool) {},
		"not the one":       func(c *client, f wire.File, right []byte, _ *bool) { _ = c.upload(f, right[1:]) },
		"only 50017 of":     func(c *client, f wire.File, right []byte, cut *bool) { *cut = true; _ = c.upload(f, right) },
	} {
		t.Run(flaw, func(t *testing.T) {
			cut, uploads := false, 0
			c := newClient(t, testproject.Demo(), testproject.Options{Job: bigOutput, Fault: func(step testproject.Step) testproject.Fault {
				// The first request of an upload asks for the size.
				if step == testproject.Uploading {
					if uploads++; cut && uploads == 2 {
						return testproject.Cut
					}
				}
				return testproject.NoFault
			}})
			task := c.fetch()
			if err := c.download(task); err != nil {
				t.Fatal(err)
			}
			spoil(c, output(task), c.rightOutput(task), &cut)
			must(c.call(0, success(task)))
			got := c.project.Tasks()[0]
			if valid := flaw == ""; valid != (got.State == selection.Valid) || !strings.Contains(fmt.Sprint(got.Flaw), flaw) {
				t.Errorf("the task is %s: %v", got.State, got.Flaw)
			}
		})
	}
}

func TestTheCycleSurvivesRandomFaults(t *testing.T) {
	random, struck := testproject.RandomFaults(3, 0.4), map[string]bool{}
	source := testproject.Demo()
	source.Jobs = source.Jobs[:1]
	c := newClient(t, source, testproject.Options{Job: bigOutput, Fault: func(step testproject.Step) testproject.Fault {
		fault := random(step)
		struck[string(step)+" "+string(fault)] = true
		return fault
	}})
	retry := func(try func() error) {
		for tries := 0; try() != nil; tries++ {
			if tries == 50 {
				t.Fatal(try())
			}
		}
	}
	for c.project.Unsent() > 0 || c.project.Count(selection.Sent) > 0 {
		var reply *wire.Reply
		retry(func() (err error) { reply, err = c.call(1); return err })
		task := reply.Tasks(&c.request)[0]
		retry(func() error { return c.download(task) })
		retry(func() error { return c.upload(output(task), c.rightOutput(task)) })
		retry(func() error { _, err := c.call(0, success(task)); return err })
	}
	if valid := c.project.Count(selection.Valid); valid != source.Jobs[0].Count || len(struck) != 12 {
		t.Errorf("%d valid of %+v, after %v", valid, c.project.Tasks(), struck)
	}
}

func TestADroppedReplyIsResent(t *testing.T) {
	c := newClient(t, testproject.Demo(), testproject.Options{})
	c.project.DropReplies(1)
	must(c.call(0))
	if _, err := c.call(1); err == nil {
		t.Fatal("the reply arrived")
	}
	lost := c.project.Exchanges()[1]
	if task := c.fetch(); !lost.Dropped || !task.Resent || task.Result.Name != lost.Reply.Results[0].Name {
		t.Errorf("got %+v", task.Result)
	}
}

func TestAbortsTricklesAndDeletions(t *testing.T) {
	c := newClient(t, testproject.Demo(), testproject.Options{})
	name := c.fetch().Result.Name
	if !c.project.Abort(name) || !c.project.TrickleDown(name, "<step>2</step>") || c.project.Abort("other") {
		t.Fatal("tasks are not found by name")
	}
	c.project.DeleteFile(testproject.TableName)
	c.request.Trickles = []wire.Trickle{"<step>1</step>"}
	c.request.StickyFiles = []wire.StickyFile{{Name: testproject.TableName}}
	reply := must(c.call(0))
	got := fmt.Sprint(reply.Aborts, reply.TricklesAcked, reply.DeleteFiles, c.project.Trickles(), len(reply.Trickles))
	if want := "[{" + name + "}] true [table.txt] [<step>1</step>] 1"; got != want || !strings.Contains(string(reply.Trickles[0]), name) {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestANewKeyIsEndorsed(t *testing.T) {
	c := newClient(t, testproject.Demo(), testproject.Options{})
	c.fetch()
	old := c.request.CodeSignKey
	if err := errors.Join(c.project.RotateKey(), c.download(c.fetch())); err != nil || c.request.CodeSignKey == old {
		t.Errorf("the key did not change (%v)", err)
	}
}

func TestUploadsNeedTheirCertificate(t *testing.T) {
	c := newClient(t, testproject.Demo(), testproject.Options{})
	f := output(c.fetch())
	f.MaxSize++
	refusal, _ := errors.AsType[*transfer.Error](c.upload(f, []byte("x")))
	if refusal == nil || !refusal.Permanent || c.project.Uploaded(f.Name) != nil {
		t.Errorf("got %v", refusal)
	}
}

func TestProgramsFromTheFolder(t *testing.T) {
	source := testproject.Demo()
	folder := fstest.MapFS{"apps/sieve/input": {Data: []byte("2 3")}, "apps/sieve/output": {Data: []byte("5")}}
	if _, err := testproject.ReadApps(folder, source); err == nil {
		t.Error("an app needs no program")
	}
	folder["apps/sieve/program"] = &fstest.MapFile{Data: []byte("#!/bin/sh\n")}
	c := newClient(t, source, testproject.Options{Apps: must(testproject.ReadApps(folder, source))})
	task := c.fetch()
	if err := errors.Join(c.download(task), c.upload(output(task), []byte("5"))); err != nil {
		t.Fatal(err)
	}
	must(c.call(0, success(task)))
	got := string(must(c.files.ReadFile(task.Version.Files[0].Name))) + string(must(c.files.ReadFile(task.Workunit.Inputs[0].Name)))
	if got != "#!/bin/sh\n2 3" || c.project.Count(selection.Valid) != 1 {
		t.Errorf("got %q and %+v", got, c.project.Tasks())
	}
}

func TestAccountLookup(t *testing.T) {
	p := testproject.StartFor(t, testproject.Demo(), testproject.Options{Email: "A@example.org", Password: "secret"})
	var c schedclient.Client
	config := must(c.Config(t.Context(), p.URL))
	if config.Name != "Demo Project" || config.MasterURL != p.URL || len(config.Platforms) != 24 {
		t.Errorf("got %+v", config)
	}
	for login, want := range map[[2]string]error{
		{"a@example.org", "secret"}: nil,
		{"a@example.org", "guess"}:  schedclient.ErrWrongPassword,
		{"b@example.org", "secret"}: schedclient.ErrNoAccount,
	} {
		if key, err := c.LookupAccount(t.Context(), p.URL, config, login[0], login[1]); !errors.Is(err, want) || (key == testproject.AnyKey) != (want == nil) {
			t.Errorf("%v: %v", login, err)
		}
	}
}

func TestOnlyLoopback(t *testing.T) {
	w := httptest.NewRecorder()
	must(testproject.New(testproject.Demo(), testproject.Options{})).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "http://example.org/", nil))
	if w.Code != http.StatusForbidden {
		t.Errorf("a request under another name got status %d", w.Code)
	}
}

// A recording's request, sent byte for byte, gets the real server's answer.
func TestRecordingsOverHTTP(t *testing.T) {
	sharedtest.Each(t, "recordings/scheduler/named/*", func(t *testing.T, dir string) {
		p := must(testproject.New(must(selection.LoadDir(filepath.Join(dir, "project"))), testproject.Options{}))
		text, w := sharedtest.Read(t, dir, "request.xml"), httptest.NewRecorder()
		p.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "http://127.0.0.1/cgi-bin/cgi", bytes.NewBufferString(text)))
		req, _ := wire.ParseRequest(text)
		got, want := must(wire.ParseReply(string(must(io.ReadAll(w.Body))))), must(wire.ParseReply(sharedtest.Read(t, dir, "reply.xml")))
		if diff := cmp.Diff(selection.OutcomeOf(req, want), selection.OutcomeOf(req, got)); diff != "" {
			t.Error(diff)
		}
	})
}
