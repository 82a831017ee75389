package guirpc

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Suspension is the client's reason for not computing; 0 is none.
type Suspension int

// The reasons.
const (
	OnBatteries     Suspension = 1
	UserActive      Suspension = 2
	UserRequest     Suspension = 4
	TimeOfDay       Suspension = 8
	Benchmarks      Suspension = 16
	DiskFull        Suspension = 32
	Throttled       Suspension = 64
	NoRecentInput   Suspension = 128
	StartDelay      Suspension = 256
	ExclusiveApp    Suspension = 512
	CPUBusy         Suspension = 1024
	TransferQuota   Suspension = 2048
	BySystem        Suspension = 4096
	NoWiFi          Suspension = 4097
	BatteryLow      Suspension = 4098
	BatteryHot      Suspension = 4099
	NoGUI           Suspension = 4100
	PodmanStarting  Suspension = 4101
	BatteryCharging Suspension = 4102
	BatteryCooling  Suspension = 4103
)

// Status says what the client has suspended.
type Status struct {
	Tasks   Suspension `boinc:"task_suspend_reason"`
	GPUs    Suspension `boinc:"gpu_suspend_reason"`
	Network Suspension `boinc:"network_suspend_reason"`
}

// Status returns what is suspended now.
func (c *Conn) Status(ctx context.Context) (Status, error) {
	return ask[Status](ctx, c, "<get_cc_status/>", "cc_status")
}

// HostCPID returns the id by which one client can be told from another.
func (c *Conn) HostCPID(ctx context.Context) (string, error) {
	e, err := c.call(ctx, "<get_host_info/>", "host_info")
	return e.Child("host_cpid").Text(), err
}

// Task is a task that the client holds.
type Task struct {
	Name       string  `boinc:"name"`
	Project    string  `boinc:"project_url"`
	PlanClass  string  `boinc:"plan_class"`
	Version    int     `boinc:"version_num"`
	State      int     `boinc:"state"` // as in the state file
	ExitStatus int     `boinc:"exit_status"`
	Final      float64 `boinc:"final_elapsed_time"`
	Completed  float64 `boinc:"completed_time,omit"` // Unix seconds
	GPUMissing bool    `boinc:"coproc_missing,flag"`
	// Resources is the Manager's wording: "0.98 CPUs + 1 NVIDIA GPU (device 0)". fetchagent adds the cards' names.
	Resources string  `boinc:"resources,omit"`
	Active    *Active `boinc:"active_task"` // nil until it has started
}

// Active is the state of a task that has started.
type Active struct {
	State        int     `boinc:"active_task_state"`
	Scheduled    int     `boinc:"scheduler_state"`
	FractionDone float64 `boinc:"fraction_done"`
	Elapsed      float64 `boinc:"elapsed_time"`
	CPUSeconds   float64 `boinc:"current_cpu_time"`
	Checkpoint   float64 `boinc:"checkpoint_cpu_time"` // the CPU seconds then
	Version      int     `boinc:"app_version_num"`
	Slot         int     `boinc:"slot"`
	PID          int     `boinc:"pid"`
	Resident     int64   `boinc:"working_set_size_smoothed"` // bytes
	NoMemory     bool    `boinc:"too_large,flag"`
}

// Running reports whether the task holds its processors now.
func (t *Task) Running() bool {
	return t.Active != nil && t.Active.Scheduled == Scheduled
}

var gpuUse = regexp.MustCompile(`\+ ([\d.]+) (.+?)s?(?: \(devices? ([\d, ]+)\))?(?: (?:on|for) .*)?$`)

// GPUs returns the type and number of GPUs that the task takes. The client
// names the devices only while it runs, and only if it uses several of the type.
func (t *Task) GPUs() (gpuType string, count float64, devices []int) {
	m := gpuUse.FindStringSubmatch(t.Resources)
	if m == nil {
		return "", 0, nil
	}
	gpuType = m[2]
	for known, label := range gpuLabels {
		if label == m[2] {
			gpuType = known
		}
	}
	count, _ = strconv.ParseFloat(m[1], 64)
	for number := range strings.SplitSeq(m[3], ", ") {
		if n, err := strconv.Atoi(number); err == nil {
			devices = append(devices, n)
		}
	}
	return gpuType, count, devices
}

// Tasks returns all tasks, or only those that have started and not ended.
func (c *Conn) Tasks(ctx context.Context, activeOnly bool) ([]Task, error) {
	only := map[bool]int{true: 1}[activeOnly]
	list, err := ask[struct {
		Tasks []Task `boinc:"result"`
	}](ctx, c, fmt.Sprintf("<get_results>\n<active_only>%d</active_only>\n</get_results>", only), "results")
	return list.Tasks, err
}

// OldTask is a task that was reported, and so forgotten, within the last hour or so.
type OldTask struct {
	Name       string  `boinc:"result_name"`
	Project    string  `boinc:"project_url"`
	App        string  `boinc:"app_name"`
	ExitStatus int     `boinc:"exit_status"`
	Elapsed    float64 `boinc:"elapsed_time"`
	Completed  float64 `boinc:"completed_time"`
}

// OldTasks returns the tasks reported lately.
func (c *Conn) OldTasks(ctx context.Context) ([]OldTask, error) {
	list, err := ask[struct {
		Tasks []OldTask `boinc:"old_result"`
	}](ctx, c, "<get_old_results/>", "old_results")
	return list.Tasks, err
}

// Message is a line of the event log.
type Message struct {
	Number   int    `boinc:"seqno"`
	Time     int64  `boinc:"time"`
	Project  string `boinc:"project"` // its name
	Priority int    `boinc:"pri"`
	Text     string `boinc:"body"`
}

// Alert reports whether the client meant the message for the user's attention.
func (m Message) Alert() bool { return m.Priority > InfoPriority }

// Messages returns the messages after a number; with 0, all that the client keeps.
func (c *Conn) Messages(ctx context.Context, after int) ([]Message, error) {
	list, err := ask[struct {
		Messages []Message `boinc:"msg"`
	}](ctx, c, fmt.Sprintf("<get_messages>\n<seqno>%d</seqno>\n</get_messages>", after), "msgs")
	return list.Messages, err
}

// LastMessage returns the number of the newest message.
func (c *Conn) LastMessage(ctx context.Context) (int, error) {
	e, err := c.call(ctx, "<get_message_count/>", "seqno")
	n, _ := e.Float()
	return int(n), err
}

// Reread has the client read cc_config.xml, each app_config.xml and the
// preferences again. It claims success whatever it finds in them, so Reread
// returns the messages that it logged meanwhile.
func (c *Conn) Reread(ctx context.Context) ([]Message, error) {
	before, err := c.LastMessage(ctx)
	for _, request := range []string{"<read_cc_config/>", "<read_global_prefs_override/>"} {
		if err == nil {
			_, err = c.call(ctx, request, "success")
		}
	}
	if err != nil {
		return nil, err
	}
	return c.Messages(ctx, before)
}

// State returns the client's present state, in the form of its state file.
func (c *Conn) State(ctx context.Context) (string, error) { return c.exchange(ctx, "<get_state/>") }
