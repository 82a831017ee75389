//go:build linux || windows

package agent

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/internal/client/api"
)

func (r *rig) filesWithTheKey() (names []string) {
	_ = filepath.WalkDir(r.Dir, func(path string, entry fs.DirEntry, _ error) error {
		if content, _ := os.ReadFile(path); entry.Type().IsRegular() && strings.Contains(string(content), accountKey) {
			names = append(names, path)
		}
		return nil
	})
	return names
}

func TestAKeyInAFilesAddressIsMaskedAndErased(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobs(40, 0), lasting(0))
	cut := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer cut.Close()
	r.rewrite(func(reply string) string {
		return regexp.MustCompile(`<url>[^<]*/download/[^<]*`).ReplaceAllString(reply, "<url>"+cut.URL+"/"+accountKey+"/f?auth="+accountKey)
	})
	r.start()
	r.eventually("a download has failed", func() bool { return strings.Contains(r.shown.String(), "/[redacted]/f") })
	r.status()
	r.must(api.Detach{Project: r.url, Abandon: true})
	r.eventually("the key is gone", func() bool { return r.filesWithTheKey() == nil })
}

func TestDetachKeepsTheVolunteersFilesAndAsksFirst(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobs(1, 0), lasting(600))
	r.write(r.projectFile("app_config.xml"), "<app_config><report_results_immediately>1</report_results_immediately></app_config>")
	r.write(r.projectFile("notes/tuning.txt"), "mine")
	r.start()
	r.eventually("a task runs", func() bool { return r.states()["running"] == 1 })
	careful := api.Detach{Project: r.url, Careful: true}
	if held := r.must(careful).value.(api.Detached).AtStake; held == nil || held.Tasks != 1 || r.states()["running"] != 1 {
		t.Fatalf("at stake: %+v; tasks: %v", held, r.states())
	}
	if done := r.must(api.Detach{Project: r.url, Wait: time.Minute}).value.(api.Detached); !slices.Equal(done.Kept, []string{"app_config.xml", "notes"}) {
		t.Errorf("got %+v", done)
	}
}
