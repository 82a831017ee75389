package selection

// Check names one of the scheduler's tests. The comment beside each gives the
// unit of a [Failure]'s numbers; those marked text fill its texts instead.
type Check string

// Tests of the whole request.
const (
	CheckReadable    Check = "readable" // text
	CheckRunning     Check = "running"  // the scheduler is stopped, or told to send nothing
	CheckAccountKey  Check = "account-key"
	CheckSigningKey  Check = "signing-key"
	CheckBlocked     Check = "blocked"      // the project refuses this host
	CheckBanned      Check = "banned"       // text: an operating system or CPU
	CheckInterval    Check = "interval"     // seconds since the last request
	CheckResentFirst Check = "resent-first" // a reply with resent tasks holds no new ones
	CheckReplyLimit  Check = "reply-limit"  // tasks in one reply
	CheckFeeder      Check = "feeder"       // jobs that the feeder held
	CheckHasVersion  Check = "has-version"  // no version is for the resource, or none has a class named for it
	CheckNeeded      Check = "needed"       // a lost task's job is cancelled or done
)

// Tests of an app version.
const (
	CheckPlatform     Check = "platform"      // text
	CheckPrimary      Check = "primary"       // text: another of the host's platforms is preferred
	CheckCurrent      Check = "current"       // version numbers; Need is 0 for a deprecated version
	CheckBeta         Check = "beta"          // test work is not allowed by the preferences
	CheckSelected     Check = "selected"      // the app is not selected in the preferences
	CheckResourcePref Check = "resource-pref" // the resource is turned off in the preferences
	CheckClassSupport Check = "class-support" // the client does not know plan classes
	CheckClient       Check = "client"        // 8.2.4 is 80204
	CheckSpeed        Check = "speed"         // the class yields no speed to rank by
	CheckAsked        Check = "asked"         // no work is asked for the resource
	CheckQuota        Check = "quota"         // tasks a day
	CheckTotalLimit   Check = "total-limit"   // tasks in progress; NeedText names the app, if it is one app's
	CheckDeviceLimit  Check = "device-limit"  // the same, on the resource
	CheckSharedLimit  Check = "shared-limit"  // the same, on all GPUs
	CheckOwnLimit     Check = "own-limit"     // the same, set in the preferences
)

// Tests of a job.
const (
	CheckJobs         Check = "jobs"          // none is queued
	CheckMemory       Check = "memory"        // bytes
	CheckAddressSpace Check = "address-space" // bytes that a 32-bit program can use
	CheckDisk         Check = "disk"          // bytes
	CheckDeadline     Check = "deadline"      // seconds to finish, and seconds allowed
	CheckJobRange     Check = "job-range"     // batch or job number
)

// Tests of a plan class.
const (
	CheckClassKnown     Check = "class-known"    // text
	CheckChance         Check = "chance"         // the class refuses at random; Need is how often
	CheckUser           Check = "user"           // account number
	CheckPreference     Check = "preference"     // text
	CheckCPUFeature     Check = "cpu-feature"    // text
	CheckCPUVendor      Check = "cpu-vendor"     // text
	CheckCPUModel       Check = "cpu-model"      // text
	CheckCPUs           Check = "cpus"           // usable CPUs
	CheckOS             Check = "os"             // text
	CheckOSVersion      Check = "os-version"     // as plan classes encode it for each system
	CheckAndroid        Check = "android"        // 4.1.2 is 40102
	CheckLibc           Check = "libc"           // 2.36 is 236
	CheckVirtualBox     Check = "virtualbox"     // 7.0.12 is 70012, or text
	CheckVirtualization Check = "virtualization" // the CPU's extensions are missing or off
	CheckWordSize       Check = "word-size"      // bits
	CheckDocker         Check = "docker"         // text
	CheckWSL            Check = "wsl"            // text
	CheckGPU            Check = "gpu"            // text
	CheckGPURAM         Check = "gpu-ram"        // bytes; HaveText is the tag that the server reads
	CheckGPUSpeed       Check = "gpu-speed"      // peak FLOPS
	CheckDriver         Check = "driver"         // 461.92 is 46192
	CheckCapability     Check = "capability"     // 7.5 is 705
	CheckCUDA           Check = "cuda"           // 11.2 is 11020
	CheckCAL            Check = "cal"            // 1.4.1734 is 10041734
	CheckCALTarget      Check = "cal-target"     // as on the wire
	CheckCALLibraries   Check = "cal-libraries"  // text
	CheckMetal          Check = "metal"          // level of support
	CheckHasOpenCL      Check = "has-opencl"
	CheckNoOpenCL       Check = "no-opencl"       // the class is for cards without it
	CheckOpenCL         Check = "opencl"          // 1.2 is 102
	CheckOpenCLRevision Check = "opencl-revision" // 1124.2 is 112420
	CheckFP64           Check = "fp64"
)

// Passing reports whether a failure of the check can pass with no change to
// the host, its settings or the project's versions.
func (c Check) Passing() bool {
	switch c {
	case CheckRunning, CheckInterval, CheckResentFirst, CheckReplyLimit, CheckFeeder, CheckAsked, CheckQuota,
		CheckTotalLimit, CheckDeviceLimit, CheckSharedLimit, CheckOwnLimit,
		CheckJobs, CheckDisk, CheckDeadline, CheckJobRange, CheckChance:
		return true
	}
	return false
}

// Failure is a failed check, with what was needed and what the host has. For a
// quota or limit, Need is the limit and Have the count that reached it.
type Failure struct {
	Check              Check
	Need, Have         float64
	NeedText, HaveText string
	// AtMost is set when Need is an upper bound.
	AtMost bool
}

// checklist collects failures. The server stops at the first one; going on
// lets a volunteer see all that stands in the way.
type checklist struct {
	failed []Failure
	// message is what the server says about the first failure, if anything.
	message string
}

func (l *checklist) passed() bool { return len(l.failed) == 0 }

// require returns ok, so that a test can guard those that depend on it.
func (l *checklist) require(ok bool, f Failure) bool { return l.requireOrSay(ok, f, "") }

func (l *checklist) requireOrSay(ok bool, f Failure, message string) bool {
	if !ok {
		if l.passed() {
			l.message = message
		}
		l.failed = append(l.failed, f)
	}
	return ok
}

// within tests inclusive bounds, of which 0 means none.
func within[N int | float64](l *checklist, c Check, have, least, most N) {
	l.require(least == 0 || have >= least, Failure{Check: c, Need: float64(least), Have: float64(have)})
	l.require(most == 0 || have <= most, Failure{Check: c, Need: float64(most), Have: float64(have), AtMost: true})
}
