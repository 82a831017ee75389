// Package appipc is what a client and an application say to each other: the
// files of a slot directory, and messages through shared memory.
package appipc

import (
	"bytes"
	"io"
)

// Files in a slot whose names the BOINC API fixes.
const (
	InitDataFile      = "init_data.xml"
	MemoryFile        = "boinc_mmap_file"
	FinishFile        = "boinc_finish_called"
	TemporaryExitFile = "boinc_temporary_exit"
	StderrFile        = "stderr.txt"
	TrickleUpFile     = "trickle_up.xml"

	TrickleDownPrefix   = "trickle_down_"
	UploadRequestPrefix = "boinc_ufr_"
	UploadStatusPrefix  = "boinc_ufs_"
)

// The shared memory is eight channels, each a flag byte and a text ended by NUL.
const (
	MemoryBytes  = 8 * channelBytes
	channelBytes = 1024
)

// Channel is the offset of a one-way mailbox that holds one message.
type Channel int64

// The channels in use.
const (
	Control   Channel = 0 * channelBytes // to the application
	Heartbeat Channel = 4 * channelBytes // to the application
	Progress  Channel = 5 * channelBytes // from the application, a [Status]
	FromApp   Channel = 6 * channelBytes // from the application: it has left files
	ToApp     Channel = 7 * channelBytes // to the application: files were left for it
)

// Messages of the Control, FromApp and ToApp channels.
const (
	Suspend = "<suspend/>"
	Resume  = "<resume/>"
	Quit    = "<quit/>"
	Abort   = "<abort/>"
	// RereadInitData says that [InitDataFile] has changed.
	RereadInitData = "<reread_app_info/>"

	HaveTrickleUp = "<have_new_trickle_up/>"

	HaveTrickleDown  = "<have_trickle_down/>"
	HaveUploadStatus = "<upload_file_status/>"
)

// Status is the message of the Progress channel. Its times count all runs of the task.
type Status struct {
	CPUSeconds           float64 `boinc:"current_cpu_time"`
	CheckpointCPUSeconds float64 `boinc:"checkpoint_cpu_time"`
	FractionDone         float64 `boinc:"fraction_done"`
}

// Memory is the shared memory. An open [MemoryFile] serves: its reads and
// writes reach the pages that the other side has mapped, and unlike a mapping
// it cannot crash us when the other side truncates the file.
type Memory interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
}

// Send leaves a message, unless the last one is still waiting.
func (c Channel) Send(m Memory, text string) bool {
	if c.waiting(m) || len(text) > channelBytes-2 {
		return false
	}
	if _, err := m.WriteAt(append([]byte(text), 0), int64(c)+1); err != nil {
		return false
	}
	_, err := m.WriteAt([]byte{1}, int64(c))
	return err == nil
}

// Receive takes the waiting message, if there is one.
func (c Channel) Receive(m Memory) (string, bool) {
	if !c.waiting(m) {
		return "", false
	}
	buf := make([]byte, channelBytes-1)
	if _, err := m.ReadAt(buf, int64(c)+1); err != nil {
		return "", false
	}
	_, err := m.WriteAt([]byte{0}, int64(c))
	text, _, _ := bytes.Cut(buf, []byte{0})
	return string(text), err == nil
}

func (c Channel) waiting(m Memory) bool {
	var flag [1]byte
	_, err := m.ReadAt(flag[:], int64(c))
	return err == nil && flag[0] != 0
}
