package probe_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	_ "github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/internal/probetest"
)

func parse(t *testing.T, text string) probe.Host {
	t.Helper()
	h, err := probe.ParseProfile(text)
	if err != nil {
		t.Fatal(err)
	}
	return h
}

var hardHosts = []struct {
	name, observations string
	want               []string
}{
	{"CUDA's order is not PCI's, and two cards share a name", `
- source: nvml
  cards:
  - {index: 0, name: GTX 1060, pci_address: "00000000:0A:00.0", board_memory: 3 GiB}
  - {index: 1, name: GTX 1060, pci_address: "00000000:0B:00.0", board_memory: 6 GiB}
- source: cuda
  cards:
  - {index: 0, name: GTX 1060, pci_address: "0000:0b:00.0", usable_memory: 4294967295, cuda_version: 10.2, cuda: {}}
  - {index: 1, name: GTX 1060, pci_address: "0000:0a:00.0", usable_memory: 3019 MiB, cuda_version: 10.2, cuda: {}}
- source: opencl
  cards:
  - {index: 0, opencl: {name: GTX 1060, vendor_id: 0x10de, global_mem_size: 3166109696, device_version: OpenCL 1.2}}
  - {index: 1, opencl: {name: GTX 1060, vendor_id: 0x10de, global_mem_size: 6373572608, device_version: OpenCL 1.2}}`, []string{
		"0000:0b:00.0 GTX 1060 #0 board 6144 usable 6078 cuda 10.2 cl 1.2",
		"0000:0a:00.0 GTX 1060 #1 board 3072 usable 3019 cuda 10.2 cl 1.2",
	}},
	{"one bus number in two domains", `
- source: sysfs
  cards:
  - {pci_address: "0000:83:00.0", pci_id: "1002:67df", kernel_driver: amdgpu, board_memory: 4 GiB}
  - {pci_address: "0001:83:00.0", pci_id: "1002:67df", kernel_driver: amdgpu, board_memory: 8 GiB}
- source: opencl
  cards:
  - {index: 0, name: Radeon RX 580, pci_address: "83:00.0", opencl: {global_mem_size: 8589934592, device_version: OpenCL 2.0}}
  - {index: 1, name: Radeon RX 580, pci_address: "83:00.0", opencl: {global_mem_size: 4294967296, device_version: OpenCL 2.0}}`, []string{
		"0001:83:00.0 Radeon RX 580 #0 board 8192 usable 8192 cl 2.0",
		"0000:83:00.0 Radeon RX 580 #1 board 4096 usable 4096 cl 2.0",
	}},
	{"one card under three platforms, beside a CPU device and a console chip", `
- source: sysfs
  cards:
  - {pci_address: "0000:03:00.0", pci_id: "1002:73bf", kernel_driver: amdgpu, board_memory: 16368 MiB}
  - {pci_address: "0000:07:00.0", pci_id: "102b:0522", kernel_driver: mgag200}
  - {pci_address: "0000:08:00.0", pci_id: "1002:515e", kernel_driver: radeon}
- source: opencl
  cards:
  - {index: 0, platform: Clover, opencl: {name: "AMD Radeon Graphics (navi21, LLVM 15)", device_version: OpenCL 1.1 Mesa 22.3, double_fp_config: 63}}
  - {index: 0, platform: rusticl, pci_address: "0000:03:00.0", fp64: false, opencl: {name: AMD Radeon RX 6800 (radeonsi), device_version: OpenCL 3.0}}
  - {index: 0, platform: AMD APP, name: AMD Radeon RX 6800, pci_address: "03:00.0",
     opencl: {name: gfx1030, global_mem_size: 17163091968, device_version: OpenCL 2.0, double_fp_config: 63}}
  - {cpu: true, platform: pocl, opencl: {name: AMD Ryzen 7, vendor_id: 0x1002, device_version: OpenCL 3.0}}`, []string{
		"0000:03:00.0 AMD Radeon RX 6800 #0 board 16368 usable 16368 cl 2.0 fp64",
	}},
	{"an iGPU and an Arc card on platforms of one name, with no addresses", `
- source: opencl
  cards:
  - {index: 0, platform: Intel, integrated: false, opencl: {name: Intel Arc A380, compute_units: 128, device_version: OpenCL 3.0}}
  - {index: 0, platform: Intel, platform_number: 1, integrated: true, opencl: {name: Intel UHD 770, compute_units: 32, device_version: OpenCL 3.0}}`, []string{
		"intel-0 Intel Arc A380 #0 board ? usable ? cl 3.0",
		"intel-1 Intel UHD 770 #1 board ? usable ? cl 3.0 integrated",
	}},
	{"CAL, OpenCL and PCI each in an order of its own", `
- source: sysfs
  cards:
  - {pci_address: "0000:01:00.0", pci_id: "1002:9490", kernel_driver: fglrx_pci}
  - {pci_address: "0000:02:00.0", pci_id: "1002:6898", kernel_driver: fglrx_pci}
  - {pci_address: "0000:03:00.0", pci_id: "1002:9442", kernel_driver: fglrx_pci}
- source: cal
  cards:
  - {index: 0, cal: {target: 8, local_ram_mb: 1024, simds: 20, double_precision: true}}
  - {index: 1, cal: {target: 5, local_ram_mb: 1024, simds: 10, double_precision: true}}
  - {index: 2, cal: {target: 7, local_ram_mb: 1024, simds: 8}}
- source: opencl
  cards:
  - {index: 0, fp64: false, opencl: {name: ATI RV770, global_mem_size: 536870912, device_version: OpenCL 1.0}}
  - {index: 1, opencl: {name: ATI RV730, global_mem_size: 536870912, device_version: OpenCL 1.0}}
  - {index: 2, opencl: {name: Cypress, vendor_id: 0x1002, global_mem_size: 536870912, device_version: OpenCL 1.2}}`, []string{
		"0000:02:00.0 Cypress #0 board 1024 usable 512 cal 8 cl 1.2 fp64",
		"0000:03:00.0 ATI RV770 #1 board 1024 usable 512 cal 5 cl 1.0 fp64",
		"0000:01:00.0 ATI RV730 #2 board 1024 usable 512 cal 7 cl 1.0",
	}},
	{"WSL2", `
- source: sysfs
  cards: [{pci_address: "8d1c:00:00.0", pci_id: "1414:008e", kernel_driver: dxgkrnl}]
- source: nvml
  cards: [{index: 0, name: RTX 3060, uuid: GPU-ab, pci_address: "0000:01:00.0", board_memory: 12 GiB}]
- source: cuda
  cards: [{index: 0, name: RTX 3060, uuid: GPU-AB, pci_address: "0000:00:00.0", compute_capability: 8.6, cuda_version: 12.4, cuda: {}}]`, []string{
		"0000:01:00.0 RTX 3060 #0 board 12288 usable ? cc 8.6 cuda 12.4 fp64",
	}},
	{"MIG slices of one size are told apart by UUID", `
- source: sysfs
  cards: [{pci_address: "0000:07:00.0", pci_id: "10de:20b0", kernel_driver: nvidia}]
- source: proc-nvidia
  cards: [{pci_address: "0000:07:00.0", name: A100, uuid: GPU-00}]
- source: nvml
  cards:
  - {index: 0, name: A100 MIG 1g.5gb, uuid: MIG-01, pci_address: "0000:07:00.0", board_memory: 4864 MiB}
  - {index: 1, name: A100 MIG 1g.5gb, uuid: MIG-02, pci_address: "0000:07:00.0", board_memory: 4864 MiB}
- source: cuda
  cards: [{index: 0, name: A100, uuid: GPU-02, pci_address: "0000:07:00.0", cuda_version: 12.4, cuda: {}}]`, []string{
		"0000:07:00.0/mig1 A100 MIG 1g.5gb #0 board 4864 usable ? cuda 12.4",
		"0000:07:00.0/mig0 A100 MIG 1g.5gb board 4864 usable ? hidden",
	}},
	{"cards that nothing offers", `
- source: sysfs
  cards:
  - {pci_address: "0000:01:00.0", pci_id: "10de:2504"}
  - {pci_address: "0000:02:00.0", pci_id: "10de:2504", kernel_driver: nouveau}
  - {pci_address: "0000:03:00.0", pci_id: "10de:2504", kernel_driver: vfio-pci}
  - {pci_address: "0000:04:00.0", pci_id: "10de:2504", kernel_driver: nvidia}
  - {pci_address: "0000:05:00.0", pci_id: "1002:73bf", kernel_driver: amdgpu, denied: true}
  - {pci_address: "0000:00:02.0", pci_id: "8086:3e91", kernel_driver: i915}
- {source: cuda, outcome: failed}
- source: opencl
  cards: [{index: 0, opencl: {name: Mali-G610, vendor: ARM, device_version: OpenCL 2.1}}]`, []string{
		"0000:01:00.0 NVIDIA GPU 10de:2504 board ? usable ? no-driver",
		"0000:02:00.0 NVIDIA GPU 10de:2504 board ? usable ? wrong-driver",
		"0000:03:00.0 NVIDIA GPU 10de:2504 board ? usable ? passed-on",
		"0000:04:00.0 NVIDIA GPU 10de:2504 board ? usable ? driver-failed",
		"0000:05:00.0 AMD GPU 1002:73bf board ? usable ? no-permission",
		"0000:00:02.0 Intel GPU 8086:3e91 board ? usable ? integrated no-runtime",
		"other-0 Mali-G610 #0 board ? usable ? cl 2.1 unsupported",
	}},
	{"an address of zeros is none", `
- source: nvml
  cards:
  - {index: 0, name: GTX 1060, pci_address: "0000:01:00.0", board_memory: 3 GiB}
- source: cuda
  cards:
  - {index: 0, name: GTX 1060, pci_address: "0000:00:00.0", usable_memory: 3019 MiB, cuda_version: 10.2, cuda: {}}`, []string{
		"0000:01:00.0 GTX 1060 #0 board 3072 usable 3019 cuda 10.2",
	}},
}

func TestHardHosts(t *testing.T) {
	for _, c := range hardHosts {
		t.Run(c.name, func(t *testing.T) {
			h := parse(t, "observations:"+c.observations)
			if diff := cmp.Diff(c.want, probetest.Summaries(h)); diff != "" {
				t.Fatal(diff)
			}
			rapid.Check(t, func(t *rapid.T) {
				shuffled := rapid.Permutation(slices.Clone(h.Observations)).Draw(t, "sources")
				for i := range shuffled {
					shuffled[i].Cards = rapid.Permutation(shuffled[i].Cards).Draw(t, "cards")
				}
				if diff := cmp.Diff(c.want, probetest.Summaries(probe.Merge(shuffled))); diff != "" {
					t.Fatalf("the order of answers matters: %s", diff)
				}
			})
		})
	}
}

func TestFactsHaveTheirSources(t *testing.T) {
	h, err := probe.Builtin("vram-384mb")
	if err != nil {
		t.Fatal(err)
	}
	d := h.Devices[0]
	got := []any{d.BoardMemory, d.UsableMemory, d.FP64, d.PeakFLOPS, d.FreeMemory}
	if diff := cmp.Diff([]any{
		probe.Fact[int64]{Value: 384 << 20, Source: probe.NVML}, probe.Fact[int64]{Value: 377028608, Source: probe.CUDA},
		probe.Fact[bool]{Source: probe.Derived}, probe.Fact[float64]{Value: 396e9, Source: probe.Derived}, probe.Fact[int64]{},
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestDisagreementsAreKept(t *testing.T) {
	got := parse(t, "observations:"+hardHosts[2].observations).Devices[0].Conflicts
	for _, want := range []probe.Conflict{{Fact: "FP64", Source: probe.OpenCL, Value: "false"}, {Fact: "OpenCLVersion", Source: probe.OpenCL, Value: "3.0"}} {
		if !slices.Contains(got, want) {
			t.Errorf("%v is not among %v", want, got)
		}
	}
}

func TestProfileKeepsSecrets(t *testing.T) {
	const uuid = "5fd4c1a2-7b3e-4c11-9d2f-0a1b2c3d4e5f"
	h := probe.Merge([]probe.Observation{
		{Source: probe.NVML, Cards: []probe.Sighting{{Name: "A", UUID: "GPU-" + uuid}, {Name: "A", UUID: "GPU-ff" + uuid[2:]}}},
		{Source: probe.OpenCL, Cards: []probe.Sighting{{Vendor: probe.NVIDIA, UUID: "ff" + uuid[2:], OpenCL: &probe.OpenCLInfo{}}}},
		{Source: probe.CUDA, Outcome: probe.Crashed, Evidence: "/home/alice/lib/libcuda.so.1"},
	})
	saved, err := h.Profile()
	if err != nil || strings.Contains(string(saved), uuid[2:]) || strings.Contains(string(saved), "alice") {
		t.Fatalf("%v:\n%s", err, saved)
	}
	if diff := cmp.Diff(probetest.Summaries(h), probetest.Summaries(parse(t, string(saved)))); diff != "" {
		t.Error(diff)
	}
}

func TestShortProfile(t *testing.T) {
	h := parse(t, `
cards:
  - &gtx {name: GeForce GTX 1650, memory: 4GB, compute_capability: 7.5, cuda: 11.10, opencl: 3, count: "2", pci_address: "09:00.0"}
  - {<<: *gtx, count: 1, memory: 1.5 GiB, pci_address: "0000:0B:00.0"}
  - {name: Tahiti, vendor: AMD, memory: 3072 MiB, cal: 1.4.1848, cal_target: 20, fp64: yes}`)
	if diff := cmp.Diff([]string{
		"0000:09:00.0 GeForce GTX 1650 #0 board 4096 usable 4096 cc 7.5 cuda 11.10 cl 3.0 fp64",
		"0000:0a:00.0 GeForce GTX 1650 #1 board 4096 usable 4096 cc 7.5 cuda 11.10 cl 3.0 fp64",
		"0000:0b:00.0 GeForce GTX 1650 #2 board 1536 usable 1536 cc 7.5 cuda 11.10 cl 3.0 fp64",
		"amd-0 Tahiti #0 board 3072 usable ? cal 20 fp64",
	}, probetest.Summaries(h)); diff != "" {
		t.Error(diff)
	}
}

func TestMistakesGetTheirLine(t *testing.T) {
	const card = "profile: 1\ncards:\n  - name: GeForce\n    cuda: 12.4\n"
	for text, want := range map[string]string{
		"profile: 2\nnew: x":                     "line 1: this is a profile of version \"2\"",
		card + "    memroy: 6 GiB":               `line 5: unknown key "memroy" in an item of cards; the keys are cal, `,
		card + "    memory: 6,5 GB":              `line 5: memory: "6,5 GB" is not a size`,
		card + "    memory: 6144":                "line 3: a memory size without a unit",
		card + "    opencl: 1,2":                 `line 5: opencl: "1,2" is not a version`,
		card + "    fp64: maybe":                 `line 5: fp64: "maybe" is not true or false`,
		card + "    count: 1.5":                  `line 5: count: "1.5" is not a whole number`,
		card + "    count: -1":                   "line 5: count cannot be negative",
		card + "    count: 999999999":            "line 3: more than 256 cards",
		card + "    vendor: 3dfx":                `line 5: vendor: "3dfx" is not one of nvidia, `,
		card + "    pci_address: 1":              "line 5: pci_address",
		card + "    cal_target: 8":               "line 3: only AMD cards",
		card + "    cuda: 11.0":                  `line 5: mapping key "cuda" already defined at line 4`,
		card + "\tmemory: 6 GiB":                 "line 5: indented with a tab",
		card + "  - name: Voodoo":                "line 5: the name \"Voodoo\" does not tell the vendor",
		card + "  - name: Radeon":                "line 5: a card needs cuda, opencl or cal",
		card + "---\n" + card:                    "line 5: a second profile",
		"cards:\n  name: GeForce":                "line 2: cards must be a list",
		"observations:\n  - cards: []":           "line 2: an observation needs a source",
		"cards: " + strings.Repeat("[", 100_000): "exceeded max depth",
		strings.Repeat("#", 3<<20):               "at most 2 MB",
	} {
		if _, err := probe.ParseProfile(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.90q: got %v, want %q", text, err, want)
		}
	}
}
