package fetch

// Reason is why something is or is not asked for. Each [Code] names the fields
// that it sets beside Busy, which all do.
type Reason struct {
	Code Code
	// Busy is how long the queue keeps all the devices concerned at work. It is
	// a lower bound when Beyond is set: the look-ahead stopped there.
	Busy   float64
	Beyond bool
	// Queued is an amount of work, in seconds a device, and Bound what it or
	// Busy was compared with.
	Queued, Bound float64
	// Count is a number of tasks or cards, and Max its limit.
	Count, Max int
	Until      float64
	App        string
	PerCard    bool // Max is App's on one card
	Rival      int  // index of another project
}

// Code is a kind of reason. The values are stable.
type Code string

// Reasons for asking.
const (
	BufferLow     Code = "buffer-low"     // Busy is under Bound
	TopUp         Code = "top-up"         // Busy is under Bound, and a request is made anyway
	FillIdle      Code = "fill-idle"      // one task for each idle device, and no buffer
	DeadlineBound Code = "deadline-bound" // cut to what ends in time, with deadlines Bound away
	LimitBound    Code = "limit-bound"    // cut to what can run Max at once, of App or of the project
	Rationed      Code = "rationed"       // cut to Count tasks, as the project has little to give
	Trial         Code = "trial"          // a little, to see whether a better description earns more
	Unproven      Code = "unproven"       // cut to Bound, until a version has worked on the cards
	Recovering    Code = "recovering"     // repeats a request whose reply was lost
	KeepOne       Code = "keep-one"       // a project that is not CPU-intensive has no task
	FirstContact  Code = "first-contact"  // Stock: a token second
	WildEstimates Code = "wild-estimates" // Stock: a token second, as the duration correction is Bound
	StarvedCards  Code = "starved-cards"  // Stock: exclusions leave Count cards unused
)

// Reasons for asking a project nothing.
const (
	Suspended         Code = "suspended"
	NoNewWork         Code = "no-new-work"
	InFlight          Code = "in-flight"
	RequestDelay      Code = "request-delay" // Until
	Unreachable       Code = "unreachable"   // Count failures; Until
	DownloadStalled   Code = "download-stalled"
	TooManyUploads    Code = "too-many-uploads"    // Count is over Max
	TooManyTasks      Code = "too-many-tasks"      // Count is over Max
	HasOne            Code = "has-one"             // it is not CPU-intensive, and has its task
	TaskSuspended     Code = "task-suspended"      // Stock: Count tasks
	MasterPagePending Code = "master-page-pending" // Stock
)

// Reasons for asking nothing for a resource or class.
const (
	BufferFull       Code = "buffer-full" // Busy is at least Bound
	Paused           Code = "paused"      // Count devices
	Refused          Code = "refused"
	Failing          Code = "failing"       // Until, as it brought tasks that could not be done
	AskedAlready     Code = "asked-already" // by an agent that asks only once
	NoApps           Code = "no-apps"
	Excluded         Code = "excluded"          // Count cards
	Stranded         Code = "stranded"          // Count tasks of App are held that no card may run
	BackedOff        Code = "backed-off"        // Until, after an empty reply
	ServerLimit      Code = "server-limit"      // Until, or until some of Count tasks are done
	Backup           Code = "backup"            // the share is 0, and Busy is over Bound
	Outranked        Code = "outranked"         // left to Rival
	OtherClass       Code = "other-class"       // its cards are asked for under another class, or later
	ConcurrencyLimit Code = "concurrency-limit" // Max at once, of App or of the project
	Deadlines        Code = "deadlines"         // Queued is due first, and deadlines are Bound away
	Surplus          Code = "surplus"           // the project has Queued already, against Bound
	HungrierFirst    Code = "hungrier-first"    // what little the project has goes to other devices
	LeavesRoom       Code = "leaves-room"       // a better class may hold only Max tasks, and this one's count against that
	LostReplyFirst   Code = "lost-reply-first"  // asking would draw lost tasks to the wrong device
)
