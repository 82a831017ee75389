//go:build linux || windows

package importer

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/runner"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/client/statedb"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/datadir"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func TestImport(t *testing.T) {
	h := newHost(t, "8.3.0").managed()
	cpid, work := h.contents().Host.CPID, h.work(h.stock)
	states := map[string]api.TaskState{}
	for _, task := range h.do(Import).Tasks {
		states[task.Name] = task.State
	}
	h.same("the states", map[string]api.TaskState{
		"w1_0": "finished", "w2_0": "uploading", "w3_0": "ready", "w4_0": "ready", "w5_0": "ready", "w6_0": "ready", "w7_0": "ready", "w8_0": "ready",
	}, states)
	h.same("the files", work, h.work(h.agent))
	h.same("the password and port", "secret\n31416\n", h.read(h.agent, guirpc.PasswordFile)+h.read(h.agent, guirpc.AddressFile))

	held := h.held()
	p := find(h, held.Projects, func(p *state.Project) bool { return p.URL == trip })
	h.same("the identity", []any{cpid, "attic", int64(1), "Vol & Co", 1}, []any{held.Host.CPID, held.Host.Name, p.HostID, p.Account.UserName, len(p.About.Days)})
	h.same("the manager's settings", &state.Managed{Share: new(0.0), NoWorkFor: []wire.Resource{wire.NVIDIA}}, p.Managed)
	h.same("the manager", &state.Manager{
		URL: "http://127.0.0.1:8000/boss/", Name: "Boss", Login: "vol", SigningKey: "1024\nabcd\n.", Opaque: "<host_id>7</host_id>",
		PreviousCPID: "old", Dynamic: true, KeywordsYes: []int{1}, KeywordsNo: []int{9}, NextContact: 1.9e9,
	}, held.Host.Manager)

	if f := h.file("app_1"); f.State != state.Present || !f.Verified {
		t.Errorf("the program is %+v", f)
	}
	if f := h.file("w2_0_"); f.State != state.Unsent || f.Certificate == "" || f.MaxSize != 5000 || f.MD5 == "" {
		t.Errorf("the output that waits is %+v", f)
	}
	if end := h.task("w1_0").End; !strings.HasPrefix(end.Stderr, "user Vol & Co") || end.Message != "" || end.CPUSeconds == 0 || len(end.Outputs) != 1 {
		t.Errorf("the unreported task ended so: %+v", end)
	}
	if left := h.contents(); len(left.Projects) > 0 || left.Host.CPID == cpid || left.Host.CPID == "" || left.NetworkMode != stock.ByPreferences {
		t.Errorf("the stock client is left with %+v", left)
	}

	// One task had finished, unseen by its client.
	h.withState(func(db *statedb.DB, held *state.State) {
		files, err := store.Open(h.agent)
		h.must(err)
		defer files.Close()
		for name, finished := range map[string]bool{"w6_0": true, "w7_0": false} {
			task := find(h, held.Tasks, func(t *state.Task) bool { return t.Name == name })
			spec, err := db.Spec(task.Serial)
			h.must(err)
			end, err := runner.New(files).Recover(t.Context(), trip, spec.Task)
			h.must(err)
			if !task.Started || (end != nil) != finished || finished && (end.Outcome != runner.Finished || end.ElapsedSeconds != 10.326707) {
				t.Errorf("%s is %+v, and ended so: %+v", name, task, end)
			}
		}
	})
}

// On Windows the client writes its files as text, and so with carriage returns, which signatures do not cover.
func TestLineEndsMakeNoDifference(t *testing.T) {
	read := func(lineEnd string) []any {
		h := newHost(t, "8.3.0").managed()
		for name, content := range h.tree(h.stock) {
			if strings.HasSuffix(name, ".xml") || name == guirpc.PasswordFile {
				h.write(h.stock, name, strings.ReplaceAll(content, "\n", lineEnd))
			}
		}
		return []any{h.contents(), h.do(Import).Tasks, h.held().Host.Manager, h.file("app_1").Verified, h.file("w2_0_").Certificate}
	}
	if diff := cmp.Diff(read("\n"), read("\r\n"), cmpopts.EquateComparable(wire.Secret("")), cmp.Exporter(func(reflect.Type) bool { return true })); diff != "" {
		t.Error(diff)
	}
}

func TestTheRoundTripLosesNothing(t *testing.T) {
	for _, recording := range recordings {
		t.Run(recording, func(t *testing.T) {
			h := newHost(t, recording).managed()
			for _, tag := range []string{"host_info", "project", "app", "file", "app_version", "workunit", "result", "client_state"} {
				h.edit("</"+tag+">", "<novel_"+tag+"><of>2030</of></novel_"+tag+">\n</"+tag+">")
			}
			h.edit("<user_gpu_request>2", "<user_gpu_request>3")
			h.edit("<name>w3_0</name>", "<name>w3_0</name><suspended_via_gui/>")
			h.write(h.stock, account, strings.Replace(h.read(h.stock, account), "</account>", "<gui_urls><gui_url><name>Forum</name><url>http://127.0.0.1/f</url></gui_url></gui_urls></account>", 1))
			h.write(h.stock, folder+"trickle_up_w7_0_1800000000", "<variety>x</variety>\n")
			h.write(h.stock, folder+"app_config.xml", "<app_config/>")
			linked := sharedtest.CanSymlink(t)
			if linked {
				h.must(os.Symlink(filepath.Join(h.stock, folder, "in_7"), filepath.Join(h.stock, "slots/1/absolute")))
			}
			before, work, text := h.contents(), h.work(h.stock), h.read(h.stock, boinc.StateFile)

			h.finds(h.do(Import), "import-suspended", "GPUs")
			if linked {
				h.same("a link into the directory", filepath.Join(h.agent, folder, "in_7"), h.work(h.agent)["slots/1/absolute"])
			}
			h.same("the message", []wire.Trickle{"<result_name>w7_0</result_name>\n<time>1800000000</time>\n<variety>x</variety>\n"},
				find(h, h.held().Projects, func(p *state.Project) bool { return p.URL == trip }).Trickles)
			_, err := Export(t.Context(), Options{AgentDir: h.agent})
			h.must(err)

			after := h.contents()
			h.same("the files", work, h.work(h.stock))
			h.same("the contents", before, after, cmpopts.EquateEmpty(), cmpopts.EquateApprox(1e-12, 0), cmpopts.EquateComparable(wire.Secret("")),
				cmpopts.IgnoreUnexported(datadir.Project{}, datadir.File{}),
				cmpopts.IgnoreFields(datadir.Project{}, "TricklesPending", "MasterPagePending", "Pending"),
				cmpopts.IgnoreFields(datadir.Active{}, "FractionElapsed"), cmpopts.IgnoreFields(datadir.Result{}, "Stderr", "CPUSeconds", "Elapsed"),
				cmpopts.SortSlices(func(a, b datadir.File) bool { return a.Name < b.Name }),
				cmpopts.SortSlices(func(a, b datadir.Workunit) bool { return a.Name < b.Name }),
				cmpopts.SortSlices(func(a, b *datadir.Project) bool { return a.URL < b.URL }),
				// The program gains its sum.
				cmp.Transformer("", func(f wire.File) []any {
					if f.Signature != "" {
						f.MD5 = ""
					}
					return []any{fmt.Sprintf("%+v", f)}
				}))
			for _, name := range []string{"w1_0", "w2_0"} {
				was, is := find(h, before.Project(trip).Results, func(r *datadir.Result) bool { return r.Name == name }), h.result(name)
				h.same("the end of "+name, []any{strings.Fields(was.Stderr), was.CPUSeconds, was.Elapsed}, []any{strings.Fields(is.Stderr), is.CPUSeconds, is.Elapsed})
			}
			novel := regexp.MustCompile(`<novel_\w+>`)
			h.same("the unknown tags", slices.Sorted(slices.Values(novel.FindAllString(text, -1))), slices.Sorted(slices.Values(novel.FindAllString(h.read(h.stock, boinc.StateFile), -1))))
			if held := h.held(); held.Host.CPID == before.Host.CPID || held.Host.Name == before.Host.Name {
				t.Errorf("the agent keeps the identity %+v", held.Host)
			}
			h.same("a second export", DoneBefore, h.do(Export).Outcome)
			h.same("a second import", Done, h.do(Import).Outcome)
		})
	}
}

func TestLookingChangesNothing(t *testing.T) {
	h := newHost(t, "7.20.5")
	for _, move := range []command{Import, Export} {
		before := h.tree(filepath.Dir(h.stock))
		dry, declined := h.options(), h.options()
		dry.DryRun, declined.Confirm = true, func(*Report) (bool, error) { return false, nil }
		for want, o := range map[Outcome]Options{Planned: dry, Declined: declined} {
			r, err := move(t.Context(), o)
			h.must(err)
			h.same("the report", []any{want, 8}, []any{r.Outcome, len(r.Tasks)})
		}
		h.same("the directories", before, h.tree(filepath.Dir(h.stock)))
		h.do(move)
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		words string
		move  command
		setUp func(h *host)
	}{
		{stopStock, Import, func(h *host) { h.lock(clientsLock) }},
		{stopStock, Export, func(h *host) { h.do(Import); h.lock(clientsLock) }},
		{"still at work in slot 1", Import, func(h *host) { h.lock("slots/1/boinc_lockfile") }},
		{stopAgent, Import, func(h *host) {
			db, err := statedb.Open(h.agent)
			h.must(err)
			h.Cleanup(func() { db.Close() })
		}},
		{"cannot be both", Import, func(h *host) { h.agent = h.stock }},
		{"not a BOINC data directory", Import, func(h *host) { h.must(os.Remove(filepath.Join(h.stock, boinc.StateFile))) }},
		{"cut off", Import, func(h *host) { h.edit("</client_state>", "") }},
		{`<hostid> is "one"`, Import, func(h *host) { h.edit("<hostid>1<", "<hostid>one<") }},
		{account + " is missing", Import, func(h *host) { h.must(os.Remove(filepath.Join(h.stock, account))) }},
		{"imported already", Import, func(h *host) { h.do(Import); h.agent += "2" }},
		{"as two computers", Import, func(h *host) { h.attach("https://127.0.0.1:8000/trip/") }},
		{"nothing to hand back", Export, func(*host) {}},
		{"of its own", Export, func(h *host) { h.attach("http://127.0.0.1:8000/own/") }},
	} {
		t.Run(c.words, func(t *testing.T) {
			h := newHost(t, "7.20.5")
			c.setUp(h)
			h.refuses(c.move, c.words)
		})
	}
}

// attach gives the agent a project of its own, with a started task that has no description.
func (h *host) attach(url string) {
	h.withState(func(db *statedb.DB, _ *state.State) {
		own := state.Changes{Projects: []*state.Project{{URL: url, HostID: 5}}, Tasks: []*state.Task{{TaskID: state.TaskID{Project: url, Name: "own"}, Serial: 1, Stage: state.Ready}}}
		own.PutKey(url, "own_key")
		h.must(db.Commit(&own))
	})
	deed, content := store.Owner{Project: url, Task: "own"}.Deed()
	h.write(h.agent, "slots/0/"+deed, string(content))
}

func TestAClientThatRunsDuringTheQuestionStopsTheImport(t *testing.T) {
	h := newHost(t, "7.20.5")
	o := h.options()
	o.Confirm = func(*Report) (bool, error) {
		h.edit("<rpc_seqno>3<", "<rpc_seqno>40<")
		return true, nil
	}
	if _, err := Import(t.Context(), o); err == nil || h.stocks() == nil || h.agents() != nil {
		t.Errorf("got %v", err)
	}
}

func TestTheAgentsOwnProjectsAndFilesStay(t *testing.T) {
	h := newHost(t, "8.3.0")
	h.attach("http://127.0.0.1:8000/own/")
	h.write(h.agent, appconfig.ClientConfigFile, "<cc_config/>")
	h.write(h.agent, folder+"app_config.xml", "left by a detach")
	h.finds(h.do(Import), "import-set-aside", appconfig.ClientConfigFile)
	h.same("what was set aside", "<cc_config/>left by a detach",
		h.read(h.agent, "cc_config.xml.before-import")+h.read(h.agent, strings.TrimSuffix(folder, "/")+".before-import/app_config.xml"))
	slots, err := store.SlotNumbers(h.agent)
	h.must(err)
	h.same("the numbers", []int{9, 3}, []int{len(h.held().Tasks), len(slots)})

	h.finds(h.do(Export), "export-incomplete", "task own")
	own := h.contents().Project("http://127.0.0.1:8000/own/")
	h.same("its project", []any{int64(5), "own_key", true}, []any{own.HostID, string(own.Key), own.Results[0].ReadyToReport})
}

func TestWorkThatCannotBeRunIsNamedAndHandedBack(t *testing.T) {
	h := newHost(t, "8.3.0")
	h.edit("<platform>x86_64-pc-linux-gnu</platform>", "<platform>x86_64-pc-linux-gnu</platform><plan_class>vbox64</plan_class>")
	h.edit("<name>w3_0</name>", "<name>w3_0</name><suspended_via_gui/>")
	o := h.options()
	o.Confirm = func(r *Report) (bool, error) {
		h.finds(r, "import-unsupported-work", "6 tasks")
		h.finds(r, "import-unsupported-work", "VirtualBox")
		return h.stocks() != nil, nil
	}
	_, err := Import(t.Context(), o)
	h.must(err)
	h.same("which are paused", []bool{true, false}, []bool{h.task("w7_0").Paused, h.task("w2_0").Paused})
	h.do(Export)
	h.same("which are suspended", []bool{false, true, true}, []bool{h.result("w7_0").Suspended, h.result("w3_0").Suspended, h.result("w7_0").Active != nil})
}

func TestADirectoryThatACrashOrAnEditHasMarked(t *testing.T) {
	for name, c := range map[string]struct{ spoil, check func(h *host) }{
		"a request after the last state": {
			func(h *host) {
				h.write(h.stock, "sched_request_127.0.0.1_8000_trip.xml", "<scheduler_request>\n<hostid>1</hostid>\n<rpc_seqno>70</rpc_seqno>\n<cut")
			},
			func(h *host) { h.same("the next number", int64(71), h.held().Projects[0].Seqno) },
		},
		"a checkpoint after the last state": {
			func(h *host) { h.edit("<checkpoint_elapsed_time>3.080595", "<checkpoint_elapsed_time>1") },
			func(h *host) { h.same("the time", 3.080595, h.task("w7_0").Elapsed) },
		},
		"a slot that another task has taken": {
			func(h *host) {
				h.write(h.stock, "slots/1/init_data.xml", "<app_init_data><result_name>w4_0</result_name></app_init_data>")
			},
			func(h *host) { h.same("started", false, h.task("w7_0").Started) },
		},
		"only the older state": {
			func(h *host) {
				h.write(h.stock, datadir.PreviousStateFile, h.read(h.stock, boinc.StateFile))
				h.write(h.stock, boinc.StateFile, "")
			},
			func(h *host) { h.same("the tasks", 8, len(h.held().Tasks)) },
		},
		"a changed program": {
			func(h *host) { h.write(h.stock, folder+"app_1", strings.ToUpper(h.read(h.stock, folder+"app_1"))) },
			func(h *host) {
				h.same("its use", []any{false, state.Wanted, state.Received}, []any{h.file("app_1").Verified, h.file("app_1").State, h.task("w3_0").Stage})
			},
		},
		"half a download": {
			func(h *host) {
				text := regexp.MustCompile(`(?s)(<name>in_3</name>.*?<status>)1`).ReplaceAllString(h.read(h.stock, boinc.StateFile), "${1}0")
				h.write(h.stock, boinc.StateFile, text)
				h.write(h.stock, folder+"in_3", `{"sec`)
			},
			func(h *host) {
				h.same("the stages", []state.Stage{state.Received, state.Ready}, []state.Stage{h.task("w3_0").Stage, h.task("w4_0").Stage})
				h.do(Export)
				h.same("handed back", []any{`{"sec`, stock.Downloading}, []any{h.read(h.stock, folder+"in_3"), h.result("w3_0").State})
			},
		},
		"a lost workunit": {
			func(h *host) { h.edit("<wu_name>w3<", "<wu_name>gone<") },
			func(h *host) {
				h.same("its state", api.TaskFailed, taskState(h.task("w3_0")))
				h.do(Export)
				h.same("handed back", []any{stock.ComputeError, true}, []any{h.result("w3_0").State, h.result("w3_0").ReadyToReport})
			},
		},
		"an acknowledged task": {
			func(h *host) { h.edit("<ready_to_report/>", "<ready_to_report/><got_server_ack/>") },
			func(h *host) { h.same("the tasks", 7, len(h.held().Tasks)) },
		},
		"a copy of the account file": {
			func(h *host) { h.write(h.stock, "account_backup.xml", h.read(h.stock, account)) },
			func(h *host) { h.leftNothing("stock") },
		},
		"the volunteer's own application": {
			func(h *host) {
				h.write(h.stock, folder+"mine", "#!/bin/sh\n")
				h.write(h.stock, folder+"app_info.xml", `<app_info><app><name>app</name></app><file_info><name>mine</name><executable/></file_info>
<app_version><app_name>app</app_name><version_num>100</version_num><file_ref><file_name>mine</file_name><main_program/></file_ref></app_version></app_info>`)
			},
			func(h *host) {
				h.same("the task", []any{true, state.Ready, false}, []any{h.task("w3_0").Anonymous, h.task("w3_0").Stage, h.task("w3_0").Paused})
				h.do(Export)
				h.same("handed back", []any{"x86_64-pc-linux-gnu", stock.Downloaded}, []any{h.result("w3_0").Platform, h.result("w3_0").State})
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, "8.3.0")
			c.spoil(h)
			h.do(Import)
			c.check(h)
		})
	}
}

func TestExportHandsBackWhatHasChanged(t *testing.T) {
	h := newHost(t, "8.3.0")
	h.edit("</client_state>", "<proxy_info>\n<use_http_proxy/>\n<http_server_name>127.0.0.1</http_server_name>\n</proxy_info>\n</client_state>")
	config := h.read(h.stock, appconfig.ClientConfigFile)
	h.do(Import)
	if got := h.read(h.agent, appconfig.ClientConfigFile); !regexp.MustCompile(`(?s)<ncpus>.*<use_http_proxy/>.*</options>`).MatchString(got) {
		t.Errorf("the Manager's proxy is not in\n%s", got)
	}
	h.must(os.Remove(filepath.Join(h.agent, appconfig.PreferencesOverrideFile)))
	h.write(h.agent, guirpc.PasswordFile, "another\n")
	h.withState(func(db *statedb.DB, held *state.State) {
		p, failed := &held.Projects[0], find(h, held.Tasks, func(t *state.Task) bool { return t.Name == "w3_0" })
		p.Seqno, p.Route.Address, p.NoWorkFor = 90, "https://127.0.0.1:8000/trip/", []wire.Resource{wire.CPU}
		p.Account.GlobalPreferences, p.Account.ProjectPreferences = "<mod_time>1800000000</mod_time>", "<no_cuda>1</no_cuda>"
		failed.Stage, failed.End = state.Done, &state.End{State: wire.DownloadFailed, ExitStatus: boinc.ExitDownloadFailed, Message: "no ]]> file"}
		h.must(db.Commit(&state.Changes{Projects: []*state.Project{p}, Tasks: []*state.Task{failed}}))
	})
	h.finds(h.do(Export), "export-setting-dropped", "CPU")

	d, err := stock.Read(h.stock)
	h.must(err)
	h.same("the project", []any{"https://127.0.0.1:8000/trip/", int64(90), []wire.Resource{wire.NVIDIA}}, []any{d.Projects[0].URL, h.contents().Projects[0].Seqno, d.Projects[0].Forbidden})
	h.same("the preferences", []any{1.8e9, trip}, []any{d.Preferences.Stock.ModTime, d.Preferences.Stock.SourceProject})
	files := h.tree(h.stock)
	h.same("the settings", []string{config, "", "another\n"}, []string{files[appconfig.ClientConfigFile], files[appconfig.PreferencesOverrideFile], files[guirpc.PasswordFile]})
	message, _ := h.result("w3_0").Said()
	h.same("the failure", []any{stock.ComputeError, "no ]] > file"}, []any{h.result("w3_0").State, message})
}

func TestADynamicManagersPreferencesGoOnWinning(t *testing.T) {
	h := newHost(t, "8.3.0").managed()
	const markup = "<source_project>http://127.0.0.1:8000/boss/</source_project><mod_time>5</mod_time>"
	h.write(h.stock, appconfig.PreferencesFile, "<global_preferences>"+markup+"</global_preferences>")
	h.do(Import)
	h.withState(func(db *statedb.DB, held *state.State) {
		h.same("the manager's", markup, held.Host.Manager.GlobalPreferences)
		p := find(h, held.Projects, func(p *state.Project) bool { return p.URL == trip })
		p.Account.GlobalPreferences, p.Managed.OwnKey = "<mod_time>9</mod_time>", true
		h.must(db.Commit(&state.Changes{Projects: []*state.Project{p}}))
	})
	h.finds(h.do(Export), "export-setting-dropped", "your own key")
	h.same("handed back", true, strings.Contains(h.read(h.stock, appconfig.PreferencesFile), markup))
}
