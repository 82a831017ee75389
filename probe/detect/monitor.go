package detect

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/probe"
)

// Monitor reads what a host's cards are doing, time and again, in one child process. A driver that
// hangs or crashes there is left alone for a while, and the others are read by a new child.
// It is not safe for concurrent use.
type Monitor struct {
	Options
	// Replay takes the readings from the host's description, and asks no driver.
	Replay bool

	child   *meterProcess
	resting map[probe.Vendor]*rest
	// dozing has the time at which each card that may sleep was last read without a task.
	dozing map[string]time.Time
	now    func() time.Time
}

// rest is a driver that has failed.
type rest struct {
	fault probe.Observation
	pause time.Duration
	until time.Time
	// gone is closed once the child that it took is dead. One that is stuck in the kernel is not given company.
	gone <-chan struct{}
}

const (
	firstRest, longestRest = 15 * time.Second, 15 * time.Minute
	// dozePeriod is how seldom a card is read that has no task and may sleep. Each reading puts its sleep off by some seconds.
	dozePeriod = 30 * time.Second
)

// Sample reads the cards. busy has the IDs of those with a task, and heads the processes whose families are to be followed.
func (m *Monitor) Sample(ctx context.Context, h probe.Host, busy []string, heads []int) (s probe.Sample) {
	if m.Replay {
		for i := range h.Devices {
			s.Readings = append(s.Readings, h.Recorded(&h.Devices[i]))
		}
		return s
	}
	if m.resting == nil {
		m.resting, m.dozing = map[probe.Vendor]*rest{}, map[string]time.Time{}
	}
	if m.now == nil {
		m.now = time.Now
	}
	s.CPU = map[int]probe.CPUUse{}
	first := true
	for _, vendor := range []probe.Vendor{probe.AMD, probe.Intel, probe.NVIDIA} {
		if cards := m.targets(h, vendor, busy); len(cards) > 0 && m.resting[vendor].over(m.now()) && ctx.Err() == nil {
			part := m.ask(ctx, question{Vendor: vendor, Cards: cards, Sysroot: m.Sysroot, Heads: heads, First: first})
			s.Readings, first = append(s.Readings, part.Readings...), false
			maps.Copy(s.CPU, part.CPU)
		}
		if r := m.resting[vendor]; r != nil && r.fault.Outcome.Broken() {
			s.Faults = append(s.Faults, r.fault)
		}
	}
	for _, r := range s.Readings {
		if delete(m.dozing, r.Card); r.MaySleep && !r.Asleep && !slices.Contains(busy, r.Card) {
			m.dozing[r.Card] = m.now()
		}
	}
	return s
}

// Rouse has the next sample read every card that is awake, however lately it was read.
func (m *Monitor) Rouse() { clear(m.dozing) }

func sourceFor(v probe.Vendor) probe.Source {
	if v == probe.NVIDIA {
		return probe.NVML
	}
	return probe.Sysfs
}

// targets leaves out the cards that their source did not list when they were probed.
func (m *Monitor) targets(h probe.Host, vendor probe.Vendor, busy []string) (cards []probe.Target) {
	for i := range h.Devices {
		d := &h.Devices[i]
		t := probe.Target{ID: d.ID, PCIAddress: d.PCIAddress.Value, UUID: d.UUID.Value, Slice: d.Slice, Index: d.NVMLIndex.Value, Busy: slices.Contains(busy, d.ID)}
		listed := slices.ContainsFunc(d.Sightings, func(s probe.Sighting) bool { return s.Source == sourceFor(vendor) })
		if d.Vendor == vendor && listed && (t.Busy || m.now().Sub(m.dozing[d.ID]) >= dozePeriod) {
			cards = append(cards, t)
		}
	}
	return cards
}

func (r *rest) over(now time.Time) bool {
	if r == nil {
		return true
	}
	select {
	case <-r.gone:
		return !now.Before(r.until)
	default:
		return false
	}
}

func (m *Monitor) ask(ctx context.Context, q question) probe.Sample {
	if m.child == nil || m.child.ended() {
		m.child = startMeters()
	}
	s := m.child.ask(ctx, q, cmp.Or(m.Timeout, DefaultTimeout))
	if len(s.Faults) == 0 {
		// It is trusted again by degrees, so that one which fails every few times rests ever longer too.
		if r := m.resting[q.Vendor]; r != nil {
			r.fault, r.pause = probe.Observation{}, max(r.pause-time.Second, firstRest/2)
		}
		return s
	}
	r := cmp.Or(m.resting[q.Vendor], &rest{pause: firstRest / 2})
	r.fault, r.pause, r.gone = s.Faults[0], min(2*r.pause, longestRest), m.child.gone
	r.fault.Source, r.fault.Driver, r.until = sourceFor(q.Vendor), string(q.Vendor), m.now().Add(r.pause)
	if m.Close(); ctx.Err() == nil {
		m.resting[q.Vendor] = r
	}
	return s
}

// Close ends the child. A later sample starts another.
func (m *Monitor) Close() {
	if m.child != nil {
		m.child.kill()
		m.child = nil
	}
}

// meterProcess is the parent's end of [serveMeters].
type meterProcess struct {
	questions io.Writer
	answers   chan probe.Sample
	kill      func()
	// gone is closed when it has ended, and then why says how.
	gone chan struct{}
	why  probe.Observation
}

func startMeters() *meterProcess {
	ctx, kill := context.WithCancel(context.Background())
	p := &meterProcess{answers: make(chan probe.Sample, 1), kill: kill, gone: make(chan struct{})}
	cmd := exec.CommandContext(ctx, self())
	cmd.Args = []string{"fetchagent-telemetry"}
	cmd.Env = append(os.Environ(), childVar+"="+meterChild, "GOTRACEBACK=none", "GOMAXPROCS=1", "GOGC=25")
	var stderr limitedBuffer
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	var out io.Reader
	var err error
	if p.questions, err = cmd.StdinPipe(); err == nil {
		if out, err = cmd.StdoutPipe(); err == nil {
			err = cmd.Start()
		}
	}
	if err != nil {
		p.questions, p.why = io.Discard, probe.Observation{Outcome: probe.Failed, Detail: "no child process could be started", Evidence: err.Error()}
		close(p.gone)
		return p
	}
	go answers(out, p.answers)
	go func() {
		_ = cmd.Wait()
		p.why = crash(cmd.ProcessState, stderr).Clean()
		close(p.gone)
	}()
	return p
}

func (p *meterProcess) ended() bool {
	select {
	case <-p.gone:
		return true
	default:
		return false
	}
}

// ask gives a fault, if there is one, in the sample.
func (p *meterProcess) ask(ctx context.Context, q question, timeout time.Duration) probe.Sample {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	go func() { _ = json.NewEncoder(p.questions).Encode(q) }() // a child that does not read must not hold us
	fault := probe.Observation{Outcome: probe.TimedOut, Detail: fmt.Sprintf("no answer within %v", timeout)}
	select {
	case s := <-p.answers:
		return s
	case <-p.gone:
		fault = p.why
	case <-ctx.Done():
	}
	return probe.Sample{Faults: []probe.Observation{fault}}
}
