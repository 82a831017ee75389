package state

import "github.com/fetchagent/fetchagent/schedclient/wire"

// FileState says where a file is, and where it should be.
type FileState string

// The states.
const (
	Wanted   FileState = "wanted"  // to be downloaded, or checked if it is there
	Present  FileState = "present" // it was right when last checked
	Unsent   FileState = "unsent"  // to be uploaded
	Sent     FileState = "sent"
	Unwanted FileState = "unwanted" // to be deleted; stored so that a crash leaves nothing behind
)

// FileID names a file of a project's directory.
type FileID struct{ Project, Name string }

// File is a program or input from when it is described, or an output from when it is written.
type File struct {
	Project string `json:"project"` // URL
	// Once the file has been here, MD5 and Size are its own, even if the project stated neither.
	wire.File
	State FileState `json:"state"`

	// Signed is set for a file of an app version. Key is the code-signing key that was pinned
	// when it was described. Verified means that MD5 has been found signed, which then holds for good.
	Signed   bool   `json:"signed,omitempty"`
	Key      string `json:"key,omitempty"`
	Verified bool   `json:"verified,omitempty"`
	// Expires ends a sticky file's stay; 0 is never.
	Expires float64 `json:"expires,omitempty"`
	// Afresh means that the server may hold other bytes under its name, so that an upload must not resume.
	Afresh bool `json:"afresh,omitempty"`

	// Moved is the bytes that had been transferred when the last attempt ended.
	Moved   int64    `json:"moved,omitempty"`
	Retry   Retry    `json:"retry,omitzero"`
	Setback *Setback `json:"setback,omitempty"`
}

// ID returns the file's name among all projects' files.
func (f *File) ID() FileID { return FileID{f.Project, f.Name} }

// Blame names the owner of a failure, which decides what is done about it.
type Blame string

// The owners. Whether a task's failure is also its version's or its card's, only repeats can tell.
const (
	TaskFault Blame = ""     // it is reported, and counts against the version on its devices
	FileFault Blame = "file" // the file is fetched or made again
	HostFault Blame = "host" // work waits until it is mended
	// StateFault is a task whose own record cannot be read. It is given back, and counts against nothing.
	StateFault Blame = "state"
)

// Doubt outlasts the mending of a file, after which no check would show that it was bad.
type Doubt struct {
	// Altered tells how it was wrong, and is empty if it was only missing.
	Altered string `json:"altered,omitempty"`
}

// Setback is what keeps something from advancing.
type Setback struct {
	Blame Blame   `json:"blame,omitempty"`
	Why   string  `json:"why"`   // the last time
	Since float64 `json:"since"` // the first time
}

// Renewed returns a setback with its latest cause. The receiver may be nil.
func (s *Setback) Renewed(blame Blame, why string, now float64) *Setback {
	if s != nil {
		now = s.Since
	}
	return &Setback{blame, why, now}
}
