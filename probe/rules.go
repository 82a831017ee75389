package probe

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/finding"
)

// Rules tell of a host's unusable cards, and of the sources that misbehaved.
var Rules finding.Table[Host]

// DeviceUnusable is the code of a card that nothing can compute on.
var DeviceUnusable = Rules.Add(finding.Rule[Host]{
	Code: "device-unusable", Topic: finding.Cards, Severity: finding.Warning,
	Meaning: "A card is there, and no compute API offers it. In `doctor`, info for integrated graphics or a card passed to a virtual machine",
	Check: func(h Host, report func(finding.Finding)) {
		for i := range h.Devices {
			if d := &h.Devices[i]; !d.Usable() {
				cause, cure := d.WhyUnusable()
				report(finding.Finding{
					Subject: finding.Subject{Resource: string(d.Vendor), Device: d.ID},
					Message: fmt.Sprintf("%s (%s) cannot compute: %s.", d.Name.Value, d.ID, cause), Fix: cure,
				})
			}
		}
	},
})

var _ = Rules.Add(finding.Rule[Host]{
	Code: "opencl-driver-unsuitable", Topic: finding.Cards, Severity: finding.Warning,
	Meaning: "Only Mesa's Clover (`OpenCL 1.1 Mesa`) offers a card, and projects' apps commonly fail on it. A log can show it",
	Check: func(h Host, report func(finding.Finding)) {
		isClover := func(s *Sighting) bool {
			return s.OpenCL != nil && strings.HasPrefix(s.OpenCL.DeviceVersion, "OpenCL 1.1 Mesa")
		}
		isBetter := func(s *Sighting) bool { return s.OpenCL != nil && !isClover(s) || s.CUDA != nil }
		model := func(d *Device) string { name, _, _ := strings.Cut(d.Name.Value, " ("); return name }
		for i := range h.Devices {
			d := &h.Devices[i]
			// The stock client lists a card once for each driver that offers it.
			if group(d.Sightings).has(isClover) && !slices.ContainsFunc(h.Devices, func(o Device) bool { return model(&o) == model(d) && group(o.Sightings).has(isBetter) }) {
				report(finding.Finding{
					Subject: finding.Subject{Resource: string(d.Vendor), Device: d.ID},
					Message: fmt.Sprintf("Only Mesa's old Clover driver offers the %s, with OpenCL 1.1. Projects' apps commonly fail on it.", model(d)),
					Fix:     "Install the vendor's OpenCL runtime (ROCm's for AMD), or switch on Mesa's rusticl with RUSTICL_ENABLE=radeonsi in the client's environment. Then remove Clover's mesa.icd, and restart the client.",
				})
			}
		}
	},
})

// driverErrors has the cures for what NVIDIA's driver says, by a part of its words.
var driverErrors = [][2]string{
	{"version mismatch", "Restart the computer: the driver was updated, and the kernel still has the old one."},
	{"communicate with the nvidia driver", "Restart the computer. If the driver is still not loaded, install it again for this kernel; with Secure Boot, its module must be signed."},
	{"insufficient permissions", "Join the group that owns /dev/nvidia*, usually video, and log in again."},
	{"device handle", "Restart the computer: the card no longer answers. If it happens again, check its power and cooling."},
	{"unknown error", "Restart the container or the computer, and then reinstall the driver if that has not helped."},
	{"no devices were found", "Restart the computer. If the card is still missing, check its power, and that this driver supports it."},
}

var _ = Rules.Add(finding.Rule[Host]{
	Code: "source-failed", Topic: finding.Sources, Severity: finding.Warning,
	Meaning: "A driver crashed, hung or gave an error, so its facts are missing",
	Check: func(h Host, report func(finding.Finding)) {
		for _, o := range h.Observations {
			if !o.Outcome.Broken() {
				continue
			}
			what, fix := "failed", "Reinstall that driver, or remove it if no card needs it."
			switch o.Outcome {
			case Crashed:
				what = "crashed"
			case TimedOut:
				what, fix = "hung", "If it is only slow to wake, raise --probe-timeout. Otherwise restart the machine, or reinstall that driver."
			}
			for _, known := range driverErrors {
				if strings.Contains(strings.ToLower(o.Detail), known[0]) {
					fix = known[1]
				}
			}
			message := strings.TrimSuffix(fmt.Sprintf("%s %s: %s", o.title(), what, o.Detail), ": ") + ". Only its own facts are missing."
			if o.Evidence != "" {
				message += " It said: " + o.Evidence
			}
			report(finding.Finding{Message: message, Fix: fix})
		}
	},
})

var _ = Rules.Add(finding.Rule[Host]{
	Code: "source-incomplete", Topic: finding.Sources, Severity: finding.Info,
	Meaning: "A driver answered, but lacks a function or gave garbage",
	Check: func(h Host, report func(finding.Finding)) {
		for _, o := range h.Observations {
			if o.Outcome == Answered && o.Detail != "" {
				report(finding.Finding{Message: fmt.Sprintf("%s answered in part: %s.", o.title(), o.Detail), Fix: "If a fact that matters is unknown, install a newer driver."})
			}
		}
	},
})

func (o Observation) title() string {
	name := map[Source]string{NVML: "NVML", CUDA: "CUDA", OpenCL: "OpenCL", CAL: "CAL", Sysfs: "sysfs", KFD: "KFD", ProcNVIDIA: "/proc/driver/nvidia"}[o.Source]
	if o.Driver != "" {
		name += " (" + o.Driver + ")"
	}
	return name
}

// WhyUnusable says why a card is unusable, and what to do about it.
func (d *Device) WhyUnusable() (cause, cure string) {
	switch d.Unusable {
	case NoDriver:
		return "no driver is bound to it", map[Vendor]string{
			NVIDIA: "Install NVIDIA's driver and restart. With Secure Boot, its kernel module must be signed.",
			AMD:    "Install the amdgpu kernel driver and its firmware, and restart.",
			Intel:  "Use a kernel whose i915 or xe driver knows this card, with its firmware.",
		}[d.Vendor]
	case WrongDriver:
		return "its driver (nouveau or nova) offers no CUDA", "Install NVIDIA's driver in its place, and restart."
	case PassedOn:
		return "it is reserved for a virtual machine", "Run fetchagent in that machine, or give the card back to its own driver."
	case NoPermission:
		return "this user may not open its device node", "Join the render and video groups (sudo usermod -aG render,video $USER), and log in again."
	case DriverFailed:
		return "the library that should offer it did not answer", "Mend the driver that 'fetchagent probe' names."
	case Hidden:
		if d.Slice {
			return "CUDA shows a process only some MIG slices", "Run one fetchagent for each slice, with CUDA_VISIBLE_DEVICES set to its UUID and its own --data-dir."
		}
		return "CUDA works and does not list it", "Check CUDA_VISIBLE_DEVICES, a container's list of GPUs, and that the driver still supports this card."
	case Shadowed:
		return "its OpenCL driver lists it on a second platform, under the same index as a card on the first, and BOINC applications would open that one",
			"Use a driver that lists both cards on one platform, or a separate driver for this card. To use it in place of the other, hide that one from the driver."
	case Unsupported:
		return "fetchagent asks for work only for NVIDIA, AMD, Intel and Apple GPUs", "None is needed."
	default:
		return "no CUDA library or OpenCL driver (ICD) offers it", map[Vendor]string{
			NVIDIA: "Install the driver's compute libraries (libcuda1 and nvidia-opencl-icd on Debian).",
			AMD:    "Install ROCm's OpenCL runtime, or mesa-opencl-icd with RUSTICL_ENABLE=radeonsi.",
			Intel:  "Install intel-opencl-icd.",
			Apple:  "Use a release of macOS that has the OpenCL framework.",
		}[d.Vendor]
	}
}
