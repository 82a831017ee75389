package selection

import (
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// virtualBox tests what all VirtualBox classes need, and returns the version, or 0.
func (f *fit) virtualBox() (version int, installed bool) {
	have := f.host.VirtualBoxVersion
	f.requireOrSay(f.host.client >= 70000, Failure{Check: CheckClient, Need: 70000, Have: float64(f.host.client)},
		"BOINC client 7.0+ required for Virtualbox jobs")
	missing := Failure{Check: CheckVirtualBox, NeedText: "VirtualBox", HaveText: have}
	installed = f.requireOrSay(have != "", missing, "VirtualBox is not installed") &&
		f.requireOrSay(!strings.Contains(have, "unusable"), missing, "VirtualBox is not usable")
	return encode(have, 3, 10000, 100, 1), installed
}

// wordSize keeps 32-bit virtual machines off 64-bit hosts too.
func (f *fit) wordSize(wants64 bool) {
	bits := func(is64 bool) float64 {
		if is64 {
			return 64
		}
		return 32
	}
	has64 := is64Bit(f.host.platforms[0])
	f.require(wants64 == has64, Failure{Check: CheckWordSize, Need: bits(wants64), Have: bits(has64)})
}

func (s *spec) testVirtualBox(f *fit) {
	if !s.VirtualBox {
		return
	}
	if version, installed := f.virtualBox(); installed {
		other := Failure{Check: CheckVirtualBox, NeedText: "another version of VirtualBox", HaveText: f.host.VirtualBoxVersion}
		if f.require(version != 0 && !slices.Contains(s.ExcludedVirtualBox, version), other) {
			within(&f.checklist, CheckVirtualBox, version, s.MinVirtualBox, s.MaxVirtualBox)
		}
	}
	f.require(!s.NeedsVMExtensions || f.host.hasVMExtensions(), Failure{Check: CheckVirtualization})
	f.wordSize(s.Is64Bit)
}

const noUsableDistro = "No usable WSL distros found"

func (f *fit) wslAllowed() bool {
	return f.requireOrSay(!f.host.request.DontUseWSL, Failure{Check: CheckWSL, NeedText: "WSL to be allowed"},
		"Client config does not allow using WSL")
}

func (f *fit) distro(need, message string, suits func(wire.WSLDistro) bool) {
	ok := slices.ContainsFunc(f.host.WSLDistros, func(d wire.WSLDistro) bool { return !d.Disallowed && suits(d) })
	f.requireOrSay(ok, Failure{Check: CheckWSL, NeedText: need}, message)
}

func (s *spec) testWSL(f *fit) {
	const need = "a usable WSL distribution"
	if s.WSL && f.wslAllowed() &&
		f.requireOrSay(len(f.host.WSLDistros) > 0, Failure{Check: CheckWSL, NeedText: need}, "No WSL distros found") {
		f.distro(need, noUsableDistro, func(d wire.WSLDistro) bool { return encode(d.LibcVersion, 2, 100, 1) >= s.MinLibc })
	}
}

func (s *spec) testDocker(f *fit) {
	if !s.Docker {
		return
	}
	h := f.host
	f.requireOrSay(!h.request.DontUseDocker, Failure{Check: CheckDocker, NeedText: "Docker to be allowed"},
		"Client config does not allow using Docker")
	switch {
	case !h.runs("Windows"):
		f.requireOrSay(h.DockerVersion != "", Failure{Check: CheckDocker, NeedText: "Docker or Podman"}, "Docker not present")
		f.requireOrSay(!h.runs("Darwin") || h.client >= 80206, Failure{Check: CheckClient, Need: 80206, Have: float64(h.client)},
			"Docker jobs need 8.2.6+ client")
	case !f.wslAllowed():
	case s.MinWSLDistro != 0:
		f.distro("a newer WSL distribution from BOINC", "Current BOINC WSL distro needed",
			func(d wire.WSLDistro) bool { return d.RunnerVersion >= s.MinWSLDistro })
	default:
		f.distro("a WSL distribution with Docker or Podman", noUsableDistro,
			func(d wire.WSLDistro) bool { return d.DockerVersion != "" })
	}
}

// testGPUInWSL applies where a container runs inside WSL, which must pass the card through.
func (s *spec) testGPUInWSL(f *fit, name string) {
	if !s.Docker || !f.host.runs("Windows") {
		return
	}
	reachable := slices.ContainsFunc(f.host.WSLDistros, func(d wire.WSLDistro) bool {
		return slices.ContainsFunc(d.GPUs, func(g wire.WSLGPU) bool {
			return g.Name == name && (s.CUDA && g.CUDA || s.OpenCL && g.OpenCL)
		})
	})
	f.require(reachable, Failure{Check: CheckWSL, NeedText: "the GPU to be usable inside WSL"})
}
