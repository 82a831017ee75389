package appconfig

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
)

const alpha = "https://127.0.0.1/alpha/"

var host = Host{
	Project: alpha,
	Projects: []Project{{URL: alpha, Apps: []string{"pulsar", "folding"}, Versions: []AppVersion{
		{App: "pulsar", PlanClass: "cuda", GPUs: 1, CPUs: 0.4},
	}}},
	Devices: map[string][]int{"NVIDIA": {0, 1}},
}

func plainFile(tb testing.TB, kind Kind) string {
	folder := map[Kind]string{KindAppConfig: "app-plain", KindClientConfig: "cc-plain"}[kind]
	return sharedtest.Read(tb, sharedtest.Sample(tb, "hand-edited"), folder, string(kind)+".xml")
}

type fataler interface{ Fatal(...any) }

func check(t fataler, kind Kind, text string) *Report {
	r, err := Check(kind, []byte(text), host)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func summary(r *Report) string {
	var parts []string
	for _, f := range r.Findings {
		parts = append(parts, fmt.Sprintf("%d %s %s", f.Line, strings.TrimPrefix(string(f.Code), "config-"), f.Severity))
	}
	return strings.Join(parts, "; ")
}

// TestSlipsAreRepaired makes one slip in a plain file, and expects one finding
// on its line, the plain file's meaning, and a repair that the client reads so.
func TestSlipsAreRepaired(t *testing.T) {
	for _, tc := range []struct {
		kind           Kind
		old, new, want string
	}{
		{KindAppConfig, "<app_config>", "\ufeff<app_config>", "1 byte-order-mark error"},
		{KindAppConfig, "<app_config>", "Two per card\n<app_config>", "1 stray-text error"},
		{KindAppConfig, "<app_config>", "<!-- note ->\n<app_config>", "1 broken-tag error"},
		{KindAppConfig, "<app_config>\n", "", "1 missing-root error"},
		{KindAppConfig, "</app_config>", "", "1 unclosed-tag error"},
		{KindAppConfig, "</app_config>", "<app_config>", "11 unclosed-tag error"},
		{KindAppConfig, "   <app>", "\xa0\xa0<app>", "3 odd-blank error"},
		{KindAppConfig, "pulsar", "pul\u200bsar", "4 odd-blank error"},
		{KindAppConfig, "pulsar", `"pulsar"`, "4 bad-value error"},
		{KindAppConfig, "<name>pulsar</name>", "<app_name>pulsar</app_name>", "4 misspelt-tag error"},
		{KindAppConfig, "4</max_concurrent>", "4.0</max_concurrent>", "5 bad-value error"},
		{KindAppConfig, "4</max_concurrent>", "4<max_concurrent>", "5 unclosed-tag error"},
		{KindAppConfig, "4</max_concurrent>", "4</max_concurent>", "5 unclosed-tag error"},
		{KindAppConfig, "4</max_concurrent>", "4", "5 unclosed-tag error"},
		{KindAppConfig, "4</max_concurrent>", "4</max_concurrent", "5 broken-tag error"},
		{KindAppConfig, "4</max_concurrent>", `4<\max_concurrent>`, "5 broken-tag error"},
		{KindAppConfig, "4</max_concurrent>", "4</max_concurrent> # four at once", "5 stray-text error"},
		{KindAppConfig, "0.5", "0,5", "7 bad-value error"},
		{KindAppConfig, "0.5", "1/2", "7 bad-value error"},
		{KindAppConfig, "</gpu_versions>", "<gpu_versions>", "9 unclosed-tag error"},
		{KindAppConfig, "      </gpu_versions>\n", "", "6 unclosed-tag error"},
		{KindAppConfig, "   </app>\n", "", "3 unclosed-tag error"},
		{KindAppConfig, "   </app>\n", "</app></app>\n", "10 stray-closing-tag warning"},
		{KindAppConfig, "      <max_concurrent>4</max_concurrent>\n      <gpu_versions>\n", "<gpu_versions>\n<max_concurrent>4</max_concurrent>\n", "6 misplaced-tag error"},
		{KindAppConfig, "</project_max_concurrent>\n", "</project_max_concurrent>\n</app_config>\n<app_config>\n", "4 repeated-tag error"},
		{KindClientConfig, "<use_all_gpus>1</use_all_gpus>", "<use_all_gpus>", "8 unclosed-tag error"},
		{KindClientConfig, "<use_all_gpus>1", "<use_all_gpus>Yes", "8 bad-value error"},
		{KindClientConfig, "<use_all_gpus>", "< use_all_gpus>", "8 broken-tag error"},
		{KindClientConfig, "<use_all_gpus>1</use_all_gpus>", "<use-all-gpus>1</use-all-gpus>", "8 misspelt-tag error"},
		{KindClientConfig, "<device_num>1</device_num>", "<device>1</device>", "11 misspelt-tag error"},
		{KindClientConfig, "NVIDIA", "CUDA", "12 bad-value error"},
		{KindClientConfig, "</options>", "</optoins>", "15 unclosed-tag warning"},
		{KindClientConfig, "</task>", "</task><use_all_gpus>1</use_all_gpus>", "3 misplaced-tag warning"},
		{KindClientConfig, "      <exclude_gpu>", "</options><options><exclude_gpu>", "9 repeated-tag warning"},
	} {
		t.Run(tc.new, func(t *testing.T) {
			plain := plainFile(t, tc.kind)
			r := check(t, tc.kind, strings.Replace(plain, tc.old, tc.new, 1))
			if got := summary(r); got != tc.want {
				t.Errorf("findings: %s, want %s", got, tc.want)
			}
			want, repaired := check(t, tc.kind, plain).meant, check(t, tc.kind, string(r.Repaired))
			if d := slices.Concat(differences(want, r.meant), differences(want, repaired.stock)); d != nil || repaired.Findings != nil {
				t.Errorf("misread %v; after repair %s\n%s", d, summary(repaired), r.Repaired)
			}
		})
	}
}

func TestWhatCannotBeToldIsNotGuessed(t *testing.T) {
	for _, tc := range []struct {
		kind           Kind
		old, new, want string
	}{
		{KindAppConfig, "0.5", "1,500", "7 bad-value error"},
		{KindAppConfig, "0.5", "half", "7 bad-value error"},
		{KindAppConfig, "0.5", "-1", "7 out-of-range error"},
		{KindAppConfig, "pulsar", "pulsars", "4 unknown-app error"},
		{KindAppConfig, "pulsar", "quasar2", "4 unknown-app warning"},
		{KindAppConfig, "<name>pulsar</name>", "", "3 missing-tag error"},
		{KindAppConfig, "</name>", "</name><max_concurrent>2</max_concurrent>", "5 repeated-tag warning"},
		{KindAppConfig, "</app>", "</app><app_version><app_name>pulsar</app_name></app_version>", "10 unknown-plan-class warning"},
		{KindAppConfig, "</app>", "</app><!-- old", "1 unclosed-tag error; 10 unclosed-comment error"},
		{KindClientConfig, "<device_num>1", "<device_num>0,1", "11 bad-value error"},
		{KindClientConfig, "<device_num>1", "<device_num>2", "11 unknown-device warning"},
		{KindClientConfig, "<device_num>1</device_num>", "<card>1</card>", "11 unknown-tag error"},
		{KindClientConfig, "<app>pulsar</app>", "<plan_class>cuda</plan_class>", "13 unknown-tag error"},
		{KindClientConfig, "alpha", "alhpa", "10 unknown-project error"},
		{KindClientConfig, "<use_all_gpus>1", "<use_all_gpus>", "8 bad-value error"},
	} {
		text := strings.Replace(plainFile(t, tc.kind), tc.old, tc.new, 1)
		if r := check(t, tc.kind, text); summary(r) != tc.want || !strings.Contains(string(r.Repaired), tc.new[strings.LastIndex(tc.new, ">")+1:]) {
			t.Errorf("%s: findings %s, want %s; repaired:\n%s", tc.new, summary(r), tc.want, r.Repaired)
		}
	}
}

func TestAHalfUnderstoodExclusionIsNotWidened(t *testing.T) {
	text := strings.Replace(plainFile(t, KindClientConfig), "<device_num>1", "<device_num>second", 1)
	r, err := ReadClientConfig([]byte(text))
	if err != nil || r.Meant.Excludes(alpha, "pulsar", "NVIDIA", 0) || !r.Stock.Excludes(alpha, "pulsar", "NVIDIA", 0) {
		t.Errorf("meant %+v, stock %+v, %v", r.Meant.Exclusions, r.Stock.Exclusions, err)
	}
}

func TestAListOfDevicesBecomesOneExclusionEach(t *testing.T) {
	text := strings.Replace(plainFile(t, KindClientConfig), "<device_num>", "<device_num>0</device_num>\n<device_num>", 1)
	want := []Difference{{"exclude_gpu 127.0.0.1/alpha/ NVIDIA pulsar", "0, 1", "1"}}
	if diff := cmp.Diff(want, check(t, KindClientConfig, text).Differences); diff != "" {
		t.Error(diff)
	}
}

func TestMissingCPUUsageTakesTheVersionsOwn(t *testing.T) {
	r := check(t, KindAppConfig, strings.Replace(plainFile(t, KindAppConfig), "         <cpu_usage>0.25</cpu_usage>\n", "", 1))
	if want := strings.Replace(plainFile(t, KindAppConfig), "0.25", "0.4", 1); string(r.Repaired) != want {
		t.Errorf("repaired:\n%s", r.Repaired)
	}
	if diff := cmp.Diff([]Difference{{"app pulsar: gpu_usage", "0.5", ""}}, r.Differences); diff != "" {
		t.Error(diff)
	}
}

func TestAppInfoReferences(t *testing.T) {
	const text = `<app_info>
<app><name>sort</name></app>
<file_info><name>sort.exe</name><executable/></file_info>
<app_version><app_name>sort</app_name><coproc><type>CUDA</type><count>0.5</count></coproc>
<file_ref><file_name>sort.exe</file_name><main_program/></file_ref></app_version>
<app_version><app_name>srot</app_name>
<file_ref><file_name>gone.dll</file_name></file_ref></app_version>
</app_info>`
	r, err := Check(KindAppInfo, []byte(text), Host{HasFile: func(string) bool { return false }})
	if want := "3 missing-file error; 6 undeclared error; 6 missing-tag error; 7 undeclared error"; err != nil || summary(r) != want {
		t.Errorf("%s, %v", summary(r), err)
	}
	info, _ := ReadAppInfo([]byte(text))
	if len(info.Meant.Versions) != 2 || len(info.Stock.Versions) != 1 || info.Stock.Versions[0].Coproc != (Coproc{"CUDA", 0.5}) {
		t.Errorf("%+v", info)
	}
}

// TestDamageIsNeverSilent cuts and scrambles the plain files. Whenever the
// client would read one otherwise than we do, there must be a finding.
func TestDamageIsNeverSilent(t *testing.T) {
	plain := map[Kind]string{KindAppConfig: plainFile(t, KindAppConfig), KindClientConfig: plainFile(t, KindClientConfig)}
	rapid.Check(t, func(t *rapid.T) {
		for range 5 {
			kind := rapid.SampledFrom([]Kind{KindAppConfig, KindClientConfig}).Draw(t, "kind")
			text := plain[kind]
			for range rapid.IntRange(1, 3).Draw(t, "slips") {
				at := rapid.Uint64().Draw(t, "at") * 7919 % uint64(len(text))
				end := min(int(at)+rapid.IntRange(0, 12).Draw(t, "cut"), len(text))
				text = text[:at] + rapid.SampledFrom([]string{"", "<", ">", "/", " ", "z", ",", "\n", "<!--", "-->", "</app>", "<app>"}).Draw(t, "typed") + text[end:]
			}
			r := check(t, kind, text)
			if r.Differences != nil && r.Findings == nil {
				t.Fatalf("%v\n%s", r.Differences, text)
			}
			// One repair is enough.
			if again := check(t, kind, string(r.Repaired)); string(again.Repaired) != string(r.Repaired) {
				t.Fatalf("%s\nbecomes\n%s\nand then\n%s", text, r.Repaired, again.Repaired)
			}
		}
	})
}

func TestLimits(t *testing.T) {
	if _, err := Check(KindAppConfig, make([]byte, MaxBytes+1), Host{}); !errors.As(err, new(textfile.TooLargeError)) {
		t.Errorf("too large: %v", err)
	}
	if _, err := Check(KindAppConfig, []byte(strings.Repeat("<a><b>", 500)), Host{}); !errors.Is(err, boincxml.ErrTooDeep) {
		t.Errorf("too deep: %v", err)
	}
	if _, err := Check(KindAppConfig, []byte(strings.Repeat("<a/>", maxTags+1)), Host{}); err == nil {
		t.Error("too many tags were taken")
	}
	many := "<app_config>" + strings.Repeat("<app><name>pulsar</name><max_concurrent>1.0</max_concurrent></app>\n", 120) + "</app_config>"
	if r := check(t, KindAppConfig, many); len(r.Findings) != maxFindings || strings.Contains(string(r.Repaired), "1.0") {
		t.Errorf("%d findings, or not all repaired", len(r.Findings))
	}
}

func TestAFileOfAnotherKindIsNamedAndLeftAlone(t *testing.T) {
	text := plainFile(t, KindAppConfig)
	kind, _ := KindOf("cc_config.xml", []byte(text))
	if r := check(t, kind, text); summary(r) != "1 missing-root error" || !strings.Contains(r.Findings[0].Message, "holds <app_config>") || !r.Discarded || string(r.Repaired) != text {
		t.Errorf("%s\n%s", summary(r), r.Repaired)
	}
}

func TestNothingIsMisreadInSilenceWithoutAHost(t *testing.T) {
	for _, tc := range [][3]string{
		{"<exclude_gpu>", `<exclude_gpu device_num="0">`, "9 attribute error"},
		{"pulsar", "pulsar, folding", "13 unknown-app warning"},
		{"<device_num>1", "<device_num><![CDATA[1]]>", ""},
		{"<use_all_gpus>1</use_all_gpus>", "<use_all_gpus />", ""},
	} {
		r, err := Check(KindClientConfig, []byte(strings.Replace(plainFile(t, KindClientConfig), tc[0], tc[1], 1)), Host{})
		if err != nil || summary(r) != tc[2] || r.Differences != nil {
			t.Errorf("%s: %+v, %v", tc[1], r, err)
		}
	}
}

func TestAListOfAppsIsCalledOne(t *testing.T) {
	r := check(t, KindClientConfig, strings.Replace(plainFile(t, KindClientConfig), "<app>", "<app></app><app>", 1))
	if len(r.Findings) == 0 || r.Findings[0].Message != "An exclusion takes one <app>, and this has several." {
		t.Errorf("%+v", r.Findings)
	}
}
