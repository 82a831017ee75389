// Package boinc holds the conventions that every BOINC client shares. The
// packages below it are its file and wire formats.
package boinc

// Exit statuses that a client reports on an application's behalf.
const (
	ExitSignal           = 193
	ExitAbortedByClient  = 194
	ExitDiskLimit        = 196
	ExitTimeLimit        = 197
	ExitMemoryLimit      = 198
	ExitUnstartedLate    = 200
	ExitMissingGPU       = 201
	ExitAbortedByProject = 202
	ExitAbortedByUser    = 203
	ExitOverdue          = 209

	ExitBadSignature   = -120
	ExitFileTooBig     = -131
	ExitFileMissing    = -163
	ExitCannotStart    = -185
	ExitDownloadFailed = -186
	ExitUploadFailed   = -187
	ExitTooManyExits   = -226
)
