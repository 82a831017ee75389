package rules

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/telemetry"
	"github.com/fetchagent/fetchagent/probe"
)

// instant is a sample of two cards, of which the first has been given a task. It starts out healthy, with a desktop.
type instant struct {
	scene      telemetry.Scene
	own, other probe.Reading
	cpu        probe.CPUUse
	faults     []probe.Observation
	minute     float64
}

const taskPID = 700

func megabytes(n int) *probe.Size { return new(probe.Size(n) << 20) }

func healthy(host probe.Host, minute float64) instant {
	const own, other = "0000:02:00.0", "0000:01:00.0"
	return instant{
		scene: telemetry.Scene{Host: host, AllowedCPUs: 3, Tasks: []telemetry.Task{{Project: "http://p.example/", Name: "wu_1", App: "fold", PID: taskPID, Cards: []string{own}, Elapsed: 600}}},
		own: probe.Reading{
			Card: own, Utilization: new(0.98), UsedMemory: megabytes(2900), FreeMemory: megabytes(3037), Celsius: new(84.0), ClockMHz: new(1200.0), Throttle: probe.PowerCap,
			Users: []probe.User{{PID: 701, Head: taskPID, Memory: megabytes(2000)}, {PID: 5, Name: "Xorg", Memory: megabytes(900), Bystander: true}},
		},
		other: probe.Reading{Card: other, Utilization: new(0.0), UsedMemory: megabytes(0), FreeMemory: megabytes(3904), Throttle: probe.Unthrottled, Users: []probe.User{}},
		cpu:   probe.CPUUse{Running: 0.3, Waiting: 0.02}, minute: minute,
	}
}

func (s *instant) stray() {
	s.own.Users, s.other.Users = s.own.Users[1:], s.own.Users[:1]
	s.own.Utilization, s.own.UsedMemory, s.other.UsedMemory = new(0.0), megabytes(900), megabytes(2000)
}

func (s *instant) starve() { s.own.Utilization, s.cpu.Waiting = new(0.3), 0.6 }

func (s *instant) hog(mb int) {
	s.other.UsedMemory, s.other.Users = megabytes(mb), []probe.User{{PID: 42, Name: "llm", Memory: megabytes(mb)}}
}

// followed returns each finding as it stood when it was last raised in a quarter of an hour, or else in a glance.
func followed(t *testing.T, agent, glance bool, change func(*instant)) (all []finding.Finding) {
	t.Helper()
	host, err := probe.Builtin("gtx1660s-gtx1650")
	if err != nil {
		t.Fatal(err)
	}
	k, now, samples, period := telemetry.Tracker{Minute: time.Minute}, time.Unix(1e9, 0), 90, telemetry.DefaultPeriod
	if glance {
		k.Minute, samples, period = 0, 4, time.Second/3
	}
	for i := range samples {
		s := healthy(host, float64(i)*period.Minutes())
		change(&s)
		now = now.Add(period)
		k.Add(s.scene, probe.Sample{Readings: []probe.Reading{s.own, s.other}, CPU: map[int]probe.CPUUse{taskPID: s.cpu}, Faults: s.faults}, s.scene, now)
		readings := k.Evidence(now)
		found := diagnosed(t, &diagnose.Evidence{Dir: &stock.Dir{}, Telemetry: readings, Agent: agent}).Findings
		if alone := OfTelemetry(readings, agent); !reflect.DeepEqual(alone, found) {
			t.Fatalf("the readings alone give %+v, and all rules %+v", alone, found)
		}
		if glance || len(found) >= len(all) && len(found) > 0 {
			all = found
		}
	}
	return all
}

func TestFaultsOfCardsAtWork(t *testing.T) {
	for _, c := range []struct {
		code        finding.Code
		atAGlance   bool
		change      func(*instant)
		message     []string
		ours, stock string
	}{
		{"task-on-other-card", true, (*instant).stray, []string{"wu_1 was given the GTX 1660 SUPER", "computes on the GTX 1650", "2000 MB"}, "config exclude 0000:02:00.0 --app fold", "config exclude"},
		{"card-underused", false, func(s *instant) { s.own.Utilization = new(0.18) }, []string{"18%", "10 min", "1 task of fold"}, "card 0000:02:00.0 --tasks auto", "appconfig tasks-per-gpu fold 2 --project"},
		{"card-underused", false, func(s *instant) { s.own.Utilization, s.own.FreeMemory = new(0.18), megabytes(100) }, []string{"18%"}, "would need 2000 MB", "100 MB is free"},
		{"task-starved-of-cpu", false, (*instant).starve, []string{"60% of the last 3 min", "30%"}, "max_ncpus_pct 50` allows 2 in place of 3", "max_ncpus_pct 50"},
		{"card-throttled", true, func(s *instant) { s.own.Throttle = probe.Heat }, []string{"Heat has slowed", "84 °C and 1200 MHz"}, "nvidia-smi -pl", "fans"},
		{"card-throttled", true, func(s *instant) { s.own.Throttle = probe.Brake }, []string{"protection", "100%"}, "power supply", "power supply"},
		{"card-memory-taken", true, func(s *instant) { s.hog(3000) }, []string{"3000 MB of the 3904 MB", "GTX 1650", "llm (process 42"}, "waits", "exclusive_gpu_app"},
		{"readings-lost", true, func(s *instant) {
			s.faults = []probe.Observation{{Source: probe.NVML, Driver: "nvidia", Outcome: probe.TimedOut, Detail: "no answer within 10s"}}
		}, []string{"nvidia cards", "nvml timed out"}, "No task is held back", "kernel's log"},
	} {
		for agent, fix := range map[bool]string{true: c.ours, false: c.stock} {
			found := followed(t, agent, false, c.change)
			if f := only(t, found, c.code); len(found) > 1 || !says(f, c.message...) || !strings.Contains(f.Fix, fix) {
				t.Errorf("%s: %+v", c.code, found)
			}
		}
		if found := followed(t, false, true, c.change); (len(found) == 1 && found[0].Code == c.code) != c.atAGlance || len(found) > 1 {
			t.Errorf("%s at a glance: %+v", c.code, found)
		}
	}
}

func TestWellCardsAndBlipsGiveNoFinding(t *testing.T) {
	during := func(from, to float64, change func(*instant)) func(*instant) {
		return func(s *instant) {
			if s.minute >= from && s.minute < to {
				change(s)
			}
		}
	}
	idle := func(s *instant) { s.own.Utilization = new(0.0) }
	for name, change := range map[string]func(*instant){
		"a power cap and a desktop": func(*instant) {},
		"a long start-up":           during(0, 8, func(s *instant) { idle(s); s.own.Users = s.own.Users[1:] }),
		"a look at the other card":  during(0, 0.9, (*instant).stray),
		"a context on both":         func(s *instant) { s.other.Users = []probe.User{{PID: 701, Head: taskPID, Memory: megabytes(100)}} },
		"a burst of other work":     during(5, 6, (*instant).starve),
		"a hot minute":              during(5, 6.5, func(s *instant) { s.own.Throttle = probe.Heat }),
		"a short-lived program":     during(5, 5.9, func(s *instant) { s.hog(3500) }),
		"an idle card that is hot":  func(s *instant) { s.other.Throttle = probe.Heat },
		"spinning beside CPU tasks": func(s *instant) { s.cpu.Waiting = 0.6 },
		"a suspended task":          func(s *instant) { idle(s); s.scene.Tasks[0].Still = true },
		"the volunteer's throttle":  func(s *instant) { s.starve(); s.scene.Throttled = true },
		"a card that is tuned":      func(s *instant) { idle(s); s.scene.Tuned = []string{s.own.Card} },
		"a game on a paused card":   func(s *instant) { s.hog(3500); s.scene.Resting = []string{s.other.Card} },
		"an APU's full carve-out": func(s *instant) {
			s.hog(3900)
			s.scene.Host.Devices[1].BoardMemory.Value = 512 << 20
		},
		"a client that is silent":   func(s *instant) { s.hog(3500); s.scene.Tasks, s.scene.Blind = nil, true },
		"an unknown load":           func(s *instant) { s.starve(); s.own.Utilization = nil },
		"unknown users of its card": func(s *instant) { s.stray(); s.own.Users, s.own.Utilization = nil, nil },
		"a container":               func(s *instant) { s.stray(); s.own.Users, s.other.Users, s.own.Utilization = nil, nil, nil },
		"a driver that lists none":  func(s *instant) { s.own.Users, s.own.UsedMemory = []probe.User{}, megabytes(5000) },
		"WDDM's lack of sizes":      func(s *instant) { s.own.Users[0].Memory, s.own.UsedMemory = nil, megabytes(5000) },
		"twins in an unsure order": func(s *instant) {
			s.stray()
			s.other.Utilization, s.scene.Tasks[0].Doubtful = new(1.0), true
			s.scene.Host.Devices[1].Name = s.scene.Host.Devices[0].Name
		},
	} {
		if found := followed(t, true, false, change); len(found) > 0 {
			t.Errorf("%s: %+v", name, found)
		}
	}
	if found := followed(t, false, true, func(s *instant) { s.stray(); s.scene.Tasks[0].Elapsed = 5 }); len(found) > 0 {
		t.Errorf("a glance at a start-up: %+v", found)
	}
}

func TestProgramsCanBeLeftUnnamed(t *testing.T) {
	f := only(t, followed(t, true, true, func(s *instant) { s.hog(3000) }), "card-memory-taken")
	if got := WithoutPrograms(f.Message); !says(f, "llm") || got != "Other programs have 3000 MB of the 3904 MB on the GTX 1650 (01:00.0)." {
		t.Error(got)
	}
}
