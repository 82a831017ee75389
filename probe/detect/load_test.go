package detect

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/internal/probetest"
)

var summaries = probetest.Summaries

func mustLoad(tb testing.TB, nameOrPath string) probe.Host {
	tb.Helper()
	h, err := Load(nameOrPath)
	if err != nil {
		tb.Fatal(err)
	}
	return h
}

func mustParse(tb testing.TB, text string) probe.Host {
	tb.Helper()
	h, err := Parse(text)
	if err != nil {
		tb.Fatal(err)
	}
	return h
}

func writeTree(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path, []byte(content), 0o644) != nil {
			t.Fatalf("cannot write %s", path)
		}
	}
	return dir
}

// TestRecordedDetections holds each import against the built-in host of the same cards.
func TestRecordedDetections(t *testing.T) {
	sharedtest.Each(t, "recordings/detection/*", func(t *testing.T, dir string) {
		want := mustLoad(t, filepath.Base(dir)).Devices
		for _, file := range []string{"coproc_info.xml", "startup.log"} {
			got := mustLoad(t, filepath.Join(dir, file)).Devices
			if len(got) != len(want) {
				t.Fatalf("%s has %d cards", file, len(got))
			}
			for i, d := range got {
				view := func(d probe.Device) []any {
					return []any{d.Vendor, d.StockNumber.Value, d.ComputeCapability.Value, d.CUDAVersion.Value, d.CALTarget.Value, d.OpenCLVersion.Value}
				}
				if diff := cmp.Diff(view(want[i]), view(d)); diff != "" {
					t.Errorf("%s: %s", file, diff)
				}
				if off := d.UsableMemory.Value - want[i].UsableMemory.Value; max(off, -off) > 6<<20 || d.PeakFLOPS.Value/want[i].PeakFLOPS.Value < 0.99 {
					t.Errorf("%s: %s has %v usable and a peak of %v", file, d.ID, d.UsableMemory, d.PeakFLOPS)
				}
				if d.Vendor == probe.NVIDIA && d.BoardMemory.Known() {
					t.Errorf("%s cannot tell the memory on an NVIDIA board", file)
				}
			}
		}
	})
}

func TestFieldFiles(t *testing.T) {
	root := sharedtest.Full(t, "field-files")
	cards := map[string]int{
		"amd-apu-legacy-layout.txt": 1, "amd-igpu-plus-nvidia-windows.md": 2, "apple-m4.txt": 1, "intel-one-gpu-two-platforms.txt": 1,
		"nvidia-gtx1650.txt": 1, "a100-mig-v12.xml": 4, "four-gtx1060-v8.xml": 4, "two-a5000-v13.xml": 2, "two-rtx2080ti-v11.xml": 2,
		"unnamed-card.xml": 1, "eight-mixed-nvidia.xml": 8, "eight-mixed-nvidia-7.14.xml": 2, "get-state-windows-rtx3050-7.20.xml": 1,
	}
	for _, kind := range []string{"clinfo", "nvidia_smi", "coproc_info", "client_state", "sched_request", "event_log"} {
		sharedtest.Glob(t, filepath.Join(root, kind, "*"), func(t *testing.T, path string) {
			h := mustLoad(t, path)
			if len(h.Devices) != cards[filepath.Base(path)] {
				t.Errorf("got %q", summaries(h))
			}
			if describesCPU := kind == "client_state" || kind == "sched_request" || kind == "event_log"; describesCPU != (h.System.CPUs > 0 && h.System.Platform != "") {
				t.Errorf("system: %+v", h.System)
			}
			saved, _ := h.Profile()
			if diff := cmp.Diff(summaries(h), summaries(mustParse(t, string(saved)))); diff != "" {
				t.Errorf("replaying its profile: %s", diff)
			}
		})
	}
	if diff := cmp.Diff([]string{
		"0000:01:00.0 GeForce GTX 1060 6GB #0 board ? usable 6078 cc 6.1 cuda 10.2 cl 1.2 fp64",
		"0000:04:00.0 P106-100 #1 board ? usable 6080 cc 6.1 cuda 10.2 cl 1.2 fp64",
		"0000:02:00.0 GeForce GTX 1060 3GB #2 board ? usable 3019 cc 6.1 cuda 10.2 cl 1.2 fp64",
	}, summaries(mustLoad(t, filepath.Join(root, "coproc_info/eight-mixed-nvidia.xml")))[:3]); diff != "" {
		t.Error(diff)
	}
}

func TestRecordedRequests(t *testing.T) {
	sharedtest.Each(t, "recordings/scheduler/named/*/request.xml", func(t *testing.T, path string) {
		text := sharedtest.Read(t, path)
		h, err := Parse(text)
		if err != nil {
			if strings.Contains(text, "</scheduler_request>") || !strings.Contains(err.Error(), "cut off") {
				t.Error(err)
			}
			return
		}
		for vendor, block := range map[probe.Vendor]string{probe.NVIDIA: "<coproc_cuda>", probe.AMD: "<coproc_ati>", probe.Intel: "<coproc_intel_gpu>"} {
			if (len(h.Usable(vendor)) > 0) != strings.Contains(text, block) {
				t.Errorf("%s: %q", vendor, summaries(h))
			}
		}
	})
}

var pasted = map[string]struct {
	text string
	want []string
}{
	"profile": {"profile: 1\ncards:\n  - name: Radeon\n    opencl: 2.0\n", []string{"amd-0 Radeon #0 board ? usable ? cl 2.0"}},
	"log of version 6": {
		"2/3/2011 9:00:01 AM		NVIDIA GPU 0: GeForce GTX 260 (driver version 26658, CUDA version 3020, compute capability 1.3, 869MB, 537 GFLOPS peak)\r\n" +
			"2/3/2011 9:00:01 AM		ATI GPU 0: ATI Radeon HD 4700/4800 (RV740/RV770) (CAL version 1.4.900, 512MB, 1000 GFLOPS peak)\r\n",
		[]string{"nvidia-0 GeForce GTX 260 #0 board ? usable 869 cc 1.3 cuda 3.2 fp64", "amd-0 ATI Radeon HD 4700/4800 (RV740/RV770) #0 board 512 usable ? cal 5"},
	},
	"log with a capped card, an unused one and an earlier start": {`
		| CUDA: NVIDIA GPU 5: Gone (driver version 1.00, CUDA version 9.0, compute capability 6.1, 2048MB, 2000MB available, 1 GFLOPS peak)
		| Starting BOINC client version 7.16.11 for windows_x86_64
		| CUDA: NVIDIA GPU 0: GeForce GTX 1080 (driver version 461.92, CUDA version 11.2, compute capability 6.1, 4096MB, 3550MB available, 9070 GFLOPS peak)
		| CUDA: NVIDIA GPU 1 (not used): GeForce GT 710 (driver version 461.92, CUDA version 11.2, compute capability 3.5, 2,00GB, 1,60GB available, 366 GFLOPS peak)
		| OpenCL: NVIDIA GPU 0: GeForce GTX 1080 (driver version 461.92, device version OpenCL 1.2 CUDA, 8192MB, 3550MB available, 9070 GFLOPS peak)
		| OpenCL: Intel GPU 0 (ignored by config): Intel(R) HD Graphics 530 (driver version 27.20, device version OpenCL 2.1 NEO, 6507MB, 6507MB available, 221 GFLOPS peak)`,
		[]string{
			"nvidia-0 GeForce GTX 1080 #0 board ? usable 8192 cc 6.1 cuda 11.2 cl 1.2 fp64",
			"nvidia-1 GeForce GT 710 #1 board ? usable 2048 cc 3.5 cuda 11.2 fp64",
			"intel-0 Intel(R) HD Graphics 530 #0 board ? usable 6507 cl 2.1",
		},
	},
	"clinfo with its spaces squeezed": {`Number of platforms 1
		Platform Name AMD Accelerated Parallel Processing
		Platform Version OpenCL 2.1 AMD-APP (3614.0)
		Platform Name AMD Accelerated Parallel Processing
		Number of devices 1
		Device Name gfx1030
		Device Vendor ID 0x1002
		Device Version OpenCL 2.0
		Device Type GPU
		Device Board Name (AMD) AMD Radeon RX 6800
		Device Topology (AMD) PCI-E, 0000:c3:00.0
		Double-precision Floating-point support (cl_khr_fp64)
		Global memory size 17163091968 (15.98GiB)`,
		[]string{"0000:c3:00.0 AMD Radeon RX 6800 #0 board ? usable 16368 cl 2.0 fp64"},
	},
	"AMD's clinfo with a signed bus": {`Number of platforms: 1
		Platform Name: AMD Accelerated Parallel Processing
		Platform Name: AMD Accelerated Parallel Processing
		Number of devices: 1
		Device Type: CL_DEVICE_TYPE_GPU
		Vendor ID: 1002h
		Device Topology: PCI[ B#-125, D#0, F#0 ]
		Global memory size: 3221225472
		Name: Tahiti
		Version: OpenCL 1.2 AMD-APP (1800.8)`,
		[]string{"0000:83:00.0 Tahiti #0 board ? usable 3072 cl 1.2"},
	},
	"nvidia-smi's columns, between prose": {`Here it is, thanks
		me@rig:~$ nvidia-smi --query-gpu=gpu_name,gpu_bus_id,memory.total,memory.reserved,compute_cap --format=csv
		name, pci.bus_id, memory.total [MiB], memory.reserved [MiB], compute_cap
		NVIDIA GeForce RTX 3060, 00000000:01:00.0, 12288 MiB, 288 MiB, 8.6
		A100-SXM4-40GB, 00000000:05:00.0, 40960 MiB, [N/A], [Not Supported]
		One, two, three, four, five tasks failed.`,
		[]string{"0000:01:00.0 NVIDIA GeForce RTX 3060 board 12288 usable 12000 cc 8.6 cuda 0.0 fp64", "0000:05:00.0 A100-SXM4-40GB board 40960 usable ? cuda 0.0"},
	},
	"nvidia-smi's columns, with neither header nor units, and a second query": {`> nvidia-smi --query-gpu=name,memory.total --format=csv,noheader,nounits
		> Tesla T4, 15360
		> Tesla T4, 15360
		> nvidia-smi --query-gpu=name,compute_cap --format=csv,noheader
		> Tesla T4, 7.5
		> Tesla T4, 7.5`,
		[]string{"nvidia-0 Tesla T4 board 15360 usable ? cc 7.5 cuda 0.0 fp64", "nvidia-1 Tesla T4 board 15360 usable ? cc 7.5 cuda 0.0 fp64"},
	},
	"nvidia-smi's columns, in a loop": {`timestamp, name, pci.bus_id, utilization.gpu [%], memory.total [MiB]
		2024/05/01 10:00:00.100, Quadro P400, 00000000:02:00.0, 97 %, 2048 MiB
		2024/05/01 10:00:05.100, Quadro P400, 00000000:02:00.0, 98 %, 2048 MiB`,
		[]string{"0000:02:00.0 Quadro P400 board 2048 usable ? cuda 0.0"},
	},
	"nvidia-smi of a card with shared memory": {`$ nvidia-smi -q -x
		<?xml version="1.0" ?><nvidia_smi_log><cuda_version>13.0</cuda_version><gpu id="0000000F:01:00.0">
		<product_name>NVIDIA GB10</product_name><fb_memory_usage><total>N/A</total><reserved>N/A</reserved></fb_memory_usage></gpu></nvidia_smi_log>`,
		[]string{"000f:01:00.0 NVIDIA GB10 board ? usable ? cuda 13.0"},
	},
}

func TestPastedTexts(t *testing.T) {
	for name, c := range pasted {
		if diff := cmp.Diff(c.want, summaries(mustParse(t, c.text))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		posted := "```\n" + strings.NewReplacer(": ", ":\u00a0", "\n", "\r").Replace(c.text) + "\n```\n"
		if diff := cmp.Diff(c.want, summaries(mustParse(t, posted))); diff != "" {
			t.Errorf("%s, copied from a web page: %s", name, diff)
		}
	}
}

func TestSMIsReadingsAreReplayed(t *testing.T) {
	h := mustParse(t, `<nvidia_smi_log><cuda_version>12.4</cuda_version>
<gpu id="00000000:01:00.0"><product_name>Old</product_name><utilization><gpu_util>97 %</gpu_util></utilization><temperature><gpu_temp>84 C</gpu_temp></temperature>
<power_readings><power_draw>118.25 W</power_draw><power_limit>125.00 W</power_limit></power_readings><clocks><graphics_clock>1410 MHz</graphics_clock></clocks>
<clocks_throttle_reasons><clocks_throttle_reason_sw_thermal_slowdown>Active</clocks_throttle_reason_sw_thermal_slowdown></clocks_throttle_reasons></gpu>
<gpu id="00000000:02:00.0"><product_name>New</product_name><utilization><gpu_util>N/A</gpu_util></utilization>
<gpu_power_readings><average_power_draw>N/A</average_power_draw><instant_power_draw>6.50 W</instant_power_draw></gpu_power_readings>
<clocks_event_reasons><clocks_event_reason_sw_power_cap>Not Active</clocks_event_reason_sw_power_cap></clocks_event_reasons></gpu>
<gpu id="00000000:03:00.0"><product_name>Mute</product_name></gpu></nvidia_smi_log>`)
	if diff := cmp.Diff([]probe.Reading{
		{Card: "0000:01:00.0", Utilization: new(0.97), Celsius: new(84.0), Watts: new(118.25), WattLimit: new(125.0), ClockMHz: new(1410.0), Throttle: probe.Heat},
		{Card: "0000:02:00.0", Watts: new(6.5), Throttle: probe.Unthrottled},
		{Card: "0000:03:00.0"},
	}, h.Readings); diff != "" {
		t.Error(diff)
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		" \n":                        "empty",
		"name, age\nAda, 36":         "not a kind of file",
		"Tesla T4, 15360 MiB, 3 MiB": "nothing names the columns",
		"timestamp, name\n1, Tesla T4\n2, Tesla T4":                               "add index",
		"<html>Sign in</html>":                                                    "not a kind of file",
		"| NVIDIA-SMI 550.78 |":                                                   "nvidia-smi -q -x",
		"<coprocs><coproc_cuda><name>GeF":                                         "cut off inside <coprocs>",
		"<client_state>\n<host_in":                                                "cut off",
		"<nvidia_smi_log><gpu>":                                                   "cut off",
		"Number of devices 2\n":                                                   "counts 2 devices and describes 0",
		"Starting BOINC client version 8.0.2":                                     "none of the lines about GPUs",
		"profile: 1\ncards:\n  - model: x":                                        `line 3: unknown key "model"`,
		"<coprocs>" + strings.Repeat("<a>", 300):                                  "nested more than",
		"<coprocs><coproc_cuda><count>2000000000</count></coproc_cuda></coprocs>": "limit of 256 cards",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
	if _, err := Load("gtx-1660"); err == nil || !strings.Contains(err.Error(), "fetchagent hosts") {
		t.Errorf("got %v", err)
	}
}

// checkAnyText holds what must be true whatever was read.
func checkAnyText(text string) error {
	h, err := Parse(text)
	if err != nil {
		return nil //nolint:nilerr // a refusal is a proper result
	}
	ids := map[string]bool{}
	for _, d := range h.Devices {
		if ids[d.ID] || d.ID == "" || d.Name.Value == "" || strings.ContainsAny(d.Name.Value, "\x1b\n") || d.Memory().Value < 0 {
			return fmt.Errorf("bad card %+v", d)
		}
		ids[d.ID] = true
	}
	saved, err := h.Profile()
	if err == nil {
		_, err = Parse(string(saved))
	}
	return err
}

func seeds(tb testing.TB) []string {
	profile, _ := mustLoad(tb, "gtx460-hd7770").Profile()
	texts := []string{string(profile), sharedtest.Read(tb, sharedtest.Sample(tb, "recordings/detection/gtx460-hd7770/coproc_info.xml"))}
	for _, name := range slices.Sorted(maps.Keys(pasted)) {
		texts = append(texts, pasted[name].text)
	}
	return texts
}

func TestDamagedFiles(t *testing.T) {
	texts := seeds(t)
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.SampledFrom(texts).Draw(t, "text")
		for range rapid.IntRange(1, 4).Draw(t, "edits") {
			at := rapid.IntRange(0, len(text)).Draw(t, "at")
			end := min(len(text), at+rapid.IntRange(0, 30).Draw(t, "cut"))
			text = text[:at] + rapid.SampledFrom([]string{"", "-", "\x1b", "\n", "99999999999999999999", "<", ":"}).Draw(t, "insert") + text[end:]
		}
		if err := checkAnyText(text); err != nil {
			t.Fatal(err)
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, text := range seeds(f) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if err := checkAnyText(text); err != nil {
			t.Fatal(err)
		}
	})
}

func TestBenchmarkIsKept(t *testing.T) {
	dir, now := filepath.Join(t.TempDir(), "data"), time.Unix(1_800_000_000, 0)
	first := benchmark(dir, "A", now)
	if first.FLOPS <= 0 || first.IOPS <= 0 {
		t.Fatalf("measured %+v", first)
	}
	if again := benchmark(dir, "A", now.Add(time.Hour)); again != first {
		t.Errorf("measured again: %+v", again)
	}
	for i, c := range []struct {
		model string
		at    time.Time
	}{{"B", now.Add(time.Hour)}, {"B", now.Add(40 * 24 * time.Hour)}, {"B", now}} {
		if got := benchmark(dir, c.model, c.at); got.MeasuredAt != c.at.Unix() {
			t.Errorf("case %d kept a stale figure", i)
		}
	}
	if got := benchmark(writeTree(t, map[string]string{benchmarkFile: `{"method":`}), "A", now); got.FLOPS <= 0 {
		t.Errorf("after a torn file: %+v", got)
	}
}

func TestCompleteAddsOnlyWhatIsMissing(t *testing.T) {
	if demo := mustLoad(t, "demo"); !cmp.Equal(demo, Complete(t.Context(), demo, "")) {
		t.Error("a built-in host was changed")
	}
	h := Complete(t.Context(), mustParse(t, "profile: 1\nsystem:\n  cpus: 99\n"), "")
	if s := h.System; s.CPUs != 99 || s.Memory == 0 || s.Platform == "" || s.OSName == "" || h.Benchmark.FLOPS == 0 {
		t.Errorf("got %+v", h)
	}
}

func TestDiskOfADirectoryYetToBeMade(t *testing.T) {
	if total, free, err := Disk(filepath.Join(t.TempDir(), "a", "b")); err != nil || free <= 0 || free > total {
		t.Errorf("got %d of %d, %v", free, total, err)
	}
}
