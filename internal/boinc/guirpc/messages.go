package guirpc

import (
	"cmp"
	"crypto/md5"
	"encoding/hex"
)

// Files of a client's data directory.
const (
	PasswordFile    = "gui_rpc_auth.cfg"
	RemoteHostsFile = "remote_hosts.cfg"
	ProjectListFile = "all_projects_list.xml"
	// AddressFile is fetchagent's own. It holds the address to serve at, where no flag or setting names one.
	AddressFile = "gui_rpc_address.cfg"
)

// Each message is one of these elements, followed by [EndOfMessage].
const (
	RequestRoot  = "boinc_gui_rpc_request"
	ReplyRoot    = "boinc_gui_rpc_reply"
	EndOfMessage = 0x03
)

// Proof is the answer to a nonce of one who knows the password.
func Proof(nonce, password string) string {
	hash := md5.Sum([]byte(nonce + password))
	return hex.EncodeToString(hash[:])
}

// The states of a [Task] that is not yet to be reported. The others are those of a report.
const (
	Downloading = 1
	Downloaded  = 2
	Uploading   = 4
)

// The values of [Active.State].
const (
	NoProcess = 0
	Executing = 1
	Suspended = 9
)

// The values of [Active.Scheduled].
const (
	Preempted = 1
	Scheduled = 2
)

// The priorities of a [Message].
const (
	InfoPriority  = 1
	AlertPriority = 2
	ErrorPriority = 3
)

var gpuLabels = map[string]string{"NVIDIA": "NVIDIA GPU", "ATI": "AMD/ATI GPU", "intel_gpu": "Intel GPU", "apple_gpu": "Apple GPU"}

// GPULabel is what [Task.Resources] calls a type of GPU.
func GPULabel(gpuType string) string {
	return cmp.Or(gpuLabels[gpuType], gpuType)
}
