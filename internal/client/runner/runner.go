// Package runner runs unmodified BOINC applications, on Linux and Windows.
//
//	agent ── supervisor ── application ── its children
//	  └──── shared memory ─────┘
//
// Each run has a supervisor, which sleeps until the application or the agent
// ends, then ends the whole process tree and writes down what it saw. On Linux
// it is this binary again, at the end of a pipe, and on Windows a job object.
// All that is known of a started task is in its slot,
// so the caller's part survives a kill at any point if it goes in this order:
// [Runner.Start], [Process.Wait], [Runner.Collect], save, [store.Store.FreeSlot].
package runner

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/internal/sys/power"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Supported says why tasks cannot be run on this system, if so. Then nothing else here may be used.
func Supported() error {
	if native == nil {
		return errors.New("tasks are run only on Linux and Windows")
	}
	return nil
}

// clock times runs. It leaves out the machine's sleep, which must not count towards a task's limit.
var clock = power.Awake

func since(t time.Time) time.Duration { return clock().Sub(t) }

// Failure is an error that ends a task, with the status to report. Any other
// error, such as a full disk, leaves the task as it was, to be tried again.
type Failure struct {
	ExitStatus int
	Message    string
}

func (f *Failure) Error() string { return f.Message }

func failf(status int, format string, args ...any) *Failure {
	return &Failure{status, fmt.Sprintf(format, args...)}
}

// Runner starts tasks. Its fields may be changed until it is first used.
type Runner struct {
	// Grace is how long an application has to obey an order to quit or abort.
	Grace time.Duration
	// NormalPriority leaves applications at our own priority, so that a demo
	// or a test is not starved on a busy machine.
	NormalPriority bool

	store *store.Store
	// Applications read and write their messages once a second.
	tick time.Duration
	// lingering is how long an application may live on after it has finished.
	lingering time.Duration
	stirs     stirs
	running   sync.Map // store.Owner to *Process
}

// New returns a runner.
func New(s *store.Store) *Runner {
	return &Runner{Grace: time.Minute, store: s, tick: time.Second, lingering: 5 * time.Minute}
}

// Account is what the application is told of the volunteer.
type Account = appipc.Account

// Host is what the application is told of the machine.
type Host = appipc.Host

// Device is a GPU by the numbers that an application knows it by.
type Device struct {
	Number      int // the CUDA ordinal, for NVIDIA
	OpenCLIndex int // -1 without OpenCL
}

// Spec is a task and where to run it.
type Spec struct {
	Project string // URL
	// Task runs with its Usage; a volunteer's overrides belong in there. Its
	// Files are checked at every start, and a program without a sum is not run.
	Task wire.Task
	// Anonymous says that the version's files are the volunteer's own, and unsigned.
	Anonymous bool
	Devices   []Device

	Account     Account
	Host        Host
	Preferences *appipc.Preferences
	// CheckpointPeriod is how often the application should checkpoint; 0 means a minute.
	CheckpointPeriod time.Duration
	// MemoryLimit is the volunteer's limit in bytes; 0 means none.
	MemoryLimit int64
	Priorities  Priorities
	// StderrHead reports the beginning of a long stderr.txt, and not its end.
	StderrHead bool
	// Room, if set, returns the bytes that the volunteer lets be written to a directory yet.
	Room func(dir string) int64 `json:"-"`
	// Env is added to our own environment.
	Env []string
	// Confine is nil to let the application reach all that we can.
	Confine *Confinement
}

// Check returns a [Failure] if a task is of a kind that we cannot run. It needs none of its files.
func Check(t *wire.Task) error {
	if why := refusal(t); why != "" {
		return &Failure{boinc.ExitCannotStart, why}
	}
	return nil
}

func refusal(t *wire.Task) string {
	usage := t.Usage()
	switch class := t.Version.PlanClass; {
	case t.Damage != nil:
		return t.Damage.Error()
	case t.App.Sporadic:
		return "sporadic applications are not supported"
	case strings.Contains(class, "vbox"):
		return "applications that need VirtualBox are not supported"
	case strings.Contains(class, "docker"):
		return "applications that need Docker or Podman are not supported"
	case mainProgram(t) == "":
		return "the app version has no main program"
	case usage.GPUs() > 0:
		if _, known := wire.ResourceOfType(usage.Coproc.Type); !known {
			return fmt.Sprintf("coprocessors of type %.40q are not supported", usage.Coproc.Type)
		}
	}
	for _, ref := range slices.Concat(t.Version.Files, t.Workunit.Inputs, t.Result.Outputs) {
		if name := path.Join(t.Version.FilePrefix, openName(ref)); strings.Contains(strings.ToLower(name), store.PrivatePrefix) {
			return fmt.Sprintf("the file name %.80q is reserved", name)
		}
	}
	return ""
}

func mainProgram(t *wire.Task) string {
	for _, ref := range t.Version.Files {
		if ref.MainProgram {
			return ref.Name
		}
	}
	return ""
}

func openName(ref wire.FileRef) string { return cmp.Or(ref.OpenName, ref.Name) }

// job is a task with its directories.
type job struct {
	task    *wire.Task
	project *store.Project
	slot    *store.Slot
}

// started returns the job of a task that has a slot, or else nil.
func (r *Runner) started(project string, t *wire.Task) (*job, error) {
	slot := r.store.FindSlot(store.Owner{Project: project, Task: t.Result.Name})
	if slot == nil {
		return nil, nil
	}
	dir, err := r.store.Project(project)
	if err != nil {
		return nil, err
	}
	return &job{t, dir, slot}, nil
}

// file returns a file's description; only its name, if the task has none.
func (j *job) file(name string) wire.File {
	for _, f := range j.task.Files {
		if f.Name == name {
			return f
		}
	}
	return wire.File{Name: name}
}

// placed returns an input or output as the slot holds it: a file prefix puts
// them all in one directory, as copies.
func (j *job) placed(ref wire.FileRef) wire.FileRef {
	prefix := j.task.Version.FilePrefix
	ref.OpenName, ref.Copy = path.Join(prefix, openName(ref)), ref.Copy || prefix != ""
	return ref
}
