package limits

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fetchagent/fetchagent/appconfig"
)

func TestEveryTagHasOneRule(t *testing.T) {
	for _, kind := range []appconfig.Kind{appconfig.KindPreferences, appconfig.KindClientConfig, appconfig.KindAppConfig, appconfig.KindAppInfo} {
		var paths []string
		for _, r := range rules[kind] {
			for tag := range strings.FieldsSeq(r.tags) {
				paths = append(paths, r.in+tag)
			}
		}
		slices.Sort(paths)
		if diff := cmp.Diff(appconfig.Paths(kind), paths); diff != "" || len(paths) == 0 {
			t.Errorf("%s (-schema +rules):\n%s", kind, diff)
		}
	}
}

func TestOnlyWhatIsAskedForAndNotDoneIsTold(t *testing.T) {
	r, err := appconfig.ReadClientConfig([]byte(`<cc_config>
		<log_flags><task>1</task><cpu_sched>1</cpu_sched><dcf_debug>1</dcf_debug><poll_debug/><rr_simulation>0</rr_simulation></log_flags>
		<options>
			<exclusive_app>game</exclusive_app><unsigned_apps_ok>1</unsigned_apps_ok><use_certs>0</use_certs><use_certs_only/><use_all_gpus>0</use_all_gpus>
			<force_auth>NTLM</force_auth><process_priority>1</process_priority><process_priority_special>4</process_priority_special>
			<max_stdout_file_size>0.000000</max_stdout_file_size><network_test_url></network_test_url>
		</options></cc_config>`))
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]bool{}
	for _, l := range Unobeyed(appconfig.KindClientConfig, r.Values, false) {
		got[strings.Join(l.Tags, " ")] = l.Harmless
	}
	want := map[string]bool{"log_flags/dcf_debug log_flags/poll_debug": true, "use_certs_only": false, "use_all_gpus": true, "force_auth": false, "process_priority_special": false}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestTheManagersFullListOfDefaultsIsNoChoice(t *testing.T) {
	values := []appconfig.Value{{Path: "options/use_all_gpus", Text: "0"}, {Path: "options/run_apps_manually", Text: "1"}, {Path: "options/process_priority", Text: "3"}}
	for _, path := range appconfig.Paths(appconfig.KindClientConfig) {
		if r := ruleOf(appconfig.KindClientConfig, path); r.why == "" || r.in == "log_flags/" {
			values = append(values, appconfig.Value{Path: path, Text: "0"})
		}
	}
	if got := Unobeyed(appconfig.KindClientConfig, values, true); len(got) != 1 || !slices.Equal(got[0].Tags, []string{"run_apps_manually"}) {
		t.Errorf("got %+v", got)
	}
}
