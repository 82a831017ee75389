package wire

// HostInfo describes the machine, apart from its GPUs.
type HostInfo struct {
	TimezoneSeconds      int     `boinc:"timezone"`
	DomainName           string  `boinc:"domain_name"`
	IPAddress            string  `boinc:"ip_addr"`
	CPID                 string  `boinc:"host_cpid"`
	CPUs                 int     `boinc:"p_ncpus"`
	CPUVendor            string  `boinc:"p_vendor"`
	CPUModel             string  `boinc:"p_model"`
	CPUFeatures          string  `boinc:"p_features"`
	FLOPS                float64 `boinc:"p_fpops"` // of one CPU
	IOPS                 float64 `boinc:"p_iops"`
	MemoryBandwidth      float64 `boinc:"p_membw,omit"`
	BenchmarkedAt        float64 `boinc:"p_calculated,omit"`
	VMExtensionsDisabled bool    `boinc:"p_vm_extensions_disabled,omit"`
	Memory               int64   `boinc:"m_nbytes"`
	Cache                int64   `boinc:"m_cache,omit"`
	Swap                 int64   `boinc:"m_swap"`
	DiskTotal            int64   `boinc:"d_total"`
	DiskFree             int64   `boinc:"d_free"`
	OSName               string  `boinc:"os_name"`
	OSVersion            string  `boinc:"os_version"`
	ProductName          string  `boinc:"product_name,omit"`
	UsableCoprocs        int     `boinc:"n_usable_coprocs"`
	VirtualBoxVersion    string  `boinc:"virtualbox_version,omit"`
	DockerVersion        string  `boinc:"docker_version,omit"`
	DockerType           int     `boinc:"docker_type,omit"`
	DockerComposeVersion string  `boinc:"docker_compose_version,omit"`
	DockerComposeType    int     `boinc:"docker_compose_type,omit"`
	// OpenCLCPUs are the OpenCL platforms that offer the CPU as a device.
	OpenCLCPUs []OpenCLCPU `boinc:"opencl_cpu_prop"`
	WSLDistros []WSLDistro `boinc:"wsl>distro,omit"`
}

// WSLDistro is a Linux distribution under Windows, in which a project may run tasks.
type WSLDistro struct {
	Name          string `boinc:"distro_name"`
	Disallowed    bool   `boinc:"disallowed,flag"`
	LibcVersion   string `boinc:"libc_version,omit"`
	DockerVersion string `boinc:"docker_version,omit"`
	// RunnerVersion is above 0 for BOINC's own distribution.
	RunnerVersion int      `boinc:"distro_version,omit"`
	GPUs          []WSLGPU `boinc:"wsl_gpu"`
}

// WSLGPU is a vendor's GPU as a [WSLDistro] can reach it.
type WSLGPU struct {
	Name   string `boinc:"name"`
	CUDA   bool   `boinc:"has_cuda"`
	OpenCL bool   `boinc:"has_opencl"`
}

// OpenCLCPU is the CPU as one OpenCL platform describes it.
type OpenCLCPU struct {
	PlatformVendor string `boinc:"platform_vendor"`
	Device         OpenCL `boinc:"opencl_cpu_info"`
}

// TimeStats says how much of the time the host computes. The server stretches
// its estimates by these fractions.
type TimeStats struct {
	OnFraction        float64 `boinc:"on_frac"`
	ConnectedFraction float64 `boinc:"connected_frac"`
	ActiveFraction    float64 `boinc:"active_frac"`
	GPUActiveFraction float64 `boinc:"gpu_active_frac"`
	Now               float64 `boinc:"now,omit"`
}

// NetStats holds transfer rates in bytes a second.
type NetStats struct {
	Up   float64 `boinc:"bwup"`
	Down float64 `boinc:"bwdown"`
}

// DiskUsage is what the client has used, and may use for this project.
type DiskUsage struct {
	UsedTotal    int64 `boinc:"d_boinc_used_total"`
	UsedProject  int64 `boinc:"d_boinc_used_project"`
	ProjectShare int64 `boinc:"d_project_share,omit"`
}

// Preferences are the computing preferences that the server acts on.
type Preferences struct {
	SourceProject     string  `boinc:"source_project,omit"`
	ModifiedAt        float64 `boinc:"mod_time"`
	BufferMinDays     float64 `boinc:"work_buf_min_days"`
	BufferExtraDays   float64 `boinc:"work_buf_additional_days"`
	MaxCPUsPercent    float64 `boinc:"max_ncpus_pct"`
	DiskMaxUsedGB     float64 `boinc:"disk_max_used_gb"`
	DiskMaxUsedPct    float64 `boinc:"disk_max_used_pct"`
	DiskMinFreeGB     float64 `boinc:"disk_min_free_gb"`
	RAMMaxBusyPercent float64 `boinc:"ram_max_used_busy_pct"`
	RAMMaxIdlePercent float64 `boinc:"ram_max_used_idle_pct"`
}
