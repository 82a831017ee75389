//go:build linux || windows

package guiserver

import (
	"bufio"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/client/agent"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func TestMain(m *testing.M) {
	demoapp.Main()
	os.Exit(m.Run())
}

const (
	password          = "open sesame"
	email, secretWord = "vol@example.org", "hunter22"
	key               = string(testproject.AnyKey)
	// hostile is in every text that the project sends.
	hostile = "a<b>&\x03\x1b\uffff]]>" + key
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site is a project with long tasks, credit, links, a feed and a way to make accounts.
type site struct {
	*testproject.Project
	url string
	// busy makes downloads fail, and short makes the next tasks end at once.
	busy, short atomic.Bool
	requests    atomic.Int32
	created     atomic.Pointer[url.Values]
}

const feed = `<?xml version="1.0" encoding="ISO-8859-1" ?><rss version="2.0"><channel><title>x</title>
<item><title>Old news</title><pubDate>Mon, 02 Jan 2006 15:04:05 GMT</pubDate></item>
<item><title>New &amp;lt;apps&amp;gt;</title><link>%[1]sforum.php?id=1</link><guid>2</guid><pubDate>%[2]s</pubDate>
<description><![CDATA[<p>Faster <b>by half</b>.<script>alert(1)</script></p><p>1 &lt; 2 %[3]s</p>]]></description></item>
<item><title>A trap</title><link>javascript:alert(1)</link><guid>3</guid><pubDate>%[2]s</pubDate></item>
</channel></rss>`

func newSite(t *testing.T) *site {
	s, source := &site{}, testproject.Demo()
	source.Jobs[0].Count, source.Jobs[1].Count = 4, 6
	var err error
	s.Project, err = testproject.New(source, testproject.Options{
		Email: email, Password: secretWord, Manager: &testproject.ManagerOptions{},
		Job: func(selection.Task) demoapp.Job {
			return demoapp.Job{Seconds: map[bool]float64{false: 600, true: 0.1}[s.short.Load()]}
		},
		Fault: func(step testproject.Step) testproject.Fault {
			return map[bool]testproject.Fault{true: testproject.Busy}[step == testproject.Downloading && s.busy.Load()]
		},
		OnExchange: func(x testproject.Exchange) {
			s.requests.Add(1)
			r := x.Reply
			r.RequestDelay, r.UserName, r.UserCredit, r.HostCredit = 0, "Vol "+hostile, new(1234.5), new(56.0)
			r.Messages = append(r.Messages, wire.Message{Priority: "low", Raw: "hello &lt;b&gt; &#3; &#xffff; " + key})
			r.Links = &wire.Links{Own: []wire.Link{{Name: "Your tasks", URL: s.url + "results.php?a=1&b=2"}, {Name: "Trap", URL: "file:///etc/passwd"}}}
			r.Feeds = []wire.Feed{{URL: s.url + "notices.php?auth=1_token", Seconds: 86400}}
		},
	})
	check(t, err)
	mux := http.NewServeMux()
	mux.Handle("/", s.Project)
	mux.HandleFunc("/notices.php", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, feed, s.url, time.Now().Format(http.TimeFormat), "\x03"+key)
	})
	mux.HandleFunc("/create_account.php", func(w http.ResponseWriter, r *http.Request) {
		if s.created.Store(new(r.URL.Query())); r.FormValue("email_addr") == email {
			fmt.Fprint(w, "<error><error_num>-137</error_num><error_msg>Name or email address already exists</error_msg></error>")
		} else {
			fmt.Fprintf(w, "<account_out><authenticator>%s</authenticator></account_out>", key)
		}
	})
	server := httptest.NewUnstartedServer(mux)
	s.url = "http://" + server.Listener.Addr().String() + "/"
	server.Start()
	t.Cleanup(server.Close)
	return s
}

// rig is a running agent on a 6 GB + 4 GB host, its server, and a project that is not yet attached.
type rig struct {
	*site
	t       *testing.T
	dir     string
	agent   *agent.Agent
	server  *Server
	address string
	ended   chan struct{}
}

// newRig takes the data directory's files as names and contents. wrap may be nil.
func newRig(t *testing.T, wrap func(*Server, net.Listener) net.Listener, files ...string) *rig {
	r := &rig{site: newSite(t), t: t, dir: t.TempDir(), ended: make(chan struct{})}
	r.write(guirpc.PasswordFile, "\ufeff"+password+"\r\n")
	r.write("global_prefs_override.xml", "<global_preferences><run_on_batteries/></global_preferences>")
	for i := 0; i < len(files); i += 2 {
		r.write(files[i], files[i+1])
	}
	ctx, cancel := context.WithCancel(context.Background())
	running := make(chan struct{})
	var err error
	r.agent, err = agent.Open(ctx, agent.Options{
		Dir: r.dir, LoopbackOnly: true, NormalPriority: true, Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
		Probe: func(context.Context) (probe.Host, error) { return probe.Builtin("gtx1660s-gtx1650") },
		OnRun: func(*agent.Agent) { close(running) },
	})
	check(t, err)
	r.server, err = New(r.agent, r.dir, r.agent.Log)
	check(t, err)
	l, err := Listen(ctx, "127.0.0.1:0", r.dir)
	check(t, err)
	if r.address = l.Addr().String(); wrap != nil {
		l = wrap(r.server, l)
	}
	go func() {
		defer close(r.ended)
		if err := r.agent.Run(ctx); err != nil {
			t.Error(err)
		}
	}()
	<-running
	served := make(chan struct{})
	go func() {
		defer close(served)
		r.server.Serve(ctx, l)
	}()
	t.Cleanup(func() {
		cancel()
		<-r.ended
		<-served
		check(t, r.agent.Close())
	})
	return r
}

func (r *rig) write(name, content string) {
	check(r.t, os.WriteFile(filepath.Join(r.dir, name), []byte(content), 0o600))
}

func (r *rig) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(r.dir, name))
	return string(content)
}

func (r *rig) snapshot() *api.Snapshot {
	s, err := r.agent.Snapshot(r.t.Context())
	check(r.t, err)
	return s
}

func (r *rig) await(what string, done func(*api.Snapshot) bool) *api.Snapshot {
	r.t.Helper()
	for end := time.Now().Add(time.Minute); time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
		if s := r.snapshot(); done(s) {
			return s
		}
	}
	r.t.Fatalf("waited for %s: %+v", what, r.snapshot().Tasks)
	return nil
}

// awaitWork returns once all is downloaded, both cards have a process, and the feed has been read.
func (r *rig) awaitWork() *api.Snapshot {
	r.t.Helper()
	return r.await("work on both cards", func(s *api.Snapshot) bool {
		cards := map[string]bool{}
		for _, t := range s.Tasks {
			if t.State == api.TaskReceived || t.Running != nil && t.Process == nil {
				return false
			} else if t.Running != nil && t.GPUs > 0 {
				cards[t.Running.Cards[0]] = true
			}
		}
		return len(cards) == 2 && len(s.Projects[0].About.Notices) > 0
	})
}

func (r *rig) attach() {
	_, err := r.agent.Attach(r.t.Context(), api.Attach{URL: r.url, Key: key})
	check(r.t, err)
}

// peer is a connection.
type peer struct {
	net.Conn
	t  *testing.T
	in *bufio.Reader
}

func (r *rig) dial() *peer {
	conn, err := net.Dial("tcp", r.address)
	check(r.t, err)
	r.t.Cleanup(func() { conn.Close() })
	check(r.t, conn.SetDeadline(time.Now().Add(2*time.Minute)))
	return &peer{conn, r.t, bufio.NewReader(conn)}
}

func (r *rig) owner() *peer {
	p := r.dial()
	p.want(p.login(password), "<authorized/>")
	return p
}

func (p *peer) login(password string) string {
	return "<auth2><nonce_hash>" + guirpc.Proof(p.tree("<auth1/>").Child("nonce").Text(), password) + "</nonce_hash></auth2>"
}

func (p *peer) send(request string) {
	fmt.Fprintf(p, "<boinc_gui_rpc_request>\n%s\n</boinc_gui_rpc_request>\n\x03", request)
}

func (p *peer) ask(request string) string {
	p.t.Helper()
	p.send(request)
	return p.receive()
}

// receive holds every reply to being whole, strict XML without a key.
func (p *peer) receive() string {
	p.t.Helper()
	text, err := p.in.ReadString(guirpc.EndOfMessage)
	check(p.t, err)
	if !strings.HasSuffix(text, "</boinc_gui_rpc_reply>\n\x03") || strings.Contains(text, "1_token") || strings.Contains(text, key) && !strings.Contains(text, "<account_out>") {
		p.t.Fatalf("a reply is cut or has a secret: %q", text)
	}
	for strict := xml.NewDecoder(strings.NewReader(text[:len(text)-1])); ; {
		if _, err := strict.Token(); errors.Is(err, io.EOF) {
			return text
		} else if err != nil {
			p.t.Fatalf("%v in %q", err, text)
		}
	}
}

func (p *peer) tree(request string) *boincxml.Element {
	p.t.Helper()
	doc, err := boincxml.Parse(p.ask(request), guirpc.ReplyRoot)
	check(p.t, err)
	return doc.Root
}

// want fails unless the reply has each part, or lacks one that begins with "!".
func (p *peer) want(request string, parts ...string) {
	p.t.Helper()
	holds(p.t, request, p.ask(request), parts...)
}

func holds(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if unwanted, lacks := strings.CutPrefix(part, "!"); strings.Contains(text, unwanted) == lacks {
			t.Errorf("%s: want %q in\n%s", what, part, text)
		}
	}
}

// slow begins an operation, and polls for its outcome.
func (p *peer) slow(name, arguments string, parts ...string) {
	p.t.Helper()
	p.want("<"+name+">"+arguments+"</"+name+">", "<success/>")
	for ; ; time.Sleep(10 * time.Millisecond) {
		if text := p.ask("<" + name + "_poll/>"); !strings.Contains(text, ">-204<") {
			holds(p.t, name, text, parts...)
			return
		}
	}
}

func (p *peer) wantClosed() {
	p.t.Helper()
	if rest, err := io.ReadAll(p.in); len(rest) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		p.t.Errorf("the connection went on: %q, %v", rest, err)
	}
}
