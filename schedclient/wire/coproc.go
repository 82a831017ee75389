package wire

// Coprocs is the GPU part of a request. The server reads one block a vendor.
type Coprocs struct {
	NVIDIA *Coproc `boinc:"coproc_cuda,deep"`
	AMD    *Coproc `boinc:"coproc_ati,deep"`
	Intel  *Coproc `boinc:"coproc_intel_gpu,deep"`
	Apple  *Coproc `boinc:"coproc_apple_gpu,deep"`
}

func (c *Coprocs) slot(r Resource) **Coproc {
	switch r {
	case NVIDIA:
		return &c.NVIDIA
	case AMD:
		return &c.AMD
	case Intel:
		return &c.Intel
	case Apple:
		return &c.Apple
	}
	return new(*Coproc)
}

// Of returns the block of a GPU resource, or nil.
func (c *Coprocs) Of(r Resource) *Coproc { return *c.slot(r) }

// Set replaces the block of a GPU resource.
func (c *Coprocs) Set(r Resource, block *Coproc) { *c.slot(r) = block }

// Coproc describes Count cards of one vendor as if they were alike.
type Coproc struct {
	Count        int     `boinc:"count"`
	Name         string  `boinc:"name"`
	AvailableRAM int64   `boinc:"available_ram"`
	HaveCUDA     bool    `boinc:"have_cuda,omit"`
	HaveCAL      bool    `boinc:"have_cal,omit"`
	HaveMetal    bool    `boinc:"have_metal,omit"`
	HaveOpenCL   bool    `boinc:"have_opencl"`
	PeakFLOPS    float64 `boinc:"peak_flops"`
	Demand
	CUDA
	CAL
	Metal
	OpenCL *OpenCL `boinc:"coproc_opencl,deep"`
}

// CUDA is the part of an NVIDIA block that the CUDA driver supplies.
type CUDA struct {
	CUDAVersion        int    `boinc:"cudaVersion,omit"` // 12.4 is 12040
	DriverVersion      int    `boinc:"drvVersion,omit"`  // 550.78 is 55078; 0 passes every driver bound
	TotalGlobalMem     int64  `boinc:"totalGlobalMem,omit"`
	SharedMemPerBlock  int64  `boinc:"sharedMemPerBlock,omit"`
	RegsPerBlock       int    `boinc:"regsPerBlock,omit"`
	WarpSize           int    `boinc:"warpSize,omit"`
	MemPitch           int64  `boinc:"memPitch,omit"`
	MaxThreadsPerBlock int    `boinc:"maxThreadsPerBlock,omit"`
	MaxThreadsDim      string `boinc:"maxThreadsDim,omit"` // three numbers
	MaxGridSize        string `boinc:"maxGridSize,omit"`   // three numbers
	ClockRateKHz       int    `boinc:"clockRate,omit"`
	TotalConstMem      int64  `boinc:"totalConstMem,omit"`
	Major              int    `boinc:"major,omit"` // of the compute capability
	Minor              int    `boinc:"minor,omit"`
	TextureAlignment   int64  `boinc:"textureAlignment,omit"`
	DeviceOverlap      int    `boinc:"deviceOverlap,omit"`
	Multiprocessors    int    `boinc:"multiProcessorCount,omit"`
}

// CAL is the part of an AMD block that the CAL runtime supplies.
type CAL struct {
	CALVersion          string `boinc:"CALVersion,omit"`
	Target              int    `boinc:"target,omit"` // AMD's enum; 0 is both R600 and "no CAL"
	LocalRAMMB          int    `boinc:"localRAM,omit"`
	UncachedRemoteRAMMB int    `boinc:"uncachedRemoteRAM,omit"`
	CachedRemoteRAMMB   int    `boinc:"cachedRemoteRAM,omit"`
	EngineClockMHz      int    `boinc:"engineClock,omit"`
	MemoryClockMHz      int    `boinc:"memoryClock,omit"`
	WavefrontSize       int    `boinc:"wavefrontSize,omit"`
	SIMDs               int    `boinc:"numberOfSIMD,omit"`
	DoublePrecision     bool   `boinc:"doublePrecision,omit"`
	PitchAlignment      int    `boinc:"pitch_alignment,omit"`
	SurfaceAlignment    int    `boinc:"surface_alignment,omit"`
	MaxResource1DWidth  int    `boinc:"maxResource1DWidth,omit"`
	MaxResource2DWidth  int    `boinc:"maxResource2DWidth,omit"`
	MaxResource2DHeight int    `boinc:"maxResource2DHeight,omit"`
	// The runtime's libraries have gone by two names.
	AMDRuntime bool `boinc:"amdrt_detected,flag"`
	ATIRuntime bool `boinc:"atirt_detected,flag"`
}

// Metal is the part of an Apple block that Metal supplies.
type Metal struct {
	Model        string `boinc:"model,omit"`
	Cores        int    `boinc:"ncores,omit"`
	MetalSupport int    `boinc:"metal_support,omit"`
}

// OpenCL is a device as its OpenCL driver describes it.
type OpenCL struct {
	Name                    string `boinc:"name"`
	Vendor                  string `boinc:"vendor"`
	VendorID                int64  `boinc:"vendor_id"`
	Available               bool   `boinc:"available"`
	HalfFPConfig            int64  `boinc:"half_fp_config"`
	SingleFPConfig          int64  `boinc:"single_fp_config"`
	DoubleFPConfig          int64  `boinc:"double_fp_config"` // 0 means no fp64
	EndianLittle            bool   `boinc:"endian_little"`
	ExecutionCapabilities   int64  `boinc:"execution_capabilities"`
	Extensions              string `boinc:"extensions"`
	GlobalMemSize           int64  `boinc:"global_mem_size"`
	LocalMemSize            int64  `boinc:"local_mem_size"`
	MaxClockMHz             int    `boinc:"max_clock_frequency"`
	ComputeUnits            int    `boinc:"max_compute_units"`
	NVCapabilityMajor       int    `boinc:"nv_compute_capability_major"`
	NVCapabilityMinor       int    `boinc:"nv_compute_capability_minor"`
	AMDSIMDPerComputeUnit   int    `boinc:"amd_simd_per_compute_unit"`
	AMDSIMDWidth            int    `boinc:"amd_simd_width"`
	AMDSIMDInstructionWidth int    `boinc:"amd_simd_instruction_width"`
	PlatformVersion         string `boinc:"opencl_platform_version"`
	DeviceVersion           string `boinc:"opencl_device_version"`
	DriverVersion           string `boinc:"opencl_driver_version"`
}
