//go:build !nodrivers

package detect

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/fetchagent/fetchagent/internal/lab/emulate"
	"github.com/fetchagent/fetchagent/probe"
)

func needCompiler(tb testing.TB) {
	tb.Helper()
	if _, err := exec.LookPath("cc"); err != nil {
		tb.Skip("stand-in drivers need a C compiler")
	}
}

func compileLibrary(t *testing.T, dir, name, source string) string {
	t.Helper()
	needCompiler(t)
	library := filepath.Join(dir, name)
	cmd := exec.Command("cc", "-shared", "-fPIC", "-x", "c", "-o", library, "-")
	cmd.Stdin = strings.NewReader(source)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return library
}

// emulated gives the test a host's drivers, and returns the options that add its sysfs.
func emulated(tb testing.TB, h probe.Host, faults emulate.Faults) Options {
	tb.Helper()
	needCompiler(tb)
	env, err := emulate.Install(tb.TempDir(), h, faults)
	if err != nil {
		tb.Fatal(err)
	}
	for _, setting := range env {
		name, value, _ := strings.Cut(setting, "=")
		tb.Setenv(name, value)
	}
	return Options{Sysroot: os.Getenv(emulate.SysrootVar), Timeout: time.Minute}
}

func mustProbe(tb testing.TB, o Options) probe.Host {
	tb.Helper()
	h, err := Probe(tb.Context(), o)
	if err != nil {
		tb.Fatal(err)
	}
	return h
}

func eachBuiltin(t *testing.T, test func(*testing.T, probe.Host)) {
	for _, name := range probe.BuiltinNames() {
		t.Run(name, func(t *testing.T) { test(t, mustLoad(t, name)) })
	}
}

func observationOf(h probe.Host, source probe.Source) probe.Observation {
	return h.Observations[slices.IndexFunc(h.Observations, func(o probe.Observation) bool { return o.Source == source })]
}

// TestProbeFindsTheEmulatedHost goes through the real bindings, child processes and merge.
func TestProbeFindsTheEmulatedHost(t *testing.T) {
	eachBuiltin(t, func(t *testing.T, want probe.Host) {
		got := mustProbe(t, emulated(t, want, emulate.Faults{}))
		if diff := cmp.Diff(summaries(want), summaries(got)); diff != "" {
			t.Error(diff)
		}
		saved, err := got.Profile()
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(got.Devices, mustParse(t, string(saved)).Devices); diff != "" {
			t.Errorf("replaying the saved profile: %s", diff)
		}
	})
}

func TestACrashCostsOnlyThatSource(t *testing.T) {
	for source, want := range map[probe.Source]string{
		probe.NVML:   "0000:02:00.0 NVIDIA GeForce GTX 1660 SUPER #0 board ? usable 5937 cc 7.5 cuda 12.4 cl 3.0 fp64",
		probe.CUDA:   "0000:02:00.0 NVIDIA GeForce GTX 1660 SUPER #0 board 6144 usable 5937 cc 7.5 cl 3.0 fp64",
		probe.OpenCL: "0000:02:00.0 NVIDIA GeForce GTX 1660 SUPER #0 board 6144 usable 5937 cc 7.5 cuda 12.4 fp64",
	} {
		t.Run(string(source), func(t *testing.T) {
			h := mustProbe(t, emulated(t, mustLoad(t, "demo"), emulate.Faults{Crash: []probe.Source{source}}))
			if got := summaries(h); len(got) != 3 || got[0] != want {
				t.Errorf("got %q, want three cards and first %q", got, want)
			}
			if o := observationOf(h, source); o.Outcome != probe.Crashed || !strings.Contains(o.Detail, "SIGSEGV") {
				t.Errorf("reported as %+v", o)
			}
			if iGPU := h.Devices[2]; (iGPU.Unusable == probe.DriverFailed) != (source == probe.OpenCL) {
				t.Errorf("the iGPU is %q", iGPU.Unusable)
			}
		})
	}
}

func TestAHungDriverIsKilled(t *testing.T) {
	o := emulated(t, mustLoad(t, "gtx460-hd7770"), emulate.Faults{Hang: []probe.Source{probe.CUDA}})
	o.Timeout = 2 * time.Second
	h := mustProbe(t, o)
	if got := observationOf(h, probe.CUDA).Outcome; got != probe.TimedOut {
		t.Errorf("CUDA is %s", got)
	}
	if len(h.Devices) != 2 || h.Devices[1].CAL == nil || h.Devices[0].OpenCL == nil {
		t.Errorf("the others' facts are lost: %q", summaries(h))
	}
	for wait := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		var children string
		lists, _ := filepath.Glob("/proc/self/task/*/children")
		for _, list := range lists {
			text, _ := os.ReadFile(list)
			children += string(text)
		}
		if children == "" {
			break
		} else if time.Since(wait) > 10*time.Second {
			t.Fatalf("still running: %s", children)
		}
	}
}

func TestProbeCanBeCancelled(t *testing.T) {
	o := emulated(t, mustLoad(t, "demo"), emulate.Faults{Hang: emulate.Drivers()})
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := Probe(ctx, o); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestOldLibraries(t *testing.T) {
	want := mustLoad(t, "gtx1660s-gtx1650")
	h := mustProbe(t, emulated(t, want, emulate.Faults{Omit: []string{
		"cuDeviceTotalMem_v2", "cuDeviceGetUuid", "cuDeviceGetUuid_v2", "nvmlInit_v2", "nvmlDeviceGetPciInfo_v3", "nvmlDeviceGetMemoryInfo_v2",
		"nvmlSystemGetCudaDriverVersion", "nvmlDeviceGetCudaComputeCapability", "nvmlDeviceGetMaxMigDeviceCount", "nvmlDeviceGetName", "calInit",
	}}))
	if diff := cmp.Diff(summaries(want), summaries(h)); diff != "" {
		t.Error(diff)
	}
	if got := h.Devices[0].Conflicts; !slices.Contains(got, probe.Conflict{Fact: "UsableMemory", Source: probe.CUDA, Value: "4294967295"}) {
		t.Errorf("CUDA's capped figure is not shown: %v", got)
	}
	for source, want := range map[probe.Source]string{probe.CAL: "the library lacks calInit", probe.NVML: "the library lacks nvmlDeviceGetName"} {
		if got := observationOf(h, source).Detail; got != want {
			t.Errorf("%s: %q, want %q", source, got, want)
		}
	}
}

// TestGarbageFromADriver has a CUDA that chatters, overruns its buffer and gives absurd numbers.
func TestGarbageFromADriver(t *testing.T) {
	o := emulated(t, mustLoad(t, "gtx460"), emulate.Faults{})
	dir := t.TempDir()
	compileLibrary(t, dir, "libcuda.so.1", `
		#include <string.h>
		#include <unistd.h>
		int cuInit(int f) { return write(1, "{hello\n", 7) < 0; }
		int cuDeviceGetCount(int *n) { *n = 1; return 0; }
		int cuDriverGetVersion(int *v) { *v = -7; return 0; }
		int cuDeviceGet(int *d, int i) { *d = i; return 0; }
		int cuDeviceGetName(char *s, int n, int d) { memset(s, 0xfe, n + 20); memcpy(s, "\033[2J", 4); return 0; }
		int cuDeviceTotalMem_v2(long long *m, int d) { *m = -1; return 0; }
		int cuDeviceGetAttribute(int *v, int a, int d) { *v = a == 33 ? 1 : a == 34 || a == 50 || a == 18 ? 0 : 2000000000; return 0; }`)
	t.Setenv("LD_LIBRARY_PATH", dir+":"+os.Getenv("LD_LIBRARY_PATH"))
	h := mustProbe(t, o)
	if diff := cmp.Diff(summaries(mustLoad(t, "gtx460")), summaries(h)); diff != "" {
		t.Error(diff)
	}
	if peak := h.Devices[0].PeakFLOPS; peak.Value != 907.2e9 {
		t.Errorf("peak %v, want OpenCL's figures to be used", peak)
	}
	if got := observationOf(h, probe.CUDA).Detail; got != "garbage in a name, a memory size, a version" {
		t.Errorf("reported as %q", got)
	}
}

func TestKernelSourcesAlone(t *testing.T) {
	o := emulated(t, probe.Host{}, emulate.Faults{})
	const pci, kfd, nvidia = "sys/bus/pci/devices/", "sys/class/kfd/kfd/topology/nodes/", "proc/driver/nvidia/"
	files := map[string]string{
		pci + "0000:01:00.0/uevent":                         "DRIVER=nvidia\n",
		pci + "0000:03:00.0/tile0/physical_vram_size_bytes": "0x0000000300000000\n",
		pci + "0001:c4:00.0/uevent":                         "DRIVER=amdgpu\n",
		pci + "0001:c4:00.0/mem_info_vram_total":            "536870912\n",
		kfd + "0/properties":                                "cpu_cores_count 16\nsimd_count 0\n",
		kfd + "1/properties":                                "simd_count 32\ngfx_target_version 90012\nlocation_id 50176\ndomain 1\n",
		nvidia + "version":                                  "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.78  Sun Apr 14 2024\nGCC version:  gcc version 12.2.0\n",
		nvidia + "gpus/0000:01:00.0/information":            "Model: \t\t NVIDIA GeForce GTX 1660 SUPER\nGPU UUID: \t GPU-????????-????\n",
	}
	for address, d := range map[string]struct{ class, vendor, device int }{
		"0000:00:1f.3": {0x0403, 0x8086, 0xa348}, "0000:01:00.0": {0x0302, 0x10de, 0x21c4}, "0000:02:00.0": {0x0300, 0x1a03, 0x2000},
		"0000:03:00.0": {0x0300, 0x8086, 0xe20b}, "0001:c4:00.0": {0x0300, 0x1002, 0x1638},
	} {
		dir := pci + address + "/"
		files[dir+"class"], files[dir+"vendor"], files[dir+"device"] = fmt.Sprintf("0x%04x00", d.class), fmt.Sprintf("%#x", d.vendor), fmt.Sprintf("%#x", d.device)
		files[dir+"modalias"] = fmt.Sprintf("pci:v%08Xd%08Xsv00001043sd00008724bc%02Xsc%02Xi00\n", d.vendor, d.device, d.class>>8, d.class&0xff)
	}
	o.Sysroot = writeTree(t, files)
	t.Setenv("PCIDB_PATH", filepath.Join(t.TempDir(), "no-pci.ids"))
	h := mustProbe(t, o)
	if diff := cmp.Diff([]string{
		"0000:01:00.0 NVIDIA GeForce GTX 1660 SUPER board ? usable ? hidden",
		"0001:c4:00.0 AMD GPU 1002:1638 board 512 usable ? integrated no-runtime",
		"0000:03:00.0 Intel GPU 8086:e20b board 12288 usable ? no-driver",
	}, summaries(h)); diff != "" {
		t.Fatal(diff)
	}
	if nvidia, amd := h.Devices[0], h.Devices[1]; nvidia.DriverVersion.Value != "550.78" || nvidia.UUID.Known() || amd.GFXTarget.Value != "gfx90c" {
		t.Errorf("driver %v, UUID %v, target %v", nvidia.DriverVersion, nvidia.UUID, amd.GFXTarget)
	}

	delete(files, pci+"0000:00:1f.3/modalias")
	o.Sysroot = writeTree(t, files)
	if diff := cmp.Diff(summaries(h), summaries(mustProbe(t, o))); diff != "" {
		t.Errorf("with a device that has no modalias: %s", diff)
	}

	t.Setenv("PCIDB_PATH", filepath.Join(writeTree(t, map[string]string{"pci.ids": "1002  AMD\n\t1638  Cezanne\n1003  Next\n\t0001  X\n"}), "pci.ids"))
	if name := mustProbe(t, o).Devices[1].Name; name != (probe.Fact[string]{Value: "Cezanne", Source: probe.Sysfs}) {
		t.Errorf("with a pci.ids the name is %v", name)
	}
}

func BenchmarkProbe(b *testing.B) {
	const slow = 300 * time.Millisecond
	for name, faults := range map[string]emulate.Faults{"16-cards": {}, "drivers-take-300ms": {Delay: slow}, "hung-with-300ms-deadline": {Hang: emulate.Drivers()}} {
		b.Run(name, func(b *testing.B) {
			o := emulated(b, mustLoad(b, "sixteen-cards"), faults)
			if faults.Hang != nil {
				o.Timeout = slow
			}
			for b.Loop() {
				if h := mustProbe(b, o); len(h.Devices) != 16 {
					b.Fatalf("found %d cards", len(h.Devices))
				}
			}
		})
	}
}

// standIn puts a library of the test's own in front of a host without GPUs.
func standIn(t *testing.T, name, source string) Options {
	t.Helper()
	o, dir := emulated(t, probe.Host{}, emulate.Faults{}), t.TempDir()
	compileLibrary(t, dir, name, "#include <stdio.h>\n#include <string.h>\n"+source)
	t.Setenv("LD_LIBRARY_PATH", dir+":"+os.Getenv("LD_LIBRARY_PATH"))
	return o
}

func TestAnAnswerOutlastsAFloodOfOutput(t *testing.T) {
	h := mustProbe(t, standIn(t, "libcuda.so.1", `
int cuInit(void) { printf("%20000000d", 0); return fflush(stdout); }
int cuDeviceGetCount(int *n) { *n = 1; return 0; }
int cuDeviceGet(int *device, int n) { *device = n; return 0; }`))
	if len(h.Usable(probe.NVIDIA)) != 1 {
		t.Errorf("%+v", observationOf(h, probe.CUDA))
	}
}

func TestAnAbsurdCountInventsNoCards(t *testing.T) {
	h := mustProbe(t, standIn(t, "libcuda.so.1", `
int cuInit(void) { return 0; }
int cuDeviceGetCount(int *n) { *n = 2000000000; return 0; }
int cuDeviceGet(int *device, int n) { *device = 0; return 0; }`))
	if o := observationOf(h, probe.CUDA); len(h.Devices) != 0 || o.Outcome != probe.Failed {
		t.Errorf("%d cards, and CUDA is %s", len(h.Devices), o.Outcome)
	}
}

func TestOpenCLIsAskedWhatItDoesNotList(t *testing.T) {
	h := mustProbe(t, standIn(t, "libOpenCL.so.1", `
#define ANSWER(type, ...) { type v[] = {__VA_ARGS__}; if (size) *size = sizeof v; if (out) memcpy(out, v, sizeof v); return 0; }
int clGetPlatformIDs(int room, long *ids, int *n) { *ids = *n = 1; return 0; }
int clGetDeviceIDs(long platform, long type, int room, long *ids, int *n) { *ids = *n = 1; return 0; }
int clGetDeviceInfo(long device, int query, size_t room, void *out, size_t *size) {
	if (query == 0x1000) ANSWER(long, 4)
	if (query == 0x1001) ANSWER(int, 0x1002)
	if (query == 0x4038) ANSWER(char, "Radeon RX 6800")
	if (query == 0x410F) ANSWER(int, 0, 0x83, 0, 0)
	return -30;
}`))
	if got := summaries(h); len(got) != 1 || !strings.HasPrefix(got[0], "0000:83:00.0 Radeon RX 6800") {
		t.Errorf("got %q", got)
	}
}
