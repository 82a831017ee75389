package stock

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
)

func TestPublishedStates(t *testing.T) {
	var expected map[string]json.RawMessage
	if err := json.Unmarshal([]byte(sharedtest.Read(t, sharedtest.Full(t, "field-files/expected.json"))), &expected); err != nil {
		t.Fatal(err)
	}
	sharedtest.Glob(t, sharedtest.Full(t, "field-files/client_state/*"), func(t *testing.T, path string) {
		var want struct {
			Facts struct {
				Version  string `json:"client_version"`
				CPUs     int    `json:"ncpus"`
				Projects []string
				Results  int
			}
		}
		if err := json.Unmarshal(expected["client_state/"+filepath.Base(path)], &want); err != nil {
			t.Fatal(err)
		}
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, boinc.StateFile), []byte(sharedtest.Read(t, path)), 0o644); err != nil {
			t.Fatal(err)
		}
		d, err := Read(dir)
		if err != nil {
			t.Fatal(err)
		}
		urls, tasks := []string{}, 0
		for _, p := range d.Projects {
			urls, tasks = append(urls, p.URL), tasks+len(p.Tasks)
			for i := range p.Tasks {
				if task := &p.Tasks[i]; task.Version == nil || !task.Computed() && p.Remaining(task) <= 0 {
					t.Errorf("%+v", task)
				}
			}
		}
		if f := want.Facts; d.Version() != f.Version || d.Host.CPUs != f.CPUs || tasks != f.Results || !slices.Equal(urls, f.Projects) {
			t.Errorf("client %s, %d CPUs, %d tasks of %v; want %+v", d.Version(), d.Host.CPUs, tasks, urls, f)
		}
		host, err := d.Cards()
		if block := d.Coprocs.NVIDIA; err != nil || block != nil && len(host.Usable("nvidia")) != block.Count {
			t.Errorf("%d cards, %v", len(host.Devices), err)
		}
	})
}

func TestRemaining(t *testing.T) {
	for progress, want := range map[string]float64{
		"": 3600,
		"<checkpoint_fraction_done>0.5</checkpoint_fraction_done><checkpoint_elapsed_time>900</checkpoint_elapsed_time>" +
			"<checkpoint_fraction_done_elapsed_time>900</checkpoint_fraction_done_elapsed_time>": 1800,
		"<fraction_done>0.5</fraction_done><checkpoint_cpu_time>900</checkpoint_cpu_time>": 1800, // 6.10
		"<fraction_done>0.5</fraction_done><elapsed_time>5000</elapsed_time>":              5000, // past its estimate
	} {
		active := "<active_task_set><active_task><project_master_url>" + url + "</project_master_url><result_name>r</result_name>" + progress + "</active_task></active_task_set>"
		s, err := ParseState(strings.Replace(state(""), "</client_state>", active+"</client_state>", 1))
		if err != nil {
			t.Fatal(err)
		}
		if p := s.Projects[0]; p.Tasks[0].Active == nil || p.Remaining(&p.Tasks[0]) != want {
			t.Errorf("%g s left, want %g, after %s", p.Remaining(&p.Tasks[0]), want, progress)
		}
	}
}

func TestAnAbsurdStateIsRefused(t *testing.T) {
	for _, name := range []string{"project", "app", "app_version", "result", "workunit"} {
		_, err := ParseState("<client_state><project/>" + strings.Repeat("<"+name+"/>", 1_000_000) + "</client_state>")
		if err == nil || !strings.Contains(err.Error(), "<"+name+"> elements") {
			t.Errorf("a million of <%s>: %v", name, err)
		}
	}
}
