package emulate

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/probe"
)

// slot is a PCI address in numbers.
type slot struct{ domain, bus, device, function int }

func slotOf(d *probe.Device) (s slot, known bool) {
	_, err := fmt.Sscanf(d.PCIAddress.Value, "%x:%x:%x.%x", &s.domain, &s.bus, &s.device, &s.function)
	return s, err == nil
}

func pciIDOf(d *probe.Device) (vendor, device int) {
	if _, err := fmt.Sscanf(d.PCIID.Value, "%4x:%4x", &vendor, &device); err != nil {
		return int(d.Vendor.PCIID()), 0
	}
	return vendor, device
}

// uuidOf returns nil if the card has none.
func uuidOf(d *probe.Device) []byte {
	digits := strings.ReplaceAll(d.UUID.Value, "-", "")
	if b, err := hex.DecodeString(digits[max(0, len(digits)-32):]); err == nil && len(b) == 16 {
		return b
	}
	return nil
}

func cardsWith(h probe.Host, has func(*probe.Device) bool) (cards []*probe.Device) {
	for i := range h.Devices {
		if has(&h.Devices[i]) {
			cards = append(cards, &h.Devices[i])
		}
	}
	return cards
}

func usable(d *probe.Device) int64 { return d.UsableMemory.Or(d.BoardMemory).Value }

func free(d *probe.Device) int64 { return cmp.Or(d.FreeMemory.Value, usable(d)) }

func cudaVersion(d *probe.Device) []byte {
	return words(1000*d.CUDAVersion.Value.Major + 10*d.CUDAVersion.Value.Minor)
}

func (o object) setCapability(d *probe.Device) {
	if cc := d.ComputeCapability; cc.Known() {
		o.set("major", words(cc.Value.Major))
		o.set("minor", words(cc.Value.Minor))
	}
}

func answerCUDA(driver object, h probe.Host) {
	cards := cardsWith(h, func(d *probe.Device) bool { return d.CUDA != nil })
	if driver.set("count", words(len(cards))); len(cards) == 0 {
		const errNoDevice = 100
		driver.set("status", words(errNoDevice))
		return
	}
	driver.set("version", cudaVersion(cards[0]))
	for ordinal, d := range cards {
		o, a, cc := driver.at(ordinal), d.CUDA, d.ComputeCapability.Value
		o.set("self", words(ordinal))
		o.set("name", text(d.Name.Value))
		o.set("total", longs(usable(d)))
		o.set("free", longs(free(d)))
		o.setCapability(d)
		if uuid := uuidOf(d); uuid != nil {
			o.set("uuid", uuid)
		}
		attributes := map[int]int{
			1: a.MaxThreadsPerBlock, 2: a.MaxThreadsDim[0], 3: a.MaxThreadsDim[1], 4: a.MaxThreadsDim[2],
			5: a.MaxGridSize[0], 6: a.MaxGridSize[1], 7: a.MaxGridSize[2], 8: a.SharedMemPerBlock, 9: a.TotalConstMem,
			10: a.WarpSize, 11: a.MemPitch, 12: a.RegsPerBlock, 13: a.ClockKHz, 14: a.TextureAlignment,
			15: a.DeviceOverlap, 16: a.Multiprocessors, 18: bit(d.Integrated.Value), 75: cc.Major, 76: cc.Minor,
		}
		if s, known := slotOf(d); known {
			attributes[33], attributes[34], attributes[50] = s.bus, s.device, s.domain
			o.set("address", text(d.PCIAddress.Value))
		}
		for attribute, value := range attributes {
			o.setNumbered("attribute", attribute, words(value))
		}
	}
}

// answerNVML lists cards by address, as NVML does, with MIG slices under their card.
func answerNVML(driver object, h probe.Host) {
	cards := cardsWith(h, func(d *probe.Device) bool { return d.NVMLIndex.Known() || d.CUDA != nil })
	if len(cards) == 0 {
		const errDriverNotLoaded = 9
		driver.set("status", words(errDriverNotLoaded))
		return
	}
	slices.SortStableFunc(cards, func(a, b *probe.Device) int {
		return cmp.Or(cmp.Compare(a.PCIAddress.Value, b.PCIAddress.Value), cmp.Compare(a.NVMLIndex.Value, b.NVMLIndex.Value))
	})
	if v := cards[0].DriverVersion; v.Known() {
		driver.set("driver", text(v.Value))
	}
	driver.set("cuda", cudaVersion(cards[0]))
	children := map[int]int{}
	handles := 0
	add := func(parent object, d *probe.Device) object {
		handles++
		parent.setNumbered("child", children[parent.id], words(handles))
		children[parent.id]++
		answerNVMLDevice(driver.at(handles), d, h.Recorded(d))
		return driver.at(handles)
	}
	var card object
	for i, d := range cards {
		if !d.Slice || i == 0 || !cards[i-1].Slice || cards[i-1].PCIAddress.Value != d.PCIAddress.Value {
			whole := *d
			if d.Slice {
				whole.Name.Value, _, _ = strings.Cut(d.Name.Value, " MIG ")
				whole.ID, whole.UUID, whole.BoardMemory = "", probe.Fact[string]{}, probe.Fact[int64]{}
			}
			card = add(driver, &whole)
		}
		if d.Slice {
			add(card, d)
		}
	}
	for parent, n := range children {
		driver.at(parent).set("count", words(n))
	}
}

func answerNVMLDevice(o object, d *probe.Device, r probe.Reading) {
	answerReading(o, r)
	o.set("name", text(d.Name.Value))
	o.setCapability(d)
	if d.UUID.Known() {
		o.set("uuid", text(d.UUID.Value))
	}
	if s, known := slotOf(d); known {
		vendor, device := pciIDOf(d)
		if !d.PCIID.Known() {
			vendor = 0
		}
		info := slices.Concat(padded(16, d.PCIAddress.Value), words(s.domain, s.bus, s.device, device<<16|vendor, 0))
		o.set("pci", info)
		o.set("pci3", slices.Concat(info, padded(32, fmt.Sprintf("%08X:%02X:%02X.%X", s.domain, s.bus, s.device, s.function))))
	}
	if total := d.BoardMemory.Value; total > 0 {
		const version2 = 2<<24 | 40
		available := min(usable(d), total)
		unused := min(int64(*cmp.Or(r.FreeMemory, new(probe.Size(free(d))))), available)
		o.set("memory", longs(total, unused, total-unused))
		o.set("memory2", slices.Concat(words(version2, 0), longs(total, total-available, unused, available-unused)))
	}
}

func answerCAL(driver object, h probe.Host) {
	cards := cardsWith(h, func(d *probe.Device) bool { return d.CAL != nil })
	driver.set("count", words(len(cards)))
	var major, minor, release int
	for ordinal, d := range cards {
		_, _ = fmt.Sscanf(d.CAL.CALVersion, "%d.%d.%d", &major, &minor, &release) // what is not there stays 0
		o, c := driver.at(ordinal), d.CAL
		o.set("self", words(ordinal))
		o.set("attributes", words(17*4, c.Target, c.LocalRAMMB, c.UncachedRemoteRAMMB, c.CachedRemoteRAMMB,
			c.EngineClockMHz, c.MemoryClockMHz, c.WavefrontSize, c.SIMDs, bit(c.DoublePrecision), 1, 1, 1, 1, 1,
			c.PitchAlignment, c.SurfaceAlignment))
		o.set("limits", words(c.Target, c.MaxResource1DWidth, c.MaxResource2DWidth, c.MaxResource2DHeight))
		o.set("status-record", words(4*4, int(free(d)>>20), c.UncachedRemoteRAMMB, c.CachedRemoteRAMMB))
	}
	driver.set("major", words(major))
	driver.set("minor", words(minor))
	driver.set("release", words(release))
}

// sysfsTree returns the files of root/sys, by name.
func sysfsTree(h probe.Host) map[string]string {
	files := map[string]string{}
	for _, d := range cardsWith(h, func(d *probe.Device) bool { return d.PCIAddress.Known() }) {
		dir := "root/sys/bus/pci/devices/" + d.PCIAddress.Value + "/"
		vendor, device := pciIDOf(d)
		files[dir+"modalias"] = fmt.Sprintf("pci:v%08Xd%08Xsv00000000sd00000000bc03sc00i00\n", vendor, device)
		addReading(files, dir, d, h.Recorded(d))
		for _, s := range d.Sightings {
			if s.Source == probe.Sysfs {
				files[dir+"uevent"] = "DRIVER=" + s.KernelDriver + "\n"
				files[dir+"product_name"] = s.Name + "\n"
				files[dir+"mem_info_vram_total"] = fmt.Sprintln(int64(s.BoardMemory))
			}
		}
	}
	return files
}
