// Package testproject is a whole BOINC project on loopback: web pages,
// scheduler, downloads, uploads and a validator. Its decisions are those of
// the model in fetch/selection, and it keeps everything in memory.
package testproject

import (
	"cmp"
	"embed"
	"errors"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/boinc/codesign"
	"github.com/fetchagent/fetchagent/internal/sys/loopback"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

//go:embed demo
var demo embed.FS

// Demo returns a fresh copy of the built-in project. Its app "sieve" runs on
// the CPU; "fold" has versions cuda_5gb, cuda_2gb and opencl_intel_gpu.
func Demo() *selection.Project {
	folder, _ := fs.Sub(demo, "demo")
	p, err := selection.Load(folder)
	if err != nil {
		panic(err) // the files are part of the program
	}
	return p
}

// Options are what a project folder does not say. The zero value will do.
type Options struct {
	// Listen is a loopback address; the default has a free port.
	Listen string
	// Seed decides the model's random choices.
	Seed uint64
	// Now is the project's clock; the default is the real one.
	Now func() time.Time

	// Apps holds the apps that are not the demo application.
	Apps map[string]App
	// Job says what the demo application does for a task; by default it takes a second.
	Job func(selection.Task) demoapp.Job
	// With an Email, account lookup accepts no other, and only the Password.
	Email, Password string
	// Preferences are the account's computing preferences, as markup without the enclosing tags.
	Preferences string
	// Manager, if set, has the project also play an account manager at [ManagerPath].
	Manager *ManagerOptions

	// Fault, if set, is asked before each step. Calls do not overlap.
	Fault func(Step) Fault
	// OnExchange, if set, is told of each scheduler request. Calls do not overlap.
	OnExchange func(Exchange)
}

// Exchange is one scheduler request and its reply.
type Exchange struct {
	Request *wire.Request // nil if it could not be read
	Reply   *wire.Reply
	// Dropped is set when the reply was acted on but did not arrive whole.
	Dropped bool
	// ForeignKey is set when the host trusts another key, perhaps from an
	// earlier run. It gets tasks, but will refuse their programs.
	ForeignKey bool
}

// keptExchanges bounds the memory of a project that runs for long.
const keptExchanges = 1000

// Project is a running test project. It is an [http.Handler], and safe for concurrent use.
type Project struct {
	// URL is the master URL, once [Start] has made the project listen.
	URL string

	source  *selection.Project
	options Options
	mux     *http.ServeMux
	server  *http.Server
	manager *manager
	// telling keeps calls of the hooks apart, outside mu so that they can look at the project.
	telling sync.Mutex
	// connections counts those that are open.
	connections atomic.Int64

	mu        sync.Mutex
	model     *selection.Server
	codeKey   *codesign.Signer
	uploadKey *codesign.Signer
	retired   map[string]*codesign.Signer // by public key
	downloads map[string][]byte
	uploads   map[string]*upload
	flaws     map[string]error // why the validator refused a task
	exchanges []Exchange
	toDrop    int
	trickles  []wire.Trickle
	toHost    map[int64][]wire.Trickle
	toDelete  []string
}

// New returns a project that does not listen by itself.
func New(source *selection.Project, o Options) (*Project, error) {
	model, err := selection.NewServer(source, rand.New(rand.NewPCG(o.Seed, 0)))
	if err != nil {
		return nil, err
	}
	p := &Project{
		source: source, options: o, model: model, mux: http.NewServeMux(),
		retired: map[string]*codesign.Signer{}, downloads: map[string][]byte{}, uploads: map[string]*upload{},
		flaws: map[string]error{}, toHost: map[int64][]wire.Trickle{},
	}
	if o.Now == nil {
		p.options.Now = time.Now
	}
	model.Validate = p.validate
	p.mux.HandleFunc("GET /{$}", p.serveMasterPage)
	p.mux.HandleFunc("/get_project_config.php", p.serveConfig)
	p.mux.HandleFunc("/lookup_account.php", p.serveLookup)
	p.mux.HandleFunc("POST /"+schedulerPath, p.serveScheduler)
	p.mux.HandleFunc("GET /"+downloadPath+"{name...}", p.serveDownload)
	p.mux.HandleFunc("POST /"+uploadPath, p.serveUpload)

	if o.Manager != nil {
		if err := p.playManager(*o.Manager); err != nil {
			return nil, err
		}
	}

	var codeErr, uploadErr error
	p.codeKey, codeErr = codesign.NewSigner()
	p.uploadKey, uploadErr = sharedUploadKey()
	return p, errors.Join(codeErr, uploadErr, p.completeApps())
}

// sharedUploadKey spares tests that start many projects the making of a second key for each.
var sharedUploadKey = sync.OnceValues(codesign.NewSigner)

// Paths below the master URL.
const (
	schedulerPath = "cgi-bin/cgi"
	uploadPath    = "cgi-bin/file_upload_handler"
	downloadPath  = "download/"
)

// Start returns a project that listens, on loopback only, until it is closed.
func Start(source *selection.Project, o Options) (*Project, error) {
	p, err := New(source, o)
	if err != nil {
		return nil, err
	}
	listener, url, err := loopback.Listen(cmp.Or(o.Listen, "127.0.0.1:0"))
	if err != nil {
		return nil, err
	}
	p.URL = url
	p.server = &http.Server{Handler: p, ReadHeaderTimeout: time.Minute, ConnState: p.countConnection}
	go func() { _ = p.server.Serve(listener) }() // it ends with Close
	return p, nil
}

// Test is the part of [testing.TB] that [StartFor] uses.
type Test interface {
	Helper()
	Fatal(...any)
	Cleanup(func())
}

// StartFor is [Start] for the length of a test.
func StartFor(t Test, source *selection.Project, o Options) *Project {
	t.Helper()
	p, err := Start(source, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

// Close stops a project from [Start], and cuts its connections.
func (p *Project) Close() { _ = p.server.Close() }

// ServeHTTP answers only under a loopback name.
func (p *Project) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	loopback.Only(p.mux).ServeHTTP(w, r)
}

func baseURL(r *http.Request) string { return "http://" + r.Host + "/" }

// locked returns what read finds under the project's lock.
func locked[T any](p *Project, read func() T) T {
	p.mu.Lock()
	defer p.mu.Unlock()
	return read()
}

// Task is the project's record of a task.
type Task struct {
	selection.Task
	// Flaw says why the state is [selection.Invalid].
	Flaw error
}

// Tasks returns every task that was sent, oldest first, with its state and report.
func (p *Project) Tasks() []Task {
	return locked(p, func() (all []Task) {
		for _, t := range p.model.Tasks() {
			all = append(all, Task{t, p.flaws[t.Name]})
		}
		return all
	})
}

// Count returns the number of tasks in a state.
func (p *Project) Count(state selection.TaskState) int {
	return len(slices.DeleteFunc(p.Tasks(), func(t Task) bool { return t.State != state }))
}

// Unsent returns the number of jobs still queued.
func (p *Project) Unsent() int { return locked(p, func() int { return p.model.Unsent("") }) }

// Exchanges returns the last thousand scheduler requests, oldest first.
func (p *Project) Exchanges() []Exchange {
	return locked(p, func() []Exchange { return slices.Clone(p.exchanges) })
}

// Trickles returns the messages that tasks have sent, repeats included.
func (p *Project) Trickles() []wire.Trickle {
	return locked(p, func() []wire.Trickle { return slices.Clone(p.trickles) })
}

// AddJobs queues more jobs.
func (p *Project) AddJobs(jobs selection.Jobs) error {
	return locked(p, func() error { return p.model.AddJobs(jobs) })
}

// Abort withdraws a task, and reports whether there is one of that name. A
// project with send_result_abort tells the host at its next request.
func (p *Project) Abort(task string) bool {
	return locked(p, func() bool { return p.model.Cancel(task) })
}

// TrickleDown queues markup for a task, and reports whether there is one of that name.
func (p *Project) TrickleDown(task, markup string) bool {
	return locked(p, func() bool {
		t, ok := p.model.Task(task)
		if ok {
			p.toHost[t.HostID] = append(p.toHost[t.HostID], trickle(task, p.options.Now(), markup))
		}
		return ok
	})
}

// DeleteFile tells each host that still lists a sticky file to delete it.
func (p *Project) DeleteFile(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.toDelete = append(p.toDelete, name)
}

// DropReplies loses the next n replies that carry tasks, after acting on their requests.
func (p *Project) DropReplies(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.toDrop = n
}

// RotateKey replaces the code-signing key. Hosts get the new one signed with the one they hold.
func (p *Project) RotateKey() error {
	next, err := codesign.NewSigner()
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retired[p.codeKey.Key().String()], p.codeKey = p.codeKey, next
	return nil
}
