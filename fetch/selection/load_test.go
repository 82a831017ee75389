package selection_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
)

const (
	catalog = "catalog.json"
	config  = "config.xml"
	limits  = "config_aux.xml"
	classes = "plan_class_spec.xml"
)

// loadWith loads a good project in which one file is replaced.
func loadWith(name, content string) (*selection.Project, error) {
	folder := fstest.MapFS{
		catalog: {Data: []byte(`{"apps": [{"name": "a"}]}`)},
		config:  {Data: []byte("<boinc><config><daily_result_quota>5</daily_result_quota></config></boinc>")},
	}
	folder[name] = &fstest.MapFile{Data: []byte(content)}
	return selection.Load(folder)
}

func inCatalog(members string) string { return "{\"apps\": [{\"name\": \"a\"}],\n" + members + "}" }

func inClass(tags string) string {
	return "<plan_classes>\n<plan_class>\n<name>c</name>\n" + tags + "\n</plan_class>\n</plan_classes>"
}

func TestBadFilesGetFileLineAndCause(t *testing.T) {
	for _, c := range [][3]string{
		{catalog, "", ":1: not JSON"},
		{catalog, "[]", ":1: the catalog must be an object, not array"},
		{catalog, "{}", `:1: the catalog has no "apps"`},
		{catalog, inCatalog("\"jobs\": [\n{\"app\": \"a\"},\n]"), ":4: not JSON"},
		{catalog, inCatalog(`"jobs": {}`), `:2: "jobs" must be a list`},
		{catalog, inCatalog(`"apps": []`), `:2: "apps" is given twice`},
		{catalog, inCatalog("\"jobs\": [{\"app\": \"a\",\n\"count\": \"many\"}]"), `:3: "count" must be a whole number, not string`},
		{catalog, inCatalog("\"jobs\": [{\"app\": \"a\"},\n{\"count\": 1,\n\"app\": \"b\"}]"), `:4: app "b" is not among the "apps"`},
		{catalog, inCatalog("\"jobs\": [{\"app\": \"a\",\n\"fpops_est\": -1}]"), ":3: fpops_est is -1"},
		{catalog, inCatalog(`"app_versions": [{"app": "a"}]`), `:2: an app version needs a "platform"`},
		{catalog, inCatalog(`"in_progress": [{"app": "a", "names": ["t"]}]`), `:2: no version of "a"`},
		{catalog, inCatalog(`"user": {"prefs": {"apps": ["b"]}}`), `:2: app "b" is not among`},
		{
			catalog, inCatalog(`"app_versions": [{"app": "a", "platform": "p"}, {"app": "a", "platform": "q"}],` + "\n" + `"host_app_versions": [{"app": "a"}]`),
			":3: several versions",
		},
		{catalog, inCatalog(`"jobs": [` + strings.Repeat(`{"app": "a"},`, 10_000) + "{}]"), `:2: "jobs" has more than 10000 entries`},
		{catalog, strings.Repeat("[", 100_000), ":1: not JSON"},
		{catalog, strings.Repeat(" ", 17<<20), ": larger than the limit of 16 MB"},
		{config, "<config/>", ":1: root element not found: <boinc>"},
		{config, "<boinc>\n<config>\n<max_ncpus>all</max_ncpus></config></boinc>", `:3: <max_ncpus> is "all", not a number`},
		{config, "<boinc>\n<config>\n<max_ncpus>-1</max_ncpus></config></boinc>", ":3: max_ncpus is -1, and cannot be below 0"},
		{config, "<boinc><config><older_server>\n<dispatch>x</dispatch></older_server></config></boinc>", `:2: the dispatch rule "x"`},
		{limits, "<config><max_jobs_in_progress><app>\n<cpu_limit><jobs>x</jobs></cpu_limit></app></max_jobs_in_progress></config>", `:2: <jobs> is "x"`},
		{classes, "<plan_classes>\n<plan_class>\n", ":2: the file ends before </plan_classes>"},
		{classes, "<plan_classes>\n<plan_class><name>c</name>\n</plan_classes>", ":2: <plan_class> is not closed"},
		{classes, "<plan_classes>\n<plan_class></plan_class></plan_classes>", ":2: a plan class has no <name>"},
		{classes, inClass("<cuda>true</cuda>"), `:4: <cuda> is "true", not 0 or 1`},
		{classes, inClass("<min_cuda_version>11.2</min_cuda_version>"), `:4: <min_cuda_version> is "11.2", not a whole number`},
		{classes, inClass("<os_regex>(</os_regex>"), ":4: <os_regex>: error parsing regexp"},
	} {
		_, err := loadWith(c[0], c[1])
		if _, ok := errors.AsType[selection.FileError](err); !ok || !strings.HasPrefix(err.Error(), c[0]+c[2]) {
			t.Errorf("got %v, want %s", err, c[0]+c[2])
		}
	}
}

func TestWarnings(t *testing.T) {
	for _, c := range [][3]string{
		{catalog, inCatalog("\"jobs\": [{\"app\": \"a\",\n\"cuont\": 2}]"), `:3: not known to the model, and ignored: "cuont"`},
		{config, "<boinc>\n<config></config></boinc>", ":2: without a <daily_result_quota>"},
		{limits, "<config><max_jobs_in_progress><app>\n<app_name>b</app_name></app></max_jobs_in_progress></config>", `:2: the catalog has no app "b"`},
		{limits, "<config><max_jobs_in_progress>\n<total_limit/></max_jobs_in_progress></config>", ":2: not known to the model, and ignored: <total_limit>"},
		{classes, inClass("<min_gpu_ram>1</min_gpu_ram>"), ":4: not known to the model, and ignored: <min_gpu_ram>"},
		{classes, inClass("<min_ncpus>2<min_ncpus>"), ":4: <min_ncpus> is not closed by </min_ncpus>, so the server drops its value"},
	} {
		p, err := loadWith(c[0], c[1])
		if err != nil || len(p.Warnings) != 1 || !strings.HasPrefix(p.Warnings[0].Error(), c[0]+c[2]) || len(p.Classes) > 0 && p.Classes[0].MinCPUs != 0 {
			t.Errorf("got %v and %+v, want %s", err, p, c[0]+c[2])
		}
	}
}

func TestFilesAsWindowsSavesThem(t *testing.T) {
	p, err := loadWith(catalog, "\uFEFF{\"apps\": [{\"name\": \"a\"}],\r\n\"jobs\": [{\"app\": \"a\"}]}\r\n")
	if err != nil || p.Jobs[0].Count != 1 {
		t.Error(err, p)
	}
}

func TestPublishedPlanClasses(t *testing.T) {
	for name, want := range map[string]string{
		"upstream-sample.xml":            "17 classes, 2 warnings",
		"sourcefinder-unclosed-flag.xml": "1 classes, 1 warnings",
	} {
		p, err := loadWith(classes, sharedtest.Read(t, sharedtest.Full(t, filepath.Join("field-files/plan_class_spec", name))))
		if err != nil {
			t.Fatal(err)
		}
		expect(t, name, fmt.Sprintf("%d classes, %d warnings", len(p.Classes), len(p.Warnings)), want)
	}
}
