package runner

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Times count all the runs of a task, without suspensions, and without what
// was done after a checkpoint and then lost.
type Times struct{ CPUSeconds, ElapsedSeconds float64 }

// Progress is how far a task has come.
type Progress struct {
	Times
	FractionDone float64
}

// EventKind says what a running task did.
type EventKind int

// The kinds of event.
const (
	// Progressed comes when the fraction done has changed, at most once a second.
	Progressed EventKind = iota + 1
	Checkpointed
	// TrickledUp carries a message for the project, which is forgotten here once the event is handled.
	TrickledUp
	// WantsUpload carries an output to upload now. It comes again in each run
	// until [Process.UploadStatus]. The file must stay until then.
	WantsUpload
	// Measured carries the memory of the task's processes, every ten seconds.
	Measured
)

// Event is news from a running task.
type Event struct {
	Kind EventKind
	Progress
	Trickle                     wire.Trickle
	File                        wire.File
	ResidentBytes, SwappedBytes int64
}

// Process is one run of a task. Its methods may be called from any goroutine,
// and do nothing once it has ended.
type Process struct {
	job
	runner      *Runner
	owner       store.Owner
	memoryLimit int64
	room        func(dir string) int64
	supervisor  *supervisor
	began       time.Time
	confined    bool

	// These belong to Wait.
	resident, swapped int64 // bytes
	disk              diskLook
	finishedAt        time.Time

	mu           sync.Mutex
	record       record
	asked        []wire.File // outputs announced in this run
	told         *appipc.InitData
	end          *End
	memory       appipc.Memory
	suspendedAt  time.Time   // zero while computing
	killer       *time.Timer // set once the application has been told to go
	lastResident int64       // for others than Wait
	suspended    bool
	throttled    bool
	// What waits for a free channel.
	order                     string
	resending, reread         bool
	trickleDown, uploadStatus bool
}

// Inform rewrites init_data.xml if the account or the preferences have changed. As with the
// stock client, the application is interrupted only for preferences: credit changes with every reply.
func (p *Process) Inform(account Account, prefs *appipc.Preferences) {
	p.whileRunning(func() {
		fresh := *p.told
		account.Key = cmp.Or(account.Key, fresh.Key)
		fresh.Account, fresh.Preferences = account, prefs
		if prefs != nil && prefs.CheckpointSeconds > 0 {
			fresh.CheckpointSeconds = prefs.CheckpointSeconds
		}
		// What cannot be written now is tried again with the next call.
		if content := fresh.Encode(); !bytes.Equal(content, p.told.Encode()) && p.slot.Replace(appipc.InitDataFile, content) == nil {
			p.reread = p.reread || account.ProjectPreferences != p.told.ProjectPreferences || !reflect.DeepEqual(prefs, p.told.Preferences)
			p.told = &fresh
		}
	})
}

// Quit ends the run, so that a later one continues from the checkpoint.
func (p *Process) Quit() { p.whileRunning(func() { p.dismiss(appipc.Quit) }) }

// Abort ends the task, which then fails with this status and message.
func (p *Process) Abort(status int, message string) {
	p.whileRunning(func() {
		if p.record.Aborted == nil {
			p.record.Aborted = &Failure{status, message}
			p.save()
			p.dismiss(appipc.Abort)
		}
	})
}

func (p *Process) dismiss(order string) {
	if p.killer == nil {
		// The API exits only from its worker thread, which sleeps on for as long as it is suspended.
		if !p.suspendedAt.IsZero() || p.order == appipc.Resume {
			order = appipc.Resume + order
		}
		p.order, p.killer = order, time.AfterFunc(p.runner.Grace, p.supervisor.kill)
	}
}

// whileRunning makes a change under the lock, and sends what then waits to be sent.
func (p *Process) whileRunning(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.end != nil {
		return
	}
	change()
	if p.order != "" && appipc.Control.Send(p.memory, p.order) {
		p.order = ""
	}
	if p.reread && p.order == "" && appipc.Control.Send(p.memory, appipc.RereadInitData) {
		p.reread = false
	}
	if p.trickleDown && appipc.ToApp.Send(p.memory, appipc.HaveTrickleDown) {
		p.trickleDown = false
	}
	if p.uploadStatus && appipc.ToApp.Send(p.memory, appipc.HaveUploadStatus) {
		p.uploadStatus = false
	}
	// An order must not wait for the next look.
	if p.order != "" && !p.resending {
		p.resending = true
		time.AfterFunc(p.runner.tick, func() { p.whileRunning(func() { p.resending = false }) })
	}
}

// save notes the record. A task is not stopped because that fails: it only
// costs some of its times, and only if we are killed before the next save.
func (p *Process) save() { _ = p.slot.Save(recordFile, &p.record) }

func (p *Process) countPause() {
	if !p.suspendedAt.IsZero() {
		p.record.PausedSeconds += since(p.suspendedAt).Seconds()
		p.suspendedAt = time.Time{}
	}
}

// Wait looks after the run until it ends, and calls handle, from this
// goroutine, for each event. The end of ctx is a [Process.Quit], and is waited out.
func (p *Process) Wait(ctx context.Context, handle func(Event)) End {
	if p.end != nil {
		p.forwardTrickles(handle)
		return *p.end
	}
	defer context.AfterFunc(ctx, p.Quit)()
	defer p.runner.stirs.use()()
	ticker := time.NewTimer(p.runner.untilTick(1))
	defer ticker.Stop()
	p.forwardFiles(handle)
	var stirred <-chan struct{}
	var round int64 // of memoryTicks, in which it was last looked after
	for ticks, alert := 0, settledTicks; ; {
		select {
		case <-p.supervisor.done:
			p.readStatus(handle)
			p.forwardTrickles(handle)
			return p.conclude()
		case <-stirred:
			// An application's next trickle message overwrites its last, so these cannot wait.
			p.forwardTrickles(handle)
			stirred, alert = nil, alertTicks
			ticker.Reset(p.runner.untilTick(1))
		case <-ticker.C:
			if alert--; alert <= 0 && stirred == nil {
				stirred = p.runner.stirs.next(p.slot.Path())
				p.forwardFiles(handle) // what was written before the watch began
			}
			if stirred != nil {
				ticker.Reset(p.runner.untilTick(memoryTicks))
			} else {
				ticker.Reset(p.runner.untilTick(1))
			}
			if _, ok := appipc.FromApp.Receive(p.memory); ok {
				p.forwardFiles(handle)
			}
			last := round
			if round = time.Now().UnixNano() / int64(memoryTicks*p.runner.tick); ticks < settledTicks {
				ticks++
			} else if round != last {
				ticks += memoryTicks
			} else {
				continue
			}
			p.readStatus(handle)
			if over := p.overLimit(ticks); over != nil {
				p.Abort(over.ExitStatus, over.Message)
			}
			p.whileRunning(p.beat)
			if ticks%memoryTicks == 0 {
				handle(Event{Kind: Measured, ResidentBytes: p.resident, SwappedBytes: p.swapped})
			}
		}
	}
}

// A run is looked at every tick at first. From settledTicks on it is a long one,
// whose status is read only with its memory, well within the 30 s that an
// application waits for a heartbeat. Its end is seen at once all the same.
const settledTicks = 3 * memoryTicks

// alertTicks is how long a settled run is looked at every tick again, once it has written a file.
const alertTicks = 2

// untilTick keeps all tasks in step, since waking up costs more than looking after one.
func (r *Runner) untilTick(stride int) time.Duration {
	period := time.Duration(stride) * r.tick
	return period - time.Duration(time.Now().UnixNano())%period
}

func (p *Process) beat() {
	appipc.Heartbeat.Send(p.memory, fmt.Sprintf("<heartbeat/><wss>%d</wss><max_wss>%d</max_wss>", p.resident, p.memoryLimit))
}

func (p *Process) readStatus(handle func(Event)) {
	var event Event
	p.whileRunning(func() {
		rec, until := &p.record, p.suspendedAt
		if until.IsZero() {
			until = clock()
		}
		rec.Latest.ElapsedSeconds = rec.Base.ElapsedSeconds + until.Sub(p.began).Seconds() - rec.PausedSeconds
		text, ok := appipc.Progress.Receive(p.memory)
		if !ok {
			return
		}
		var status appipc.Status
		if doc, err := boincxml.Parse(text, ""); err == nil {
			boincxml.Decode(doc.Root, &status)
		}
		if event.Kind = rec.note(status); event.Kind == Checkpointed {
			p.save()
		}
		event.Progress = rec.Latest
	})
	if event.Kind != 0 {
		handle(event)
	}
}

// note takes in a status, and returns the event that it amounts to, or 0.
func (rec *record) note(status appipc.Status) (kind EventKind) {
	rec.Latest.CPUSeconds = max(rec.Latest.CPUSeconds, status.CPUSeconds)
	// An application that has just restarted says 0 until it has found its place.
	if done := min(status.FractionDone, 1); done > 0 && done != rec.Latest.FractionDone {
		rec.Latest.FractionDone, kind = done, Progressed
	}
	// A later checkpoint time is the only sign of a checkpoint. It is sent with seven digits.
	if status.CheckpointCPUSeconds > rec.Checkpoint.CPUSeconds*(1+1e-6) {
		rec.Checkpoint, rec.Exits, kind = rec.Latest, 0, Checkpointed
		rec.Checkpoint.CPUSeconds = status.CheckpointCPUSeconds
	}
	return kind
}

func (p *Process) conclude() End {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.runner.running.CompareAndDelete(p.owner, p)
	p.memory.Close()
	p.countPause()
	end := p.judge(&p.record)
	if p.killer != nil {
		p.killer.Stop()
	}
	if p.killer != nil && end.Outcome == Restart {
		end.Message, end.Delay, end.HostFault = "", 0, nil
		if p.disk.crowded {
			end.HostFault = ErrNoRoom
		}
	} else if !end.Outcome.final() && end.HostFault == nil {
		p.record.Exits++
		end = p.judge(&p.record)
	}
	end.Denial = p.denial(&end)
	p.record.PeakMemory, p.record.PeakDisk = end.PeakMemory, end.PeakDisk
	p.save()
	p.end = &end
	return end
}
