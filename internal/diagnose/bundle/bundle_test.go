package bundle

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc"
)

func TestMarkupKeepsFaultsAndLines(t *testing.T) {
	r := newRedactor()
	r.secret("ann")
	for text, want := range map[string]string{
		"\ufeff<app_config>\r\n\u00a0<gpu_usage> 0,5 </gpu_usage><zapp>":             "",
		"<a><!-- one\ntwo --> note\n</a><!-- open":                                   "<a><!--\n --> removed\n</a><!--",
		"<name>Ann's annex</name><venue name=\"home\" owner=\"x\">":                  "<name>removed's annex</name><venue name=\"home\">",
		"<exclude_gpu><url>http://10.1.2.3/p/?k=1</url></exclude_gpu><url>x</url>":   "<exclude_gpu><url>http://192.0.2.1/p/</url></exclude_gpu><url>removed</url>",
		"<master_url>http://u:p@10.1.2.3/p/</master_url><hostid>0</hostid><userid>7": "<master_url>http://192.0.2.1/p/</master_url><hostid>0</hostid><userid>1",
	} {
		if got := r.markup(text); got != want && (want != "" || got != text) {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestOnlyABundleIsRead(t *testing.T) {
	state := []byte("<client_state/>")
	for name, files := range map[string]Files{
		"no state":       {"notes.txt": state},
		"a path outside": {boinc.StateFile: state, "../outside": state},
	} {
		archive, err := files.Zip(time.Now())
		path := filepath.Join(t.TempDir(), "bundle.zip")
		if err != nil || os.WriteFile(path, archive, 0o600) != nil || !Is(path) {
			t.Fatalf("%s: not written (%v)", name, err)
		}
		if _, err := Read(path); err == nil {
			t.Errorf("%s: it was read", name)
		}
	}
}
