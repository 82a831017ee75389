package wire

import (
	"strings"
)

// ResultState is how far a reported task came.
type ResultState int

// The states in which a task is reported. Only [Uploaded] with exit status 0 is a success.
const (
	DownloadFailed ResultState = 1
	ComputeError   ResultState = 3
	Uploaded       ResultState = 5
	Aborted        ResultState = 6
	UploadFailed   ResultState = 7
)

// Report tells the server how a task ended.
type Report struct {
	Name           string      `boinc:"name"`
	CPUSeconds     float64     `boinc:"final_cpu_time"`
	ElapsedSeconds float64     `boinc:"final_elapsed_time"`
	ExitStatus     int         `boinc:"exit_status"`
	State          ResultState `boinc:"state"`
	Platform       string      `boinc:"platform,omit"`
	VersionNum     int         `boinc:"version_num,omit"`
	PlanClass      string      `boinc:"plan_class,omit"`
	PeakMemory     int64       `boinc:"final_peak_working_set_size,omit"`
	PeakDisk       int64       `boinc:"final_peak_disk_usage,omit"`
	AppVersionNum  int         `boinc:"app_version_num,omit"`
	// Stderr is markup; [StderrOut] makes it.
	Stderr string `boinc:"stderr_out,raw,omit"`
	Files  []File `boinc:"file_info"`
}

// Succeeded reports whether the server counts the task as a success.
func (r *Report) Succeeded() bool { return r.State == Uploaded && r.ExitStatus == 0 }

// The server looks for closing tags without regard to CDATA.
var disarm = strings.NewReplacer("]]>", "]] >", "</stderr_out", "< /stderr_out", "\x00", "")

// StderrOut lays out the client's message and the application's stderr as
// projects' pages and validators expect them. Neither can end the element.
func StderrOut(clientVersion, message, stderr string) string {
	out := "<core_client_version>" + clientVersion + "</core_client_version>\n<![CDATA[\n"
	if message != "" {
		out += "<message>\n" + disarm.Replace(message) + "</message>\n"
	}
	if stderr != "" {
		out += "<stderr_txt>\n" + disarm.Replace(stderr) + "\n</stderr_txt>\n"
	}
	return out + "]]>"
}

// Trickle is a message between a running task and its project. It is markup:
// a header with the task's name and a time, then the application's own text.
type Trickle string
