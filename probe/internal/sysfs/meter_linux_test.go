package sysfs

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/fetchagent/fetchagent/probe"
)

const address = "0000:03:00.0"

// tree is a machine with one card, which is read every 10 s.
type tree struct {
	*testing.T
	Meter
	now      time.Time
	families map[int][]int
}

func newTree(t *testing.T) *tree {
	return &tree{T: t, Meter: Meter{Root: t.TempDir(), HostPIDs: true}, now: time.Unix(1e9, 0)}
}

// put takes pairs of a name and a content. A name without a leading slash is the card's.
func (r *tree) put(pairs ...string) {
	for i := 0; i < len(pairs); i += 2 {
		path := filepath.Join(deviceDir(r.Root, address), pairs[i])
		if strings.HasPrefix(pairs[i], "/") {
			path = filepath.Join(r.Root, pairs[i])
		}
		if os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path, []byte(pairs[i+1]+"\n"), 0o644) != nil {
			r.Fatal("cannot write", path)
		}
	}
}

func (r *tree) want(want probe.Reading) {
	r.Helper()
	r.now = r.now.Add(10 * time.Second)
	got := r.Read([]probe.Target{{PCIAddress: address}}, r.families, r.now)[0].Clean()
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(0, 1e-9)); diff != "" {
		r.Error(diff)
	}
}

func mib(n int) *probe.Size { return new(probe.Size(n) << 20) }

func fdinfo(id int, rest string) string {
	return fmt.Sprintf("pos:\t0\nflags:\t02100002\ndrm-driver:\tx\ndrm-client-id:\t%d\ndrm-pdev:\t%s\n%s", id, address, rest)
}

func TestAMDGauges(t *testing.T) {
	r := newTree(t)
	r.want(probe.Reading{Partial: true})
	const hw = "hwmon/hwmon3/"
	r.put("gpu_busy_percent", "0", "mem_info_vram_total", "8573157376", "mem_info_vram_used", "1073741824", hw+"temp1_input", "64000", hw+"temp1_crit", "100000",
		hw+"temp2_input", "91000", hw+"temp2_crit", "110000", hw+"power1_input", "97500000", hw+"power1_cap", "100000000", hw+"freq1_input", "2450000000")
	want := probe.Reading{
		Utilization: new(0.0), UsedMemory: mib(1024), FreeMemory: mib(7152), Celsius: new(64.0), Watts: new(97.5), WattLimit: new(100.0), ClockMHz: new(2450.0), Partial: true,
	}
	r.want(want)
	r.put(hw+"temp2_input", "110000")
	want.Throttle = probe.Heat
	r.want(want)
	// As a card that is resetting reads.
	r.put("gpu_busy_percent", "65535", "mem_info_vram_used", "", hw+"temp1_input", "511000", hw+"temp2_input", "511000", hw+"power1_input", "0", hw+"power1_cap", "-1", hw+"freq1_input", "x")
	r.want(probe.Reading{Partial: true})
}

func TestIntelCounters(t *testing.T) {
	for _, files := range [][3]string{
		{"drm/card1/gt/gt0/rc6_residency_ms", "drm/card1/gt/gt0/rps_act_freq_mhz", "drm/card1/gt/gt0/throttle_reason_"},
		{"tile0/gt0/gtidle/idle_residency_ms", "tile0/gt0/freq0/act_freq", "tile0/gt0/freq0/throttle/reason_"},
	} {
		r := newTree(t)
		const energy = "hwmon/hwmon2/energy1_input"
		r.put("hwmon/hwmon10/name", "i915_gt0", "hwmon/hwmon10/energy1_input", "5", "hwmon/hwmon2/name", "i915")
		r.put(files[0], "50000", files[1], "2400", files[2]+"thermal", "0", files[2]+"pl1", "1", energy, "1000000")
		r.want(probe.Reading{ClockMHz: new(2400.0), Throttle: probe.PowerCap, Partial: true})
		r.put(files[0], "57500", files[2]+"thermal", "1", energy, "1501000000")
		r.want(probe.Reading{Utilization: new(0.25), Watts: new(150.0), ClockMHz: new(2400.0), Throttle: probe.Heat, Partial: true})
		r.put(files[0], "3", files[2]+"thermal", "0", files[2]+"pl1", "0", energy, "7") // the driver was loaded again
		r.want(probe.Reading{ClockMHz: new(2400.0), Throttle: probe.Unthrottled, Partial: true})
	}
}

func TestXeHasChannelsAndReasonsOfItsOwn(t *testing.T) {
	r := newTree(t)
	const hw, reason = "hwmon/hwmon4/", "tile0/gt0/freq0/throttle/reason_"
	r.put(hw+"energy2_input", "1000000", hw+"power2_max", "190000000", hw+"temp2_input", "70000", reason+"psys_pl1", "1", reason+"soc_thermal", "0")
	r.want(probe.Reading{Celsius: new(70.0), WattLimit: new(190.0), Throttle: probe.PowerCap, Partial: true})
	r.put(hw+"energy2_input", "1201000000", hw+"power1_max", "200000000", hw+"power1_cap", "400000000", reason+"soc_thermal", "1")
	r.want(probe.Reading{Celsius: new(70.0), Watts: new(120.0), WattLimit: new(200.0), Throttle: probe.Heat, Partial: true})
}

func TestANewProgramIsSoonSeen(t *testing.T) {
	r := newTree(t)
	r.put("/proc/1/fdinfo/0", "pos:\t0")
	r.want(probe.Reading{Users: []probe.User{}})
	r.put("/proc/50/fdinfo/0", "pos:\t0")
	r.now = r.now.Add(listPeriod)
	r.want(probe.Reading{Users: []probe.User{}})
	r.put("/proc/50/fdinfo/9", fdinfo(1, "drm-resident-vram:\t900 MiB"))
	r.now = r.now.Add(listPeriod)
	r.want(probe.Reading{UsedMemory: mib(900), Users: []probe.User{{PID: 50, Memory: mib(900)}}})
}

func TestAnOldProgramIsSoughtWhenMemoryGoes(t *testing.T) {
	r := newTree(t)
	r.put("/proc/1/fdinfo/0", "pos:\t0", "mem_info_vram_used", "0")
	r.want(probe.Reading{UsedMemory: mib(0), Users: []probe.User{}})
	r.put("/proc/1/fdinfo/9", fdinfo(1, "drm-resident-vram:\t1024 MiB"), "mem_info_vram_used", "1073741824")
	r.want(probe.Reading{UsedMemory: mib(1024), Users: []probe.User{}})
	r.want(probe.Reading{UsedMemory: mib(1024), Users: []probe.User{{PID: 1, Memory: mib(1024)}}})
}

func TestATaskSeenOnAnotherCardIsKnownToBeAbsent(t *testing.T) {
	r := newTree(t)
	r.families = map[int][]int{20: {20}}
	r.want(probe.Reading{Partial: true})
	r.put("/proc/20/fdinfo/3", strings.Replace(fdinfo(7, "drm-resident-vram:\t900 MiB"), "03:00", "04:00", 1))
	r.want(probe.Reading{Partial: true, Users: []probe.User{}})
}

func TestClients(t *testing.T) {
	r := newTree(t)
	r.families = map[int][]int{20: {21}}
	busy := func(ns, cycles, total int64) {
		task := fdinfo(7, fmt.Sprintf("drm-engine-compute:\t%d ns\ndrm-engine-capacity-compute:\t2\ndrm-memory-vram:\t8192 KiB\ndrm-resident-vram:\t8 MiB", ns))
		r.put("/proc/1/fdinfo/0", "pos:\t0", "/proc/9/fdinfo/3", task, "/proc/21/fdinfo/3", task, "/proc/21/fdinfo/4", task,
			"/proc/30/fdinfo/5", fdinfo(8, fmt.Sprintf("drm-resident-vram0:\t2097152\ndrm-resident-gtt:\t192 KiB\ndrm-cycles-rcs:\t%d\ndrm-total-cycles-rcs:\t%d", cycles, total)),
			"/proc/40/fdinfo/5", strings.Replace(fdinfo(7, "drm-resident-local0:\t900 MiB"), "03:00", "04:00", 1))
	}
	users := func(task, other bool) []probe.User {
		return []probe.User{{PID: 21, Memory: mib(8), Bystander: !task}, {PID: 30, Memory: mib(2), Bystander: !other}}
	}
	busy(1e9, 100, 1000)
	r.want(probe.Reading{UsedMemory: mib(10), Users: users(false, false)})
	busy(13e9, 400, 2000)
	r.want(probe.Reading{Utilization: new(0.6), UsedMemory: mib(10), Users: users(true, true)})
	busy(5e9, 400, 3000) // it may fall back, and must then catch up
	r.want(probe.Reading{Utilization: new(0.0), UsedMemory: mib(10), Users: users(false, false)})
	busy(15e9, 400, 4000)
	r.want(probe.Reading{Utilization: new(0.1), UsedMemory: mib(10), Users: users(true, false)})
}

func TestAnotherCardsNodeIsNotRead(t *testing.T) {
	r := newTree(t)
	r.put("drm/renderD128/dev", "226:128", "/proc/1/fd/x", "", "/proc/1/fdinfo/3", fdinfo(1, "drm-resident-vram:\t100 MiB"), "/proc/1/fdinfo/4", fdinfo(2, "drm-resident-vram:\t200 MiB"))
	for fd, node := range map[string]string{"3": "renderD128", "4": "renderD129"} {
		if err := os.Symlink("/dev/dri/"+node, filepath.Join(r.Root, "proc/1/fd", fd)); err != nil {
			t.Fatal(err)
		}
	}
	r.want(probe.Reading{UsedMemory: mib(100), Users: []probe.User{{PID: 1, Memory: mib(100)}}})
}

func TestROCmProcessesGoByTheKernelsIDs(t *testing.T) {
	r := newTree(t)
	const kfd = "/sys/class/kfd/kfd/"
	r.put(kfd+"topology/nodes/1/properties", "location_id 768\ndomain 0", kfd+"topology/nodes/1/gpu_id", "51545",
		kfd+"proc/77/vram_51545", "2147483648", kfd+"proc/77/vram_9", "5", kfd+"proc/78/vram_51545", "0")
	r.want(probe.Reading{Partial: true, Users: []probe.User{{PID: 77, Memory: mib(2048)}, {PID: 78, Memory: mib(0), Bystander: true}}})
	r.HostPIDs = false
	r.want(probe.Reading{Partial: true})
}

func TestATaskThatWeMayNotReadMakesUsersUnknown(t *testing.T) {
	r := newTree(t)
	r.families = map[int][]int{20: {20}}
	r.put("/proc/1/fdinfo/3", fdinfo(1, "drm-resident-vram:\t100 MiB"), "/proc/20/fdinfo/3", fdinfo(2, "drm-resident-vram:\t200 MiB"))
	dir := filepath.Join(r.Root, "proc/20/fdinfo")
	_ = os.Chmod(dir, 0)
	defer func() { _ = os.Chmod(dir, 0o755) }()
	if _, err := os.ReadDir(dir); err == nil {
		t.Skip("this account may read everything")
	}
	r.want(probe.Reading{Partial: true})
}
