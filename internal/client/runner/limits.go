package runner

import (
	"errors"
	"math"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Measuring takes a look at every process, or at every file, so it is done
// only once in so many ticks.
const memoryTicks, diskTicks = 10, 30

// timeLimit returns the elapsed seconds that a task may take, or 0 for no limit.
func timeLimit(t *wire.Task) float64 {
	flops := t.Usage().FLOPS
	if t.App.NonCPUIntensive || flops == 0 {
		return 0
	}
	// A very short limit comes from a wrong estimate of speed, not from the project's wish.
	if limit := t.Workunit.FLOPBound / flops; limit >= 120 {
		return limit
	}
	return (12 * time.Hour).Seconds()
}

// overLimit measures what is due, and returns the limit that the task has passed, if any.
func (p *Process) overLimit(ticks int) *Failure {
	disk := p.lookAtDisk(ticks)
	if ticks%memoryTicks == 0 {
		maxAge := memoryTicks * p.runner.tick
		p.whileRunning(func() {
			if ticks > settledTicks && p.resident < p.memoryLimit/2 {
				maxAge = diskTicks * p.runner.tick
			}
		})
		p.resident, p.swapped = native.measure(p.supervisor, maxAge)
		if p.finishedAt.IsZero() && p.slot.Has(appipc.FinishFile) {
			p.finishedAt = clock()
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	rec := &p.record
	p.lastResident = p.resident
	rec.PeakMemory, rec.PeakDisk = max(rec.PeakMemory, p.resident), max(rec.PeakDisk, disk)
	if p.disk.crowded {
		p.dismiss(appipc.Quit)
	}
	switch seconds := timeLimit(p.task); {
	case !p.finishedAt.IsZero() && since(p.finishedAt) > p.runner.lingering:
		return failf(boinc.ExitAbortedByClient, "the application said that it had finished, and did not exit")
	case seconds > 0 && rec.Latest.ElapsedSeconds > seconds:
		return failf(boinc.ExitTimeLimit, "the task passed the project's limit of %.0f s", seconds)
	case p.overDiskBound(disk) != nil:
		return p.overDiskBound(disk)
	case p.memoryLimit > 0 && p.resident > p.memoryLimit:
		return failf(boinc.ExitMemoryLimit, "the task uses %d MB of memory, over the volunteer's limit of %d MB", p.resident/mb, p.memoryLimit/mb)
	}
	return nil
}

const mb = 1 << 20

// ErrNoRoom means that a task would write to the space that the volunteer keeps free.
var ErrNoRoom = errors.New("the disk is full, but for the space that the preferences keep free")

// diskLook is what was last measured of a run's files.
type diskLook struct {
	taken       bool
	usage, room int64
	crowded     bool // it is growing into the space that is to stay free
}

func (p *Process) roomLeft() int64 {
	if p.room == nil {
		return math.MaxInt64
	}
	return min(p.room(p.slot.Path()), p.room(p.project.Path()))
}

// lookAtDisk returns the bytes of the task's files, or 0 if they were not measured. Free space is
// cheap to read, and when it has fallen so far that a limit may have been passed they are measured at once.
func (p *Process) lookAtDisk(ticks int) int64 {
	last, room := p.disk, p.roomLeft()
	mayBeOver := p.overDiskBound(last.usage+max(last.room-room, 0)) != nil
	if last.taken && ticks%diskTicks != 0 && !mayBeOver && room >= 0 {
		return 0
	}
	usage := p.diskUsage()
	p.disk = diskLook{true, usage, room, last.crowded || room < 0 && usage > last.usage+mb/16}
	return usage
}

func (j *job) overDiskBound(usage int64) *Failure {
	if bound := j.task.Workunit.DiskBound; bound > 0 && float64(usage) > bound {
		return failf(boinc.ExitDiskLimit, "the task's files take %.1f MB, over the project's limit of %.1f MB", float64(usage)/mb, bound/mb)
	}
	return nil
}

func (j *job) diskUsage() int64 {
	total := j.slot.Usage(".")
	for _, ref := range j.task.Result.Outputs {
		total += j.project.Usage(ref.Name)
	}
	return total
}
