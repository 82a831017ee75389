package detect

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/fetchagent/fetchagent/internal/sys/procs"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/internal/nvml"
	"github.com/fetchagent/fetchagent/probe/internal/sysfs"
)

// meterChild is the value of childVar for the child of a [Monitor].
const meterChild = "meters"

// question asks that child for the cards of one vendor.
type question struct {
	Vendor  probe.Vendor
	Cards   []probe.Target
	Sysroot string
	// Heads are the processes to follow. First is set for the first question of a sample.
	Heads []int
	First bool
}

// serveMeters answers questions until the parent goes, even if a driver holds it then.
func serveMeters() {
	questions := make(chan question)
	go func() {
		for in := json.NewDecoder(os.Stdin); ; {
			var q question
			if in.Decode(&q) != nil {
				syscall.Exit(0)
			}
			questions <- q
		}
	}()
	m := meters{lineage: procs.Lineage{Proc: os.DirFS("/proc")}, hostPIDs: procs.HostPIDs(), drm: map[probe.Vendor]*sysfs.Meter{}}
	for q := range questions {
		answer, _ := json.Marshal(m.answer(q, time.Now())) // clean readings have no value that JSON lacks
		fmt.Printf("%s%s\n", answerMark, answer)
	}
}

// answers passes on what a child answers, and nothing that a driver prints.
func answers(out io.Reader, to chan<- probe.Sample) {
	lines := bufio.NewScanner(out)
	lines.Buffer(nil, maxOutputBytes)
	for mark := answerMark[1:]; lines.Scan(); {
		var s probe.Sample
		if line := lines.Bytes(); len(line) > len(mark) && string(line[:len(mark)]) == mark && json.Unmarshal(line[len(mark):], &s) == nil {
			select {
			case to <- s:
			default: // it was not asked for
			}
		}
	}
}

// meters is what the child keeps from one sample to the next.
type meters struct {
	nvml     nvml.Meter
	drm      map[probe.Vendor]*sysfs.Meter
	lineage  procs.Lineage
	hostPIDs bool

	families map[int][]int
	heads    []int
	soughtAt time.Time
}

// seekPeriod is how long families are taken to stay as they are, unless the heads change or a card has a new user.
const seekPeriod = time.Minute

func (m *meters) seek(heads []int, now time.Time) {
	m.families, m.heads, m.soughtAt = m.lineage.Families(heads), heads, now
}

func (m *meters) answer(q question, now time.Time) (s probe.Sample) {
	if q.First || m.families == nil {
		if !slices.Equal(q.Heads, m.heads) || now.Sub(m.soughtAt) >= seekPeriod {
			m.seek(q.Heads, now)
		}
		s.CPU = map[int]probe.CPUUse{}
		for head, share := range m.lineage.Shares(m.families, now) {
			s.CPU[head] = probe.CPUUse(share)
		}
	}
	root, maySleep := cmp.Or(q.Sysroot, "/"), map[string]bool{}
	awake := slices.DeleteFunc(slices.Clone(q.Cards), func(card probe.Target) (asleep bool) {
		if asleep, maySleep[card.ID] = sysfs.Power(root, card.PCIAddress); asleep {
			s.Readings = append(s.Readings, probe.Reading{Card: card.ID, Asleep: true})
		}
		return asleep
	})
	if q.Vendor != probe.NVIDIA {
		m.drm[q.Vendor] = cmp.Or(m.drm[q.Vendor], &sysfs.Meter{Root: root, HostPIDs: m.hostPIDs})
		s.Readings = append(s.Readings, m.drm[q.Vendor].Read(awake, m.families, now)...)
	} else if readings, fault := m.readNVML(awake, maySleep); fault.Outcome.Broken() {
		s.Faults = append(s.Faults, fault)
	} else {
		s.Readings = append(s.Readings, readings...)
	}
	for i, r := range s.Readings {
		r.MaySleep = maySleep[r.Card]
		if slices.ContainsFunc(r.Users, func(u probe.User) bool { return !m.lineage.Knows(u.PID) }) && !m.soughtAt.Equal(now) {
			m.seek(q.Heads, now)
		}
		m.identify(r.Users)
		s.Readings[i] = r.Clean()
	}
	return s
}

func (m *meters) readNVML(cards []probe.Target, maySleep map[string]bool) (readings []probe.Reading, fault probe.Observation) {
	if m.nvml == nil && len(cards) > 0 {
		m.nvml, fault = nvml.NewMeter()
	}
	if m.nvml == nil {
		return nil, fault
	}
	readings, fault = m.nvml.Read(cards)
	// While one card computes, starting NVML afresh each time would cost more than another's sleep saves.
	if !slices.ContainsFunc(cards, func(c probe.Target) bool { return c.Busy }) && slices.ContainsFunc(cards, func(c probe.Target) bool { return maySleep[c.ID] }) {
		m.nvml.Release()
	}
	if !m.hostPIDs {
		m.contain(readings)
	}
	return readings, fault
}

// contain is for a container, where newer drivers list only its processes, and older ones give the host's IDs.
// So the lists are believed if they name a process, and none that is not here.
func (m *meters) contain(readings []probe.Reading) {
	var users []probe.User
	for _, r := range readings {
		users = append(users, r.Users...)
	}
	ours := len(users) > 0 && !slices.ContainsFunc(users, func(u probe.User) bool { return m.lineage.Name(u.PID) == "" })
	for i := range readings {
		if readings[i].Partial = true; !ours {
			readings[i].Users = nil
		}
	}
}

func (m *meters) identify(users []probe.User) {
	for i := range users {
		u := &users[i]
		u.Name = m.lineage.Name(u.PID)
		for head, family := range m.families {
			if slices.Contains(family, u.PID) {
				u.Head = head
			}
		}
	}
}
