package probe

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// Merge makes a host, with one device for each physical card, from what the
// sources observed. The caller adds the system facts and the benchmark.
func Merge(observations []Observation) Host {
	var h Host
	for _, o := range observations {
		o = o.Clean()
		h.Observations = append(h.Observations, o)
		for _, s := range o.Cards {
			if s.CPU && s.OpenCL != nil {
				h.OpenCLCPUs = append(h.OpenCLCPUs, OpenCLCPU{s.PlatformVendor, *s.OpenCL})
			}
		}
	}
	for _, g := range gather(h.Observations) {
		d := describe(g)
		d.Unusable = causeOf(&d, h.Observations)
		h.Devices = append(h.Devices, d)
	}
	numberAsStock(h.Devices)
	vendors := []Vendor{NVIDIA, AMD, Intel, Apple, Other}
	last := Fact[int]{math.MaxInt, Derived}
	slices.SortStableFunc(h.Devices, func(a, b Device) int {
		return cmp.Or(
			cmp.Compare(slices.Index(vendors, a.Vendor), slices.Index(vendors, b.Vendor)),
			cmp.Compare(a.StockNumber.Or(last).Value, b.StockNumber.Or(last).Value),
			cmp.Compare(a.PCIAddress.Value, b.PCIAddress.Value))
	})
	identify(h.Devices)
	return h
}

// byTrust orders a card's sightings. Among OpenCL platforms the vendor's own
// comes first, as it is the one that projects build for.
func byTrust(a, b Sighting) int {
	order := []Source{NVML, CUDA, OpenCL, CAL, Sysfs, KFD, ProcNVIDIA}
	merit := func(s Sighting) []int {
		if s.OpenCL == nil {
			return nil
		}
		own, fp64, v := 1, 0, ParseVersion(s.OpenCL.DeviceVersion)
		if slices.ContainsFunc(words(s.Platform+" "+s.OpenCL.DeviceVersion), func(w string) bool {
			return slices.Contains([]string{"rusticl", "clover", "mesa", "beignet", "openclon12", "d3d12", "pocl", "clvk"}, w)
		}) {
			own = 0
		}
		if equal(s.FP64, new(true)) {
			fp64 = 1
		}
		return []int{own, fp64, v.Major, v.Minor}
	}
	return cmp.Or(cmp.Compare(slices.Index(order, a.Source), slices.Index(order, b.Source)), slices.Compare(merit(b), merit(a)))
}

// pick takes a fact from the most trusted sighting that has it. With a name,
// it records the others that disagree.
func pick[T comparable](d *Device, name string, get func(*Sighting) (T, bool)) Fact[T] {
	var fact Fact[T]
	for i := range d.Sightings {
		s := &d.Sightings[i]
		switch value, ok := get(s); {
		case !ok:
		case !fact.Known():
			fact = Fact[T]{value, s.Source}
		case name != "" && value != fact.Value:
			d.Conflicts = append(d.Conflicts, Conflict{name, s.Source, fmt.Sprint(value)})
		}
	}
	return fact
}

func said[T comparable](value T) (T, bool) {
	var zero T
	return value, value != zero
}

func pointed[T comparable](p *T) (value T, ok bool) {
	if p != nil {
		value = *p
	}
	return value, p != nil
}

func derived[T comparable](value T, ok bool) Fact[T] {
	if !ok {
		return Fact[T]{}
	}
	return Fact[T]{value, Derived}
}

func describe(g group) Device {
	slices.SortStableFunc(g, byTrust)
	d := Device{Vendor: g[0].Vendor, Slice: g[0].Slice, Sightings: g}
	for _, s := range g {
		d.CUDA, d.CAL, d.OpenCL = cmp.Or(d.CUDA, s.CUDA), cmp.Or(d.CAL, s.CAL), cmp.Or(d.OpenCL, s.OpenCL)
	}
	d.pickIdentity()
	d.pickMemory()
	d.pickAbilities()
	return d
}

func (d *Device) pickIdentity() {
	d.PCIID = pick(d, "PCIID", func(s *Sighting) (string, bool) { return said(s.PCIID) })
	d.UUID = pick(d, "", func(s *Sighting) (string, bool) { return said(s.UUID) })
	address := group(d.Sightings).address()
	d.PCIAddress = pick(d, "", func(s *Sighting) (string, bool) { return address, address != "" && s.PCIAddress == address })
	if strings.Count(address, ":") == 1 {
		d.PCIAddress.Value = "0000:" + address // as on all but the largest machines
	}
	// A code name, or the PCI database's name for a whole family, is the last choice.
	isProductName := func(s *Sighting) bool {
		return s.Source != Sysfs && (s.Vendor != AMD || strings.Contains(strings.TrimPrefix(s.Name, "ATI "), " "))
	}
	d.Name = pick(d, "Name", func(s *Sighting) (string, bool) { return s.Name, s.Name != "" && isProductName(s) }).
		Or(pick(d, "", func(s *Sighting) (string, bool) { return said(s.Name) }))
	d.Name = d.Name.Or(Fact[string]{d.genericName(), Derived})
	index := func(source Source) Fact[int] {
		return pick(d, "", func(s *Sighting) (int, bool) {
			n, ok := pointed(s.Index)
			return n, ok && s.Source == source
		})
	}
	d.NVMLIndex, d.CUDAOrdinal, d.CALIndex, d.OpenCLIndex = index(NVML), index(CUDA), index(CAL), index(OpenCL)
	d.StockNumber = pick(d, "", func(s *Sighting) (int, bool) { return pointed(s.StockNumber) })
	d.Integrated = pick(d, "Integrated", func(s *Sighting) (bool, bool) { return pointed(s.Integrated) }).
		Or(derived(pointed(pick(d, "", func(s *Sighting) (bool, bool) { return pointed(s.integrated()) }).Ptr())))
}

// genericName is for a card that no source names.
func (d *Device) genericName() string {
	if d.CAL != nil && CALChip(d.CAL.Target) != "" {
		return "AMD Radeon (" + CALChip(d.CAL.Target) + ")"
	}
	maker := map[Vendor]string{NVIDIA: "NVIDIA", AMD: "AMD", Intel: "Intel", Apple: "Apple"}[d.Vendor]
	return strings.TrimSpace(maker + " GPU " + d.PCIID.Value)
}

func (d *Device) pickMemory() {
	d.BoardMemory = pick(d, "BoardMemory", func(s *Sighting) (int64, bool) { return said(int64(s.BoardMemory)) })
	// CUDA's 32-bit call stops at 4 GiB.
	capped := func(s *Sighting) bool {
		return s.Source == CUDA && s.UsableMemory > 4*gib-mib && s.UsableMemory <= 4*gib &&
			group(d.Sightings).has(func(o *Sighting) bool { return o.memory() > 4*gib+gib/4 })
	}
	d.UsableMemory = pick(d, "UsableMemory", func(s *Sighting) (int64, bool) {
		if capped(s) {
			d.Conflicts = append(d.Conflicts, Conflict{"UsableMemory", s.Source, fmt.Sprint(s.UsableMemory)})
			return 0, false
		}
		return int64(s.UsableMemory), s.UsableMemory > 0 && s.Source != NVML
	}).Or(pick(d, "", func(s *Sighting) (int64, bool) { return int64(s.UsableMemory), s.UsableMemory > 0 && s.Source == NVML }))
	d.FreeMemory = pick(d, "", func(s *Sighting) (int64, bool) {
		// Most stock clients ask for it through such a call too.
		cutOff := s.Source == CUDA && s.UsableMemory >= math.MaxUint32 && s.FreeMemory <= math.MaxUint32
		return int64(s.FreeMemory), s.FreeMemory > 0 && !cutOff
	})
}

func (d *Device) pickAbilities() {
	d.ComputeCapability = pick(d, "ComputeCapability", func(s *Sighting) (Version, bool) { return said(s.ComputeCapability) })
	// Applications meet libcuda's version, which a compatibility package can raise above NVML's.
	d.CUDAVersion = pick(d, "", func(s *Sighting) (Version, bool) {
		return s.CUDAVersion, s.Source == CUDA && s.CUDAVersion != Version{}
	}).
		Or(pick(d, "", func(s *Sighting) (Version, bool) { return said(s.CUDAVersion) }))
	for _, s := range d.Sightings {
		if s.CUDAVersion != (Version{}) && s.CUDAVersion != d.CUDAVersion.Value {
			d.Conflicts = append(d.Conflicts, Conflict{"CUDAVersion", s.Source, s.CUDAVersion.String()})
		}
	}
	d.OpenCLVersion = pick(d, "OpenCLVersion", func(s *Sighting) (Version, bool) {
		cl, _ := pointed(s.OpenCL)
		return said(ParseVersion(cl.DeviceVersion))
	})
	// The stock client's figure, which a CUDA sighting carries, is cut to two digits.
	d.DriverVersion = pick(d, "DriverVersion", func(s *Sighting) (string, bool) { return s.DriverVersion, s.DriverVersion != "" && s.Source != CUDA }).
		Or(pick(d, "", func(s *Sighting) (string, bool) { return said(s.DriverVersion) }))
	d.GFXTarget = pick(d, "GFXTarget", func(s *Sighting) (string, bool) { return said(s.GFXTarget) })
	if d.CAL != nil {
		if d.CAL.Target >= 0 {
			d.CALTarget = Fact[int]{d.CAL.Target, CAL}
		}
		if d.CAL.CALVersion != "" {
			d.CALVersion = Fact[string]{d.CAL.CALVersion, CAL}
		}
	}
	d.pickFP64()
	peak := peakFLOPS(d)
	d.PeakFLOPS = pick(d, "", func(s *Sighting) (float64, bool) { return said(s.PeakFLOPS) }).
		Or(derived(peak, sanePeak(peak)))
}

// fp64Flags is the least that OpenCL requires of a device with double precision.
const fp64Flags = 63

func (d *Device) pickFP64() {
	d.FP64 = pick(d, "FP64", func(s *Sighting) (bool, bool) {
		if s.CAL != nil && s.CAL.SIMDs > 0 {
			return s.CAL.DoublePrecision, true
		}
		return pointed(s.FP64)
	}).Or(derived(d.ComputeCapability.Value.Compare(Version{1, 3}) >= 0, d.ComputeCapability.Known()))
	switch {
	case d.CAL != nil && d.CAL.DoublePrecision && !d.FP64.Value:
		// The chip has it, though its OpenCL driver keeps it back, as on the HD 4800.
		d.Conflicts = slices.DeleteFunc(d.Conflicts, func(c Conflict) bool { return c.Fact == "FP64" })
		d.Conflicts, d.FP64 = append(d.Conflicts, Conflict{"FP64", d.FP64.Source, "false"}), Fact[bool]{true, CAL}
	case d.OpenCL != nil && d.OpenCL.DoubleFPConfig == 0 && d.FP64.Value && d.FP64.Source != CAL:
		// Before OpenCL 1.2 only the extension says so, yet plan classes test the flags.
		d.OpenCL = new(*d.OpenCL)
		d.OpenCL.DoubleFPConfig = fp64Flags
	}
}

// causeOf says why no compute API offers a card, or "" if one does.
func causeOf(d *Device, observations []Observation) Cause {
	g := group(d.Sightings)
	boundTo := func(drivers ...string) bool {
		return g.has(func(s *Sighting) bool { return s.Source == Sysfs && slices.Contains(drivers, s.KernelDriver) })
	}
	observed := func(test func(Observation) bool) bool { return slices.ContainsFunc(observations, test) }
	native := map[Vendor]Source{NVIDIA: CUDA, AMD: CAL}[d.Vendor]
	switch {
	case d.Vendor == Other:
		return Unsupported
	case d.CUDA != nil || d.CAL != nil || d.OpenCL != nil:
		return ""
	case boundTo("vfio-pci", "pci-stub", "pciback"):
		return PassedOn
	case boundTo("") && len(g) == 1:
		return NoDriver
	case boundTo("nouveau", "nova", "NovaCore"):
		return WrongDriver
	case g.has(func(s *Sighting) bool { return s.Denied }):
		return NoPermission
	case d.Vendor == NVIDIA && observed(func(o Observation) bool { return o.Source == CUDA && o.Outcome == Answered }):
		return Hidden
	case observed(func(o Observation) bool { return (o.Source == native || o.Source == OpenCL) && o.Outcome.Broken() }):
		return DriverFailed
	default:
		return NoRuntime
	}
}

// numberAsStock gives the cards their device_num. The stock client takes CUDA's
// or CAL's numbers where there are any, and otherwise counts OpenCL's GPUs.
func numberAsStock(devices []Device) {
	byOpenCL := map[Vendor][]*Device{}
	numbered := map[Vendor]bool{}
	for i := range devices {
		d := &devices[i]
		native := d.CUDAOrdinal.Or(d.CALIndex)
		d.StockNumber = d.StockNumber.Or(derived(native.Value, native.Known()))
		numbered[d.Vendor] = numbered[d.Vendor] || d.StockNumber.Known()
		if d.OpenCLIndex.Known() {
			byOpenCL[d.Vendor] = append(byOpenCL[d.Vendor], d)
		}
	}
	platform := func(d *Device) int {
		return d.Sightings[slices.IndexFunc(d.Sightings, func(s Sighting) bool { return s.Source == OpenCL })].PlatformNumber
	}
	for vendor, cards := range byOpenCL {
		if numbered[vendor] {
			continue
		}
		slices.SortStableFunc(cards, func(a, b *Device) int {
			return cmp.Or(cmp.Compare(platform(a), platform(b)), cmp.Compare(a.OpenCLIndex.Value, b.OpenCLIndex.Value))
		})
		for n, d := range cards {
			d.StockNumber = Fact[int]{n, Derived}
		}
	}
}

func identify(devices []Device) {
	used := map[string]bool{}
	for i := range devices {
		d := &devices[i]
		prefix, n := string(d.Vendor)+"-", d.StockNumber.Value
		switch address := d.PCIAddress.Value; {
		case address == "":
		case d.Slice:
			prefix, n = address+"/mig", sliceNumber(d, devices)
		case used[address]:
			prefix, n = address+"/", 1
		default:
			d.ID = address
		}
		for ; d.ID == "" || used[d.ID]; n++ {
			d.ID = fmt.Sprint(prefix, n)
		}
		used[d.ID] = true
	}
}

// sliceNumber is a slice's place on its card in NVML's order, which unlike
// CUDA's does not depend on the environment.
func sliceNumber(slice *Device, devices []Device) int {
	n := 0
	for i := range devices {
		if d := &devices[i]; d.PCIAddress.Value == slice.PCIAddress.Value && d.NVMLIndex.Value < slice.NVMLIndex.Value {
			n++
		}
	}
	return n
}
