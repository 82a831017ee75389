//go:build peers

package detect

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/fetchagent/fetchagent/internal/lab/emulate"
	"github.com/fetchagent/fetchagent/internal/testkit/peertest"
	"github.com/fetchagent/fetchagent/probe"
)

// stockHost returns this machine as the stock client describes it, once it has done what prepare asks.
func stockHost(tb testing.TB, prepare func(c *peertest.Client, dir string)) probe.Host {
	tb.Helper()
	dir := tb.TempDir()
	client := peertest.Start(tb, dir, peertest.Options{Args: []string{"--gui_rpc_unix_domain", "--no_gpus"}})
	client.WaitFor("Initialization completed", time.Minute)
	prepare(client, dir)
	client.Stop()
	h, err := Load(filepath.Join(dir, "client_state.xml"))
	if err != nil {
		tb.Fatal(err)
	}
	return h
}

func TestPeerSystemFactsAreTheStockClients(t *testing.T) {
	want := stockHost(t, func(*peertest.Client, string) {}).System
	// It counts the CPUs that are online where we count those that we may use,
	// offers a second platform that may not run, and reads libc's version from ldd.
	ignored := cmpopts.IgnoreFields(probe.System{}, "CPUs", "AltPlatforms", "OSVersion", "OSName")
	if diff := cmp.Diff(want, Complete(t.Context(), probe.Host{}, "").System, ignored); diff != "" {
		t.Error(diff)
	}
}

// BenchmarkAgainstStock reports our p_fpops and p_iops as a share of the stock client's, which takes it 30 s.
func BenchmarkAgainstStock(b *testing.B) {
	for b.Loop() {
		stock := stockHost(b, func(c *peertest.Client, dir string) {
			cmd := exec.Command(filepath.Join(filepath.Dir(os.Getenv("FETCHAGENT_STOCK_CLIENT")), "boinccmd"), "--unix_domain", "--run_benchmarks")
			cmd.Dir = dir
			if out, err := cmd.CombinedOutput(); err != nil {
				b.Fatalf("%v: %s", err, out)
			}
			c.WaitFor("integer MIPS", 3*time.Minute) // it measures at idle priority, so it needs an idle machine
		}).Benchmark
		ours := benchmark("", "", time.Now())
		b.ReportMetric(stock.FLOPS/1e9, "stock-Gflops")
		b.ReportMetric(stock.IOPS/1e9, "stock-Giops")
		b.ReportMetric(ours.FLOPS/stock.FLOPS, "fpops-ratio")
		b.ReportMetric(ours.IOPS/stock.IOPS, "iops-ratio")
	}
}

func poclDriver(t *testing.T) string {
	t.Helper()
	library, err := os.ReadFile("/etc/OpenCL/vendors/pocl.icd")
	if err != nil {
		t.Fatalf("pocl-opencl-icd is needed: %v", err)
	}
	return string(library)
}

// TestPeerPocl runs our OpenCL source and clinfo on a real driver, behind the real loader.
func TestPeerPocl(t *testing.T) {
	t.Setenv("OCL_ICD_VENDORS", writeTree(t, map[string]string{"pocl.icd": poclDriver(t)}))
	h := mustProbe(t, Options{Sysroot: t.TempDir(), Timeout: time.Minute})
	out, err := exec.Command("clinfo").Output()
	if err != nil {
		t.Fatal(err)
	}
	told, err := Parse(string(out))
	if err != nil {
		t.Fatal(err)
	}
	if len(h.OpenCLCPUs) != 1 || slices.ContainsFunc(h.Devices, func(d probe.Device) bool { return d.OpenCL != nil }) {
		t.Fatalf("pocl's device must be one CPU and no GPU: %+v", h)
	}
	// clinfo gives the flags in words, and pocl sizes its memory anew in each process.
	ignored := cmpopts.IgnoreFields(probe.OpenCLInfo{}, "HalfFPConfig", "SingleFPConfig", "DoubleFPConfig", "ExecutionCapabilities", "GlobalMemSize", "MaxClockMHz")
	if diff := cmp.Diff(told.OpenCLCPUs, h.OpenCLCPUs, ignored); diff != "" {
		t.Error(diff)
	}
}

func TestPeerBadOpenCLDriversDoNotHideTheOthers(t *testing.T) {
	dir := writeTree(t, map[string]string{"pocl.icd": poclDriver(t)})
	for name, body := range map[string]string{"crash": "*(volatile int *)8 = 0;", "hang": "for (;;) sleep(1);"} {
		library := compileLibrary(t, dir, name+".so", "#include <unistd.h>\n__attribute__((constructor)) static void load(void) {"+body+"}")
		if err := os.WriteFile(filepath.Join(dir, name+".icd"), []byte(library+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("OCL_ICD_VENDORS", dir)
	h := mustProbe(t, Options{Sysroot: t.TempDir()})
	got := map[string]probe.Outcome{}
	for _, o := range h.Observations {
		if o.Source == probe.OpenCL {
			got[o.Driver] = o.Outcome
		}
	}
	if diff := cmp.Diff(map[string]probe.Outcome{"crash.icd": probe.Crashed, "hang.icd": probe.TimedOut, "pocl.icd": probe.Answered}, got); diff != "" {
		t.Error(diff)
	}
	if len(h.OpenCLCPUs) != 1 {
		t.Errorf("pocl's device is lost: %+v", h.OpenCLCPUs)
	}
}

// seen is what a peer should see of each card that an API offers.
func seen(h probe.Host, offered func(probe.Device) bool, view func(probe.Device) []any) (cards [][]any) {
	for _, d := range h.Devices {
		if offered(d) {
			cards = append(cards, view(d))
		}
	}
	return cards
}

func TestPeerClinfoListsEmulatedCards(t *testing.T) {
	eachBuiltin(t, func(t *testing.T, want probe.Host) {
		emulated(t, want, emulate.Faults{})
		out, err := exec.Command("clinfo").CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		got, err := Parse(string(out))
		if err != nil {
			t.Fatalf("%v:\n%s", err, out)
		}
		offered := func(d probe.Device) bool { return d.OpenCL != nil }
		view := func(d probe.Device) []any {
			return []any{d.Vendor, d.Name.Value, d.PCIAddress.Value, d.OpenCL.GlobalMemSize, d.OpenCLVersion.Value, d.FP64.Value}
		}
		if diff := cmp.Diff(seen(want, offered, view), seen(got, offered, view)); diff != "" {
			t.Error(diff)
		}
	})
}

func TestPeerStockClientDetectsEmulatedCards(t *testing.T) {
	eachBuiltin(t, func(t *testing.T, want probe.Host) {
		emulated(t, want, emulate.Faults{})
		dir := t.TempDir()
		peertest.Start(t, dir, peertest.Options{Args: []string{"--detect_gpus"}}).Wait(time.Minute)
		got, err := Load(filepath.Join(dir, "coproc_info.xml"))
		if err != nil {
			t.Fatal(err)
		}
		// Debian's client is older than Apple's GPUs, and has names of its own for CAL's.
		offered := func(d probe.Device) bool { return d.Usable() && d.Vendor != probe.Apple && d.Vendor != probe.Other }
		view := func(d probe.Device) []any {
			name, memory := d.Name.Value, d.UsableMemory.Value
			if d.CAL != nil {
				name = ""
			}
			if d.OpenCL == nil {
				memory = min(memory, 1<<32-1) // it has only CUDA's 32-bit call to go by
			}
			return []any{d.Vendor, name, d.StockNumber.Value, memory, d.ComputeCapability.Value, d.CALTarget.Value, d.OpenCLVersion.Value, d.FP64.Value}
		}
		if diff := cmp.Diff(seen(want, offered, view), seen(got, offered, view)); diff != "" {
			t.Error(diff)
		}
	})
}
