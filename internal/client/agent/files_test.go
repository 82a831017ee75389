//go:build linux || windows

package agent

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/codesign"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/health"
	"github.com/fetchagent/fetchagent/internal/client/statedb"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// edit changes each reply.
func (r *rig) edit(change func(*wire.Reply)) {
	r.rewrite(func(text string) string {
		reply, err := wire.ParseReply(text)
		if err != nil {
			return text
		}
		change(reply)
		return string(reply.Encode())
	})
}

// glob finds files of the project's directory.
func (r *rig) glob(pattern string) []string {
	found, _ := filepath.Glob(filepath.Join(r.Dir, r.projectFile(pattern)))
	return found
}

func (r *rig) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// flip changes a byte of a file, and neither its size nor its time.
func flip(path string, by byte) error {
	info, err := os.Stat(path)
	if err != nil || info.Size() == 0 {
		return err
	}
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	b := []byte{0}
	_, _ = f.ReadAt(b, info.Size()/2)
	if _, err := f.WriteAt([]byte{b[0] ^ by}, info.Size()/2); err != nil {
		return err
	}
	return os.Chtimes(path, info.ModTime(), info.ModTime())
}

// queue has so many tasks downloaded and not started, and no agent running.
func (r *rig) queue(tasks int) {
	r.t.Helper()
	r.write("global_prefs_override.xml", fmt.Sprintf(
		"<global_preferences><run_on_batteries/><work_buf_min_days>5</work_buf_min_days><start_hour>%d</start_hour><end_hour>%[1]d.5</end_hour></global_preferences>", (time.Now().Hour()+3)%24))
	r.must(api.SetMode{Activity: api.Computing, Mode: api.Always})
	r.must(forceOrder)
	r.must(api.SetMode{Activity: api.Computing, Mode: api.Auto})
	stop := r.start()
	r.eventually("the tasks are ready", func() bool { return r.states()["ready"] == tasks })
	stop()
	r.write("global_prefs_override.xml", "<global_preferences><run_on_batteries/></global_preferences>")
}

func (r *rig) expectValid(tasks int) {
	r.t.Helper()
	if all := r.project.Tasks(); r.project.Count(selection.Valid) != tasks || len(all) != tasks {
		for _, t := range all {
			r.t.Errorf("%s: %v, %v, %+v", t.Name, t.State, t.Flaw, t.Report)
		}
		r.t.Fatalf("want %d valid", tasks)
	}
}

// troubled overlooks the devices that these small projects have no work for.
func (r *rig) troubled() bool {
	return slices.ContainsFunc(r.status().Findings, func(f finding.Finding) bool { return f.Severity != finding.Info && f.Code != health.WithoutWork })
}

func TestBadFilesAreFetchedAgain(t *testing.T) {
	t.Parallel()
	const input, program = "*_in", "sieve_*linux*"
	for name, c := range map[string]struct {
		pattern string
		spoil   func(path string) error
	}{
		"a changed input":     {input, func(path string) error { return flip(path, 1) }},
		"an emptied input":    {input, func(path string) error { return os.Truncate(path, 0) }},
		"a deleted input":     {input, os.Remove},
		"an unreadable input": {input, func(path string) error { return os.Chmod(path, 0) }},
		"a folder in its place": {input, func(path string) error {
			return errors.Join(os.Remove(path), os.MkdirAll(filepath.Join(path, "inner"), 0o755))
		}},
		"a changed program": {program, func(path string) error { return flip(path, 1) }},
		"a deleted program": {program, os.Remove},
		"a program's mode":  {program, func(path string) error { return os.Chmod(path, 0o600) }},
		"a sticky file":     {testproject.TableName, os.Remove},
		"the whole folder":  {".", os.RemoveAll},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, jobs(8, 0), scripted("need-table copy"))
			r.queue(8)
			r.ok(c.spoil(r.glob(c.pattern)[0]))
			r.runUntilIdle()
			if r.expectValid(8); r.troubled() {
				t.Errorf("findings: %+v", r.status().Findings)
			}
		})
	}
}

func TestWhatIsDeletedUnderAnAgentIsMadeAgain(t *testing.T) {
	sharedtest.SkipOnWindows(t, "what is open cannot be deleted")
	t.Parallel()
	for _, name := range []string{"projects", "partial", "slots", statedb.FileName} {
		r := newRig(t, jobs(1, 0), scripted("copy"))
		r.write(r.projectFile("app_config.xml"), "<app_config><report_results_immediately/></app_config>")
		stop := r.start()
		r.eventually("a task is done", func() bool { return r.project.Count(selection.Valid) == 1 })
		r.ok(os.RemoveAll(filepath.Join(r.Dir, name)))
		r.ok(r.project.AddJobs(jobs(4, 0).Jobs[0]))
		r.eventually("more are done without "+name, func() bool { r.must(forceOrder); return r.project.Count(selection.Valid) == 5 })
		if stop(); len(r.status().Projects) != 1 {
			t.Errorf("without %s, the project is forgotten", name)
		}
	}
}

func TestAStateThatIsReplacedIsNoticed(t *testing.T) {
	sharedtest.SkipOnWindows(t, "what is open cannot be replaced")
	t.Parallel()
	r := newRig(t, jobs(0, 0), scripted("copy"))
	r.start()
	r.write("other", "another")
	r.ok(os.Rename(filepath.Join(r.Dir, "other"), filepath.Join(r.Dir, statedb.FileName)))
	if r.do(api.Pause{Paused: true}).Error == "" || !r.warns("state-unwritable", "taken its place") {
		t.Errorf("findings: %+v", r.status().Findings)
	}
	r.ok(os.Remove(filepath.Join(r.Dir, statedb.FileName)))
	r.must(api.Pause{})
}

func TestProjectsMayLieBehindALink(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobs(2, 0), scripted("copy"))
	r.ok(os.RemoveAll(filepath.Join(r.Dir, "projects")))
	sharedtest.Symlink(t, t.TempDir(), filepath.Join(r.Dir, "projects"))
	r.runUntilIdle()
	r.expectValid(2)
	r.must(api.Detach{Project: r.url})
}

func TestAnInputThatChangesDuringARunIsNoSuccess(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobs(1, 0), scripted("await-go copy"))
	stop := r.start()
	r.eventually("it runs", func() bool { _, err := os.Stat(filepath.Join(r.Dir, "slots/0/waiting")); return err == nil })
	r.ok(flip(r.glob("*_in")[0], 1))
	r.write(r.projectFile("go"), "")
	r.eventually("it is done", func() bool { return r.states()["finished"] == 1 || r.project.Count(selection.Sent) == 0 })
	stop()
	r.runUntilIdle()
	r.expectValid(1)
}

func TestNoEndIsBelievedIfAnotherTaskFoundASharedFileBad(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(string) error{"changed": func(path string) error { return flip(path, 1) }, "deleted": os.Remove} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, jobs(1, 0), scripted("use-table copy"))
			marked := func(mark string, slots int) {
				r.eventually(mark, func() bool {
					found, _ := filepath.Glob(filepath.Join(r.Dir, "slots", "*", mark))
					return len(found) == slots
				})
			}
			r.write(r.projectFile("app_config.xml"), "<app_config><report_results_immediately/></app_config>")
			r.start()
			marked("waiting", 1)
			r.ok(spoil(r.glob(testproject.TableName)[0]))
			r.write(r.projectFile("read"), "")
			marked("has-read", 1)
			// The next task finds the table bad, and has it mended before the first one ends.
			r.ok(r.project.AddJobs(jobs(1, 0).Jobs[0]))
			r.must(forceOrder)
			marked("has-read", 2)
			r.write(r.projectFile("go"), "")
			r.eventually("both are reported", func() bool { return r.project.Count(selection.Sent) == 0 })
			r.expectValid(2)
		})
	}
}

func TestAnApplicationMayChangeOrDeleteItsInput(t *testing.T) {
	t.Parallel()
	for _, script := range []string{"copy change-input", "copy delete-input"} {
		r := newRig(t, jobs(1, 0), scripted(script))
		r.runUntilIdle()
		r.expectValid(1)
	}
}

// switchable is a test project whose transfers of one kind can be made to fail.
func switchable(o testproject.Options, failing testproject.Step, on *atomic.Bool) testproject.Options {
	on.Store(true)
	o.Fault = func(step testproject.Step) testproject.Fault {
		if step == failing && on.Load() {
			return testproject.Busy
		}
		return testproject.NoFault
	}
	return o
}

func (r *rig) failingTransfer() (found api.Transfer) {
	r.t.Helper()
	r.eventually("a transfer fails", func() bool {
		all := r.status().Transfers
		i := slices.IndexFunc(all, func(f api.Transfer) bool { return f.Failures > 0 && !f.Active })
		if i >= 0 {
			found = all[i]
		}
		return i >= 0
	})
	return found
}

func TestASpoiledOutputIsComputedAgain(t *testing.T) {
	t.Parallel()
	for _, spoil := range []func(string) error{os.Remove, func(path string) error { return flip(path, 1) }} {
		var down atomic.Bool
		r := newRig(t, jobs(1, 0), switchable(scripted("copy"), testproject.Uploading, &down))
		stop := r.start()
		r.failingTransfer()
		r.ok(spoil(r.glob("*_out")[0]))
		down.Store(false)
		r.must(api.TransferOrder{Project: r.url, File: filepath.Base(r.failingTransfer().Name)})
		r.eventually("it is done", func() bool { return r.states()["finished"] == 1 || r.project.Count(selection.Sent) == 0 })
		stop()
		r.runUntilIdle()
		r.expectValid(1)
	}
}

func TestFailingUploadsAreShownRetriedAndAborted(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	r := newRig(t, jobs(1, 0), switchable(scripted("copy"), testproject.Uploading, &down))
	r.start()
	f := r.failingTransfer()
	if !f.Upload || f.Size == 0 || f.Tasks != 1 || f.NextTry < r.status().Now || r.warns("transfers-failing", "") {
		t.Errorf("after one failure: %+v", f)
	}
	r.eventually("it is a finding", func() bool {
		r.must(api.TransferOrder{Project: r.url, File: f.Name})
		return r.warns("transfers-failing", "503")
	})
	r.must(api.TransferOrder{Project: r.url, File: f.Name, Abort: true})
	if s := r.status(); len(s.Transfers) > 0 || r.warns("transfers-failing", "") || r.states()["uploading"] > 0 || r.do(api.TransferOrder{Project: r.url, File: f.Name}).Error == "" {
		t.Errorf("after the abort: %+v", s.Transfers)
	}
}

func TestAnExecutableInputNeedsNoSignature(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobs(1, 0), scripted("need-executable copy"))
	r.edit(func(reply *wire.Reply) {
		for i := range reply.Files {
			reply.Files[i].Executable = reply.Files[i].Executable || strings.HasSuffix(reply.Files[i].Name, "_in")
		}
	})
	r.runUntilIdle()
	r.expectValid(1)
}

func TestAHeldProgramOutlivesTheKeyThatSignedIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobs(1, 0), scripted("copy"))
	signature, first := regexp.MustCompile(`(?s)<file_signature>.*?</file_signature>`), ""
	r.rewrite(func(reply string) string {
		if first == "" {
			first = signature.FindString(reply)
		}
		return signature.ReplaceAllString(reply, first)
	})
	r.runUntilIdle()
	for n, more := range []func(){func() {}, func() { r.ok(os.Remove(r.glob("sieve_*linux*")[0])) }} {
		r.ok(r.project.RotateKey())
		r.ok(r.project.AddJobs(jobs(1, 0).Jobs[0]))
		more()
		r.runUntilIdle()
		r.expectValid(2 + n)
	}
}

// dataServer serves each file's name as its content, and notes the uploads that it gets.
type dataServer struct {
	*httptest.Server
	mu       sync.Mutex
	received []string
}

func newDataServer(t *testing.T) *dataServer {
	s := new(dataServer)
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		if req.Method == http.MethodGet {
			w.Header().Set("Content-Type", "application/octet-stream")
			_, _ = io.WriteString(w, req.URL.Path[1:])
			return
		}
		if _, data, ok := bytes.Cut(body, []byte("<data>\n")); ok {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.received = append(s.received, fmt.Sprintf("%.10s", data))
		}
		_, _ = io.WriteString(w, "<data_server_reply><status>0</status></data_server_reply>")
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *dataServer) uploads() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.received)
}

func (s *dataServer) file(name string) wire.File {
	return wire.File{Name: name, URLs: []string{s.URL + "/" + name}, Size: int64(len(name)), MD5: codesign.Sum([]byte(name))}
}

func TestFilesThatNoTaskNamesAreFetched(t *testing.T) {
	t.Parallel()
	data := newDataServer(t)
	r := newRig(t, jobs(1, 0), scripted("need-extras copy"))
	var later atomic.Bool
	r.edit(func(reply *wire.Reply) {
		lone, evil := data.file("lone"), data.file("app_info.xml")
		lone.Sticky, evil.Sticky = true, true
		if !later.Load() {
			reply.Files = append(reply.Files, lone, evil, data.file("logo_1"), data.file("stray"))
			reply.ProjectFiles = &wire.FileRefs{Refs: []wire.FileRef{{Name: "logo_1", OpenName: "logo"}}}
		}
		reply.ProjectPreferences = "<project_specific><app_file><timestamp>7</timestamp><open_name>mine</open_name><url>" + data.URL + "/mine</url></app_file></project_specific>"
	})
	r.runUntilIdle()
	r.expectValid(1)
	later.Store(true)
	r.must(forceOrder)
	last := r.project.Exchanges()[len(r.project.Exchanges())-1].Request
	if !slices.Contains(last.StickyFiles, wire.StickyFile{Name: "lone", Size: 4, Status: 1}) {
		t.Errorf("listed %v", last.StickyFiles)
	}
	for name, want := range map[string]int{"lone": 1, "mine_7": 1, "logo_1": 0, "stray": 0, "app_info.xml": 0} {
		if len(r.glob(name)) != want {
			t.Errorf("%s: want %d of it", name, want)
		}
	}
}

func TestTasksThatOnlyMoveAFile(t *testing.T) {
	t.Parallel()
	data := newDataServer(t)
	r := newRig(t, jobs(0, 0), scripted("copy"))
	put := data.file("put")
	put.Sticky = true
	get := func(name string) wire.File {
		return wire.File{Name: name, URLs: []string{data.URL + "/file_upload_handler"}, MaxSize: 1000}
	}
	r.write(r.projectFile("log"), "a log")
	for _, c := range []struct {
		file     wire.File
		succeeds bool
	}{{put, true}, {get("put"), true}, {get("log"), true}, {get("absent"), false}} {
		var sent atomic.Bool
		r.edit(func(reply *wire.Reply) {
			if reply.Acks, reply.Aborts = []wire.Named{{Name: "move"}}, nil; sent.Swap(true) {
				return
			}
			refs := []wire.FileRef{{Name: c.file.Name}}
			reply.Files, reply.AppVersions = []wire.File{c.file}, []wire.AppVersion{{VersionID: wire.VersionID{App: "file_xfer"}}}
			reply.Workunits = []wire.Workunit{{Name: "move", App: "file_xfer"}}
			reply.Results = []wire.Result{{Name: "move", Workunit: "move", Deadline: unixSeconds(time.Now()) + 86400}}
			if c.file.MaxSize > 0 {
				reply.Results[0].Outputs = refs
			} else {
				reply.Workunits[0].Inputs = refs
			}
		})
		r.runUntilIdle()
		var reports []wire.Report
		for _, x := range r.project.Exchanges() {
			reports = append(reports, x.Request.Reports...)
		}
		if last := reports[len(reports)-1]; last.Succeeded() != c.succeeds || len(r.glob("put")) != 1 || r.troubled() {
			t.Errorf("%+v was reported as %+v; findings %+v", c.file, last, r.status().Findings)
		}
	}
	if got := data.uploads(); !slices.Equal(got, []string{"put", "a log"}) {
		t.Errorf("uploaded %q", got)
	}
}

// withParts gives each task further outputs, part1 and so on.
func (r *rig) withParts(data *dataServer, parts int) {
	r.edit(func(reply *wire.Reply) {
		for i := range reply.Results {
			for n := range parts {
				name := fmt.Sprint(reply.Results[i].Name, "_part", n+1)
				reply.Results[i].Outputs = append(reply.Results[i].Outputs, wire.FileRef{Name: name, OpenName: fmt.Sprint("part", n+1)})
				reply.Files = append(reply.Files, wire.File{Name: name, URLs: []string{data.URL + "/file_upload_handler"}, MaxSize: 2 << 20})
			}
			reply.Workunits[i].DiskBound = 2.5 * (1 << 20)
		}
	})
}

func TestAnOutputThatIsSentEarlyIsDeletedAndNotSentAgain(t *testing.T) {
	t.Parallel()
	data := newDataServer(t)
	r := newRig(t, jobs(1, 0), scripted("send-parts copy"))
	r.withParts(data, 4)
	r.runUntilIdle()
	r.expectValid(1)
	if got := strings.Fields(strings.Join(data.uploads(), " ")); !slices.Equal(got, []string{"part1", "part2", "part3", "part4"}) || len(r.project.Tasks()[0].Report.Files) != 5 {
		t.Errorf("uploaded %q, and reported %+v", got, r.project.Tasks()[0].Report.Files)
	}
}

func TestAnEarlyUploadWaitsForTheNetwork(t *testing.T) {
	t.Parallel()
	data := newDataServer(t)
	r := newRig(t, jobs(1, 0), scripted("send-parts copy"))
	r.withParts(data, 4)
	r.queue(1)
	r.must(api.SetMode{Activity: api.Network, Mode: api.Never})
	r.start()
	r.eventually("it is offered", func() bool { return len(r.status().Transfers) == 1 })
	if time.Sleep(200 * time.Millisecond); len(data.uploads()) > 0 {
		t.Fatal("it was sent without leave")
	}
	r.must(api.SetMode{Activity: api.Network, Mode: api.Auto})
	r.eventually("it is sent", func() bool { return len(data.uploads()) > 0 })
}

func TestAFailedTasksOutputsAreSentIfTheyCanBe(t *testing.T) {
	t.Parallel()
	for _, refused := range []bool{false, true} {
		var down atomic.Bool
		r := newRig(t, jobs(1, 0), switchable(scripted("copy fail"), testproject.Uploading, &down))
		down.Store(refused)
		r.withParts(newDataServer(t), 1) // which is never written
		r.runUntilIdle()
		task := r.project.Tasks()[0]
		if sent := r.project.Uploaded(task.Name+"_out") != nil; sent == refused || task.Report.ExitStatus != 7 || task.Report.State != wire.ComputeError || r.glob("*_out") != nil {
			t.Errorf("sent: %v; reported %+v", sent, task.Report)
		}
	}
}

func TestADamagedRecordCostsOnlyWhatItDescribes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		marker string // of the record, as a pattern
		valid  int
	}{
		"task":    {`"serial":3,"stage"`, 7},
		"spec":    {`{"serial":3,"task"`, 7},
		"program": {`"state":"present","signed"`, 8},
		"project": {`"schedulers":`, 8},
		"host":    {`{"cpid":`, 8},
		"summary": {`"asked":\[`, 8},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source := jobs(8, 0)
			source.Config.ResendLost = false
			r := newRig(t, source, scripted("copy"))
			r.queue(8)
			path := filepath.Join(r.Dir, statedb.FileName)
			content, err := os.ReadFile(path)
			r.ok(err)
			for _, at := range regexp.MustCompile(c.marker).FindAllIndex(content, -1) {
				clear(content[at[0] : at[0]+16])
			}
			r.ok(os.WriteFile(path, content, 0o600))
			if named := r.warns("state-damaged", ""); named == (name == "spec" || name == "summary") {
				t.Errorf("findings: %+v", r.status().Findings)
			}
			r.runUntilIdle()
			if valid := r.project.Count(selection.Valid); valid != c.valid || r.troubled() {
				t.Errorf("%d valid; findings %+v", valid, r.status().Findings)
			}
		})
	}
}
