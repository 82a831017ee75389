package probe

// Vendor is the maker of a GPU's chip. The first four are spelt as BOINC's resources are.
type Vendor string

// The vendors.
const (
	NVIDIA Vendor = "nvidia"
	AMD    Vendor = "amd"
	Intel  Vendor = "intel"
	Apple  Vendor = "apple"
	Other  Vendor = "other"
)

// Device is one physical card, or one MIG slice of a card.
type Device struct {
	// ID is unique on the host and lasts across probes: the PCI address, with
	// "/mig0" and so on for a slice, or "nvidia-0" and so on where none is known.
	ID     string
	Vendor Vendor
	// Unusable is why nothing can compute on the card; "" if something can.
	Unusable Cause

	Name       Fact[string]
	PCIAddress Fact[string] // "0000:01:00.0"
	PCIID      Fact[string] // "10de:21c4"
	UUID       Fact[string]
	Integrated Fact[bool]
	Slice      bool // a MIG slice, which shares its address with others

	CUDAOrdinal Fact[int]
	NVMLIndex   Fact[int]
	CALIndex    Fact[int]
	OpenCLIndex Fact[int] // among the GPUs of its platform, as applications are told
	StockNumber Fact[int] // device_num in the stock client's files and messages

	BoardMemory  Fact[int64] // what is on the board
	UsableMemory Fact[int64] // what the driver leaves to applications
	FreeMemory   Fact[int64] // what was free when probed

	ComputeCapability Fact[Version]
	CUDAVersion       Fact[Version] // the newest that the driver runs
	OpenCLVersion     Fact[Version] // the device's, not the platform's
	DriverVersion     Fact[string]
	CALVersion        Fact[string]
	CALTarget         Fact[int] // as on the wire
	GFXTarget         Fact[string]
	FP64              Fact[bool]
	PeakFLOPS         Fact[float64]

	// Each is nil unless that API offers the card.
	CUDA   *CUDAInfo
	OpenCL *OpenCLInfo
	CAL    *CALInfo

	// Conflicts lists what sources said against the values above.
	Conflicts []Conflict
	// Sightings is what each source said, the most trusted first.
	Sightings []Sighting
}

// Usable reports whether some compute API offers the card.
func (d *Device) Usable() bool { return d.Unusable == "" }

// Undescribed reports whether the card is only known to be there: a file counts it, and describes another.
func (d *Device) Undescribed() bool {
	return group(d.Sightings).has(func(s *Sighting) bool { return s.Undescribed }) && !d.Memory().Known()
}

// Memory returns the memory on the board, or the usable memory where that is
// all that is known, or is more, as on an APU that borrows from the host.
func (d *Device) Memory() Fact[int64] {
	if d.UsableMemory.Value > d.BoardMemory.Value {
		return d.UsableMemory
	}
	return d.BoardMemory
}

// Cause is the likely reason why a card is unusable.
type Cause string

// The causes.
const (
	NoDriver     Cause = "no-driver"     // no kernel driver is bound to the card
	WrongDriver  Cause = "wrong-driver"  // the bound driver, such as nouveau, does not compute
	PassedOn     Cause = "passed-on"     // reserved for a virtual machine
	NoPermission Cause = "no-permission" // the device node cannot be opened
	NoRuntime    Cause = "no-runtime"    // no CUDA library or OpenCL ICD offers it
	DriverFailed Cause = "driver-failed" // its compute library crashed, hung or gave an error
	Hidden       Cause = "hidden"        // CUDA works and leaves it out
	Shadowed     Cause = "shadowed"      // applications would open another card in its place
	Unsupported  Cause = "unsupported"   // BOINC has no resource for its vendor
)

// Conflict is a value that a source gave and the merge did not take.
type Conflict struct {
	Fact   string // the name of the field of [Device]
	Source Source
	Value  string // sizes in bytes
}

// CUDAInfo holds the attributes that a request carries beside a device's facts.
type CUDAInfo struct {
	Multiprocessors    int    `yaml:"multiprocessors,omitempty"`
	ClockKHz           int    `yaml:"clock_khz,omitempty"`
	SharedMemPerBlock  int    `yaml:"shared_memory_per_block,omitempty"`
	RegsPerBlock       int    `yaml:"registers_per_block,omitempty"`
	WarpSize           int    `yaml:"warp_size,omitempty"`
	MemPitch           int    `yaml:"max_pitch,omitempty"`
	MaxThreadsPerBlock int    `yaml:"max_threads_per_block,omitempty"`
	MaxThreadsDim      [3]int `yaml:"max_block,flow,omitempty"`
	MaxGridSize        [3]int `yaml:"max_grid,flow,omitempty"`
	TotalConstMem      int    `yaml:"constant_memory,omitempty"`
	TextureAlignment   int    `yaml:"texture_alignment,omitempty"`
	DeviceOverlap      int    `yaml:"overlap,omitempty"`
}

// CALInfo is a device as AMD's CAL runtime describes it.
type CALInfo struct {
	CALVersion          string `yaml:"version,omitempty"`
	Target              int    `yaml:"target"` // negative if unknown
	LocalRAMMB          int    `yaml:"local_ram_mb,omitempty"`
	UncachedRemoteRAMMB int    `yaml:"uncached_remote_ram_mb,omitempty"`
	CachedRemoteRAMMB   int    `yaml:"cached_remote_ram_mb,omitempty"`
	EngineClockMHz      int    `yaml:"engine_clock_mhz,omitempty"`
	MemoryClockMHz      int    `yaml:"memory_clock_mhz,omitempty"`
	WavefrontSize       int    `yaml:"wavefront_size,omitempty"`
	SIMDs               int    `yaml:"simds,omitempty"`
	DoublePrecision     bool   `yaml:"double_precision,omitempty"`
	PitchAlignment      int    `yaml:"pitch_alignment,omitempty"`
	SurfaceAlignment    int    `yaml:"surface_alignment,omitempty"`
	MaxResource1DWidth  int    `yaml:"max_1d_width,omitempty"`
	MaxResource2DWidth  int    `yaml:"max_2d_width,omitempty"`
	MaxResource2DHeight int    `yaml:"max_2d_height,omitempty"`
	AMDRuntime          bool   `yaml:"amd_runtime,omitempty"` // the library's older name
	ATIRuntime          bool   `yaml:"ati_runtime,omitempty"`
}

// OpenCLInfo is a device as one OpenCL platform describes it.
type OpenCLInfo struct {
	Name                    string `yaml:"name,omitempty"`
	Vendor                  string `yaml:"vendor,omitempty"`
	VendorID                int64  `yaml:"vendor_id,omitempty"`
	Available               bool   `yaml:"available,omitempty"`
	HalfFPConfig            int64  `yaml:"half_fp_config,omitempty"`
	SingleFPConfig          int64  `yaml:"single_fp_config,omitempty"`
	DoubleFPConfig          int64  `yaml:"double_fp_config,omitempty"`
	EndianLittle            bool   `yaml:"endian_little,omitempty"`
	ExecutionCapabilities   int64  `yaml:"execution_capabilities,omitempty"`
	Extensions              string `yaml:"extensions,omitempty"`
	GlobalMemSize           int64  `yaml:"global_mem_size,omitempty"`
	LocalMemSize            int64  `yaml:"local_mem_size,omitempty"`
	MaxClockMHz             int    `yaml:"clock_mhz,omitempty"`
	ComputeUnits            int    `yaml:"compute_units,omitempty"`
	NVCapabilityMajor       int    `yaml:"nv_capability_major,omitempty"`
	NVCapabilityMinor       int    `yaml:"nv_capability_minor,omitempty"`
	AMDSIMDPerComputeUnit   int    `yaml:"amd_simd_per_compute_unit,omitempty"`
	AMDSIMDWidth            int    `yaml:"amd_simd_width,omitempty"`
	AMDSIMDInstructionWidth int    `yaml:"amd_simd_instruction_width,omitempty"`
	PlatformVersion         string `yaml:"platform_version,omitempty"`
	DeviceVersion           string `yaml:"device_version,omitempty"`
	DriverVersion           string `yaml:"driver_version,omitempty"`
}
