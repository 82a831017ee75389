package appconfig

import (
	"errors"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestEditsTouchNothingElse(t *testing.T) {
	exclusion := Exclusion{URL: alpha + "?a&b", Device: new(1), Type: "NVIDIA", App: "pulsar"}
	for name, tc := range map[string]struct {
		kind          Kind
		edit          func(*Editor)
		before, after string
	}{
		"new file": {KindAppConfig, func(ed *Editor) { ed.SetUsage("pulsar", Usage{0.5, 1}) }, "",
			"<app_config>\n   <app>\n      <name>pulsar</name>\n      <gpu_versions>\n         <gpu_usage>0.5</gpu_usage>\n" +
				"         <cpu_usage>1</cpu_usage>\n      </gpu_versions>\n   </app>\n</app_config>\n"},
		"comment in a value, Latin-1": {KindAppConfig, func(ed *Editor) { ed.SetMaxConcurrent("", 3) },
			"<!-- gr\xf6\xdfe -->\n<app_config><project_max_concurrent> <!-- 9 --> 6 </project_max_concurrent></app_config>",
			"<!-- gr\xf6\xdfe -->\n<app_config><project_max_concurrent> <!-- 9 --> 3 </project_max_concurrent></app_config>"},
		"plan class block": {KindAppConfig, func(ed *Editor) { ed.SetUsage("a", Usage{0.5, 1}) },
			"<app_config><app><name>a</name><gpu_versions><gpu_usage>.50</gpu_usage><cpu_usage>1.0</cpu_usage></gpu_versions></app><app_version><app_name>a</app_name><ngpus>0.2</ngpus></app_version></app_config>",
			"<app_config><app><name>a</name><gpu_versions><gpu_usage>.50</gpu_usage><cpu_usage>1.0</cpu_usage></gpu_versions></app><app_version><app_name>a</app_name><ngpus>0.5</ngpus></app_version></app_config>"},
		"limit removed": {KindAppConfig, func(ed *Editor) { ed.SetMaxConcurrent("a", 0); ed.SetMaxConcurrent("b", 0) },
			"<app_config>\n <app>\n  <name>a</name>\n  <max_concurrent>2</max_concurrent>\n </app>\n</app_config>",
			"<app_config>\n <app>\n  <name>a</name>\n </app>\n</app_config>"},
		"tabs and CRLF": {KindClientConfig, func(ed *Editor) { ed.Exclude(exclusion) },
			"\ufeff<cc_config>\r\n\t<options/>\r\n</cc_config>",
			"\ufeff<cc_config>\r\n\t<options>\r\n\t\t<exclude_gpu>\r\n\t\t\t<url>" + alpha + "?a&amp;b</url>\r\n\t\t\t<device_num>1</device_num>\r\n" +
				"\t\t\t<type>NVIDIA</type>\r\n\t\t\t<app>pulsar</app>\r\n\t\t</exclude_gpu>\r\n\t</options>\r\n</cc_config>"},
		"ignore and include": {KindClientConfig, func(ed *Editor) { ed.SetIgnored("NVIDIA", 0, false); ed.SetIgnored("ATI", 1, true) },
			"<cc_config>\n<options>\n<ignore_cuda_dev>0</ignore_cuda_dev>\n<ignore_nvidia_dev>1</ignore_nvidia_dev> <!-- old -->\n</options>\n</cc_config>",
			"<cc_config>\n<options>\n<ignore_nvidia_dev>1</ignore_nvidia_dev> <!-- old -->\n<ignore_ati_dev>1</ignore_ati_dev>\n</options>\n</cc_config>"},
		"exclusion removed": {KindClientConfig, func(ed *Editor) { ed.RemoveExclusions(func(x Exclusion) bool { return x.Device == nil }) },
			"<cc_config><options><exclude_gpu><url>a</url><device_num>-1</device_num></exclude_gpu><exclude_gpu><url>a</url><device_num>1</device_num></exclude_gpu></options></cc_config>",
			"<cc_config><options><exclude_gpu><url>a</url><device_num>1</device_num></exclude_gpu></options></cc_config>"},
		"unset in an earlier block": {KindClientConfig, func(ed *Editor) { ed.Set("no_gpus", "") },
			"<cc_config><options><no_gpus>1</no_gpus></options><options><ncpus>2</ncpus></options></cc_config>",
			"<cc_config><options></options><options><ncpus>2</ncpus></options></cc_config>"},
		"a list": {KindClientConfig, func(ed *Editor) { ed.Set("exclusive_app", "c"); ed.Unlist("exclusive_app", "A") },
			"<cc_config>\n<options>\n<exclusive_app>a</exclusive_app>\n<exclusive_app>b</exclusive_app>\n</options>\n</cc_config>",
			"<cc_config>\n<options>\n<exclusive_app>b</exclusive_app>\n<exclusive_app>c</exclusive_app>\n</options>\n</cc_config>"},
		"preference": {KindPreferences, func(ed *Editor) { ed.Set("start_hour", "22:30"); ed.Set("run_on_batteries", "no") },
			"<global_preferences>\n  <run_on_batteries/>\n</global_preferences>\n",
			"<global_preferences>\n  <run_on_batteries>0</run_on_batteries>\n  <start_hour>22.5</start_hour>\n</global_preferences>\n"},
	} {
		for _, from := range []string{tc.before, tc.after} { // the second time changes nothing
			ed := Edit(tc.kind, []byte(from))
			tc.edit(ed)
			if got, err := ed.Bytes(); err != nil || string(got) != tc.after {
				t.Errorf("%s: %q, %v", name, got, err)
			}
		}
	}
}

func TestEditKeepsUTF16(t *testing.T) {
	encode := func(s string) []byte {
		out, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().Bytes([]byte(s))
		return out
	}
	plain := plainFile(t, KindClientConfig)
	ed := Edit(KindClientConfig, encode(plain))
	ed.Set("use_all_gpus", "0")
	if got, err := ed.Bytes(); err != nil || string(got) != string(encode(strings.Replace(plain, "<use_all_gpus>1", "<use_all_gpus>0", 1))) {
		t.Errorf("%q, %v", got, err)
	}
}

func TestEditsThatAreRefused(t *testing.T) {
	for _, tc := range [][3]string{
		{"use_all_gpu", "1", "the nearest is use_all_gpus"}, {"ncpus", "many", "not a value"}, {"url", "x", "no single setting"},
	} {
		ed := Edit(KindClientConfig, nil)
		ed.Set(tc[0], tc[1])
		if _, err := ed.Bytes(); err == nil || !strings.Contains(err.Error(), tc[2]) {
			t.Errorf("%v: %v", tc, err)
		}
	}
	ed := Edit(KindClientConfig, []byte("<cc_config><options></cc_config>"))
	ed.Set("ncpus", "2")
	if _, err := ed.Bytes(); !errors.Is(err, ErrDamaged) {
		t.Errorf("damaged file: %v", err)
	}
}
