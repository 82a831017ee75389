package telemetry

import (
	"cmp"
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/probe"
)

const (
	// staleAfter is the age at which a reading becomes unknown.
	staleAfter = time.Minute
	// keptMinutes is more than any rule looks back.
	keptMinutes = 12
)

// Tracker turns samples into evidence. It reads no clock.
type Tracker struct {
	// Minute is as in [Evidence].
	Minute time.Duration

	scene  Scene
	cards  map[string]*track
	runs   []Run
	faults []probe.Observation
	at     time.Time
}

type track struct {
	reading   probe.Reading
	past      []Moment
	available *int64
	// strangers are the processes on it that are known to be no task's.
	strangers []int
	// tasks are the heads that it had at its last reading, and changing is set if they changed even then.
	tasks    []int
	changing bool
}

func (t *track) fresh(now time.Time) bool {
	return t != nil && len(t.past) > 0 && now.Sub(t.past[len(t.past)-1].At) < staleAfter
}

func (s *Scene) heads(card string) (pids []int) {
	for _, t := range s.Tasks {
		if slices.Contains(t.Cards, card) {
			pids = append(pids, t.PID)
		}
	}
	slices.Sort(pids)
	return pids
}

// Add takes a sample, with the scenes before and after it was taken.
func (k *Tracker) Add(before Scene, s probe.Sample, after Scene, now time.Time) {
	runs := make([]Run, len(before.Tasks))
	for i, t := range before.Tasks {
		runs[i] = observe(t, before.Host, s)
	}
	sortOutTwins(runs, before.Host)
	for i, t := range before.Tasks {
		same := func(r Run) bool { return r.PID == t.PID && r.Name == t.Name && r.Astray == runs[i].Astray }
		if at := slices.IndexFunc(k.runs, same); at >= 0 && runs[i].Astray != "" && now.Sub(k.at) < staleAfter {
			runs[i].AstrayFor = k.runs[at].AstrayFor + now.Sub(k.at)
		}
	}
	k.scene, k.runs, k.faults, k.at = before, runs, s.Faults, now
	if k.cards == nil {
		k.cards = map[string]*track{}
	}
	for _, r := range s.Readings {
		d, t := before.Host.Device(r.Card), k.cards[r.Card]
		if d == nil {
			continue
		}
		if !t.fresh(now) {
			t = new(track)
			k.cards[r.Card] = t
		}
		// Around a task's start and end, its memory may be there and the task not.
		heads := before.heads(r.Card)
		changing := !slices.Equal(heads, after.heads(r.Card))
		settled := !changing && !t.changing && (t.past == nil || slices.Equal(heads, t.tasks))
		t.note(d, r, runs, settled && !before.Blind, before.Blind, now)
		t.reading, t.tasks, t.changing = r, heads, changing
		for k.Minute > 0 && now.Sub(t.past[0].At) > keptMinutes*k.Minute && len(t.past) > 2 {
			t.past = t.past[1:]
		}
	}
}

// observe finds a task's processes among the cards' users.
func observe(t Task, host probe.Host, s probe.Sample) Run {
	run := Run{Task: t, Memory: map[string]int64{}}
	if use, known := s.CPU[t.PID]; known {
		run.CPU = &use
	}
	var computes, listed []string
	for _, r := range s.Readings {
		if r.Users != nil || r.Asleep {
			listed = append(listed, r.Card)
		}
		for _, u := range r.Users {
			if u.Head == 0 || u.Head != t.PID {
				continue
			}
			if u.Memory != nil {
				run.Memory[r.Card] += int64(*u.Memory)
			}
			if !u.Bystander && host.Device(r.Card) != nil {
				computes = append(computes, r.Card)
			}
		}
	}
	// Many programs open a second card beside the one that they use.
	run.atHome = slices.ContainsFunc(t.Cards, func(id string) bool { return slices.Contains(computes, id) })
	if !run.atHome && len(computes) > 0 && len(t.Cards) > 0 && !slices.ContainsFunc(t.Cards, func(id string) bool { return !slices.Contains(listed, id) }) {
		run.Astray = computes[0]
	}
	return run
}

// sortOutTwins takes a doubtful task to have been given the twin that it computes on.
// But however the client numbers its cards, it has not two numbers for one.
func sortOutTwins(runs []Run, host probe.Host) {
	meant := map[string]string{} // by card, the one that its tasks were taken to be given
	for _, r := range runs {
		if r.atHome {
			meant[r.Cards[0]] = r.Cards[0]
		}
	}
	for i, r := range runs {
		if r.Astray == "" || !r.Doubtful || cmp.Or(meant[r.Astray], r.Cards[0]) != r.Cards[0] {
			continue
		}
		if given := host.Device(r.Cards[0]); given != nil && given.Name.Value == host.Device(r.Astray).Name.Value {
			meant[r.Astray], runs[i].Cards, runs[i].Astray = r.Cards[0], []string{r.Astray}, ""
		}
	}
}

// Borrows reports whether a chip takes the host's memory when its own is full, so that its own says little.
func Borrows(d *probe.Device) bool {
	return d.Integrated.Value || d.BoardMemory.Known() && d.UsableMemory.Value > d.BoardMemory.Value*21/20
}

// memoryOf returns the bytes of a task on a card, and whether those are known.
func memoryOf(run Run, r *probe.Reading) (bytes int64, known bool) {
	if bytes, seen := run.Memory[r.Card]; seen {
		return bytes, true
	}
	absent := r.Users != nil && run.PID != 0 && !slices.ContainsFunc(r.Users, func(u probe.User) bool { return u.Head == run.PID })
	// Some drivers list nobody. So a task is absent from its own card only if it is seen on another.
	return 0, absent && (len(run.Memory) > 0 || !slices.Contains(run.Cards, r.Card))
}

// note adds the moment of a new reading.
func (t *track) note(d *probe.Device, r probe.Reading, runs []Run, settled, blind bool, now time.Time) {
	m := Moment{At: now, Load: r.Utilization, Throttle: r.Throttle}
	var own, all int64
	var given, still int
	ownKnown, allKnown := true, true
	for _, run := range runs {
		bytes, known := memoryOf(run, &r)
		if all, allKnown = all+bytes, allKnown && known; !slices.Contains(run.Cards, d.ID) {
			continue
		}
		own, ownKnown, given = own+bytes, ownKnown && known, given+1
		if run.Still {
			still++
		} else if run.CPU != nil {
			m.Waiting = new(max(run.CPU.Waiting, *cmp.Or(m.Waiting, new(0.0))))
		}
	}
	m.Working = given > 0 && still == 0
	var strange int64
	if !blind {
		strange = t.noteStrangers(r, allKnown)
	}
	switch {
	case r.UsedMemory == nil || Borrows(d):
	case allKnown && settled:
		m.Foreign = new(max(int64(*r.UsedMemory)-all, 0))
	case strange > 0:
		m.Foreign = new(min(strange, int64(*r.UsedMemory)))
	}
	switch {
	case r.FreeMemory == nil || Borrows(d):
		t.available = nil
	case ownKnown && settled:
		t.available = new(int64(*r.FreeMemory) + own)
	case r.UsedMemory != nil && (t.available != nil || strange > 0):
		// What cannot be told from our own is not held against the next task, but what comes free counts.
		free := int64(*r.FreeMemory)
		most := free + int64(*r.UsedMemory) - strange
		guess := *cmp.Or(t.available, &most)
		if was := t.reading.FreeMemory; settled && was != nil {
			guess += max(free-int64(*was), 0)
		}
		t.available = new(max(min(guess, most), free+own))
	}
	t.past = append(t.past, m)
}

// noteStrangers returns the bytes of the processes that are known to be no task's, which holds while tasks come and go.
// Such a one was there the time before, and was once seen beside every task's own: else it may work for one, as a container's does.
func (t *track) noteStrangers(r probe.Reading, tasksSeen bool) (bytes int64) {
	known := t.strangers
	t.strangers = nil
	for _, u := range r.Users {
		lasts := slices.ContainsFunc(t.reading.Users, func(was probe.User) bool { return was.PID == u.PID && was.Head == 0 })
		if u.Head == 0 && u.Memory != nil && lasts && (tasksSeen || slices.Contains(known, u.PID)) {
			t.strangers, bytes = append(t.strangers, u.PID), bytes+int64(*u.Memory)
		}
	}
	return bytes
}

// Evidence returns what is known now, which is nothing of a card whose last reading is stale.
func (k *Tracker) Evidence(now time.Time) *Evidence {
	e := &Evidence{Faults: k.faults, Throttled: k.scene.Throttled, CPUs: k.scene.Host.System.CPUs, AllowedCPUs: k.scene.AllowedCPUs, Minute: k.Minute, Until: now.Add(staleAfter)}
	if now.Sub(k.at) < staleAfter {
		e.Runs = k.runs
	}
	for i := range k.scene.Host.Devices {
		d := &k.scene.Host.Devices[i]
		c := &Card{Device: d, Resting: !d.Usable() || slices.Contains(k.scene.Resting, d.ID), Tuned: slices.Contains(k.scene.Tuned, d.ID)}
		if t := k.cards[d.ID]; t.fresh(now) {
			c.Now, c.Available, c.Past = t.reading, t.available, slices.Clip(t.past)
			if stale := t.past[len(t.past)-1].At.Add(staleAfter); stale.Before(e.Until) {
				e.Until = stale
			}
		}
		e.Cards = append(e.Cards, c)
	}
	return e
}
