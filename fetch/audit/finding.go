package audit

import (
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// The findings about tasks and cards.
const (
	// TaskDamaged is a task that cannot be run; Text says why.
	TaskDamaged finding.Code = "task-damaged"
	// TaskRepeated is tasks that the reply holds more than once.
	TaskRepeated finding.Code = "task-repeated"
	// TaskUnfit is tasks that need more than Card has: Shortfalls, or Tests of
	// their plan class. Card is nil when all that is known is the request's description.
	TaskUnfit finding.Code = "task-unfit-for-device"
	// MemoryTight is tasks whose need lies between Card's usable and board memory.
	MemoryTight finding.Code = "gpu-memory-tight"
	// Overstated is a request that counts Card as a Text despite its Shortfalls.
	// Without a Card, it counts Actual cards where there are Expected.
	Overstated finding.Code = "report-overstates-device"
	// MemoryUnderstated is a Card with Expected bytes that is reported with Actual.
	// Without a Card, here and for [UnderstatedMemory], the board's size is inferred.
	MemoryUnderstated finding.Code = "report-understates-memory"
	// CALTarget is a card of target Actual that is ranked wrongly against a
	// version's limit of Expected, which is 0 when the limit is not known. With
	// Tasks it was admitted, and without, refused. Text names the card.
	CALTarget finding.Code = "cal-target-misnumbered"
	// SlowerVersion is tasks of a version rated at Actual FLOPS, where Faster
	// is rated at Expected. Causes says why.
	SlowerVersion finding.Code = "slower-version"
	// ChosenByHistory is a version measured at Actual FLOPS that won over Faster,
	// which the plan classes prefer and is measured at Expected.
	ChosenByHistory finding.Code = "version-chosen-by-history"
	// FLOPSOff is a version estimated at Actual FLOPS and measured at Expected.
	FLOPSOff finding.Code = "flops-far-from-measured"
	// DeadlineUnreachable is tasks that will be late. The worst needs Actual seconds and has Expected.
	DeadlineUnreachable finding.Code = "deadline-unreachable"
)

// The findings about what was asked for and what came. All have Flows.
const (
	// UnrequestedResource is tasks for a resource that asked for 0 seconds, while another asked for more.
	UnrequestedResource finding.Code = "unrequested-resource"
	// LostExpired is lost tasks that the server expired instead of resending, for failing Tests.
	LostExpired finding.Code = "lost-task-expired"
	// LostMoved is lost tasks of the resource From that came back for another.
	LostMoved finding.Code = "lost-task-moved"
	// Starved is a resource that got no work, or next to none, while another did.
	Starved finding.Code = "resource-starved"
	// SharedLimit is Starved by a limit of Actual tasks that other resources used up.
	SharedLimit finding.Code = "shared-limit-used-up"
	// UnexplainedRefusal is a request for work that got neither a task nor a message.
	UnexplainedRefusal finding.Code = "unexplained-refusal"
	// VagueRefusal is the same with messages, in Text, that give no reason.
	VagueRefusal finding.Code = "vague-refusal"
	// Refused is a refusal whose Causes the server gave.
	Refused finding.Code = "refused"
	// WorkRequestZero is a refused request for GPU work whose work_req_seconds was 0.
	WorkRequestZero finding.Code = "work-request-zero"
	// HostReset is a server that looked for the host anew, and wrote off its
	// tasks or made a second host. The id sent is Expected, and that returned Actual.
	HostReset finding.Code = "host-record-reset"
	// ModelDiffers is Actual tasks of a Version, or in all, where the model has
	// Expected. Text is set instead if the project is at fault.
	ModelDiffers finding.Code = "reply-differs-from-model"
)

// The findings that only an event log gives.
const (
	// DeviceUnused is a Card that the client does not use; Text has its words.
	DeviceUnused finding.Code = "device-unused"
	// TasksFailing is Tasks that failed, of Expected that finished.
	TasksFailing finding.Code = "tasks-failing"
	// TimeLimit is Tasks aborted for running far longer than flops promised.
	TimeLimit finding.Code = "time-limit-exceeded"
	// DeadlineMissed is Tasks that are overdue.
	DeadlineMissed finding.Code = "deadline-missed"
	// RequestFailed is a project whose last request got no reply; Text says why.
	RequestFailed finding.Code = "request-failed"
	// NotAsking is a client that holds back from asking a project; Text says why.
	NotAsking finding.Code = "not-asking"
)

// Finding is one thing worth telling. Resource, Version and Tasks are set where
// it concerns them; each code's comment explains the other fields.
type Finding struct {
	Code     finding.Code
	Severity finding.Severity
	// Ours is that of the exchange: the cure depends on which client asked.
	Ours bool

	Resource wire.Resource
	Version  wire.VersionID
	Tasks    []string

	Card             *probe.Device
	Shortfalls       []coproc.Shortfall
	Tests            []selection.Failure
	Expected, Actual float64
	Flows            []Flow
	From             wire.Resource
	Faster           wire.VersionID
	// Causes are ranked, the likeliest first.
	Causes []Cause
	// Text comes from a server or a log, and may hold control codes.
	Text string

	// Project is the master URL or, in a log, the name.
	Project string
	// Lines has the line of each occurrence in a log. The numbers are those of the last.
	Lines []int
}
