package telemetry

import (
	"slices"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/probe"
)

const card = "0000:02:00.0"

// step is a sample of a card with 6000 MB: its task's process or 0, that task's memory if it is listed, and what is in use.
type step struct {
	task, listed, used int
	// available is what should follow, or -1.
	available int64
}

func TestAvailableMemory(t *testing.T) {
	const unlisted = -1
	host, err := probe.Builtin("gtx1660s-gtx1650")
	if err != nil {
		t.Fatal(err)
	}
	for name, steps := range map[string][]step{
		"a task's own is available":            {{7, 5000, 5200, 5800}, {7, 5500, 5700, 5800}},
		"a program comes and goes":             {{7, 2000, 2000, 6000}, {7, 2000, 5000, 3000}, {7, 2000, 2000, 6000}},
		"that of a task which has just ended":  {{7, 5000, 5000, 6000}, {0, 0, 5000, 6000}, {0, 0, 0, 6000}},
		"what stays after it is another's":     {{7, 5000, 5000, 6000}, {0, 0, 5000, 6000}, {0, 0, 5000, 1000}},
		"a task that has yet to take its own":  {{0, 0, 3000, 3000}, {7, unlisted, 3000, 3000}, {7, unlisted, 3000, 3000}, {7, 2000, 5000, 3000}},
		"processes are never listed":           {{7, unlisted, 5000, -1}, {0, unlisted, 5000, -1}, {0, unlisted, 0, 6000}, {8, unlisted, 5000, 6000}, {8, unlisted, 5000, 6000}},
		"an unlisted task's memory swings":     {{0, unlisted, 0, 6000}, {7, unlisted, 5000, 6000}, {7, unlisted, 1000, 6000}},
		"a program leaves from under it, then": {{0, unlisted, 3000, 3000}, {7, unlisted, 5000, 3000}, {7, unlisted, 2000, 6000}},
	} {
		k, now := Tracker{Minute: time.Minute}, time.Unix(1e9, 0)
		for i, s := range steps {
			scene, r := Scene{Host: host}, probe.Reading{Card: card, UsedMemory: new(probe.Size(s.used)), FreeMemory: new(probe.Size(6000 - s.used))}
			if s.task != 0 {
				scene.Tasks = []Task{{PID: s.task, Cards: []string{card}}}
			}
			if s.listed > 0 {
				r.Users = []probe.User{{PID: 99, Head: s.task, Memory: new(probe.Size(s.listed))}}
			}
			now = now.Add(DefaultPeriod)
			k.Add(scene, probe.Sample{Readings: []probe.Reading{r}}, scene, now)
			got := int64(-1)
			if a := k.Evidence(now).Card(card).Available; a != nil {
				got = *a
			}
			if got != s.available {
				t.Errorf("%s, step %d: %d is available, want %d", name, i, got, s.available)
			}
		}
		k.Add(Scene{Host: host}, probe.Sample{}, Scene{Host: host}, now.Add(staleAfter))
		if e := k.Evidence(now.Add(staleAfter)); e.Card(card).Available != nil || e.Live(card).UsedMemory != nil {
			t.Errorf("%s: a stale reading stands", name)
		}
	}
}

func TestATaskThatStartsDuringASampleIsNoOtherProgram(t *testing.T) {
	host, _ := probe.Builtin("gtx1660s-gtx1650")
	var k Tracker
	full := probe.Sample{Readings: []probe.Reading{{Card: card, UsedMemory: new(probe.Size(5000)), FreeMemory: new(probe.Size(1000)), Users: []probe.User{}}}}
	now := time.Now()
	k.Add(Scene{Host: host}, full, Scene{Host: host, Tasks: []Task{{PID: 7, Cards: []string{card}}}}, now)
	if c := k.Evidence(now).Card(card); c.Available != nil || c.Past[0].Foreign != nil {
		t.Errorf("%+v", c)
	}
}

// follow takes one sample of the card, which has 6000 bytes, and tasks with the given IDs.
func follow(k *Tracker, used probe.Size, users []probe.User, tasks ...int) *Evidence {
	host, _ := probe.Builtin("gtx1660s-gtx1650")
	scene, now := Scene{Host: host}, k.at.Add(DefaultPeriod)
	for _, pid := range tasks {
		scene.Tasks = append(scene.Tasks, Task{PID: pid, Cards: []string{card}})
	}
	k.Add(scene, probe.Sample{Readings: []probe.Reading{{Card: card, UsedMemory: &used, FreeMemory: new(6000 - used), Users: users}}}, scene, now)
	return k.Evidence(now)
}

func TestAProgramIsSeenAmongShortTasks(t *testing.T) {
	var k Tracker
	follow(&k, 0, []probe.User{})
	program := probe.User{PID: 42, Memory: new(probe.Size(4000))}
	for pid := 100; pid < 106; pid++ {
		users, used := []probe.User{program, {PID: pid, Head: pid, Memory: new(probe.Size(1000))}}, probe.Size(5000)
		if pid > 103 { // these have yet to open the card
			users, used = users[:1], 4000
		}
		c := follow(&k, used, users, pid).Card(card)
		if foreign := c.Past[len(c.Past)-1].Foreign; pid > 100 && (*c.Available != 2000 || foreign == nil || *foreign != 4000) {
			t.Errorf("under task %d, %d is available, and others have %v", pid, *c.Available, foreign)
		}
	}
}

func TestAServerThatWorksForATaskIsNoOtherProgram(t *testing.T) {
	var k Tracker
	follow(&k, 0, []probe.User{})
	for range 4 {
		c := follow(&k, 4000, []probe.User{{PID: 42, Memory: new(probe.Size(4000))}}, 7).Card(card)
		if *c.Available != 6000 || c.Past[len(c.Past)-1].Foreign != nil {
			t.Errorf("%+v", c)
		}
	}
}

func TestUnlistedTasksShareWhatTheyHaveTogether(t *testing.T) {
	var k Tracker
	follow(&k, 500, nil)
	if e := follow(&k, 5500, nil, 7); e.MemoryOf(e.Runs[0])[card] != 5000 {
		t.Errorf("one has %v", e.MemoryOf(e.Runs[0]))
	}
	e := follow(&k, 5500, []probe.User{{PID: 7, Head: 7, Memory: new(probe.Size(1000))}}, 7, 8, 9)
	for i, want := range []int64{1000, 2000, 2000} {
		if got := e.MemoryOf(e.Runs[i])[card]; got != want {
			t.Errorf("task %d of three has %d, want %d", i, got, want)
		}
	}
}

func TestTwinsInAnUnsureOrder(t *testing.T) {
	host, err := probe.ParseProfile("profile: 1\ncards: [{name: Radeon RX 6600, pci_address: \"01:00.0\", opencl: 2.0, count: 3}]")
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		given, computes []int
		astray          int
	}{
		"the order is another":   {[]int{0, 1, 2}, []int{1, 2, 0}, 0},
		"with two on each":       {[]int{0, 0, 1, 1}, []int{1, 1, 0, 0}, 0},
		"all take the first":     {[]int{2, 1, 0}, []int{0, 0, 0}, 2},
		"two take a third's own": {[]int{0, 1}, []int{2, 2}, 1},
	} {
		scene, s := Scene{Host: host}, probe.Sample{}
		for _, d := range host.Devices {
			s.Readings = append(s.Readings, probe.Reading{Card: d.ID, Users: []probe.User{}})
		}
		for i, given := range c.given {
			scene.Tasks = append(scene.Tasks, Task{PID: 10 + i, Cards: []string{host.Devices[given].ID}, Doubtful: true})
			r := &s.Readings[c.computes[i]]
			r.Users = append(r.Users, probe.User{PID: 10 + i, Head: 10 + i})
		}
		var k Tracker
		k.Add(scene, s, scene, time.Now())
		if astray := slices.DeleteFunc(k.runs, func(r Run) bool { return r.Astray == "" }); len(astray) != c.astray {
			t.Errorf("%s: %+v", name, astray)
		}
	}
}
