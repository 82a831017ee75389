package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
)

const alphaURL = "https://127.0.0.1/alpha/"

func checkConfig(t *testing.T, path string) (v ConfigCheck) {
	out, _ := alongside(t, t.TempDir(), "config", "check", "--json", path)
	if err := json.Unmarshal([]byte(out), &v); err != nil {
		t.Fatal(err)
	}
	return v
}

// handEditedValues has the form of "values" in hand-edited/expected.json.
type handEditedValues struct {
	MaxConcurrent        *int     `json:"max_concurrent"`
	ProjectMaxConcurrent *int     `json:"project_max_concurrent"`
	GPUUsage             *float64 `json:"gpu_usage"`
	CPUUsage             *float64 `json:"cpu_usage"`
	UseAllGPUs           *bool    `json:"use_all_gpus"`
	Exclusions           []struct {
		Type, App string
		Device    *int `json:"device_num"`
	} `json:"exclude_gpu"`
}

func valuesOf(v ConfigCheck) (got handEditedValues) {
	all, _ := json.Marshal(v)
	_ = json.Unmarshal(all, &got)
	for _, a := range v.Apps {
		if a.Name == "pulsar" {
			got.MaxConcurrent, got.GPUUsage, got.CPUUsage = a.MaxConcurrent, a.GPUUsage, a.CPUUsage
		}
	}
	if len(got.Exclusions) == 0 {
		got.Exclusions = nil
	}
	return got
}

func TestHandEditedFiles(t *testing.T) {
	sharedtest.Each(t, "hand-edited/*-*", func(t *testing.T, folder string) {
		t.Parallel()
		var cases map[string]struct {
			File, Kind, Right string
			Values            handEditedValues
			Names             []string `json:"message_names"`
		}
		if err := json.Unmarshal([]byte(sharedtest.Read(t, folder, "..", "expected.json")), &cases); err != nil {
			t.Fatal(err)
		}
		want, dir := cases[filepath.Base(folder)], t.TempDir()
		files := stock.FilesOf(dir, alphaURL)
		putFile(t, files.Account, "<account><master_url>"+alphaURL+"</master_url></account>")
		putFile(t, filepath.Join(dir, boinc.StateFile), "<client_state><project><master_url>"+alphaURL+"</master_url></project><app><name>pulsar</name></app><app><name>folding</name></app></client_state>")
		home := map[string]string{"app_config": files.Dir, "cc_config": dir}[want.Kind]
		path := filepath.Join(home, filepath.Base(want.File))
		putFile(t, path, sharedtest.Read(t, folder, "..", want.File))

		v := checkConfig(t, path)
		read := reflect.DeepEqual(valuesOf(v), want.Values)
		told := slices.ContainsFunc(v.Findings, func(f ConfigFinding) bool {
			return slices.ContainsFunc(want.Names, func(name string) bool {
				return strings.Contains(strings.ToLower(strings.TrimPrefix(f.Message, home)), strings.ToLower(name))
			})
		})
		if ok := map[string]bool{"read": read, "message": told, "read_or_message": read || told}; !ok[want.Right] || len(want.Names) == 0 && len(v.Findings) > 0 {
			t.Errorf("want %s; read %v, findings %+v", want.Right, read, v.Findings)
		}
		if !slices.ContainsFunc(v.Findings, func(f ConfigFinding) bool { return f.Repairable }) {
			return
		}
		alongside(t, t.TempDir(), "config", "repair", path)
		if v = checkConfig(t, filepath.Join(home, want.Kind+".xml")); !reflect.DeepEqual(valuesOf(v), want.Values) || len(v.Findings)+len(v.Differences) > 0 {
			t.Errorf("after repair: %+v", v)
		}
	})
}

func TestFieldConfigurationFiles(t *testing.T) {
	root := sharedtest.Full(t, "field-files")
	var expected map[string]struct{ Facts map[string]json.RawMessage }
	if err := json.Unmarshal([]byte(sharedtest.Read(t, root, "expected.json")), &expected); err != nil {
		t.Fatal(err)
	}
	for _, kind := range []string{"app_config", "app_info", "cc_config", "global_prefs"} {
		sharedtest.Glob(t, filepath.Join(root, kind, "*"), func(t *testing.T, path string) {
			v := checkConfig(t, path)
			if v.Discarded != strings.Contains(path, "broken-comment") {
				t.Errorf("discarded: %v", v.Discarded)
			}
			for name, raw := range expected[kind+"/"+filepath.Base(path)].Facts {
				if got, want := fieldFact(v, kind, name, raw); got != want {
					t.Errorf("%s is %s, want %s", name, got, want)
				}
			}
		})
	}
}

// fieldFact returns one of the facts of field-files/expected.json, and ours in the same form.
func fieldFact(v ConfigCheck, kind, name string, raw json.RawMessage) (got, want string) {
	compact := func(x any) string {
		text, _ := json.Marshal(x)
		return strings.ReplaceAll(string(text), `""`, "null")
	}
	setting := func(name string) (value string) {
		for _, s := range v.Settings {
			if s.Name == name {
				value = s.Value
			}
		}
		return value
	}
	var apps []ConfiguredApp
	var names []string
	switch {
	case name == "exclude_gpu":
		return fmt.Sprint(len(v.Exclusions)), string(raw)
	case name == "apps" && json.Unmarshal(raw, &apps) == nil:
		return compact(v.Apps), compact(apps)
	case name == "app_versions":
		var versions []ConfiguredClass
		_ = json.Unmarshal([]byte(strings.NewReplacer("coproc_type", "type", "coproc_count", "ngpus").Replace(string(raw))), &versions)
		for i := range v.AppVersions {
			if kind == "app_info" {
				v.AppVersions[i].CPUs, v.AppVersions[i].Cmdline = nil, nil
			}
		}
		return compact(v.AppVersions), compact(versions)
	case string(raw) != "null" && json.Unmarshal(raw, &names) == nil:
		// Each app, option or flag is either read or reported as unknown.
		return fmt.Sprint(slices.DeleteFunc(names, func(tag string) bool {
			return setting(tag) != "" || slices.ContainsFunc(v.Apps, func(a ConfiguredApp) bool { return a.Name == tag }) ||
				slices.ContainsFunc(v.Findings, func(f ConfigFinding) bool { return *cmp.Or(f.Tag, new("")) == tag })
		})), "[]"
	}
	return cmp.Or(setting(name), "null"), strings.TrimSuffix(string(raw), ".0")
}
