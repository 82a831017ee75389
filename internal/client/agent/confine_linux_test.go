package agent

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/sys/confine"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
)

// ownProgram has the demo's CPU app run by a script of the volunteer's, which does something first.
func (r *rig) ownProgram(first string) {
	r.t.Helper()
	launcher, err := demoapp.Launcher()
	if err != nil {
		r.t.Fatal(err)
	}
	r.write(r.projectFile("own"), strings.Replace(string(launcher), "\n", "\n"+first+"\n", 1))
	r.write(r.projectFile("app_info.xml"), `<app_info><app><name>sieve</name></app><file_info><name>own</name><executable/></file_info>
<app_version><app_name>sieve</app_name><version_num>100</version_num><api_version>7.20.5</api_version>
<file_ref><file_name>own</file_name><main_program/></file_ref></app_version></app_info>`)
}

// The rig itself fails a test whose log or results show the key.
func TestAKeyIsMaskedAndErased(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobs(2, 2), lasting(0))
	r.ownProgram(`cp init_data.xml "$HOME"; cp init_data.xml "$(dirname "$0")"; printf '1\nbad key ` + "'$(sed -n 's/.*<authenticator>\\(.*\\)<.*/\\1/p' init_data.xml)" + ` >boinc_finish_called; exit 1`)
	r.runUntilIdle()
	if history := r.must(api.History{}).String(); !strings.Contains(history, "bad key [redacted]") || len(r.filesWithTheKey()) < 3 {
		t.Fatalf("the key is in %v, and the history is %.99s", r.filesWithTheKey(), history)
	}
	r.must(api.Detach{Project: r.url})
	if left := r.filesWithTheKey(); left != nil {
		t.Errorf("the key is still in %v", left)
	}
}

func TestADenialNamesTheSettingThatEndsIt(t *testing.T) {
	t.Parallel()
	if err := confine.Available(); err != nil {
		t.Skip(err)
	}
	model := filepath.Join(t.TempDir(), "model")
	if err := os.WriteFile(model, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for name, widen := range map[string]func(*rig){
		"a path":       func(r *rig) { r.must(api.Confine{Project: r.url, Confinement: api.Confinement{Read: []string{model}}}) },
		"the project":  func(r *rig) { r.must(api.Confine{Project: r.url, Confinement: api.Confinement{Lifted: true}}) },
		"all projects": func(r *rig) { r.Unconfined = true; r.must(api.Work{Allowed: true}) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, jobs(30, 0), lasting(0))
			r.write("cc_config.xml", "<cc_config><options><ncpus>1</ncpus><fetch_minimal_work>1</fetch_minimal_work></options></cc_config>")
			r.ownProgram("cat " + model + " || exit 1")
			r.runUntilIdle()
			f := r.found("application-denied")
			if r.project.Count(selection.Valid) > 0 || !strings.Contains(f.Message, model) || !strings.Contains(f.Fix, "fetchagent confine "+r.url) {
				t.Fatalf("%d valid, and the finding is %+v", r.project.Count(selection.Valid), f)
			}
			widen(r)
			stop := r.start()
			r.eventually("a valid result", func() bool { return r.states()["finished"]+r.project.Count(selection.Valid) > 0 })
			stop()
			if f := r.found("application-denied"); f.Code != "" {
				t.Errorf("there is still %+v", f)
			}
			if f := r.found("applications-unconfined"); (f.Severity == finding.Info) == (name == "a path") {
				t.Errorf("of a lifted confinement, status says %+v", f)
			}
		})
	}
}
