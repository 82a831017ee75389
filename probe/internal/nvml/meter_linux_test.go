//go:build !nodrivers

package nvml

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fetchagent/fetchagent/internal/lab/emulate"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/internal/dynlib"
)

func standIn(t *testing.T, h probe.Host, omit ...string) *dynlib.Library {
	t.Helper()
	if _, err := exec.LookPath("cc"); err != nil {
		t.Skip("stand-in drivers need a C compiler")
	}
	dir := t.TempDir()
	if _, err := emulate.Install(dir, h, emulate.Faults{Omit: omit}); err != nil {
		t.Fatal(err)
	}
	lib, err := dynlib.Open(dynlib.Names{"linux": {filepath.Join(dir, "libnvidia-ml.so.1")}})
	if err != nil {
		t.Fatal(err)
	}
	return lib
}

func TestBindingsReadAlike(t *testing.T) {
	h, err := probe.Builtin("gtx1660s-gtx1650")
	if err != nil {
		t.Fatal(err)
	}
	h.Readings = []probe.Reading{{
		Card: "0000:02:00.0", Utilization: new(0.97), UsedMemory: new(probe.Size(5000 << 20)), FreeMemory: new(probe.Size(937 << 20)),
		Celsius: new(83.0), Watts: new(118.25), WattLimit: new(125.0), ClockMHz: new(1410.0), Throttle: probe.Heat,
	}, {Card: "0000:01:00.0", UsedMemory: new(probe.Size(0)), FreeMemory: new(probe.Size(3904 << 20))}}
	// More than either binding first makes room for, and more than 32 bits of memory.
	for pid := range 40 {
		h.Readings[0].Users = append(h.Readings[0].Users, probe.User{PID: 100 + pid, Memory: new(probe.Size(pid << 28)), Bystander: pid > 36})
	}
	h.Readings[0].Users[1].Memory = nil
	// Both are looked for in the wrong place, as after a card has been added.
	cards := []probe.Target{{ID: "0000:02:00.0", PCIAddress: "0000:02:00.0"}, {ID: "0000:01:00.0", PCIAddress: "0000:01:00.0", Index: 7}, {ID: "gone", PCIAddress: "0000:09:00.0"}}
	lib := standIn(t, h)
	old := standIn(t, h, "nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetComputeRunningProcesses_v3", "nvmlDeviceGetComputeRunningProcesses_v2", "nvmlDeviceGetGraphicsRunningProcesses_v3")
	for name, m := range map[string]Meter{"this build's": newMeter(newAPI(lib)), "direct": newMeter(newDirect(lib)), "an old driver": newMeter(newDirect(old))} {
		for range 2 {
			got, fault := m.Read(cards)
			for i := range got {
				got[i] = got[i].Clean()
			}
			if diff := cmp.Diff(h.Readings, got); diff != "" || fault.Outcome != "" {
				t.Errorf("%s: %+v %s", name, fault, diff)
			}
			m.Release()
		}
	}
}

func TestASliceHasItsOwnMemoryAndNoLoad(t *testing.T) {
	h, err := probe.Builtin("a100-mig")
	if err != nil {
		t.Fatal(err)
	}
	d := h.Device("0000:07:00.0/mig1")
	got, _ := newMeter(newDirect(standIn(t, h))).Read([]probe.Target{{ID: d.ID, PCIAddress: d.PCIAddress.Value, UUID: d.UUID.Value, Slice: true, Index: 1}})
	if diff := cmp.Diff([]probe.Reading{{Card: d.ID, UsedMemory: new(probe.Size(0)), FreeMemory: new(probe.Size(9856 << 20))}}, got); diff != "" {
		t.Error(diff)
	}
}

func TestThrottleReasons(t *testing.T) {
	for reasons, want := range map[uint64]probe.Throttle{
		0: probe.Unthrottled, 0x02 | 0x10 | 0x100: probe.Unthrottled, 0x01 | 0x20: probe.Unthrottled, 0x04: probe.PowerCap,
		0x08: probe.Brake, 0x84: probe.Brake, 0x24: probe.Heat, 0x48: probe.Heat, 1<<64 - 1: "",
	} {
		if got := throttleOf(reasons); got != want {
			t.Errorf("%#x is %q, want %q", reasons, got, want)
		}
	}
}
