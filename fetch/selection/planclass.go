package selection

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
)

// PlanClass is an entry of plan_class_spec.xml. Bounds are inclusive, 0 means
// none, and versions are encoded as the matching [Check] says. Start from
// [NewPlanClass], which has the defaults.
type PlanClass struct {
	Name string `boinc:"name"`

	MinClient    int     `boinc:"min_core_client_version"`
	MaxClient    int     `boinc:"max_core_client_version"`
	UserID       int     `boinc:"user_id"`
	RefuseChance float64 `boinc:"infeasible_random"`
	MinJobID     int     `boinc:"min_wu_id"`
	MaxJobID     int     `boinc:"max_wu_id"`
	MinBatch     int     `boinc:"min_batch"`
	MaxBatch     int     `boinc:"max_batch"`

	PreferenceTag     string `boinc:"project_prefs_tag"`
	PreferencePattern string `boinc:"project_prefs_regex"`
	PreferenceDefault bool   `boinc:"project_prefs_default_true"`

	OSPattern  string  `boinc:"os_regex"` // sees the version, not the name
	MinOS      float64 `boinc:"min_os_version"`
	MaxOS      float64 `boinc:"max_os_version"`
	MinAndroid int     `boinc:"min_android_version"`
	MaxAndroid int     `boinc:"max_android_version"`
	MinLibc    int     `boinc:"min_libc_version"`

	CPUFeatures      []string `boinc:"cpu_feature"`
	CPUVendorPattern string   `boinc:"cpu_vendor_regex"`
	CPUModelPattern  string   `boinc:"cpu_model_regex"`
	MinCPUs          float64  `boinc:"min_ncpus"`
	MaxThreads       int      `boinc:"max_threads"`
	ThreadsArgument  bool     `boinc:"nthreads_cmdline"`
	BaseMemoryMB     float64  `boinc:"mem_usage_base_mb"`
	ThreadMemoryMB   float64  `boinc:"mem_usage_per_cpu_mb"`
	CPUs             float64  `boinc:"avg_ncpus"`
	SpeedScale       float64  `boinc:"projected_flops_scale"`

	VirtualBox         bool  `boinc:"virtualbox"`
	Is64Bit            bool  `boinc:"is64bit"`
	MinVirtualBox      int   `boinc:"min_vbox_version"`
	MaxVirtualBox      int   `boinc:"max_vbox_version"`
	ExcludedVirtualBox []int `boinc:"exclude_vbox_version"`
	NeedsVMExtensions  bool  `boinc:"vm_accel_required"`
	Docker             bool  `boinc:"docker"`
	WSL                bool  `boinc:"wsl"`
	MinWSLDistro       int   `boinc:"min_boinc_wsl_distro_version"`

	GPUType        string  `boinc:"gpu_type"`
	GPUTypePattern string  `boinc:"gpu_type_regex"`
	GPUs           float64 `boinc:"ngpus"` // below 0, the share of the card's memory that whole tasks fill
	GPUShareTag    string  `boinc:"gpu_utilization_tag"`
	CPUFraction    float64 `boinc:"cpu_frac"`
	PeakScale      float64 `boinc:"gpu_peak_flops_scale"`
	MinGPURAMMB    float64 `boinc:"min_gpu_ram_mb"`
	UsedGPURAMMB   float64 `boinc:"gpu_ram_used_mb"`
	MinPeakFLOPS   float64 `boinc:"min_gpu_peak_flops"`
	MaxPeakFLOPS   float64 `boinc:"max_gpu_peak_flops"`
	MinDriver      int     `boinc:"min_driver_version"`
	MaxDriver      int     `boinc:"max_driver_version"`

	CUDA          bool `boinc:"cuda"` // without it, the CUDA bounds do not count
	MinCUDA       int  `boinc:"min_cuda_version"`
	MaxCUDA       int  `boinc:"max_cuda_version"`
	MinCapability int  `boinc:"min_nvidia_compcap"`
	MaxCapability int  `boinc:"max_nvidia_compcap"`

	CAL           bool `boinc:"cal"` // has no effect
	NeedsATILibs  bool `boinc:"need_ati_libs"`
	NeedsAMDLibs  bool `boinc:"need_amd_libs"`
	WithoutOpenCL bool `boinc:"without_opencl"`
	MinCALTarget  int  `boinc:"min_cal_target"`
	MaxCALTarget  int  `boinc:"max_cal_target"`
	MinMetal      int  `boinc:"min_metal_support"`

	OpenCL            bool `boinc:"opencl"` // without it, the OpenCL bounds and FP64 do not count
	MinOpenCL         int  `boinc:"min_opencl_version"`
	MaxOpenCL         int  `boinc:"max_opencl_version"`
	MinOpenCLRevision int  `boinc:"min_opencl_driver_revision"`
	MaxOpenCLRevision int  `boinc:"max_opencl_driver_revision"`
	FP64              bool `boinc:"double_precision_fp"`
}

// NewPlanClass returns a class that every host passes, with one CPU a task.
func NewPlanClass(name string) PlanClass {
	return PlanClass{Name: name, MaxThreads: 1, SpeedScale: 1, GPUs: 1, CPUFraction: 0.1, PeakScale: 1}
}

// usage is what a task of a version takes on one host.
type usage struct {
	kind        kind
	cpus, gpus  float64
	gpuRAM      float64
	memory      float64 // replaces the job's bound in the reply, unless 0
	flops, peak float64
	cmdline     string
}

func oneCPU(flops float64) usage {
	if flops <= 0 {
		flops = 1e9
	}
	return usage{cpus: 1, flops: flops, peak: flops}
}

func (u *usage) instances() float64 {
	if u.kind == cpu {
		return u.cpus
	}
	return u.gpus
}

// fit is the outcome of holding one plan class against one host.
type fit struct {
	checklist
	host *machine
	usage
	// minimums feed the reply's advice on drivers and video memory.
	minimums []minimum
}

// advise notes a minimum, if the server gets this far.
func (f *fit) advise(k kind, driver int, ram float64) {
	if f.passed() {
		f.minimums = append(f.minimums, minimum{k, driver, ram})
	}
}

func (f *fit) match(c Check, pattern *regexp.Regexp, have string) {
	if pattern != nil {
		f.require(pattern.MatchString(have), Failure{Check: c, NeedText: pattern.String(), HaveText: have})
	}
}

// spec is a [PlanClass] with its patterns compiled.
type spec struct {
	PlanClass
	os, cpuVendor, cpuModel, preference, gpuType *regexp.Regexp
}

func compileSpec(c PlanClass) (*spec, error) {
	s := &spec{PlanClass: c}
	for _, p := range [...]struct {
		tag, text string
		compiled  **regexp.Regexp
	}{
		{"os_regex", c.OSPattern, &s.os},
		{"cpu_vendor_regex", c.CPUVendorPattern, &s.cpuVendor},
		{"cpu_model_regex", c.CPUModelPattern, &s.cpuModel},
		{"project_prefs_regex", c.PreferencePattern, &s.preference},
		{"gpu_type_regex", c.GPUTypePattern, &s.gpuType},
	} {
		if p.text == "" {
			continue
		}
		var err error
		if *p.compiled, err = regexp.Compile(p.text); err != nil {
			return nil, keyError{p.tag, fmt.Errorf("<%s>: %w", p.tag, err)}
		}
	}
	return s, nil
}

// test runs the checks in the server's order, which decides what it says.
func (s *spec) test(f *fit) {
	f.require(s.UserID == 0 || s.UserID == userID, Failure{Check: CheckUser, Need: float64(s.UserID), Have: userID})
	s.testCPUSize(f)
	s.testSystem(f)
	f.match(CheckCPUVendor, s.cpuVendor, f.host.CPUVendor)
	f.match(CheckCPUModel, s.cpuModel, f.host.CPUModel)
	s.testClient(f)
	s.testVirtualBox(f)
	s.testWSL(f)
	s.testDocker(f)
	s.testPreference(f)
	if s.GPUType != "" || s.gpuType != nil {
		s.testGPU(f)
		return
	}
	s.testOpenCLCPU(f)
	s.useCPUs(f)
}

func (s *spec) testCPUSize(f *fit) {
	for _, feature := range s.CPUFeatures {
		f.require(f.host.hasFeature(feature), Failure{Check: CheckCPUFeature, NeedText: feature})
	}
	within(&f.checklist, CheckCPUs, float64(f.host.count[cpu]), s.MinCPUs, 0)
}

func (s *spec) testSystem(f *fit) {
	h := f.host
	f.match(CheckOS, s.os, h.OSVersion)
	if s.MinOS != 0 || s.MaxOS != 0 {
		version := osVersion(h.HostInfo)
		if f.require(version != 0, Failure{Check: CheckOS, NeedText: "a version number", HaveText: h.OSVersion}) {
			within(&f.checklist, CheckOSVersion, version, s.MinOS, s.MaxOS)
		}
	}
	if s.MinAndroid != 0 || s.MaxAndroid != 0 {
		if f.require(strings.EqualFold(h.OSName, "android"), Failure{Check: CheckOS, NeedText: "Android", HaveText: h.OSName}) {
			within(&f.checklist, CheckAndroid, encode(after(h.OSVersion, "(Android "), 1, 10000, 100, 1), s.MinAndroid, s.MaxAndroid)
		}
	}
	if s.MinLibc != 0 {
		within(&f.checklist, CheckLibc, encode(after(h.OSVersion, "|libc "), 2, 100, 1), s.MinLibc, 0)
	}
}

func (s *spec) testClient(f *fit) {
	have := f.host.client
	f.requireOrSay(have >= s.MinClient, Failure{Check: CheckClient, Need: float64(s.MinClient), Have: float64(have)},
		"A newer BOINC may be required for some tasks.")
	within(&f.checklist, CheckClient, have, 0, s.MaxClient)
}

func (s *spec) testPreference(f *fit) {
	if s.preference == nil || s.PreferenceTag == "" {
		return
	}
	ok := s.PreferenceDefault
	value, set := f.host.custom[s.PreferenceTag]
	if set {
		ok = s.preference.MatchString(strings.TrimSpace(value))
	}
	f.require(ok, Failure{Check: CheckPreference, NeedText: s.PreferenceTag + " to match " + s.PreferencePattern, HaveText: value})
}

// testOpenCLCPU passes if any of the CPU's OpenCL platforms does.
func (s *spec) testOpenCLCPU(f *fit) {
	if !s.OpenCL || !f.require(len(f.host.OpenCLCPUs) > 0, Failure{Check: CheckHasOpenCL}) {
		return
	}
	var platform checklist
	for i := range f.host.OpenCLCPUs {
		platform = checklist{}
		if s.testOpenCL(&platform, &f.host.OpenCLCPUs[i].Device); platform.passed() {
			return
		}
	}
	f.failed = slices.Concat(f.failed, platform.failed)
}

func (s *spec) useCPUs(f *fit) {
	switch {
	case s.CPUs != 0:
		f.cpus = s.CPUs
	case s.VirtualBox && s.MaxThreads > 1 && !f.host.hasVMExtensions():
		f.cpus = 1
	default:
		f.cpus = float64(min(s.MaxThreads, f.host.count[cpu]))
		s.fitThreadsInMemory(f)
	}
	if s.ThreadsArgument {
		f.cmdline += fmt.Sprintf(" --nthreads %d", int(f.cpus))
	}
	f.peak = f.host.cappedFLOPS * f.cpus
	f.flops = f.peak * s.SpeedScale
}

func (s *spec) fitThreadsInMemory(f *fit) {
	if s.ThreadMemoryMB == 0 {
		return
	}
	base, each, have := s.BaseMemoryMB*mb, s.ThreadMemoryMB*mb, f.host.memory
	need := base + max(s.MinCPUs, 1)*each
	if f.require(need <= have, Failure{Check: CheckMemory, Need: need, Have: have}) {
		f.cpus = min(f.cpus, math.Floor((have-base)/each))
		f.memory = base + f.cpus*each
		f.cmdline = fmt.Sprintf(" --memory_size_mb %.0f", f.memory/mb)
	}
}

// testJob holds the only bounds that depend on the job.
func (s *spec) testJob(l *checklist, job *Job, id int) {
	within(l, CheckJobRange, id, s.MinJobID, s.MaxJobID)
	within(l, CheckJobRange, job.Batch, s.MinBatch, s.MaxBatch)
}
