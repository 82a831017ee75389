package proof

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// oldProject stands in for the project of the released data directory. It offers no file, and no more work.
type oldProject struct {
	mu       sync.Mutex
	outputs  map[string]int // by what follows the input in them
	reported map[string]bool
}

func (p *oldProject) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	p.mu.Lock()
	defer p.mu.Unlock()
	switch name := path.Base(r.URL.Path); name {
	case "file_upload_handler":
		_, data, _ := strings.Cut(string(body), "<data>\n")
		_, how, _ := strings.Cut(data, "\n")
		p.outputs[strings.TrimSpace(how)]++
		fmt.Fprint(w, "<data_server_reply><status>0</status></data_server_reply>")
	case "cgi":
		req, _ := wire.ParseRequest(string(body))
		var reply wire.Reply
		for _, report := range req.Reports {
			p.reported[report.Name] = report.Succeeded() && req.HostID == 1 && req.Seqno > 0
			reply.Acks = append(reply.Acks, wire.Named{Name: report.Name})
		}
		_, _ = w.Write(reply.Encode())
	default:
		http.NotFound(w, r)
	}
}

// releasedHome unpacks what 0.1.0 left when it was killed at work, and points it at another port.
func releasedHome(t *testing.T, port string) home {
	const was = "45871"
	if len(port) != len(was) {
		t.Skipf("port %s does not fit in the stored records", port)
	}
	from, h := os.DirFS(sharedtest.UnpackSample(t, "released/0.1.0/working.tar.gz")), home{t, t.TempDir()}
	check(t, fs.WalkDir(from, ".", func(name string, entry fs.DirEntry, err error) error {
		to := filepath.Join(h.dir, strings.ReplaceAll(name, was, port))
		if err != nil || entry.IsDir() {
			return os.MkdirAll(to, 0o700)
		}
		content, err := fs.ReadFile(from, name)
		check(t, err)
		for _, before := range []string{"127.0.0.1:", "127.0.0.1_"} {
			content = bytes.ReplaceAll(content, []byte(before+was), []byte(before+port))
		}
		return os.WriteFile(to, content, 0o700)
	}))
	return h
}

func TestWorkOfTheLastReleaseGoesOnThoughItsUpgradeIsKilled(t *testing.T) {
	t.Parallel()
	p := &oldProject{outputs: map[string]int{}, reported: map[string]bool{}}
	server := httptest.NewServer(p)
	defer server.Close()
	port := server.URL[strings.LastIndex(server.URL, ":")+1:]
	status := []string{"status", "--host", "cpu-only", "--json"}

	began := time.Now()
	releasedHome(t, port).do(status...)
	whole, random := time.Since(began), rand.New(rand.NewPCG(1, 2))
	var h home
	for range 20 {
		h = releasedHome(t, port)
		c := h.start(status...)
		time.Sleep(time.Duration(random.Int64N(int64(whole))))
		c.kill()
		if s := h.inspect(); len(s.Tasks) != 6 || len(s.Files) != 10 || s.Damage != nil {
			t.Fatalf("after a kill: %d tasks, %d files, damage %v", len(s.Tasks), len(s.Files), s.Damage)
		}
	}

	h.prefer("")
	log := h.do("run", "--host", "cpu-only", "--until-idle", "--normal-priority")
	p.mu.Lock()
	defer p.mu.Unlock()
	// Two had been computed, two were running, and two were queued.
	if want := map[string]int{"afresh 1": 2, "resumed": 2, "afresh": 2}; !maps.Equal(p.outputs, want) || len(p.reported) != 6 || strings.Contains(fmt.Sprint(p.reported), "false") {
		t.Errorf("outputs %v, reports %v\n%s", p.outputs, p.reported, log)
	}
}
