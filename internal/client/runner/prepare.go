package runner

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/internal/version"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// missing makes it a [Failure] that a file is not there, or can never be.
func missing(name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return failf(boinc.ExitFileMissing, "file %s is missing", name)
	} else if store.BadName(err) {
		return failf(boinc.ExitFileMissing, "file %s cannot be used: %v", name, err)
	}
	return err
}

// furnish puts the task's files in its slot. That is done once, since an
// application may change its copies.
func (j *job) furnish() error {
	for _, ref := range j.task.Result.Outputs {
		ref = j.placed(ref)
		// An output is left only by a run whose slot was lost, and must not be appended to.
		err := errors.Join(j.project.Discard(ref.Name), j.project.MakeParent(ref.Name), j.slot.MakeParent(ref.OpenName))
		if err == nil && !ref.Copy {
			err = j.link(ref)
		}
		if err != nil {
			return err
		}
	}
	for _, ref := range j.task.Workunit.Inputs {
		if err := j.provide(j.placed(ref)); err != nil {
			return err
		}
	}
	// The signed files come last, so that no input can take the name of one.
	for _, ref := range j.task.Version.Files {
		if err := j.provide(ref); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) provide(ref wire.FileRef) error {
	from, info, err := j.project.OpenRegular(ref.Name)
	if errors.Is(err, fs.ErrNotExist) && j.file(ref.Name).MD5 != "" {
		return &BadFiles{Names: []string{ref.Name}} // since it was checked
	} else if err != nil {
		return missing(ref.Name, err)
	}
	defer from.Close()
	if !ref.Copy {
		return j.link(ref)
	}
	if err := j.slot.Write(openName(ref), info.Mode().Perm()|store.FileMode, func(w io.Writer) error {
		_, err := io.Copy(w, from)
		return err
	}); err != nil {
		return err
	}
	return j.slot.Sync(openName(ref))
}

func (j *job) link(ref wire.FileRef) error {
	return j.slot.Write(openName(ref), store.FileMode, func(w io.Writer) error {
		_, err := w.Write(appipc.Link(j.project.FromSlot(ref.Name)))
		return err
	})
}

func (j *job) initData(spec *Spec, dataDir string, from Times, memory sharedMemory) *appipc.InitData {
	t, usage := j.task, j.task.Usage()
	d := &appipc.InitData{
		ClientMajor: version.ProtocolMajor, ClientMinor: version.ProtocolMinor, ClientRelease: version.ProtocolRelease,
		ClientPID: os.Getpid(), Account: spec.Account, Host: spec.Host, Preferences: spec.Preferences,

		App: t.Version.App, VersionNum: t.Version.VersionNum, PlanClass: t.Version.PlanClass,
		Workunit: t.Workunit.Name, Task: t.Result.Name, Deadline: t.Result.Deadline,
		ProjectDir: cmp.Or(native.spell(j.project.Path()), j.project.FromSlot(".")), DataDir: cmp.Or(native.spell(dataDir), "../.."),
		Slot: j.slot.Number, MemoryKey: memory.key, MemoryName: memory.name,

		CPUSeconds: from.CPUSeconds, ElapsedSeconds: from.ElapsedSeconds, FractionDoneEnd: 1,
		CheckpointSeconds: cmp.Or(spec.CheckpointPeriod, time.Minute).Seconds(),

		Device: -1, OpenCLIndex: -1, GPUs: usage.GPUs(), CPUs: usage.CPUs,
		FLOP: t.Workunit.FLOP, FLOPBound: t.Workunit.FLOPBound,
		MemoryBound: t.Workunit.MemoryBound, DiskBound: t.Workunit.DiskBound,
	}
	for _, ref := range t.Version.Files {
		d.AppFiles = append(d.AppFiles, ref.Name)
	}
	if len(spec.Devices) > 0 {
		d.GPUType, d.Device, d.OpenCLIndex = usage.Resource().Type(), spec.Devices[0].Number, spec.Devices[0].OpenCLIndex
	}
	if len(spec.Devices) > 1 {
		for _, device := range spec.Devices {
			d.Devices = strings.TrimSpace(fmt.Sprint(d.Devices, " ", device.Number))
		}
	}
	return d
}

// A quote groups words only where a word starts, and nothing is escaped.
var word = regexp.MustCompile(`"([^"]*)"?|'([^']*)'?|(\S+)`)

// arguments returns the program's path from the slot, and then the words of its command lines.
func (j *job) arguments(lines []string) []string {
	args := []string{j.project.FromSlot(mainProgram(j.task))}
	for _, line := range lines {
		for _, m := range word.FindAllStringSubmatch(line, -1) {
			args = append(args, m[1]+m[2]+m[3])
		}
	}
	return args
}

func (j *job) commandLines(devices []Device) []string {
	lines := []string{j.task.Workunit.CommandLine, j.task.Usage().Cmdline}
	// Newer applications read init_data.xml, and may refuse an argument that they do not know.
	if !j.apiAtLeast(7, 5) {
		for _, d := range devices {
			lines = append(lines, "--device "+strconv.Itoa(d.Number))
		}
	}
	return lines
}

func (j *job) apiAtLeast(major, minor int) bool {
	has := make([]int, 2)
	_, _ = fmt.Sscanf(j.task.Version.APIVersion, "%d.%d", &has[0], &has[1]) // what is not stated counts as 0
	return slices.Compare(has, []int{major, minor}) >= 0
}

// priority is a nice value.
type priority int

const (
	highest   priority = -15 // these two need a privilege
	raised    priority = -10
	unchanged priority = 0
	low       priority = 10
	idle      priority = 19 // with SCHED_IDLE
)

// priority keeps whatever feeds a GPU, or controls other processes, above the tasks that only compute.
func (j *job) priority() priority {
	if u := j.task.Usage(); u.GPUs() > 0 || u.CPUs < 1 || j.task.Version.IsWrapper || j.task.App.NonCPUIntensive {
		return low
	}
	return idle
}
