package runner

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Our own files in a slot.
const (
	recordFile  = store.PrivatePrefix + "record"
	exitFile    = store.PrivatePrefix + "exit" // also the lock that a supervisor holds
	trickleFile = store.PrivatePrefix + "trickle"
	plainPrefix = store.PrivatePrefix + "plain_" // outputs that have been compressed
)

const (
	exitFileBytes  = 1024
	maxStderrBytes = 63 << 10 // what the server keeps
	maxExits       = 100      // without a checkpoint between them
	restartDelay   = time.Second
	// postponement replaces a temporary exit's delay that is unreadable, or over a day.
	postponement = 5 * time.Minute
)

// Outcome says what becomes of a task after a run.
type Outcome int

// The outcomes.
const (
	// Finished tasks have outputs to [Runner.Collect].
	Finished Outcome = iota + 1
	// Restart follows a quit, or an exit that was no error and no finish.
	Restart
	// Postponed is a temporary exit, with the application's delay and reason.
	Postponed
	// Failed includes aborted.
	Failed
)

func (o Outcome) final() bool { return o == Finished || o == Failed }

// End is how a run ended.
type End struct {
	Outcome    Outcome
	ExitStatus int    // 0 unless Failed
	Message    string // why, in our words or the application's
	// Delay is how long to wait before the next run.
	Delay time.Duration
	// HostFault marks a Restart after an error that is, or may be, the host's. The delay is the caller's choice.
	HostFault error
	// Denial is what a confined application last said that looks like a refusal of access.
	Denial string
	// Progress is that of the checkpoint, if there is to be another run.
	Progress
	PeakMemory, PeakDisk int64  // bytes
	Stderr               string // its last 63 KB, over all runs
}

// record is what the agent notes of a task in its slot.
type record struct {
	Base                 Times // at the start of the last run
	Latest, Checkpoint   Progress
	PausedSeconds        float64 // in the last run
	Exits                int     // unasked ones, since the checkpoint
	PeakMemory, PeakDisk int64
	Aborted              *Failure
	StderrHead           bool
	Sent                 []wire.File // outputs that have been uploaded early
}

// exit is the supervisor's report.
type exit struct {
	StartError syscall.Errno
	Code       int
	Crash      string `json:",omitempty"` // what Code means, if it is the system's
	Signal     syscall.Signal
	Times      // of this run alone
	PeakMemory int64
	DiskFull   bool
}

func (j *job) load(name string, into any) bool {
	content, err := j.slot.ReadFile(name)
	return err == nil && json.Unmarshal(content, into) == nil
}

// tail returns the end of a file in the slot.
func (j *job) tail(name string, maxBytes int64) (string, error) {
	return j.excerpt(name, maxBytes, false)
}

func (j *job) excerpt(name string, maxBytes int64, head bool) (string, error) {
	f, info, err := j.slot.OpenRegular(name)
	if err != nil {
		return "", err
	}
	defer f.Close()
	from := func(size int64) int64 {
		if head {
			return 0
		}
		return max(size-maxBytes, 0)
	}
	text, err := textfile.Decode(io.NewSectionReader(f, from(info.Size()), maxBytes), maxBytes)
	// Bytes that are not text have grown in decoding.
	text = text[from(int64(len(text))):]
	return strings.ToValidUTF8(text[:min(int64(len(text)), maxBytes)], ""), err
}

// farewell is a file that the API writes before it exits: a number, then perhaps a message.
type farewell struct {
	present, numbered bool
	number            int
	message           string
}

func (j *job) farewell(name string) farewell {
	text, err := j.tail(name, 4096)
	first, rest, _ := strings.Cut(text, "\n")
	message, _, _ := strings.Cut(rest, "\n")
	number, numberErr := strconv.Atoi(strings.TrimSpace(first))
	return farewell{err == nil, numberErr == nil, number, strings.TrimSpace(message)}
}

// finalEnd returns the end of the last run if no other is to follow, or else nil.
func (j *job) finalEnd(rec *record) *End {
	if end := j.judge(rec); end.Outcome.final() {
		return &end
	}
	return nil
}

// judge reads from the slot how the last run ended. It changes nothing, and so
// says the same after a restart.
func (j *job) judge(rec *record) End {
	var seen exit
	if !j.load(exitFile, &seen) {
		seen = exit{Signal: syscall.SIGKILL} // of the supervisor, or of the whole machine
	}
	end := classify(rec, seen, j.farewell(appipc.FinishFile), j.farewell(appipc.TemporaryExitFile))
	// A task that has filled the disk by passing its bound is not the disk's victim.
	if seen.DiskFull && end.HostFault != nil {
		if over := j.overDiskBound(j.diskUsage()); over != nil {
			end = End{Outcome: Failed, ExitStatus: over.ExitStatus, Message: over.Message}
		}
	}
	end.Progress, end.PeakMemory, end.PeakDisk = rec.Checkpoint, max(rec.PeakMemory, seen.PeakMemory), rec.PeakDisk
	if !end.Outcome.final() {
		return end
	}
	end.Progress = rec.Latest
	end.CPUSeconds = max(end.CPUSeconds, rec.Base.CPUSeconds+seen.CPUSeconds)
	end.ElapsedSeconds = max(end.ElapsedSeconds, rec.Base.ElapsedSeconds+seen.ElapsedSeconds-rec.PausedSeconds)
	end.PeakDisk = max(end.PeakDisk, j.diskUsage())
	end.Stderr, _ = j.excerpt(appipc.StderrFile, maxStderrBytes, rec.StderrHead) // the application may have removed it
	if end.Outcome == Finished {
		end.FractionDone = 1
	}
	return end
}

// These come from a person, a shutdown or a shortage, and are not the task's fault.
var outsideSignals = []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGKILL, syscall.SIGTERM}

func classify(rec *record, seen exit, finish, pause farewell) End {
	failed := func(status int, message string) End {
		return End{Outcome: Failed, ExitStatus: status, Message: message}
	}
	restart := func(message string) End { return End{Outcome: Restart, Delay: restartDelay, Message: message} }
	crashed := seen.Signal != 0 && !slices.Contains(outsideSignals, seen.Signal)
	switch code := cmp.Or(seen.Code, finish.number); {
	case rec.Aborted != nil:
		return failed(rec.Aborted.ExitStatus, rec.Aborted.Message)
	case rec.Exits > maxExits:
		return failed(boinc.ExitTooManyExits, fmt.Sprintf("the application exited %d times without a checkpoint", rec.Exits))
	case native.hostFault(seen.StartError) != nil:
		return End{Outcome: Restart, HostFault: native.hostFault(seen.StartError)}
	case errors.Is(seen.StartError, fs.ErrNotExist) && rec.Exits < 2: // once: it may have been deleted since it was checked
		return restart("the application was not found")
	case seen.StartError != 0:
		return failed(boinc.ExitCannotStart, "the application cannot be started: "+seen.StartError.Error())
	case seen.DiskFull && (code != 0 || crashed):
		return End{Outcome: Restart, HostFault: fmt.Errorf("the application failed, and will be run again: %w", syscall.ENOSPC)}
	case crashed:
		return failed(boinc.ExitSignal, fmt.Sprintf("the application got signal %d (%v)", seen.Signal, seen.Signal))
	case pause.present && !finish.present:
		if !pause.numbered || pause.number < 0 || pause.number > 86400 {
			return End{Outcome: Postponed, Delay: postponement, Message: pause.message}
		}
		return End{Outcome: Postponed, Delay: time.Duration(pause.number) * time.Second, Message: pause.message}
	case code != 0:
		return failed(code, cmp.Or(finish.message, seen.Crash, fmt.Sprintf("the application exited with status %d", code)))
	case finish.numbered, finish.present && seen.Signal == 0: // old APIs leave the file empty, and so may a kill
		return End{Outcome: Finished, Message: finish.message}
	case seen.Signal != 0:
		return restart(fmt.Sprintf("the application was ended from outside (%v)", seen.Signal))
	}
	return restart("the application exited without finishing")
}
