package coproc

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/detect"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func load(tb testing.TB, nameOrPath string) probe.Host {
	tb.Helper()
	h, err := detect.Load(nameOrPath)
	if err != nil {
		tb.Fatal(err)
	}
	return h
}

func outline(classes []Class) (lines []string) {
	for _, c := range classes {
		lines = append(lines, fmt.Sprintf("%d x %s, %d MB, %d own", c.Block.Count, c.Block.Name, c.Description.Memory/mib, len(c.Members)))
	}
	return lines
}

func TestPolicies(t *testing.T) {
	const super, small = "NVIDIA GeForce GTX 1660 SUPER", "NVIDIA GeForce GTX 1650"
	for _, c := range []struct {
		host     string
		resource wire.Resource
		options  Options
		want     []string
	}{
		{"demo", wire.NVIDIA, Options{}, []string{"1 x " + super + ", 6144 MB, 1 own", "2 x " + small + ", 4096 MB, 1 own"}},
		{"demo", wire.NVIDIA, Options{Policy: Floor}, []string{"2 x " + small + ", 4096 MB, 2 own"}},
		{"demo", wire.NVIDIA, Options{Policy: Stock}, []string{"2 x " + super + ", 5937 MB, 2 own"}},
		{"demo", wire.AMD, Options{}, nil},
		{"no-driver", wire.NVIDIA, Options{Policy: Stock}, nil},
		{"vram-384mb", wire.NVIDIA, Options{}, []string{"1 x GeForce 9600 GSO, 384 MB, 1 own"}},
		{"vram-384mb", wire.NVIDIA, Options{UsableMemory: true}, []string{"1 x GeForce 9600 GSO, 359 MB, 1 own"}},
		{"hd4600-hd5800", wire.AMD, Options{Policy: Stock}, []string{"1 x ATI Radeon HD 5870, 2048 MB, 1 own"}},
		{"sixteen-cards", wire.NVIDIA, Options{}, []string{
			"4 x NVIDIA GeForce RTX 3070, 8192 MB, 4 own", "12 x " + super + ", 6144 MB, 8 own", "16 x " + small + ", 4096 MB, 4 own",
		}},
	} {
		if diff := cmp.Diff(c.want, outline(Classes(load(t, c.host), c.resource, c.options))); diff != "" {
			t.Errorf("%s %+v: %s", c.host, c.options, diff)
		}
	}
}

func TestOneModelIsOneClass(t *testing.T) {
	h, err := probe.ParseProfile(`cards:
- &card {name: Tesla T4, memory: 16 GiB, usable_memory: 15900 MiB, compute_capability: 7.5, cuda: 12.4, opencl: 3.0}
- {<<: *card, usable_memory: 14900 MiB}`)
	if err != nil {
		t.Fatal(err)
	}
	for _, usable := range []bool{false, true} {
		if classes := Classes(h, wire.NVIDIA, Options{UsableMemory: usable}); len(classes) != 1 || classes[0].Block.AvailableRAM != 14900*mib {
			t.Errorf("got %q", outline(classes))
		}
	}
}

// TestStockPolicyIsTheStockClients holds it against what the client sent for the same detection.
func TestStockPolicyIsTheStockClients(t *testing.T) {
	sharedtest.Each(t, "recordings/detection/*", func(t *testing.T, dir string) {
		request, err := wire.ParseRequest("<scheduler_request>" + sharedtest.Read(t, dir, "coprocs.xml") + "</scheduler_request>")
		if err != nil {
			t.Fatal(err)
		}
		for _, r := range wire.GPUs() {
			var got *wire.Coproc
			if classes := Classes(load(t, filepath.Join(dir, "coproc_info.xml")), r, Options{Policy: Stock, UseAllGPUs: true}); classes != nil {
				got = &classes[0].Block
				got.Demand = request.Demand(r)
			}
			if diff := cmp.Diff(request.Coprocs.Of(r), got); diff != "" {
				t.Errorf("%s: %s", r, diff)
			}
		}
	})
}

// Clients differ on a 6 GB card beside a 4 GB one, and their own figures show which kind wrote them.
func TestStockChoiceGoesByTheClientsOwnFigures(t *testing.T) {
	const log = `CUDA: NVIDIA GPU 0: GTX 1660 SUPER (driver version 550.78, CUDA version 12.4, compute capability 7.5, 5937MB, %dMB available, 5027 GFLOPS peak)
CUDA: NVIDIA GPU 1: GTX 1650 (driver version 550.78, CUDA version 12.4, compute capability 7.5, 3904MB, 3904MB available, 2984 GFLOPS peak)`
	for available, want := range map[int]int{5937: 1, 4006: 2} {
		h, err := detect.Parse(fmt.Sprintf(log, available))
		if err != nil {
			t.Fatal(err)
		}
		if _, used := StockChoice(h, wire.NVIDIA, false); len(used) != want || h.Devices[0].FreeMemory.Known() != (want == 1) {
			t.Errorf("with %d MB available it uses %d cards, and free memory is %+v", available, len(used), h.Devices[0].FreeMemory)
		}
	}
	if _, used := StockChoice(load(t, "gtx1660s-gtx1650"), wire.NVIDIA, false); len(used) != 2 {
		t.Errorf("8.3.0 uses both cards, not %d", len(used))
	}
}

func TestShortfalls(t *testing.T) {
	h := load(t, "hd4600-hd5800")
	d := Classes(h, wire.AMD, Options{})[0].Description
	want := []Shortfall{{Memory, 2048 * mib, 1024 * mib}, {CALTarget, 8, 7}, {OpenCLVersion, 102, 100}, {FP64, 1, 0}}
	if diff := cmp.Diff(want, d.Shortfalls(&h.Devices[1])); diff != "" {
		t.Error(diff)
	}
	if d.Shortfalls(&h.Devices[0]) != nil || testing.AllocsPerRun(1, func() { d.MetBy(&h.Devices[0]) }) != 0 {
		t.Error("a card must meet its own description, without allocating")
	}
	unknown := &probe.Device{Vendor: probe.NVIDIA, CUDA: &probe.CUDAInfo{}}
	if d := (Description{Resource: wire.NVIDIA, CUDA: true, Memory: 1 << 30, ComputeCapability: 705}); d.Shortfalls(unknown) != nil || d.MetBy(unknown) {
		t.Error("what is unknown is neither a shortfall nor met")
	}
}

func TestTasksOutliveTheLossOfNVML(t *testing.T) {
	h := load(t, "vram-384mb")
	d := Classes(h, wire.NVIDIA, Options{})[0].Description
	without := probe.Merge(slices.DeleteFunc(h.Observations, func(o probe.Observation) bool { return o.Source == probe.NVML }))
	if card := &without.Devices[0]; card.BoardMemory.Known() || !d.CanRun(384*mib, card) {
		t.Errorf("short in %v", d.Shortfalls(card))
	}
}

func TestRoom(t *testing.T) {
	card := &load(t, "vram-384mb").Devices[0]
	for need, want := range map[int64]Room{0: Roomy, 377028608: Roomy, 377028609: Tight, 384 * mib: Tight, 384*mib + 1: TooSmall} {
		if got, _ := RoomFor(need, card); got != want {
			t.Errorf("%d bytes: %v, want %v", need, got, want)
		}
	}
	if got, _ := RoomFor(1, &probe.Device{}); got != RoomUnknown {
		t.Errorf("got %v", got)
	}
}

// TestStoredForm guards the keys, since every stored task holds a description.
func TestStoredForm(t *testing.T) {
	got, _ := json.Marshal(Description{wire.AMD, true, true, true, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, true})
	const want = `{"resource":"amd","cuda":true,"cal":true,"opencl":true,"memory_bytes":1,"usable_memory_bytes":2,"opencl_memory_bytes":3,` +
		`"compute_capability":4,"cuda_version":5,"driver_version":6,"opencl_version":7,"opencl_revision":8,"cal_version":9,"cal_target":10,"fp64":true}`
	if string(got) != want {
		t.Errorf("got %s", got)
	}
}

func anyHost(t *rapid.T) probe.Host {
	pick := func(label string, from ...string) string { return rapid.SampledFrom(from).Draw(t, label) }
	var text strings.Builder
	text.WriteString("cards:\n")
	for range rapid.IntRange(1, 7).Draw(t, "cards") {
		memory := rapid.SampledFrom([]int{1024, 3072, 4000, 4096, 6144}).Draw(t, "memory")
		fmt.Fprintf(&text, "- {memory: %d MiB, usable_memory: %d MiB, compute_units: %s, clock_mhz: 1000, fp64: %s, %s}\n",
			memory, memory-rapid.IntRange(0, 300).Draw(t, "reserved"), pick("units", "8", "20"), pick("fp64", "true", "false"), pick("kind",
				"name: GeForce A, cuda: 12.4, compute_capability: 7.5, opencl: 3.0", "name: GeForce B, cuda: 12.4, compute_capability: 6.1, opencl: 1.2",
				"name: GeForce C, cuda: 12.4, compute_capability: 8.6", "name: GeForce D, opencl: 3.0", "name: Intel A, opencl: 2.1",
				"name: Radeon A, cal: 1.4.1734, cal_target: 8, opencl: 1.2", "name: Radeon B, cal: 1.4.900, cal_target: 5", "name: Radeon C, opencl: 2.0"))
	}
	h, err := probe.ParseProfile(text.String())
	if err != nil {
		t.Fatal(err)
	}
	return h
}

// TestEveryReportIsTrue compares figures directly, not through the test that made the classes.
func TestEveryReportIsTrue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := anyHost(t)
		o := Options{Policy: rapid.SampledFrom([]Policy{ByClass, Floor}).Draw(t, "policy"), UsableMemory: rapid.Bool().Draw(t, "usable")}
		members := 0
		for r, classes := range Report(h, o) {
			for _, c := range classes {
				members += len(c.Members)
				checkClass(t, c, h.Usable(probe.Vendor(r)))
			}
		}
		if o.Policy == ByClass && members != len(h.Devices) {
			t.Fatalf("%d of %d cards have a class", members, len(h.Devices))
		}
	})
}

func checkClass(t *rapid.T, c Class, cards []*probe.Device) {
	b := c.Block
	if b.Count != len(c.Counted) || !b.HaveCUDA && !b.HaveCAL && !b.HaveOpenCL {
		t.Fatalf("%+v counts %d", b, len(c.Counted))
	}
	for _, d := range cards {
		counted := slices.Contains(c.Counted, d)
		if counted != c.Description.TrueOf(d) || slices.Contains(c.Members, d) && !counted {
			t.Fatalf("%s: counted %v, short in %v", d.ID, counted, c.Description.Shortfalls(d))
		}
		if counted && overstates(&b, d) {
			t.Fatalf("%+v is untrue of %+v", b, d)
		}
	}
}

func overstates(b *wire.Coproc, d *probe.Device) bool {
	if cl := b.OpenCL; cl != nil && (d.OpenCL == nil || cl.GlobalMemSize > d.OpenCL.GlobalMemSize || cl.DoubleFPConfig != 0 && !d.FP64.Value ||
		probe.ParseVersion(cl.DeviceVersion).Compare(d.OpenCLVersion.Value) > 0) {
		return true
	}
	return max(b.TotalGlobalMem, int64(b.LocalRAMMB)*mib) > d.Memory().Value || b.AvailableRAM > usableMemory(d) || b.PeakFLOPS > d.PeakFLOPS.Value ||
		b.HaveCUDA && d.CUDA == nil || b.HaveCAL && d.CAL == nil || b.Target > d.CALTarget.Value || b.DoublePrecision && !d.FP64.Value ||
		probe.Version{Major: b.Major, Minor: b.Minor}.Compare(d.ComputeCapability.Value) > 0
}

func BenchmarkClasses(b *testing.B) {
	h := load(b, "sixteen-cards")
	for b.Loop() {
		Classes(h, wire.NVIDIA, Options{})
	}
}
