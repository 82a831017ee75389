package probe

import "testing"

func onPlatform(platform, index int, vendor Vendor, name, address string) Sighting {
	return Sighting{
		Vendor: vendor, Name: name, PCIAddress: address, Index: &index, PlatformNumber: platform,
		Platform: []string{"rusticl", "Own"}[platform], OpenCL: &OpenCLInfo{DeviceVersion: "OpenCL 3.0"},
	}
}

func TestAnApplicationOpensTheCardThatItWasPlacedOn(t *testing.T) {
	const small, large = "0000:00:02.0", "0000:03:00.0"
	mesa := []Sighting{onPlatform(0, 0, AMD, "AMD Radeon Graphics", small), onPlatform(0, 1, AMD, "AMD Radeon RX 6700 XT", large)}
	rocm := onPlatform(1, 0, AMD, "AMD Radeon RX 6700 XT", large)
	for name, c := range map[string]struct {
		drivers  []Observation
		driver   string
		index    int
		unusable Cause
	}{
		"two drivers": {[]Observation{{Source: OpenCL, Driver: "mesa.icd", Cards: mesa}, {Source: OpenCL, Driver: "rocm.icd", Cards: []Sighting{rocm}}}, "rocm.icd", 0, ""},
		"one driver":  {[]Observation{{Source: OpenCL, Driver: "mesa.icd", Cards: mesa}}, "", 1, ""},
		"two platforms, of which the first has it too": {[]Observation{{Source: OpenCL, Cards: append(mesa[:2:2], rocm)}}, "", 1, ""},
		"two platforms with a card each": {[]Observation{{Source: OpenCL, Driver: "intel.icd", Cards: []Sighting{
			onPlatform(0, 0, Intel, "Intel Arc A770", small), onPlatform(1, 0, Intel, "Intel UHD Graphics 770", large),
		}}}, "intel.icd", 0, Shadowed},
		"two vendors": {[]Observation{{Source: OpenCL, Cards: []Sighting{onPlatform(0, 0, Intel, "Intel UHD Graphics 770", small), rocm}}}, "", 0, ""},
	} {
		h := Merge(c.drivers).ForApplications()
		if d := h.Device(large); h.OpenCLDriver(d) != c.driver || d.OpenCLIndex.Value != c.index || d.Unusable != c.unusable || !h.Device(small).Usable() {
			t.Errorf("%s: driver %q, index %v, unusable %q", name, h.OpenCLDriver(d), d.OpenCLIndex, d.Unusable)
		}
	}
}
