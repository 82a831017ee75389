package render

import (
	"fmt"
	"strings"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/probe"
)

// ProbeFindings words a host's unusable cards, and the sources that misbehaved.
func ProbeFindings(h probe.Host) []finding.Finding {
	findings := []finding.Finding{}
	for i := range h.Devices {
		if d := &h.Devices[i]; !d.Usable() {
			cause, cure := causeWords(d)
			findings = append(findings, finding.Finding{Code: "device-unusable", Severity: finding.Warning, Message: fmt.Sprintf("%s (%s) cannot compute: %s.", d.Name.Value, d.ID, cause), Fix: cure})
		}
	}
	for _, o := range h.Observations {
		name := map[probe.Source]string{
			probe.NVML: "NVML", probe.CUDA: "CUDA", probe.OpenCL: "OpenCL", probe.CAL: "CAL",
			probe.Sysfs: "sysfs", probe.KFD: "KFD", probe.ProcNVIDIA: "/proc/driver/nvidia",
		}[o.Source]
		if o.Driver != "" {
			name += " (" + o.Driver + ")"
		}
		if o.Outcome.Broken() {
			findings = append(findings, sourceFailed(name, o))
		} else if o.Outcome == probe.Answered && o.Detail != "" {
			findings = append(findings, finding.Finding{
				Code: "source-incomplete", Severity: finding.Info, Message: fmt.Sprintf("%s answered in part: %s.", name, o.Detail),
				Fix: "If a fact that matters is unknown, install a newer driver.",
			})
		}
	}
	return findings
}

func sourceFailed(name string, o probe.Observation) finding.Finding {
	what, fix := "failed", "Reinstall that driver, or remove it if no card needs it."
	switch o.Outcome {
	case probe.Crashed:
		what = "crashed"
	case probe.TimedOut:
		what, fix = "hung", "If it is only slow to wake, raise --probe-timeout. Otherwise restart the machine, or reinstall that driver."
	}
	message := strings.TrimSuffix(fmt.Sprintf("%s %s: %s", name, what, o.Detail), ": ") + ". Only its own facts are missing."
	if o.Evidence != "" {
		message += " It said: " + o.Evidence
	}
	return finding.Finding{Code: "source-failed", Severity: finding.Warning, Message: message, Fix: fix}
}

// causeWords says why a card is unusable, and what to do about it.
func causeWords(d *probe.Device) (cause, cure string) {
	switch d.Unusable {
	case probe.NoDriver:
		return "no driver is bound to it", map[probe.Vendor]string{
			probe.NVIDIA: "Install NVIDIA's driver and restart. With Secure Boot, its kernel module must be signed.",
			probe.AMD:    "Install the amdgpu kernel driver and its firmware, and restart.",
			probe.Intel:  "Use a kernel whose i915 or xe driver knows this card, with its firmware.",
		}[d.Vendor]
	case probe.WrongDriver:
		return "its driver (nouveau or nova) offers no CUDA", "Install NVIDIA's driver in its place, and restart."
	case probe.PassedOn:
		return "it is reserved for a virtual machine", "Run fetchagent in that machine, or give the card back to its own driver."
	case probe.NoPermission:
		return "this user may not open its device node", "Join the render and video groups (sudo usermod -aG render,video $USER), and log in again."
	case probe.DriverFailed:
		return "the library that should offer it did not answer", "Mend the driver that 'fetchagent probe' names."
	case probe.Hidden:
		if d.Slice {
			return "CUDA shows a process only some MIG slices", "Run one fetchagent for each slice, with CUDA_VISIBLE_DEVICES set to its UUID and its own --data-dir."
		}
		return "CUDA works and does not list it", "Check CUDA_VISIBLE_DEVICES, a container's list of GPUs, and that the driver still supports this card."
	case probe.Unsupported:
		return "fetchagent asks for work only for NVIDIA, AMD, Intel and Apple GPUs", "None is needed."
	default:
		return "no CUDA library or OpenCL driver (ICD) offers it", map[probe.Vendor]string{
			probe.NVIDIA: "Install the driver's compute libraries (libcuda1 and nvidia-opencl-icd on Debian).",
			probe.AMD:    "Install ROCm's OpenCL runtime, or mesa-opencl-icd with RUSTICL_ENABLE=radeonsi.",
			probe.Intel:  "Install intel-opencl-icd.",
			probe.Apple:  "Use a release of macOS that has the OpenCL framework.",
		}[d.Vendor]
	}
}
