//go:build linux && cgo

package nvml

import (
	"testing"
	"unsafe"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// TestLayoutsAreNVIDIAs holds the structs that builds without cgo pass to the
// library against those that NVIDIA generated from its header.
func TestLayoutsAreNVIDIAs(t *testing.T) {
	p, m := pciInfo{}, memoryInfo{}
	np, nm := nvml.PciInfo{}, nvml.Memory_v2{}
	got := [...]uintptr{unsafe.Sizeof(p), unsafe.Offsetof(p.domain), unsafe.Offsetof(p.id), unsafe.Sizeof(m), unsafe.Sizeof(m.version), unsafe.Offsetof(m.total), unsafe.Offsetof(m.free)}
	want := [...]uintptr{unsafe.Sizeof(np), unsafe.Offsetof(np.Domain), unsafe.Offsetof(np.PciDeviceId), unsafe.Sizeof(nm), unsafe.Sizeof(nm.Version), unsafe.Offsetof(nm.Total), unsafe.Offsetof(nm.Free)}
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
