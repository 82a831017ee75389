//go:build !nodrivers

package detect

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/fetchagent/fetchagent/internal/lab/emulate"
	"github.com/fetchagent/fetchagent/internal/sys/procs"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/internal/sysfs"
)

const (
	nvidiaCard = "0000:01:00.0"
	amdCard    = "0000:0a:00.0"
)

// liveHost has n cards of each of two vendors, each with one process.
func liveHost(tb testing.TB, n int, pid func() int) probe.Host {
	tb.Helper()
	h, err := probe.ParseProfile(fmt.Sprintf(`profile: 1
cards:
  - {name: GeForce RTX 3060, pci_address: "01:00.0", memory: 12 GiB, cuda: 12.4, count: %d}
  - {name: Radeon RX 6600, pci_address: "0a:00.0", memory: 8 GiB, opencl: 2.0, count: %[1]d}`, n))
	if err != nil {
		tb.Fatal(err)
	}
	for _, d := range h.Devices {
		h.Readings = append(h.Readings, probe.Reading{
			Card: d.ID, Utilization: new(0.5), UsedMemory: new(probe.Size(1 << 30)), Celsius: new(60.0), Watts: new(90.0), WattLimit: new(120.0),
			ClockMHz: new(1800.0), Throttle: probe.PowerCap, Users: []probe.User{{PID: pid(), Memory: new(probe.Size(1 << 30))}},
		})
	}
	return h
}

// wrapped starts a wrapper, and returns its ID and that of its application.
func wrapped(tb testing.TB) (head, app int) {
	tb.Helper()
	cmd := exec.Command("sh", "-c", "exec 3<&0; cat <&3 >/dev/null & echo $!; wait")
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { in.Close(); _ = cmd.Wait() })
	line, _ := bufio.NewReader(out).ReadString('\n')
	app, _ = strconv.Atoi(strings.TrimSpace(line))
	return cmd.Process.Pid, app
}

// monitor has a clock that the test moves.
func monitor(tb testing.TB, h probe.Host, faults emulate.Faults) (*Monitor, *time.Time) {
	now := time.Now()
	m := &Monitor{Options: emulated(tb, h, faults), now: func() time.Time { return now }}
	tb.Cleanup(m.Close)
	return m, &now
}

func cardsRead(s probe.Sample) (ids []string) {
	for _, r := range s.Readings {
		if r.Utilization != nil {
			ids = append(ids, r.Card)
		}
	}
	slices.Sort(ids)
	return ids
}

func TestOneChildReadsEveryCardAndFindsAWrappersApplication(t *testing.T) {
	head, app := wrapped(t)
	h := liveHost(t, 1, func() int { return app })
	m, _ := monitor(t, h, emulate.Faults{})
	m.Sample(t.Context(), h, nil, []int{head})
	child := m.child
	s := m.Sample(t.Context(), h, nil, []int{head})
	if len(s.Readings) != 2 || len(s.Faults) > 0 || m.child != child {
		t.Fatalf("%+v", s)
	}
	for _, r := range s.Readings {
		if *r.Utilization != 0.5 || *r.UsedMemory != 1<<30 || *r.Celsius != 60 || *r.Watts != 90 || *r.WattLimit != 120 || *r.ClockMHz != 1800 {
			t.Errorf("%+v", r)
		}
		if len(r.Users) != 1 || r.Users[0].Head != head || r.Users[0].Bystander || r.Users[0].Name == "" {
			t.Errorf("%s is used by %+v", r.Card, r.Users)
		}
	}
	m.Close()
	<-child.gone
}

func TestAWrappersNextProgramIsTheTasksAtOnce(t *testing.T) {
	root, now := t.TempDir(), time.Now()
	put := func(name, content string) {
		if path := filepath.Join(root, "proc", name); os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path, []byte(content), 0o644) != nil {
			t.Fatal("cannot write", path)
		}
	}
	m := meters{lineage: procs.Lineage{Proc: os.DirFS(filepath.Join(root, "proc"))}, drm: map[probe.Vendor]*sysfs.Meter{}}
	q := question{Vendor: probe.AMD, Cards: []probe.Target{{PCIAddress: amdCard}}, Sysroot: root, Heads: []int{10}, First: true}
	put("10/stat", "10 (wrapper) S 1"+strings.Repeat(" 0", 30))
	m.answer(q, now)
	put("11/stat", "11 (app) S 10"+strings.Repeat(" 0", 30))
	put("11/fdinfo/3", "drm-pdev:\t"+amdCard)
	if users := m.answer(q, now.Add(seekPeriod/2)).Readings[0].Users; len(users) != 1 || users[0].Head != 10 {
		t.Errorf("%+v", users)
	}
}

func TestInAContainerOnlyItsOwnIDsAreBelieved(t *testing.T) {
	m := meters{lineage: procs.Lineage{Proc: fstest.MapFS{"7/comm": {Data: []byte("app")}}}}
	for name, c := range map[string]struct {
		listed   []probe.User
		believed bool
	}{"ours": {[]probe.User{{PID: 7}}, true}, "the host's": {[]probe.User{{PID: 7}, {PID: 90210}}, false}, "none": {[]probe.User{}, false}} {
		readings := []probe.Reading{{Users: c.listed}, {Users: []probe.User{}}}
		if m.contain(readings); slices.ContainsFunc(readings, func(r probe.Reading) bool { return r.Users != nil != c.believed || !r.Partial }) {
			t.Errorf("%s: %+v", name, readings)
		}
	}
}

func TestABrokenDriverCostsOnlyItsReadings(t *testing.T) {
	nvml := []probe.Source{probe.NVML}
	for outcome, faults := range map[probe.Outcome]emulate.Faults{probe.Crashed: {Crash: nvml}, probe.TimedOut: {Hang: nvml}} {
		h := liveHost(t, 1, os.Getpid)
		m, now := monitor(t, h, faults)
		var pauses []time.Duration
		for range 3 {
			if outcome == probe.TimedOut {
				m.Timeout = 50 * time.Millisecond
			}
			m.Sample(t.Context(), h.Keep(func(d *probe.Device) bool { return d.ID == nvidiaCard }), nil, nil)
			r := m.resting[probe.NVIDIA]
			<-r.gone
			until := r.until
			*now, m.Timeout = until.Add(-time.Second), time.Minute
			s := m.Sample(t.Context(), h, nil, nil)
			if !slices.Equal(cardsRead(s), []string{amdCard}) || len(s.Faults) != 1 || s.Faults[0].Outcome != outcome || r.until != until {
				t.Fatalf("%s: %+v", outcome, s)
			}
			*now, pauses = until, append(pauses, r.pause)
		}
		if !slices.Equal(pauses, []time.Duration{firstRest, 2 * firstRest, 4 * firstRest}) {
			t.Errorf("%s: it rested for %v", outcome, pauses)
		}
		m.Close()
		m.Options = emulated(t, h, emulate.Faults{})
		if s := m.Sample(t.Context(), h, nil, nil); len(cardsRead(s)) != 2 || len(s.Faults) > 0 {
			t.Errorf("once mended: %+v", s)
		}
	}
}

func TestAChildThatCannotDieGetsNoCompany(t *testing.T) {
	if r := (&rest{gone: make(chan struct{})}); r.over(time.Now()) {
		t.Error("its driver would be asked again")
	}
}

func TestACardThatSleepsIsLeftAlone(t *testing.T) {
	h := liveHost(t, 1, os.Getpid)
	for i := range h.Readings {
		h.Readings[i].Asleep = true
	}
	m, now := monitor(t, h, emulate.Faults{Crash: []probe.Source{probe.NVML}})
	if s := m.Sample(t.Context(), h, nil, nil); len(s.Readings) != 2 || !s.Readings[0].Asleep || !s.Readings[1].Asleep || cardsRead(s) != nil || len(s.Faults) > 0 {
		t.Fatalf("%+v", s)
	}
	if err := os.WriteFile(filepath.Join(m.Sysroot, "sys/bus/pci/devices", amdCard, "power/runtime_status"), []byte("active\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	var read []int
	for _, busy := range [][]string{nil, nil, nil, nil, {amdCard}, {amdCard}} {
		read, *now = append(read, len(cardsRead(m.Sample(t.Context(), h, busy, nil)))), now.Add(dozePeriod/3)
	}
	if !slices.Equal(read, []int{1, 0, 0, 1, 1, 1}) {
		t.Errorf("an idle card was read so: %v", read)
	}
}

// These are for the benchmark, which is outside the package since it needs the rules.
var LiveHost, Wrapped, Emulated = liveHost, wrapped, emulated

func (m *Monitor) ChildGone() chan struct{} { return m.child.gone }
