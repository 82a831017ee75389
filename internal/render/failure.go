package render

import (
	"cmp"
	"fmt"

	"github.com/fetchagent/fetchagent/fetch/selection"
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

var bounds = map[selection.Check]bound{
	selection.CheckClient:         {"client version %s", dotted, "use client version %s"},
	selection.CheckCPUs:           {"%s usable CPUs", whole, "let BOINC use %s CPUs"},
	selection.CheckOSVersion:      {"system version %s", whole, "use system version %s"},
	selection.CheckAndroid:        {"Android %s", dotted, "use Android %s"},
	selection.CheckLibc:           {"libc %s", func(n float64) string { return fmt.Sprintf("%d.%d", int(n)/100, int(n)%100) }, "use a system with libc %s"},
	selection.CheckVirtualBox:     {"VirtualBox %s", dotted, "install VirtualBox %s"},
	selection.CheckGPUSpeed:       {"a peak speed of %s", words.Speed, "use a card with a peak speed of %s"},
	selection.CheckDriver:         {"driver %s", asProperty(coproc.DriverVersion), "install driver %s"},
	selection.CheckCapability:     {"compute capability %s", asProperty(coproc.ComputeCapability), "use a card of compute capability %s"},
	selection.CheckCUDA:           {"CUDA %s", asProperty(coproc.CUDAVersion), "install a driver with CUDA %s"},
	selection.CheckCAL:            {"CAL %s", asProperty(coproc.CALVersion), "install a driver with CAL %s"},
	selection.CheckCALTarget:      {"CAL target %s", whole, "use a card of CAL target %s"},
	selection.CheckMetal:          {"Metal %s", whole, "use a Mac with Metal %s"},
	selection.CheckOpenCL:         {"OpenCL %s", asProperty(coproc.OpenCLVersion), "use a driver or card with OpenCL %s"},
	selection.CheckOpenCLRevision: {"OpenCL driver revision %s", asProperty(coproc.OpenCLRevision), "install OpenCL driver revision %s"},
	selection.CheckJobRange:       {"a job or batch numbered %s", whole, "wait for jobs numbered %s"},
}

func (b bound) need(f selection.Failure) string {
	if f.AtMost && f.Check == selection.CheckCapability && int(f.Need)%100 == 99 {
		return "below " + b.format(f.Need+1)
	}
	if f.AtMost {
		return b.format(f.Need) + " or lower"
	}
	return b.format(f.Need) + " or higher"
}

// plainFailures are those that have no numbers: what is wrong, and what to do.
var plainFailures = map[selection.Check][2]string{
	selection.CheckRunning:        {"the project has stopped sending work", "wait for the project"},
	selection.CheckAccountKey:     {"the account key is not the project's", "attach again with the right key"},
	selection.CheckSigningKey:     {"the request's code-signing key is not the project's", "detach and attach again"},
	selection.CheckBlocked:        {"the project has blocked this host", "ask the project to unblock the host"},
	selection.CheckResentFirst:    {"lost tasks were resent, and such a reply holds no new ones", "ask again"},
	selection.CheckHasVersion:     {"the project has no version for this resource, going by the names of its plan classes", "ask the project for one"},
	selection.CheckNeeded:         {"its job is cancelled, or already done by another host", "fetch other work"},
	selection.CheckBeta:           {"it is a test version, and the preferences do not allow those", "allow test applications on the project's web site"},
	selection.CheckSelected:       {"the app is not selected in the preferences", "select the app on the project's web site"},
	selection.CheckResourcePref:   {"the resource is turned off in the preferences", "turn the resource on, on the project's web site"},
	selection.CheckClassSupport:   {"the client does not say that it knows plan classes", "use a newer client"},
	selection.CheckSpeed:          {"its plan class gives it no words.Speed, so it is never chosen", "ask the project to mend the plan class"},
	selection.CheckAsked:          {"the server sees no request for this resource", "ask for work for it"},
	selection.CheckJobs:           {"no job is queued", "wait for the project to add jobs"},
	selection.CheckUser:           {"it is kept for another account", "use that account"},
	selection.CheckVirtualization: {"needs the CPU's virtualization extensions, reported missing or off", "turn on VT-x or AMD-V in the firmware"},
	selection.CheckHasOpenCL:      {"needs OpenCL, reported none", "install an OpenCL driver"},
	selection.CheckNoOpenCL:       {"is only for cards without OpenCL, and this one has it", "remove the OpenCL driver"},
	selection.CheckFP64:           {"needs double precision, reported none", "use a card with double precision"},
}

// failureText words a failed check of the server's, as a clause without a full stop.
func failureText(f selection.Failure) string { return wordFailure(f)[0] }

// failureChange says what would make the check pass, as an order without a full stop.
func failureChange(f selection.Failure) string { return wordFailure(f)[1] }

func wordFailure(f selection.Failure) [2]string {
	if words, ok := plainFailures[f.Check]; ok {
		return words
	}
	if b, ok := bounds[f.Check]; ok && f.NeedText == "" {
		have := "none"
		if f.Have != 0 || f.Check == selection.CheckCALTarget {
			have = b.format(f.Have)
		}
		return [2]string{"needs " + fmt.Sprintf(b.subject, b.need(f)) + ", reported " + have, fmt.Sprintf(b.change, b.need(f))}
	}
	return cmp.Or(wordLimit(f), wordSize(f), wordProject(f), wordMismatch(f))
}

func wordLimit(f selection.Failure) [2]string {
	limit, held, ofApp := words.Count(int(f.Need), "task"), whole(f.Have), ""
	if f.NeedText != "" {
		ofApp = " of " + f.NeedText
	}
	inProgress := func(where string) [2]string {
		return [2]string{"the limit is " + limit + ofApp + " in progress" + where + ", and the host holds " + held, "finish and report some tasks"}
	}
	switch f.Check {
	case selection.CheckQuota:
		return [2]string{"the daily quota is " + limit + ", and the host has had " + held, "wait for the next day, or return good results"}
	case selection.CheckTotalLimit:
		return inProgress("")
	case selection.CheckDeviceLimit:
		return inProgress(" on this resource")
	case selection.CheckSharedLimit:
		return inProgress(" on all GPUs together")
	case selection.CheckOwnLimit:
		return [2]string{"the preferences allow " + limit + " in progress, and the host holds " + held, "raise the number of jobs on the project's web site"}
	case selection.CheckReplyLimit:
		return [2]string{"one reply holds at most " + limit, "ask again"}
	case selection.CheckFeeder:
		return [2]string{"the feeder ran empty after " + words.Count(int(f.Need), "job"), "ask again"}
	case selection.CheckInterval:
		return [2]string{"requests must be " + words.Span(f.Need) + " apart, and the last was " + words.Span(f.Have) + " ago", "wait " + words.Span(f.Need-f.Have)}
	}
	return [2]string{}
}

func wordSize(f selection.Failure) [2]string {
	need, have := words.Megabytes(f.Need), words.Megabytes(f.Have)
	if need == have {
		need, have = words.Count(int(f.Need), "byte"), words.Count(int(f.Have), "byte")
	}
	switch f.Check {
	case selection.CheckGPURAM:
		if f.HaveText == "" {
			return [2]string{"needs " + need + ", and its plan class reads no video memory without <opencl/>", "ask the project to mend the plan class"}
		}
		return [2]string{"needs " + need + ", reported " + have, "use a card with " + need}
	case selection.CheckMemory:
		return [2]string{"needs " + need + " of memory, and " + have + " may be used", "add memory, or let BOINC use more of it"}
	case selection.CheckAddressSpace:
		return [2]string{"its jobs need " + need + " of memory, and a 32-bit version can have " + have, "use a 64-bit version"}
	case selection.CheckDisk:
		return [2]string{"needs " + need + " of disk, and " + have + " may be used", "free " + words.Megabytes(f.Need-f.Have) + " of disk, or let BOINC use more"}
	case selection.CheckDeadline:
		return [2]string{"would be done in " + words.Span(f.Need) + ", and the deadline is in " + words.Span(f.Have), "keep a smaller buffer of work"}
	}
	return [2]string{}
}

func wordProject(f selection.Failure) [2]string {
	number := func(n float64) string { return fmt.Sprintf("%.2f", n/100) }
	switch f.Check {
	case selection.CheckReadable:
		return [2]string{"the server cannot read the request: " + f.HaveText, "send it again"}
	case selection.CheckBanned:
		return [2]string{"the project does not accept " + f.HaveText, "use another computer"}
	case selection.CheckPlatform:
		if f.NeedText == "" {
			return [2]string{"the project does not know the platform " + f.HaveText, "use another computer"}
		}
		return [2]string{"is for " + f.NeedText + ", reported " + f.HaveText, "use that platform"}
	case selection.CheckPrimary:
		return [2]string{"is for " + f.NeedText + ", and the project prefers " + f.HaveText, "ask the project to let platforms compete"}
	case selection.CheckCurrent:
		if f.Need == 0 {
			return [2]string{"it is deprecated", "use a current version"}
		}
		return [2]string{"is version " + number(f.Have) + ", and the project has moved on to " + number(f.Need), "use a current version"}
	case selection.CheckClassKnown:
		return [2]string{"the server does not know the plan class " + f.NeedText, "ask the project to define the plan class"}
	case selection.CheckChance:
		return [2]string{"its plan class refuses " + whole(100*f.Need) + "% of requests at random", "ask again"}
	}
	return [2]string{}
}

// wordMismatch is for the checks that compare texts.
func wordMismatch(f selection.Failure) [2]string {
	need, verb, have := f.NeedText, "install ", cmp.Or(f.HaveText, "none")
	switch f.Check {
	case selection.CheckGPU:
		need, verb = "a card for "+words.Resource(wire.Resource(need))+" work", "add "
	case selection.CheckCPUFeature:
		return [2]string{"needs the CPU feature " + need + ", which is not reported", "use a CPU with " + need}
	case selection.CheckCPUVendor, selection.CheckCPUModel:
		need, verb = "a CPU that matches "+need, "use "
	case selection.CheckOS:
		need, verb = "a system that matches "+need, "use "
	case selection.CheckWordSize:
		need, verb, have = "a "+whole(f.Need)+"-bit system", "use ", whole(f.Have)+"-bit"
	case selection.CheckPreference:
		return [2]string{"needs the preference " + need + ", and it is " + cmp.Or(f.HaveText, "not set"), "set " + need + " on the project's web site"}
	case selection.CheckCALLibraries:
		need = "the library " + need
	case selection.CheckDocker, selection.CheckWSL:
		return [2]string{"needs " + need, "arrange for " + need}
	}
	return [2]string{"needs " + need + ", reported " + have, verb + need}
}
