package appconfig

import (
	"slices"
	"testing"
	"time"
)

func TestUsageOverrides(t *testing.T) {
	r, err := ReadAppConfig([]byte(`<app_config>
<app><name>a</name><gpu_versions><gpu_usage>0.5</gpu_usage><cpu_usage>0.2</cpu_usage></gpu_versions></app>
<app><name>a</name><max_concurrent>010</max_concurrent></app>
<app_version><app_name>a</app_name><plan_class>big</plan_class><ngpus>1</ngpus><cmdline>-x</cmdline></app_version>
</app_config>`))
	if err != nil || r.Meant.App("a").MaxConcurrent != 10 || r.Stock.App("a").MaxConcurrent != 8 {
		t.Errorf("%+v, %v", r, err)
	}
	for _, tc := range []struct {
		class       string
		given, want Usage
		line        string
	}{{"cuda", Usage{1, 1}, Usage{0.5, 0.2}, ""}, {"big", Usage{2, 1}, Usage{1, 0.2}, "-x"}, {"", Usage{0, 4}, Usage{0, 4}, ""}} {
		if got, line := r.Stock.Apply("a", tc.class, tc.given); got != tc.want || line != tc.line {
			t.Errorf("%s: %v %q", tc.class, got, line)
		}
	}
	for tasks := 1; tasks <= 30; tasks++ {
		if got := TasksPerGPU(GPUUsageFor(tasks)); got != tasks {
			t.Errorf("%d tasks come back as %d", tasks, got)
		}
	}
}

func TestASecondOptionsBlockClearsTheClientsLists(t *testing.T) {
	r, err := ReadClientConfig([]byte(`<cc_config><options><ignore_cuda_dev>1</ignore_cuda_dev></options><options><ncpus>3</ncpus></options></cc_config>`))
	if err != nil || !r.Meant.Ignores("NVIDIA", 1) || r.Stock.Ignores("NVIDIA", 1) || r.Stock.NCPUs != 3 {
		t.Errorf("%+v, %v", r, err)
	}
}

func TestPreferences(t *testing.T) {
	const web = `<global_preferences><mod_time>5</mod_time><run_if_user_active/><work_buf_min_days>2</work_buf_min_days>
<venue name="work"><max_ncpus_pct>50</max_ncpus_pct><start_hour>22</start_hour><end_hour>6</end_hour>
<day_prefs><day_of_week>0</day_of_week><start_hour>0</start_hour><end_hour>24</end_hour></day_prefs></venue></global_preferences>`
	read := func(global, override, venue string) Reading[Preferences] {
		r, err := ReadPreferences([]byte(global), []byte(override), venue)
		if err != nil {
			t.Fatal(err)
		}
		return r
	}
	if r := read("", "", ""); r.Meant != DefaultPreferences() || r.Stock != r.Meant || r.Findings != nil {
		t.Errorf("no files: %+v", r)
	}
	if r := read(web[:100], "", ""); r.Stock != DefaultPreferences() {
		t.Errorf("a file cut short: %+v", r.Stock)
	}
	if p := read(web, "", "home").Stock; p.WorkBufMinDays != 2 || !p.RunIfUserActive {
		t.Errorf("no such venue: %+v", p)
	}
	r := read(web, "<global_preferences><host_venue>work</host_venue><work_buf_additional_days>0,2</work_buf_additional_days></global_preferences>", "")
	p := r.Meant
	if p.WorkBufMinDays != 0.1 || p.RunIfUserActive || p.ModTime != 5 || p.UsableCPUs(8, false) != 4 || p.WorkBufAdditionalDays != 0.2 || r.Stock.WorkBufAdditionalDays != 0.5 {
		t.Errorf("venue and override: %+v", r)
	}
	sunday := time.Date(2024, 1, 7, 0, 0, 0, 0, time.UTC)
	for hours, want := range map[int]bool{12: true, 24 + 5: true, 24 + 12: false, 24 + 23: true} {
		if p.Computing.Allows(sunday.Add(time.Duration(hours)*time.Hour)) != want {
			t.Errorf("%d hours into the week: want %v", hours, want)
		}
	}
	if ram, disk := p.UsableRAM(100, true), p.UsableDisk(100<<30, 99<<30, 0); ram != 50 || disk != 90<<30 {
		t.Errorf("RAM %v, disk %v", ram, disk)
	}
}

func TestProjectPreferences(t *testing.T) {
	const account = `<account><master_url>http://a/</master_url><project_preferences><resource_share>0</resource_share>
<no_cpu>1</no_cpu><no_ati>0</no_ati><venue name="home"><no_rsc>NVIDIA</no_rsc><no_cuda/></venue></project_preferences></account>`
	for venue, want := range map[string][]string{"": {"CPU"}, "home": {"NVIDIA"}} {
		p, err := ReadProjectPreferences(account, venue)
		if err != nil || p.MasterURL != "http://a/" || *p.ResourceShare != 0 || !slices.Equal(p.Forbidden, want) {
			t.Errorf("%q: %+v, %v", venue, p, err)
		}
	}
}
