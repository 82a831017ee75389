package eventlog

import (
	"maps"
	"slices"
)

// Kind is what an event tells of.
type Kind uint8

// The kinds. A comment names the [Line.Args], of which the first is the event's subject.
const (
	Unknown Kind = iota
	Routine      // known, and of no consequence
	// Harmless is an error that costs nothing, or only goes on from the line before.
	Harmless

	ClientStarted // version, platform
	ClientReady
	CannotStart
	Unwritable
	// Fault is an error that the client marks as one, or a complaint of no other kind.
	Fault

	ConfigRead
	ConfigRejected
	AppInfoRejected
	GPUsSwitchedOff
	OptionOn // the tag of one that throws work away

	CardFound
	NoGPUs
	DetectionFailed
	Daemon
	ServiceWithoutGPUs
	OpenCLMissing
	GPUMissing // its type

	Suspended // the reason, as for the next two
	GPUSuspended
	NetworkSuspended
	RemoteDesktop
	Resumed
	GPUResumed
	NetworkResumed
	RemoteDesktopEnded

	NoProjects
	Attaching
	AttachFailed
	ProjectReset
	ProjectDetached
	MasterFetching
	MasterFailed
	MasterFetched
	URLChanged
	URLFollowed
	HTTPError // the library's words
	CommunicationFailed
	Offline
	Online
	ManagerContacted // its URL
	ManagerAnswered
	ManagerFailed
	ManagerRemoved

	RequestSent   // the reason
	Requesting    // what is asked for or reported
	NotRequesting // the reason
	Demand        // the resource, seconds, instances
	RequestAnswered
	RequestFailed
	ServerVersion // the number
	WorkCame      // the resource, seconds
	ServerSaid    // the message

	UploadFailed   // the file, the error
	DownloadFailed // likewise
	UploadRefused  // the server's words
	Transferred    // the file
	FileRejected   // the file
	UploadGivenUp  // the file

	TaskPlaced  // the task; see [Log.Tasks]
	TaskStarted // the task, as for the rest
	TaskFinished
	TaskTimedOut
	TaskAborted
	TaskDropped // by the volunteer
	TaskOverdue
	TaskWithoutGPU
	TaskWithoutOutput
	TaskPostponed // then the seconds and the app's reason
	TaskRestarted
	TaskResumed
	TaskTooBig
	MemoryShort

	kinds
)

// phrases has the beginnings of the messages of clients since version 6, in any letter case. The first
// match counts. A * stands for an argument, and a ? for something that is not needed.
var phrases = []struct {
	kind     Kind
	patterns []string
}{
	{ClientStarted, []string{"Starting BOINC client version * for *", "Starting BOINC client"}},
	{ClientReady, []string{"Initialization completed"}},
	{CannotStart, []string{
		"Another instance of BOINC", "Failed to open lockfile", "Failed to lock directory", "gstate.init() failed", "GUI RPC bind", "GUI RPC listen failed",
		"Failed to initialize the Windows Sockets", "Failed to bind Unix", "Failed to create TCP socket", "Failed to create Unix", "Failed to listen on Unix",
	}},
	{Unwritable, []string{
		"Couldn't write state file", "Can't write ", "Can't open client_state_next", "exceeded limit of ? slot dir", "Can't create task for",
		"Can't create HTTP response", "Can't create link file", "Can't make slot", "Can't create slot", "Couldn't create slot", "Can't open ? - fix permissions",
	}},

	{ConfigRead, []string{"Re-reading "}},
	// Until its first task a project has no known app.
	{Routine, []string{"cc_config.xml not found", "nvc_config.xml not found", "Found app_", "Your app_config.xml ? Known applications: None"}},
	{AppInfoRejected, []string{
		"Syntax error in app_info.xml", "Can't specify URLs in app_info", "Unparsed line in app_info", "File referenced in app_info.xml", "Parse error in app_info",
	}},
	{ConfigRejected, []string{
		"cc_config.xml: ", "Missing ? in cc_config.xml", "Unexpected text? in cc_config.xml", "Unrecognized tag in cc_config.xml", "Error in cc_config.xml",
		"Can't parse ? in cc_config.xml", "Duplicate ? in cc_config.xml", "Unparsed ? in cc_config.xml", "A GPU exclusion in", "Bad ? in GPU exclusion",
		"Missing ? in app_config.xml", "Unparsed line in app_config.xml", "Unknown tag in app_config.xml", "Unexpected text ? in app_config.xml",
		"Your app_config.xml", "Entry in app_config.xml", "gpu_usage must be", "cpu_usage must be", "Couldn't parse preferences file", "Can't open app config file",
	}},
	{GPUsSwitchedOff, []string{"Config: don't use coprocessors"}},
	{OptionOn, slices.Sorted(maps.Keys(options))},

	{NoGPUs, []string{"No usable GPUs", "No coprocessors", "No CUDA devices", "No CUDA-capable"}},
	{DetectionFailed, []string{"GPU detection failed", "Caught SIG? detection", "read_coproc_info_file() returned", "launch_child_process_to_detect_gpus()"}},
	{ServiceWithoutGPUs, []string{"Running as a daemon (GPU computing disabled"}},
	{Daemon, []string{"Running as a daemon"}},
	{OpenCLMissing, []string{"App version needs OpenCL"}},
	{GPUMissing, []string{
		"App version refers to missing GPU type *", "WU refers to missing GPU type *", "Application uses missing * GPU", "App version uses missing GPU '*'",
		"App version uses non-existent * GPU", "App version needs * but GPU",
	}},

	{Suspended, []string{"Suspending computation - *", "Suspending computation and network activity - *"}},
	{GPUSuspended, []string{"Suspending GPU computation - *"}},
	{NetworkSuspended, []string{"Suspending network activity - *", "Suspending file transfers - *"}},
	{RemoteDesktop, []string{"Remote desktop in use", "GPUs have become unusable"}},
	{Resumed, []string{"Resuming computation"}},
	{GPUResumed, []string{"Resuming GPU computation"}},
	{NetworkResumed, []string{"Resuming network activity", "Resuming file transfers"}},
	{RemoteDesktopEnded, []string{"Remote desktop not in use", "GPUs have become usable"}},

	{NoProjects, []string{"This computer is not attached"}},
	{Attaching, []string{"Fetching configuration file"}},
	{AttachFailed, []string{"Account lookup failed", "Invalid URL", "Missing account key", "Failed to add project"}},
	{ProjectReset, []string{"Resetting project"}},
	{ProjectDetached, []string{"Detaching from project"}},
	{MasterFetching, []string{"Attaching to ", "Fetching scheduler list", "Fetching master file"}},
	{MasterFailed, []string{
		"Scheduler list fetch ?failed: *", "Master file fetch failed: *", "Couldn't start download of scheduler list ?: *", "No scheduler URLs found", "Can't open scheduler list",
		"Couldn't parse scheduler list", "Master file fetch initialization failed",
	}},
	{MasterFetched, []string{"Master file download succeeded"}},
	{URLChanged, []string{"This project seems to have changed its URL", "This project is using an old URL", "You used the wrong URL", "The correct URL is", "You are attached to this project twice"}},
	{URLFollowed, []string{"Master URL changed from"}},
	{HTTPError, []string{"HTTP error: *"}},
	{CommunicationFailed, []string{"Project communication failed"}},
	{Offline, []string{"BOINC can't access Internet", "Access to reference ?site failed"}},
	{Online, []string{"Internet access OK", "Access to reference ?site succeeded"}},
	{ManagerContacted, []string{"Contacting account manager at *"}},
	{ManagerAnswered, []string{"Account manager contact succeeded"}},
	{ManagerFailed, []string{
		"No signing key from account manager", "Inconsistent signing key", "AM RPC HTTP failure", "AM reply ", "Message from account manager", "Account manager error",
		"Bad signature for URL", "Account manager reply missing", "Can't parse ? in account manager reply",
	}},
	{ManagerRemoved, []string{"Removing account manager info"}},

	{RequestSent, []string{"Sending scheduler request: *", "Sending scheduler request"}},
	{Requesting, []string{"Requesting new tasks", "Requesting ? seconds of", "Reporting ? task", "Reporting ? result"}},
	{NotRequesting, []string{"Not requesting tasks: *"}},
	{RequestAnswered, []string{"Scheduler request ?completed", "Scheduler request ?succeeded", "Scheduler RPC ?succeeded"}},
	{RequestFailed, []string{"Scheduler request ?failed*", "Scheduler RPC ?failed*", "No start tag in scheduler reply", "No close tag in scheduler reply"}},
	{ServerVersion, []string{"Server version *"}},
	{WorkCame, []string{"estimated total * task duration: *", "estimated total * job duration: *"}},
	{Harmless, []string{"Message from task: 0"}}, // an exit status, which some wrappers write where the message belongs
	{Fault, []string{"Message from task: "}},
	{ServerSaid, []string{"Message from ?:*"}},

	{UploadFailed, []string{"Temporarily failed upload of *: *", "Temporarily failed upload of *"}},
	{DownloadFailed, []string{"Temporarily failed download of *: *", "Temporarily failed download of *"}},
	{UploadRefused, []string{"Error reported by file upload server: *", "Error on file upload: *"}},
	{Transferred, []string{"Finished upload of file *", "Finished download of file *", "Finished upload of *", "Finished download of *", "File * exists already"}},
	{FileRejected, []string{
		"Signature verification ? for *", "MD5 check failed for *", "MD5 computation error for *:", "Checksum or signature error for *", "Giving up on download of *:",
		"File * has wrong size", "Application file * missing signature", "Unable to verify * using",
	}},
	{UploadGivenUp, []string{"Giving up on upload of *:"}},

	{TaskPlaced, []string{"Assigning ?instance ? to *"}},
	{TaskStarted, []string{"Starting task *", "Restarting task *"}},
	{TaskFinished, []string{"Computation for task * finished", "Computation for result * finished"}},
	{TaskTimedOut, []string{"Aborting task *: exceeded elapsed time", "Aborting task *: exceeded CPU time"}},
	{TaskOverdue, []string{"Aborting task *; not started", "Task * is ? days overdue"}},
	{TaskAborted, []string{
		"Aborting task *: ", "Output file ? for task * exceeds", "Missing coprocessor for task *;", "Unrecoverable error for task *", "Unrecoverable error for result *",
	}},
	{TaskDropped, []string{"task * aborted by user", "Result * is no longer usable"}},
	{TaskWithoutGPU, []string{"Missing coprocessor for task *"}},
	{TaskWithoutOutput, []string{"Output file ? for task * absent"}},
	{TaskPostponed, []string{"Task * postponed for * seconds: *", "Task * postponed for * seconds", "Task *postponed * sec: *"}},
	{TaskRestarted, []string{"Task * exited with zero status", "Result * exited with zero status", "Task * exited with a DLL", "Restarting * - message timeout", "Task *: no shared memory"}},
	{TaskResumed, []string{"task * resumed by user"}},
	{TaskTooBig, []string{"enforce: task * can't run, too big", "enforce: result * can't run, too big", "can't run *: ?too big", "skipping *: ?too big"}},
	{MemoryShort, []string{"Some tasks need more memory"}},

	{Fault, []string{
		"Podman VM initialization failed", "Podman jobs are present but", "Preference settings don't allow computing", "The HTTP_PROXY environment",
		"Can't detect VirtualBox", "Vbox app stderr indicates", "Can't rename ", "Can't delete previous state", "Already attached to a ",
		"NVIDIA GPU ? cannot be used for CUDA", "Failed to initialize the BOINC idle",
	}},
	{Harmless, []string{
		"Got ack for", "Already have task", "Server requested ", "expected ?, got ", "BOINC cannot accept this file", "bad value ? of time stats", "Benchmark", "CPU benchmarks",
		"If this happens repeatedly", "File size: ", "Signal not handled", "App version has unsupported platform ?; changing", "Using the wrong URL", "Detach this project",
		"get_wsl_information()", "Already attached to ",
	}},
	// What the client says as it starts.
	{Routine, []string{
		"log flags", "Libraries:", "cURL libraries", "Data directory", "Running ", "Client brand", "This a development", "This is a development", "Host name", "Computer name",
		"Processor", "OS: ", "Memory: ", "Disk: ", "Local time is", "WSL", "No WSL found", "Usable WSL", "VirtualBox version:", "Docker: ", "Podman: ", "Docker compose", "Podman compose",
		"Podman VM initialized", "Config: ", "Using ", "Not using ", "Setting up ", "Checking ", "Creating new client state", "OpenCL CPU:", "URL http", "Version change",
		"The BOINC client version has", "Platform changed", "A new version of", "Some projects require", "Windows processor group", "Max ? concurrent jobs", "Faking an",
		"GUI RPC request from", "Warning: GUI RPC password", "BOINC is initializing", "Skipping ", "All projects have zero", "libc", "Visit http",
		"No general preferences", "General prefs", "Computing pref", "Computer location", "Host location", "New computer location", "New host venue", "Reading preferences",
		"Preferences", "-", "(", "max ", "don't ", "suspend work", "Number of ", "Last CPU benchmark", "No CPU benchmark",
	}},
	// What it says as it works.
	{Routine, []string{
		"Started upload", "Started download", "Backing off", "Project requested delay", "Deferring ", "Reason: ", "Not requesting tasks", "Sending trickle-up", "Generated new",
		"Changing host ID", "Account manager:", "Account manager login", "Project URL changed from http:", "Project has ended", "Exclusive ",
		"Resuming ", "Pausing ", "Restarting ", "Starting ", "Preempting ", "Received signal", "Exit", "Time to exit", "Windows is ", "Re-read ", "Removed unused", "Resetting file",
		"update requested by", "project ? by user", "work fetch ? by user", "task ? by user", "detach when done", "Signature verified", "File ? not found",
		"choose_project", "piggyback", "can fetch", "can't fetch", "skip: ",
	}},
}

// options has the tags in cc_config.xml of the options that the client announces in these words.
var options = map[string]string{
	"Config: abort jobs on exit": "abort_jobs_on_exit", "Config: exit before start": "exit_before_start", "Config: exit after finish": "exit_after_finish",
}

// A scope says which standing events another one clears.
type scope uint8

const (
	ofAll scope = iota
	ofProject
	ofSubject
)

type ending struct {
	by    Kind
	scope scope
}

var (
	restart = ending{ClientStarted, ofAll}
	reset   = ending{ProjectReset, ofProject} // which a detach implies
	// online is all that shows that some server has been reached.
	online  = []ending{restart, {Online, ofAll}, {RequestAnswered, ofAll}, {MasterFetched, ofAll}, {Transferred, ofAll}, {ManagerAnswered, ofAll}}
	taskEnd = []ending{reset, {TaskFinished, ofSubject}, {TaskDropped, ofSubject}, {TaskAborted, ofSubject}, {TaskTimedOut, ofSubject}}
)

// endings lists the kinds of event that leave something standing, with what clears it.
var endings = map[Kind][]ending{
	// The instance that holds the lock may write to the same log.
	CannotStart:     {restart, {ClientReady, ofAll}, {RequestSent, ofAll}, {TaskStarted, ofAll}, {TaskFinished, ofAll}},
	Unwritable:      {restart},
	Fault:           {restart, reset},
	ConfigRejected:  {restart, reset, {ConfigRead, ofAll}},
	AppInfoRejected: {restart, reset},
	GPUsSwitchedOff: {restart},
	OptionOn:        {restart, {ConfigRead, ofAll}},

	NoGPUs:             {restart},
	DetectionFailed:    {restart},
	ServiceWithoutGPUs: {restart},
	OpenCLMissing:      {restart},
	GPUMissing:         {restart, reset},

	Suspended:        {restart, {Resumed, ofAll}, {TaskStarted, ofAll}},
	GPUSuspended:     {restart, {GPUResumed, ofAll}},
	NetworkSuspended: {restart, {NetworkResumed, ofAll}},
	RemoteDesktop:    {restart, {RemoteDesktopEnded, ofAll}},

	NoProjects:       {restart, {MasterFetching, ofAll}, {MasterFetched, ofAll}, {RequestSent, ofAll}, {TaskStarted, ofAll}},
	AttachFailed:     {restart, {Attaching, ofAll}, {MasterFetching, ofAll}, {MasterFetched, ofAll}, {ManagerContacted, ofAll}},
	Offline:          online,
	MasterFailed:     {reset, {MasterFetched, ofProject}, {RequestSent, ofProject}},
	URLChanged:       {reset, {RequestAnswered, ofProject}},
	URLFollowed:      {{RequestAnswered, ofProject}},
	ManagerContacted: {restart, {ManagerAnswered, ofAll}, {ManagerRemoved, ofAll}},
	ManagerFailed:    {{ManagerAnswered, ofAll}, {ManagerRemoved, ofAll}},

	UploadFailed:   {reset, {Transferred, ofSubject}, {UploadGivenUp, ofSubject}},
	DownloadFailed: {reset, {Transferred, ofSubject}, {FileRejected, ofSubject}},
	UploadRefused:  {reset},
	UploadGivenUp:  {restart, reset},
	FileRejected:   {reset, {Transferred, ofSubject}},

	TaskWithoutGPU: append([]ending{restart, {TaskStarted, ofSubject}}, taskEnd...),
	TaskTooBig:     append([]ending{restart, {TaskStarted, ofSubject}}, taskEnd...),
	TaskPostponed:  taskEnd,
	TaskRestarted:  taskEnd,
	MemoryShort:    {restart, reset},
}
