package appipc

import (
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// MappedFile is the MemoryKey which says that the shared memory is [MemoryFile].
const MappedFile = -1

// Account is what an application is told of the volunteer and the project.
type Account struct {
	Key        wire.Secret `boinc:"authenticator,omit"`
	UserID     int64       `boinc:"userid"`
	TeamID     int64       `boinc:"teamid"`
	HostID     int64       `boinc:"hostid"`
	UserName   string      `boinc:"user_name,omit"`
	TeamName   string      `boinc:"team_name,omit"`
	UserCredit float64     `boinc:"user_total_credit"`
	HostCredit float64     `boinc:"host_total_credit"`
	// The averages are a day's credit, of late.
	UserAverage float64 `boinc:"user_expavg_credit"`
	HostAverage float64 `boinc:"host_expavg_credit"`
	// Share is the project's part of all resource shares.
	Share float64 `boinc:"resource_share_fraction"`
	// ProjectPreferences is markup, as [ProjectSpecific] gives it.
	ProjectPreferences string `boinc:"project_preferences,raw,omit"`
}

// Host is the machine with its GPUs.
type Host struct {
	wire.HostInfo
	Coprocs wire.Coprocs `boinc:"coprocs"`
}

// InitData is the content of [InitDataFile].
type InitData struct {
	ClientMajor   int `boinc:"major_version"`
	ClientMinor   int `boinc:"minor_version"`
	ClientRelease int `boinc:"release"`
	ClientPID     int `boinc:"client_pid"`
	Account

	App        string `boinc:"app_name"`
	VersionNum int    `boinc:"app_version"`
	PlanClass  string `boinc:"plan_class,omit"`
	Workunit   string `boinc:"wu_name"`
	Task       string `boinc:"result_name"`
	ProjectDir string `boinc:"project_dir"`
	DataDir    string `boinc:"boinc_dir"`
	Slot       int    `boinc:"slot"`
	// MemoryKey names a System V segment, or is [MappedFile].
	MemoryKey int `boinc:"shm_key"`
	// MemoryName takes its place on Windows.
	MemoryName string `boinc:"comm_obj_name,omit"`

	// The times at the checkpoint from which this run starts.
	CPUSeconds     float64 `boinc:"wu_cpu_time"`
	ElapsedSeconds float64 `boinc:"starting_elapsed_time"`

	CheckpointSeconds float64 `boinc:"checkpoint_period"`
	FractionDoneEnd   float64 `boinc:"fraction_done_end"`

	GPUType     string `boinc:"gpu_type,omit"`
	Device      int    `boinc:"gpu_device_num"`       // -1 without a GPU
	OpenCLIndex int    `boinc:"gpu_opencl_dev_index"` // -1 without OpenCL
	// Devices lists the numbers of a task's several GPUs. BOINC has no element
	// for that, and its API skips this one.
	Devices string  `boinc:"gpu_device_nums,omit"`
	GPUs    float64 `boinc:"gpu_usage"`
	CPUs    float64 `boinc:"ncpus"`

	FLOP        float64 `boinc:"rsc_fpops_est"`
	FLOPBound   float64 `boinc:"rsc_fpops_bound"`
	MemoryBound float64 `boinc:"rsc_memory_bound"`
	DiskBound   float64 `boinc:"rsc_disk_bound"`
	Deadline    float64 `boinc:"computation_deadline"`

	Host        Host         `boinc:"host_info"`
	Preferences *Preferences `boinc:"global_preferences"`
	AppFiles    []string     `boinc:"app_file"`
}

const initDataRoot = "app_init_data"

// Encode returns the file's content.
func (d *InitData) Encode() []byte { return boincxml.Encode(initDataRoot, d) }

// ParseInitData reads the file, passing over values that make no sense.
func ParseInitData(text string) (*InitData, error) {
	doc, err := boincxml.Parse(text, initDataRoot)
	if err != nil {
		return nil, err
	}
	var d InitData
	boincxml.Decode(doc.Root, &d)
	return &d, nil
}
