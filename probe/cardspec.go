package probe

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// cardSpec is a card as a person writes it. It stands for what each of the
// card's sources would say, and goes through the same merge.
type cardSpec struct {
	Name         string `yaml:"name"`
	Vendor       Vendor `yaml:"vendor"`
	Count        *int   `yaml:"count"`
	PCIAddress   string `yaml:"pci_address"`
	PCIID        string `yaml:"pci_id"`
	KernelDriver string `yaml:"kernel_driver"`

	Memory       Size `yaml:"memory"`
	UsableMemory Size `yaml:"usable_memory"`
	FreeMemory   Size `yaml:"free_memory"`

	CUDA              Version `yaml:"cuda"`
	ComputeCapability Version `yaml:"compute_capability"`
	OpenCL            Version `yaml:"opencl"`
	CAL               string  `yaml:"cal"`
	CALTarget         *int    `yaml:"cal_target"`
	Driver            string  `yaml:"driver"`
	GFXTarget         string  `yaml:"gfx_target"`

	FP64         *bool `yaml:"fp64"`
	Integrated   *bool `yaml:"integrated"`
	ComputeUnits int   `yaml:"compute_units"`
	ClockMHz     int   `yaml:"clock_mhz"`
}

func (c *cardSpec) hasCUDA() bool { return c.CUDA != Version{} || c.ComputeCapability != Version{} }

func (c *cardSpec) validate() error {
	tiny := func(s Size) bool { return s > 0 && s < 16*mib }
	hasCAL := c.CAL != "" || c.CALTarget != nil
	switch {
	case c.Name == "":
		return errors.New("a card needs a name")
	case c.Vendor == "":
		return fmt.Errorf("the name %q does not tell the vendor; add vendor: nvidia, amd, intel or apple", c.Name)
	case tiny(c.Memory) || tiny(c.UsableMemory):
		return errors.New("a memory size without a unit is in bytes; write 6 GiB or 384 MiB")
	case max(c.Memory, c.UsableMemory) > maxMemory:
		return errors.New("no card has more than 16 TiB of memory")
	case c.Memory > 0 && c.UsableMemory > c.Memory && !equal(c.Integrated, new(true)):
		return errors.New("usable_memory is more than memory, on a card that is not integrated")
	case c.hasCUDA() && c.Vendor != NVIDIA:
		return errors.New("only NVIDIA cards have cuda and compute_capability")
	case (hasCAL || c.GFXTarget != "") && c.Vendor != AMD:
		return errors.New("only AMD cards have cal, cal_target and gfx_target")
	case hasCAL && (c.CALTarget == nil || strings.Count(c.CAL, ".") != 2):
		return errors.New("CAL needs both a version, such as cal: 1.4.1734, and a cal_target")
	case !c.hasCUDA() && !hasCAL && c.OpenCL == Version{} && c.KernelDriver == "":
		return errors.New("a card needs cuda, opencl or cal; for one that nothing can use, give its kernel_driver, or \"none\"")
	}
	return nil
}

// expansion collects the sightings of a profile's cards.
type expansion struct {
	cards     map[Source][]Sighting
	count     int
	addresses []string
}

func (e *expansion) add(c cardSpec) error {
	fill(&c.Vendor, VendorOfName(c.Name))
	if err := c.validate(); err != nil {
		return err
	}
	if c.PCIAddress = NormalAddress(c.PCIAddress); strings.Count(c.PCIAddress, ":") == 1 {
		c.PCIAddress = "0000:" + c.PCIAddress
	}
	for range *cmp.Or(c.Count, new(1)) {
		if e.count++; e.count > MaxCards {
			return fmt.Errorf("more than %d cards", MaxCards)
		}
		if slices.Contains(e.addresses, c.PCIAddress) {
			return fmt.Errorf("another card is already at %s", c.PCIAddress)
		}
		e.sight(&c)
		if parts := strings.Split(c.PCIAddress, ":"); len(parts) == 3 {
			e.addresses = append(e.addresses, c.PCIAddress)
			bus, _ := strconv.ParseUint(parts[1], 16, 8)
			c.PCIAddress = fmt.Sprintf("%s:%02x:%s", parts[0], uint8(bus+1), parts[2])
		}
	}
	return nil
}

// put adds a sighting, numbered among those of its source and vendor.
func (e *expansion) put(source Source, c *cardSpec, s Sighting) {
	if e.cards == nil {
		e.cards = map[Source][]Sighting{}
	}
	s.Vendor, s.PCIAddress = c.Vendor, c.PCIAddress
	if source != Sysfs {
		s.Index = new(0)
		for _, earlier := range e.cards[source] {
			if earlier.Vendor == c.Vendor {
				*s.Index++
			}
		}
	}
	e.cards[source] = append(e.cards[source], s)
}

func (e *expansion) sight(c *cardSpec) {
	usable := cmp.Or(c.UsableMemory, c.Memory)
	pci := Sighting{Name: c.Name, PCIID: c.PCIID, KernelDriver: c.KernelDriver, GFXTarget: c.GFXTarget}
	if fill(&pci.KernelDriver, map[Vendor]string{NVIDIA: "nvidia", AMD: "amdgpu", Intel: "i915"}[c.Vendor]); c.KernelDriver == "none" {
		pci.KernelDriver = ""
	}
	if c.hasCUDA() {
		e.put(NVML, c, Sighting{Name: c.Name, BoardMemory: c.Memory, FreeMemory: c.FreeMemory, DriverVersion: c.Driver})
		e.put(CUDA, c, Sighting{
			Name: c.Name, UsableMemory: usable, ComputeCapability: c.ComputeCapability, CUDAVersion: c.CUDA,
			Integrated: cmp.Or(c.Integrated, new(false)), CUDA: c.cudaInfo(),
		})
	} else {
		pci.BoardMemory, pci.FreeMemory = c.Memory, c.FreeMemory
	}
	if c.Vendor != Apple {
		e.put(Sysfs, c, pci)
	}
	if c.OpenCL != (Version{}) {
		e.put(OpenCL, c, c.openCLSighting(usable))
	}
	if c.CALTarget != nil {
		e.put(CAL, c, Sighting{Name: c.Name, FP64: c.FP64, CAL: c.calInfo()})
	}
}

func (e *expansion) observations() []Observation {
	// NVML numbers cards by address, whatever CUDA's order.
	slices.SortStableFunc(e.cards[NVML], func(a, b Sighting) int { return cmp.Compare(a.PCIAddress, b.PCIAddress) })
	for i, s := range e.cards[NVML] {
		*s.Index = i
	}
	var all []Observation
	for _, source := range []Source{Sysfs, NVML, CUDA, OpenCL, CAL} {
		if cards := e.cards[source]; cards != nil {
			all = append(all, Observation{Source: source, Cards: cards})
		}
	}
	return all
}

// cudaInfo gives the limits that go with the compute capability.
func (c *cardSpec) cudaInfo() *CUDAInfo {
	info := &CUDAInfo{
		Multiprocessors: c.ComputeUnits, ClockKHz: 1000 * c.ClockMHz, WarpSize: 32, MemPitch: 1<<31 - 1,
		TotalConstMem: 65536, DeviceOverlap: 1, SharedMemPerBlock: 49152, RegsPerBlock: 65536, TextureAlignment: 512,
		MaxThreadsPerBlock: 1024, MaxThreadsDim: [3]int{1024, 1024, 64}, MaxGridSize: [3]int{1<<31 - 1, 65535, 65535},
	}
	switch c.ComputeCapability.Major {
	case 1:
		info.SharedMemPerBlock, info.RegsPerBlock, info.TextureAlignment = 16384, 8192, 256
		info.MaxThreadsPerBlock, info.MaxThreadsDim, info.MaxGridSize = 512, [3]int{512, 512, 64}, [3]int{65535, 65535, 1}
	case 2:
		info.RegsPerBlock, info.MaxGridSize[0] = 32768, 65535
	}
	return info
}

func (c *cardSpec) calInfo() *CALInfo {
	info := &CALInfo{
		CALVersion: c.CAL, Target: *c.CALTarget, LocalRAMMB: int(c.Memory / mib), EngineClockMHz: c.ClockMHz,
		SIMDs: c.ComputeUnits, WavefrontSize: 64, DoublePrecision: equal(c.FP64, new(true)), ATIRuntime: true,
	}
	if slices.Contains([]string{"RV630", "RV710", "RV730", "Cedar"}, CALChip(info.Target)) {
		info.WavefrontSize = 32
	}
	return info
}

func (c *cardSpec) openCLSighting(usable Size) Sighting {
	cl := &OpenCLInfo{
		Name: c.Name, VendorID: c.Vendor.PCIID(), Available: true, EndianLittle: true, ExecutionCapabilities: 1,
		GlobalMemSize: int64(usable), LocalMemSize: 32768, MaxClockMHz: c.ClockMHz, ComputeUnits: c.ComputeUnits,
		NVCapabilityMajor: c.ComputeCapability.Major, NVCapabilityMinor: c.ComputeCapability.Minor,
		DeviceVersion: "OpenCL " + c.OpenCL.String(), DriverVersion: c.Driver,
	}
	s := Sighting{Name: c.Name, FP64: c.FP64, Integrated: c.Integrated, OpenCL: cl}
	switch c.Vendor {
	case NVIDIA:
		s.Platform, cl.Vendor, cl.DeviceVersion = "NVIDIA CUDA", "NVIDIA Corporation", cl.DeviceVersion+" CUDA"
	case AMD:
		s.Platform, cl.Vendor = "AMD Accelerated Parallel Processing", "Advanced Micro Devices, Inc."
		cl.AMDSIMDPerComputeUnit, cl.AMDSIMDWidth, cl.AMDSIMDInstructionWidth = 4, 16, 1
		// AMD's drivers give the chip as the name, and the product as the board's.
		if cl.Name = cmp.Or(c.GFXTarget, c.Name); c.CALTarget != nil {
			cl.Name = cmp.Or(CALChip(*c.CALTarget), c.Name)
		}
	case Intel:
		s.Platform, cl.Vendor = "Intel(R) OpenCL Graphics", "Intel(R) Corporation"
	case Apple:
		s.Platform, cl.Vendor = "Apple", "Apple"
	}
	s.PlatformVendor, cl.PlatformVersion = cl.Vendor, cl.DeviceVersion
	if equal(c.FP64, new(true)) {
		cl.DoubleFPConfig = fp64Flags
	}
	return s
}
