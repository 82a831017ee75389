package selection

import (
	"cmp"
	"fmt"

	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// bound words a check that holds a number of the host's against a minimum or maximum.
type bound struct {
	// subject has one verb, for the number that is needed.
	subject string
	format  func(float64) string
	// change says how to meet the bound, with a verb for "X or newer" or the like.
	change string
}

func whole(n float64) string { return words.Decimal(n, 0) }

func dotted(n float64) string {
	return fmt.Sprintf("%d.%d.%d", int(n)/10000, int(n)/100%100, int(n)%100)
}

func asProperty(p coproc.Property) func(float64) string {
	return func(n float64) string { return p.Format(int64(n)) }
}

var bounds = map[Check]bound{
	CheckClient:         {"client version %s", dotted, "use client version %s"},
	CheckCPUs:           {"%s usable CPUs", whole, "let BOINC use %s CPUs"},
	CheckOSVersion:      {"system version %s", whole, "use system version %s"},
	CheckAndroid:        {"Android %s", dotted, "use Android %s"},
	CheckLibc:           {"libc %s", func(n float64) string { return fmt.Sprintf("%d.%d", int(n)/100, int(n)%100) }, "use a system with libc %s"},
	CheckVirtualBox:     {"VirtualBox %s", dotted, "install VirtualBox %s"},
	CheckGPUSpeed:       {"a peak speed of %s", words.Speed, "use a card with a peak speed of %s"},
	CheckDriver:         {"driver %s", asProperty(coproc.DriverVersion), "install driver %s"},
	CheckCapability:     {"compute capability %s", asProperty(coproc.ComputeCapability), "use a card of compute capability %s"},
	CheckCUDA:           {"CUDA %s", asProperty(coproc.CUDAVersion), "install a driver with CUDA %s"},
	CheckCAL:            {"CAL %s", asProperty(coproc.CALVersion), "install a driver with CAL %s"},
	CheckCALTarget:      {"CAL target %s", whole, "use a card of CAL target %s"},
	CheckMetal:          {"Metal %s", whole, "use a Mac with Metal %s"},
	CheckOpenCL:         {"OpenCL %s", asProperty(coproc.OpenCLVersion), "use a driver or card with OpenCL %s"},
	CheckOpenCLRevision: {"OpenCL driver revision %s", asProperty(coproc.OpenCLRevision), "install OpenCL driver revision %s"},
	CheckJobRange:       {"a job or batch numbered %s", whole, "wait for jobs numbered %s"},
}

func (b bound) need(f Failure) string {
	if f.AtMost && f.Check == CheckCapability && int(f.Need)%100 == 99 {
		return "below " + b.format(f.Need+1)
	}
	if f.AtMost {
		return b.format(f.Need) + " or lower"
	}
	return b.format(f.Need) + " or higher"
}

// plainFailures are those that have no numbers: what is wrong, and what to do.
var plainFailures = map[Check][2]string{
	CheckRunning:        {"the project has stopped sending work", "wait for the project"},
	CheckAccountKey:     {"the account key is not the project's", "attach again with the right key"},
	CheckSigningKey:     {"the request's code-signing key is not the project's", "detach and attach again"},
	CheckBlocked:        {"the project has blocked this host", "ask the project to unblock the host"},
	CheckResentFirst:    {"lost tasks were resent, and such a reply holds no new ones", "ask again"},
	CheckHasVersion:     {"the project has no version for this resource, going by the names of its plan classes", "ask the project for one"},
	CheckNeeded:         {"its job is cancelled, or already done by another host", "fetch other work"},
	CheckBeta:           {"it is a test version, and the preferences do not allow those", "allow test applications on the project's web site"},
	CheckSelected:       {"the app is not selected in the preferences", "select the app on the project's web site"},
	CheckResourcePref:   {"the resource is turned off in the preferences", "turn the resource on, on the project's web site"},
	CheckClassSupport:   {"the client does not say that it knows plan classes", "use a newer client"},
	CheckSpeed:          {"its plan class gives it no speed, so it is never chosen", "ask the project to mend the plan class"},
	CheckAsked:          {"the server sees no request for this resource", "ask for work for it"},
	CheckJobs:           {"no job is queued", "wait for the project to add jobs"},
	CheckUser:           {"it is kept for another account", "use that account"},
	CheckVirtualization: {"needs the CPU's virtualization extensions, reported missing or off", "turn on VT-x or AMD-V in the firmware"},
	CheckHasOpenCL:      {"needs OpenCL, reported none", "install an OpenCL driver"},
	CheckNoOpenCL:       {"is only for cards without OpenCL, and this one has it", "remove the OpenCL driver"},
	CheckFP64:           {"needs double precision, reported none", "use a card with double precision"},
}

// Text words a failed check of the server's, as a clause without a full stop.
func (f Failure) Text() string { return wordFailure(f)[0] }

// Change says what would make the check pass, as an order without a full stop.
func (f Failure) Change() string { return wordFailure(f)[1] }

func wordFailure(f Failure) [2]string {
	if plain, ok := plainFailures[f.Check]; ok {
		return plain
	}
	if b, ok := bounds[f.Check]; ok && f.NeedText == "" {
		have := "none"
		if f.Have != 0 || f.Check == CheckCALTarget {
			have = b.format(f.Have)
		}
		return [2]string{"needs " + fmt.Sprintf(b.subject, b.need(f)) + ", reported " + have, fmt.Sprintf(b.change, b.need(f))}
	}
	return cmp.Or(wordLimit(f), wordSize(f), wordProject(f), wordMismatch(f))
}

func wordLimit(f Failure) [2]string {
	limit, held, ofApp := words.Count(int(f.Need), "task"), whole(f.Have), ""
	if f.NeedText != "" {
		ofApp = " of " + f.NeedText
	}
	inProgress := func(where string) [2]string {
		return [2]string{"the limit is " + limit + ofApp + " in progress" + where + ", and the host holds " + held, "finish and report some tasks"}
	}
	switch f.Check {
	case CheckQuota:
		return [2]string{"the daily quota is " + limit + ", and the host has had " + held, "wait for the next day, or return good results"}
	case CheckTotalLimit:
		return inProgress("")
	case CheckDeviceLimit:
		return inProgress(" on this resource")
	case CheckSharedLimit:
		return inProgress(" on all GPUs together")
	case CheckOwnLimit:
		return [2]string{"the preferences allow " + limit + " in progress, and the host holds " + held, "raise the number of jobs on the project's web site"}
	case CheckReplyLimit:
		return [2]string{"one reply holds at most " + limit, "ask again"}
	case CheckFeeder:
		return [2]string{"the feeder ran empty after " + words.Count(int(f.Need), "job"), "ask again"}
	case CheckInterval:
		return [2]string{"requests must be " + words.Span(f.Need) + " apart, and the last was " + words.Span(f.Have) + " ago", "wait " + words.Span(f.Need-f.Have)}
	}
	return [2]string{}
}

func wordSize(f Failure) [2]string {
	need, have := words.Megabytes(f.Need), words.Megabytes(f.Have)
	if need == have {
		need, have = words.Count(int(f.Need), "byte"), words.Count(int(f.Have), "byte")
	}
	switch f.Check {
	case CheckGPURAM:
		if f.HaveText == "" {
			return [2]string{"needs " + need + ", and its plan class reads no video memory without <opencl/>", "ask the project to mend the plan class"}
		}
		return [2]string{"needs " + need + ", reported " + have, "use a card with " + need}
	case CheckMemory:
		return [2]string{"needs " + need + " of memory, and " + have + " may be used", "add memory, or let BOINC use more of it"}
	case CheckAddressSpace:
		return [2]string{"its jobs need " + need + " of memory, and a 32-bit version can have " + have, "use a 64-bit version"}
	case CheckDisk:
		return [2]string{"needs " + need + " of disk, and " + have + " may be used", "free " + words.Megabytes(f.Need-f.Have) + " of disk, or let BOINC use more"}
	case CheckDeadline:
		return [2]string{"would be done in " + words.Span(f.Need) + ", and the deadline is in " + words.Span(f.Have), "keep a smaller buffer of work"}
	}
	return [2]string{}
}

func wordProject(f Failure) [2]string {
	number := func(n float64) string { return fmt.Sprintf("%.2f", n/100) }
	switch f.Check {
	case CheckReadable:
		return [2]string{"the server cannot read the request: " + f.HaveText, "send it again"}
	case CheckBanned:
		return [2]string{"the project does not accept " + f.HaveText, "use another computer"}
	case CheckPlatform:
		if f.NeedText == "" {
			return [2]string{"the project does not know the platform " + f.HaveText, "use another computer"}
		}
		return [2]string{"is for " + f.NeedText + ", reported " + f.HaveText, "use that platform"}
	case CheckPrimary:
		return [2]string{"is for " + f.NeedText + ", and the project prefers " + f.HaveText, "ask the project to let platforms compete"}
	case CheckCurrent:
		if f.Need == 0 {
			return [2]string{"it is deprecated", "use a current version"}
		}
		return [2]string{"is version " + number(f.Have) + ", and the project has moved on to " + number(f.Need), "use a current version"}
	case CheckClassKnown:
		return [2]string{"the server does not know the plan class " + f.NeedText, "ask the project to define the plan class"}
	case CheckChance:
		return [2]string{"its plan class refuses " + whole(100*f.Need) + "% of requests at random", "ask again"}
	}
	return [2]string{}
}

// wordMismatch is for the checks that compare texts.
func wordMismatch(f Failure) [2]string {
	need, verb, have := f.NeedText, "install ", cmp.Or(f.HaveText, "none")
	switch f.Check {
	case CheckGPU:
		need, verb = "a card for "+words.Resource(wire.Resource(need))+" work", "add "
	case CheckCPUFeature:
		return [2]string{"needs the CPU feature " + need + ", which is not reported", "use a CPU with " + need}
	case CheckCPUVendor, CheckCPUModel:
		need, verb = "a CPU that matches "+need, "use "
	case CheckOS:
		need, verb = "a system that matches "+need, "use "
	case CheckWordSize:
		need, verb, have = "a "+whole(f.Need)+"-bit system", "use ", whole(f.Have)+"-bit"
	case CheckPreference:
		return [2]string{"needs the preference " + need + ", and it is " + cmp.Or(f.HaveText, "not set"), "set " + need + " on the project's web site"}
	case CheckCALLibraries:
		need = "the library " + need
	case CheckDocker, CheckWSL:
		return [2]string{"needs " + need, "arrange for " + need}
	}
	return [2]string{"needs " + need + ", reported " + have, verb + need}
}
