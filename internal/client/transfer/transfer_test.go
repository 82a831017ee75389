package transfer

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc/codesign"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/internal/sys/stall"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

var content = []byte(strings.Repeat("0123456789", 2000))

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// script starts a server that gives each request to the next handler, and expects all to be used.
func script(t *testing.T, handlers ...http.HandlerFunc) (*Client, *store.Project, string) {
	queue := make(chan http.HandlerFunc, len(handlers))
	for _, h := range handlers {
		queue <- h
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case h := <-queue:
			h(w, r)
		default:
			t.Errorf("an unexpected %s of %s", r.Method, r.URL)
		}
	}))
	s := must(store.Open(t.TempDir()))
	t.Cleanup(func() {
		server.Close()
		s.Close()
		if len(queue) > 0 {
			t.Errorf("%d requests never came", len(queue))
		}
	})
	return &Client{HTTP: server.Client()}, must(s.Project(server.URL)), server.URL
}

func serve(body []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(body))
	}
}

// stream ignores ranges and states no length.
func stream(body []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.(http.Flusher).Flush()
		_, _ = w.Write(body)
	}
}

func cut(body []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		stream(body)(w, r)
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	}
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "90")
		w.WriteHeader(code)
	}
}

func gzipped(body []byte) []byte {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	must(w.Write(body))
	w.Close()
	return b.Bytes()
}

func verdict(err error) string {
	switch e, ok := errors.AsType[*Error](err); {
	case err == nil:
		return "ok"
	case !ok:
		return "untyped"
	case e.Permanent:
		return "never"
	case e.RetryAfter > 0:
		return "after " + e.RetryAfter.String()
	}
	return "again"
}

func TestDownload(t *testing.T) {
	type handlers = []http.HandlerFunc
	packed, wrong := gzipped(content), bytes.Repeat([]byte("x"), len(content))
	rest := func(w http.ResponseWriter, r *http.Request) {
		if got := r.Header.Get("Range"); got != "bytes=50-" {
			t.Errorf("asked for range %q", got)
		}
		serve(content)(w, r)
	}
	labelled := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		stream(packed)(w, r)
	}
	for name, c := range map[string]struct {
		plain, gzip int // addresses
		answers     handlers
		want        []string // of each call
	}{
		"only once":        {1, 0, handlers{serve(content)}, []string{"ok", "ok"}},
		"resumed":          {1, 0, handlers{cut(content[:50]), rest}, []string{"again", "ok"}},
		"ends early":       {1, 0, handlers{stream(content[:50]), rest}, []string{"again", "ok"}},
		"range ignored":    {1, 0, handlers{cut(content[:50]), stream(content)}, []string{"again", "ok"}},
		"old bytes wrong":  {1, 0, handlers{cut(wrong[:50]), rest, serve(content)}, []string{"again", "ok"}},
		"range refused":    {1, 0, handlers{cut(content[:50]), status(416), serve(content)}, []string{"again", "ok"}},
		"mirror":           {3, 0, handlers{status(404), cut(content[:50]), rest}, []string{"ok"}},
		"gone everywhere":  {2, 0, handlers{status(404), status(410)}, []string{"never"}},
		"busy somewhere":   {2, 0, handlers{status(503), status(404)}, []string{"after 1m30s"}},
		"wrong sum":        {1, 0, handlers{serve(wrong)}, []string{"never"}},
		"wrong size":       {1, 0, handlers{serve(content[1:])}, []string{"never"}},
		"too long":         {1, 0, handlers{stream(slices.Concat(content, content))}, []string{"never"}},
		"captive portal":   {1, 0, handlers{serve([]byte("<html>Sign in"))}, []string{"again"}},
		"no address":       {0, 0, nil, []string{"never"}},
		"encoded":          {1, 0, handlers{labelled}, []string{"ok"}},
		"gzip":             {1, 1, handlers{labelled}, []string{"ok"}},
		"gzip resumed":     {0, 1, handlers{cut(packed[:50]), serve(packed)}, []string{"again", "ok"}},
		"gzip damaged":     {1, 1, handlers{serve(packed[:50]), serve(content)}, []string{"ok"}},
		"gzip that swells": {0, 1, handlers{serve(gzipped(make([]byte, 1<<22)))}, []string{"never"}},
	} {
		t.Run(name, func(t *testing.T) {
			client, p, url := script(t, c.answers...)
			f := wire.File{
				Name: "sub/file", Size: int64(len(content)), MD5: codesign.Sum(content),
				URLs: slices.Repeat([]string{url}, c.plain), GzippedURLs: slices.Repeat([]string{url}, c.gzip),
			}
			for _, want := range c.want {
				err := client.Download(t.Context(), p, &f, Trust{}, nil)
				got, _ := p.ReadFile(f.Name)
				if verdict(err) != want || p.Has(f.Name) != (err == nil) || err == nil && !bytes.Equal(got, content) {
					t.Fatalf("got %s (%v) and %d bytes, want %s", verdict(err), err, len(got), want)
				}
				if left := p.Partial.Usage("."); left > 0 && want != "again" {
					t.Errorf("%d partial bytes are left", left)
				}
			}
		})
	}
}

func TestOnlyASignedFileBecomesAProgram(t *testing.T) {
	project, stranger := must(codesign.NewSigner()), must(codesign.NewSigner())
	client, p, url := script(t, serve(content), serve(content), serve(content))
	trust := Trust{Key: project.Key().String(), Required: true}
	for _, c := range []struct {
		signature string
		want      error
	}{{"", codesign.ErrUnsigned}, {stranger.Sign(content), codesign.ErrBadSignature}, {project.Sign(content), nil}} {
		f := wire.File{Name: "app", URLs: []string{url}, Executable: true, Signature: c.signature}
		err := client.Download(t.Context(), p, &f, trust, nil)
		if !errors.Is(err, c.want) || p.Has("app") != (err == nil) || err != nil && verdict(err) != "never" {
			t.Fatalf("got %v, want %v", err, c.want)
		}
	}
	if mode := must(p.Stat("app")).Mode(); mode != store.ExecutableMode && runtime.GOOS != "windows" {
		t.Errorf("the mode is %v", mode)
	}
	if err := client.Download(t.Context(), p, &wire.File{Name: "input", URLs: []string{url}, Executable: true}, Trust{}, nil); err != nil ||
		must(p.Stat("input")).Mode() != store.ExecutableMode && runtime.GOOS != "windows" {
		t.Errorf("an executable input needs no signature: %v", err)
	}
	if err := client.Download(t.Context(), p, &wire.File{Name: "app"}, trust, nil); !errors.Is(err, codesign.ErrUnsigned) {
		t.Errorf("an unsigned library: %v", err)
	}
}

func TestAStalledDownloadEnds(t *testing.T) {
	client, p, url := script(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	client.Stall = 300 * time.Millisecond
	err := client.Download(t.Context(), p, &wire.File{Name: "f", URLs: []string{url}}, Trust{}, nil)
	if !errors.Is(err, stall.Err) || verdict(err) != "again" {
		t.Errorf("got %v", err)
	}
}

func TestAFullDiskStopsAtTheFirstAddress(t *testing.T) {
	tries := 0
	err := describe("downloading", "f", firstSuccess(t.Context(), []int{1, 2}, func(int) error {
		tries++
		return fmt.Errorf("write: %w", syscall.ENOSPC)
	}))
	if !store.DiskFull(err) || verdict(err) != "again" || tries != 1 {
		t.Errorf("got %v after %d tries", err, tries)
	}
}

func TestUploadResumesWithTheStockClientsBytes(t *testing.T) {
	recorded := func(name string) string {
		return sharedtest.Read(t, sharedtest.Sample(t, "recordings/lifecycle/http/"+name))
	}
	afterVersion := func(request string) string {
		_, rest, _ := strings.Cut(request, "</core_client_release>")
		return rest
	}
	replay := func(name string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if got := string(must(io.ReadAll(r.Body))); afterVersion(got) != afterVersion(recorded(name+".request")) {
				t.Errorf("%s differs:\n%.800s", name, got)
			}
			fmt.Fprint(w, recorded(name+".reply"))
		}
	}
	client, p, url := script(t, replay("16-upload-size-query"), replay("17-upload-resume"))
	head, data, _ := strings.Cut(recorded("15-upload-cut.request"), "<data>\n")
	_, certificate, _ := strings.Cut(head, "<xml_signature>\n")
	certificate, _, _ = strings.Cut(certificate, "<")
	f := wire.File{Name: "cpu1_0_r1537896531_0", UploadURLs: []string{url}, MaxSize: 1e5, Certificate: certificate}
	must(0, p.WriteFile(f.Name, []byte(data), store.FileMode))
	left := make(chan int64, len(data))
	must(0, client.Upload(t.Context(), p, f, false, func(done, total int64) { left <- total - done }))
	for len(left) > 1 {
		<-left
	}
	if n := <-left; n != 0 {
		t.Errorf("progress ended %d bytes short", n)
	}
}

func TestUploadVerdicts(t *testing.T) {
	type handlers = []http.HandlerFunc
	says := func(inner string) http.HandlerFunc {
		return serve([]byte("<data_server_reply>" + inner + "</data_server_reply>"))
	}
	done := says("<status>0</status>")
	moved := func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/new", http.StatusMovedPermanently) }
	for name, c := range map[string]struct {
		size    int
		answers handlers
		want    string
	}{
		"empty":         {0, handlers{done}, "ok"},
		"already there": {9000, handlers{says("<status>0</status><file_size>9000</file_size>")}, "ok"},
		"redirected":    {7, handlers{moved, says("<status>-1</status>"), done}, "ok"},
		"try again":     {7, handlers{says("<status>1</status>")}, "again"},
		"refused":       {7, handlers{says("<status>-1</status>")}, "never"},
		"no status":     {7, handlers{says("")}, "again"},
		"a web page":    {7, handlers{serve([]byte("<html>"))}, "again"},
		"not found":     {7, handlers{status(404)}, "after 1m30s"},
		"no file":       {-1, nil, "never"},
	} {
		t.Run(name, func(t *testing.T) {
			client, p, url := script(t, c.answers...)
			if c.size >= 0 {
				must(0, p.WriteFile("out", content[:c.size], store.FileMode))
			}
			if err := client.Upload(t.Context(), p, wire.File{Name: "out", UploadURLs: []string{url}}, false, nil); verdict(err) != c.want {
				t.Errorf("got %s (%v), want %s", verdict(err), err, c.want)
			}
		})
	}
}

func TestBarsShowOnlySlowTransfers(t *testing.T) {
	var screen bytes.Buffer
	bars := NewBars(&screen)
	quick, removeQuick := bars.Add("quick")
	quick(1, 2)
	removeQuick()
	slow, removeSlow := bars.Add("slow\x1b]0;")
	time.Sleep(barDelay)
	slow(1<<20, 2<<20)
	fmt.Fprintln(bars, "during")
	time.Sleep(2 * barDelay)
	fmt.Fprintln(bars, "just before")
	removeSlow()
	fmt.Fprintln(bars, "after")
	for text, want := range map[string]bool{
		"slow": true, "1.0 MiB of 2.0 MiB": true, "during\n": true, "just before\n": true, "after\n": true, "quick": false, "\x1b]": false,
	} {
		if strings.Contains(screen.String(), text) != want {
			t.Errorf("%q shown: %v, in %q", text, !want, &screen)
		}
	}
}
