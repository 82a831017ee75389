package probe

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/internal/text/plain"
)

// Outcome says how asking a source went.
type Outcome string

// The outcomes.
const (
	Answered Outcome = "ok"
	Absent   Outcome = "absent" // not installed, which is ordinary
	Failed   Outcome = "failed" // it gave an error, or lacks a function
	Crashed  Outcome = "crashed"
	TimedOut Outcome = "timed-out"
)

// Broken reports whether the source is there and did not answer.
func (o Outcome) Broken() bool { return o == Failed || o == Crashed || o == TimedOut }

// Observation is the answer of one source, or of one OpenCL driver.
type Observation struct {
	Source  Source  `yaml:"source"`
	Driver  string  `yaml:"driver,omitempty"` // which OpenCL driver
	Outcome Outcome `yaml:"outcome,omitempty"`
	// Detail is the cause of a failure, or what an answer lacked.
	Detail string     `yaml:"detail,omitempty"`
	Cards  []Sighting `yaml:"cards,omitempty"`

	// These are left out of a profile: a driver's words may name the user or the host.
	Evidence string  `yaml:"-"`
	Seconds  float64 `yaml:"-"`
}

// Sighting is what one source says of one card. A zero field was not said.
type Sighting struct {
	Source Source `yaml:"-"`                   // set by [Merge]
	Driver string `yaml:"-" json:",omitempty"` // likewise: its observation's
	Vendor Vendor `yaml:"vendor,omitempty"`
	Name   string `yaml:"name,omitempty"`
	Index  *int   `yaml:"index,omitempty"` // the card's number in this API
	// StockNumber is set when the stock client is the witness.
	StockNumber *int `yaml:"stock_number,omitempty"`
	// PCIAddress is "0000:01:00.0", or "01:00.0" from a source that knows no domain.
	PCIAddress string `yaml:"pci_address,omitempty"`
	PCIID      string `yaml:"pci_id,omitempty"`
	UUID       string `yaml:"uuid,omitempty"`
	Slice      bool   `yaml:"mig_slice,omitempty"`
	// Undescribed is set for a card that the source only counts.
	Undescribed bool `yaml:"undescribed,omitempty" json:",omitzero"`

	BoardMemory  Size `yaml:"board_memory,omitempty"`
	UsableMemory Size `yaml:"usable_memory,omitempty"`
	FreeMemory   Size `yaml:"free_memory,omitempty"`

	ComputeCapability Version `yaml:"compute_capability,omitempty" json:",omitzero"`
	CUDAVersion       Version `yaml:"cuda_version,omitempty" json:",omitzero"`
	DriverVersion     string  `yaml:"driver_version,omitempty"`
	GFXTarget         string  `yaml:"gfx_target,omitempty"`
	FP64              *bool   `yaml:"fp64,omitempty"`
	Integrated        *bool   `yaml:"integrated,omitempty"`
	PeakFLOPS         float64 `yaml:"peak_flops,omitempty"`

	KernelDriver string `yaml:"kernel_driver,omitempty"`
	Denied       bool   `yaml:"denied,omitempty"` // the user may not open the device node

	// Platform is the OpenCL platform's name, and PlatformNumber tells platforms of one driver apart.
	Platform       string `yaml:"platform,omitempty"`
	PlatformNumber int    `yaml:"platform_number,omitempty"`
	PlatformVendor string `yaml:"platform_vendor,omitempty"`
	CPU            bool   `yaml:"cpu,omitempty"` // an OpenCL device that is the processor

	CUDA   *CUDAInfo   `yaml:"cuda,omitempty"`
	CAL    *CALInfo    `yaml:"cal,omitempty"`
	OpenCL *OpenCLInfo `yaml:"opencl,omitempty"`
}

// MaxCards is the most cards taken from one source.
const MaxCards = 256

// Bounds on what a driver is believed.
const (
	maxText       = 255  // the server's buffers hold 256 bytes
	maxExtensions = 8191 // likewise
	maxMemory     = 16 << 40
	minPeakFLOPS  = 1e8
	maxPeakFLOPS  = 1e15 // above this the server takes 100 GFLOPS instead
)

// Clean returns the observation with texts bounded and free of control codes,
// and absurd values dropped. Detail says if any was.
func (o Observation) Clean() Observation {
	var c cleaner
	o.Cards = slices.Clone(o.Cards[:min(len(o.Cards), MaxCards)])
	for i := range o.Cards {
		o.Cards[i].Source, o.Cards[i].Driver = o.Source, o.Driver
		c.sighting(&o.Cards[i])
	}
	if o.Outcome == "" {
		o.Outcome = Answered
	}
	if len(c.bad) > 0 && o.Detail == "" {
		o.Detail = "garbage in " + strings.Join(c.bad, ", ")
	}
	o.Driver, o.Detail, o.Evidence = bounded(o.Driver, maxText), bounded(o.Detail, maxText), bounded(o.Evidence, 2*maxText)
	return o
}

// cleaner collects the names of the values that were not fit to keep.
type cleaner struct{ bad []string }

func (c *cleaner) note(what string) {
	if !slices.Contains(c.bad, what) {
		c.bad = append(c.bad, what)
	}
}

func bounded(s string, limit int) string {
	s = strings.TrimSpace(plain.Line(s))
	return strings.ToValidUTF8(s[:min(len(s), limit)], "")
}

// text drops a garbled text, so that another source's is used.
func (c *cleaner) text(what string, limit int, texts ...*string) {
	for _, s := range texts {
		if *s = bounded(*s, limit); strings.ContainsRune(*s, '\uFFFD') {
			*s = ""
			c.note(what)
		}
	}
}

func within[N ~int | ~int64 | ~float64](c *cleaner, what string, low, high N, numbers ...*N) {
	for _, n := range numbers {
		if sane := *n >= low && *n <= high; *n != 0 && !sane {
			*n = 0
			c.note(what)
		}
	}
}

func (c *cleaner) sighting(s *Sighting) {
	c.text("a name", maxText, &s.Name, &s.Platform, &s.PlatformVendor, &s.KernelDriver, &s.GFXTarget)
	c.text("a version", maxText, &s.DriverVersion)
	c.text("an identifier", maxText, &s.UUID, &s.PCIID)
	within(c, "a memory size", mib, maxMemory, &s.BoardMemory, &s.UsableMemory)
	within(c, "a memory size", 1, maxMemory, &s.FreeMemory)
	within(c, "the peak speed", minPeakFLOPS, maxPeakFLOPS, &s.PeakFLOPS)
	for _, v := range []*Version{&s.ComputeCapability, &s.CUDAVersion} {
		if *v != (Version{}) && (v.Major < 1 || v.Major > 99 || v.Minor < 0 || v.Minor > 99) {
			*v = Version{}
			c.note("a version")
		}
	}
	if s.PCIAddress != "" {
		if s.PCIAddress = NormalAddress(s.PCIAddress); s.PCIAddress == "" {
			c.note("a PCI address")
		}
		// The host bridge is there. A driver that does not know the address leaves zeros.
		if sameSlot(s.PCIAddress, Address(0, 0, 0, 0)) {
			s.PCIAddress = ""
		}
	}
	if s.OpenCL != nil {
		cl := *s.OpenCL
		c.text("a name", maxText, &cl.Name, &cl.Vendor)
		c.text("a version", maxText, &cl.PlatformVersion, &cl.DeviceVersion, &cl.DriverVersion)
		c.text("the extensions", maxExtensions, &cl.Extensions)
		within(c, "a memory size", mib, maxMemory, &cl.GlobalMemSize)
		s.OpenCL = &cl
	}
	if s.CAL != nil {
		cal := *s.CAL
		c.text("a version", maxText, &cal.CALVersion)
		within(c, "a memory size", 1, maxMemory/mib, &cal.LocalRAMMB)
		s.CAL = &cal
	}
	s.complete()
}

// complete copies into the common fields what an API's own record says.
func (s *Sighting) complete() {
	if cl := s.OpenCL; cl != nil {
		fill(&s.Name, cl.Name)
		fill(&s.UsableMemory, Size(cl.GlobalMemSize))
		fill(&s.DriverVersion, cl.DriverVersion)
		if cl.NVCapabilityMajor > 0 && cl.NVCapabilityMajor < 100 && cl.NVCapabilityMinor >= 0 && cl.NVCapabilityMinor < 100 {
			fill(&s.ComputeCapability, Version{cl.NVCapabilityMajor, cl.NVCapabilityMinor})
		}
		fill(&s.GFXTarget, gfxName.FindString(cl.Name))
		fill(&s.Vendor, vendorOfID(cl.VendorID))
		fill(&s.Vendor, VendorOfName(cl.Vendor))
		if cl.DoubleFPConfig != 0 || strings.Contains(cl.Extensions, "_fp64") {
			fill(&s.FP64, new(true))
		} else if cl.Extensions != "" || cl.SingleFPConfig != 0 {
			fill(&s.FP64, new(false))
		}
	}
	if s.CAL != nil {
		fill(&s.BoardMemory, Size(s.CAL.LocalRAMMB)*mib)
	}
	switch s.Source {
	case NVML, CUDA, ProcNVIDIA:
		s.Vendor = NVIDIA
	case CAL, KFD:
		s.Vendor = AMD
	}
	if id, err := strconv.ParseInt(s.PCIID[:min(4, len(s.PCIID))], 16, 64); err == nil {
		fill(&s.Vendor, vendorOfID(id))
	} else {
		fill(&s.Vendor, VendorOfName(s.Name))
	}
	fill(&s.Vendor, Other)
	s.Slice = s.Slice || strings.HasPrefix(s.UUID, "MIG-") || strings.Contains(s.Name, " MIG ")
}

func fill[T comparable](field *T, value T) {
	var zero T
	if *field == zero {
		*field = value
	}
}

var (
	gfxName        = regexp.MustCompile(`\bgfx[0-9][0-9a-f]{2,3}\b`)
	addressPattern = regexp.MustCompile(`^(?:([0-9a-f]{1,8}):)?([0-9a-f]{2}:[01][0-9a-f]\.[0-7])$`)
)

// Address formats a PCI address.
func Address(domain, bus, device, function int) string {
	return fmt.Sprintf("%04x:%02x:%02x.%x", domain, bus, device, function)
}

// NormalAddress returns a PCI address as sysfs spells it, or "" if s is not one.
// An address without a domain stays without.
func NormalAddress(s string) string {
	m := addressPattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(s)))
	if m == nil {
		return ""
	}
	domain, err := strconv.ParseUint(m[1], 16, 32)
	if err != nil {
		return m[2]
	}
	return fmt.Sprintf("%04x:%s", domain, m[2])
}
