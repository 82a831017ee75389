package web

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/health"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/lab/sim"
	"github.com/fetchagent/fetchagent/internal/sys/activity"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

const (
	largeCard = "0000:02:00.0"
	graphics  = "0000:00:02.0"
)

func (m *machine) look() *Overview {
	m.tb.Helper()
	v, err := m.overview(m.tb.Context())
	if err != nil {
		m.tb.Fatal(err)
	}
	return v
}

func (m *machine) configure(edit func(*engine.Config)) {
	cfg := engine.Config{Prefs: appconfig.DefaultPreferences(), Random: func() float64 { return 0.5 }}
	edit(&cfg)
	m.Configure(cfg, m.world.Clock())
}

func (m *machine) edit(edit func(*state.Project)) {
	m.EditProject(m.Projects()[0], m.world.Clock(), edit)
}

func warnings(v *Overview) []finding.Finding {
	return slices.DeleteFunc(slices.Clone(v.Findings), func(f finding.Finding) bool { return f.Severity == finding.Info })
}

// onlyForLargeCards has one GPU version, which needs 5000 MB.
func onlyForLargeCards() *selection.Project {
	p := testproject.Demo()
	p.Versions = slices.DeleteFunc(p.Versions, func(v selection.Version) bool { return v.App == "fold" && v.PlanClass != "cuda_5gb" })
	return p
}

func TestARefusedCardShowsItsNeedWhileItIdles(t *testing.T) {
	m := machineOf(t, "gtx1660s-gtx1650", onlyForLargeCards())
	m.pass(60)
	asked := map[int64]bool{} // when the small card was asked for, and whether the project had run out by then
	for minutes := 0; minutes < 6*24*60; minutes += 29 {
		// A server without work tests no version, and so no longer says what the card lacks.
		dry := minutes > 3*24*60
		if dry {
			m.tamper = func(r *wire.Reply) { r.Messages = []wire.Message{{Raw: "Project has no tasks available"}} }
		}
		v := m.look()
		small, told := v.device(smallCard), warnings(v)
		if small.State != activity.Idle || len(small.Causes) != 1 || !strings.Contains(small.Why[0], "5000 MB") || small.Causes[0].Code != "unsuited" {
			t.Fatalf("after %d minutes: %+v", minutes, small.Standing)
		}
		if len(told) != 1 || told[0].Code != health.WithoutWork || !strings.Contains(told[0].Message, "GTX 1650") || !strings.Contains(told[0].Message, "5000 MB") || told[0].Fix == "" {
			t.Fatalf("after %d minutes: %+v", minutes, told)
		}
		if large := v.device(largeCard); large.State != activity.Working || len(large.Causes) > 0 {
			t.Fatalf("after %d minutes: %+v", minutes, large.Standing)
		}
		for _, x := range m.Projects()[0].History.Exchanges {
			for _, a := range x.Answers {
				if _, seen := asked[int64(x.At)]; !seen && a.Resource == wire.NVIDIA && len(a.Got) == 0 {
					asked[int64(x.At)] = dry
				}
			}
		}
		m.pass(29 * 60)
	}
	if n := m.look().Projects[0].Totals; len(asked) < 3 || !slices.Contains(slices.Collect(maps.Values(asked)), true) || n.Served < 3 {
		t.Errorf("too few requests to tell: %+v, %v", n, asked)
	}
	contains(t, get(t, m.overview, "/metrics"), `fetchagent_device_idle_cause{cause="unsuited",device="`+smallCard+`"} 1`,
		`fetchagent_device_state{device="`+smallCard+`",state="idle"} 1`, `fetchagent_device_state{device="`+smallCard+`",state="working"} 0`)
}

func TestEachCauseIsToldOnItsDevice(t *testing.T) {
	now := func(m *machine) float64 { return m.world.Clock() }
	for name, c := range map[string]struct {
		project      func(*selection.Project)
		stage        func(*machine)
		device       string
		state        activity.State
		code         string
		why, fix     string
		needsWarning bool
	}{
		"a paused project with tasks": {
			stage:  func(m *machine) { m.pass(hour); m.edit(func(p *state.Project) { p.Paused = true }) },
			device: largeCard, state: activity.Paused, code: "project-paused", why: "you have paused this project", fix: "`fetchagent resume --project " + projectURL + "`",
		},
		"a paused card": {
			stage:  func(m *machine) { m.pass(hour); m.SetCard(smallCard, state.Card{Paused: true}, now(m)) },
			device: smallCard, state: activity.Paused, code: "paused", why: "you have paused this card", fix: "`fetchagent resume --card " + smallCard + "`",
		},
		"paused GPUs": {
			stage:  func(m *machine) { m.SetModes(state.Modes{GPUs: state.Switch{Lasting: state.Never}}) },
			device: smallCard, state: activity.Paused, code: "paused", why: "all GPUs", fix: "`fetchagent resume --gpus`",
		},
		"a paused network": {
			stage:  func(m *machine) { m.SetModes(state.Modes{Network: state.Switch{Lasting: state.Never}}) },
			device: activity.CPU, state: activity.Idle, code: "offline", why: "network may not be used", fix: "`fetchagent resume --network`",
		},
		"no CPU work by order": {
			stage:  func(m *machine) { m.SetWork(m.Projects()[0], wire.CPU, false, now(m)) },
			device: activity.CPU, state: activity.Idle, code: "work-stopped", why: "you have stopped new CPU work", fix: "work allow " + projectURL + " --resource cpu`",
		},
		"no work by order": {
			stage:  func(m *machine) { m.SetWork(m.Projects()[0], "", false, now(m)) },
			device: largeCard, state: activity.Idle, code: "work-stopped", why: "you have stopped new work", fix: "work allow " + projectURL + "`",
		},
		"no CPU work by the site's preferences": {
			project: func(p *selection.Project) { p.User.Preferences.NoCPU = true },
			device:  activity.CPU, state: activity.Idle, code: "forbidden", why: "preferences on its site", fix: "Allow it there",
		},
		"no_gpus": {
			stage:  func(m *machine) { m.configure(func(c *engine.Config) { c.Client.NoGPUs = true }) },
			device: largeCard, state: activity.Unused, code: "ignored", why: "no_gpus", fix: "`fetchagent config unset no_gpus`",
		},
		"an exclusion of one card of a class": {
			stage: func(m *machine) {
				m.configure(func(c *engine.Config) {
					number := m.Host().Device(smallCard).StockNumber.Value
					read, _ := appconfig.ReadClientConfig(fmt.Appendf(nil, "<cc_config>\n<options>\n<exclude_gpu>\n<url>%s</url>\n<type>NVIDIA</type>\n<device_num>%d</device_num>\n</exclude_gpu>\n</options>\n</cc_config>\n", projectURL, number))
					c.Client = read.Meant
				})
			},
			device: smallCard, state: activity.Idle, code: "excluded", why: "excludes", fix: "`fetchagent config include " + smallCard + "`",
		},
		"hours": {
			stage: func(m *machine) {
				m.configure(func(c *engine.Config) {
					read, _ := appconfig.ReadPreferences(nil, []byte("<global_preferences><start_hour>23.9</start_hour><end_hour>23.95</end_hour></global_preferences>"), "")
					c.Prefs = read.Meant
				})
			},
			device: largeCard, state: activity.Paused, code: "preference", why: "computing is suspended at this hour (start_hour", fix: "`fetchagent resume --always`",
		},
		"a wrong key": {
			stage: func(m *machine) {
				m.tamper = func(r *wire.Reply) {
					*r = wire.Reply{RequestDelay: hour, Messages: []wire.Message{{Priority: "notice", Raw: "Invalid or missing account key."}}}
				}
			},
			device: smallCard, state: activity.Idle, code: "account", why: "account key", fix: "`fetchagent attach " + projectURL + "`", needsWarning: true,
		},
		"a project that is down": {
			project: func(p *selection.Project) { p.Stopped = true },
			device:  smallCard, state: activity.Idle, code: "down", why: "maintenance", fix: "Wait", needsWarning: true,
		},
		"no work": {
			project: func(p *selection.Project) { p.Jobs = nil },
			device:  smallCard, state: activity.Idle, code: "no-work", why: "no tasks available", fix: "second project", needsWarning: true,
		},
		"a lesser card that is passed over in silence": {
			project: func(p *selection.Project) { *p = *onlyForLargeCards() },
			stage: func(m *machine) {
				m.tamper = func(r *wire.Reply) {
					r.Messages = slices.DeleteFunc(r.Messages, func(m wire.Message) bool { return m.Statement().Topic != wire.TopicNoneSent })
				}
			},
			device: smallCard, state: activity.Idle, code: "unsuited", why: "first: no version accepts", fix: "Attach a project", needsWarning: true,
		},
		"a card that is barred": {
			stage:  func(m *machine) { m.faulty = smallCard; m.pass(6 * hour) },
			device: smallCard, state: activity.Failing, code: "failing", why: "kept failing here", fix: "`fetchagent work allow", needsWarning: true,
		},
		"CPUs left over by a limit": {
			stage: func(m *machine) {
				m.configure(func(c *engine.Config) {
					c.Setups = map[string]engine.Setup{projectURL: {Apps: appconfig.AppConfig{Apps: []appconfig.App{{Name: "sieve", MaxConcurrent: 1}}}}}
				})
			},
			device: activity.CPU, state: activity.Working, code: "concurrency-limit", why: "max_concurrent", fix: "appconfig limit",
		},
	} {
		t.Run(name, func(t *testing.T) {
			project := testproject.Demo()
			if c.project != nil {
				c.project(project)
			}
			m := machineOf(t, "demo", project)
			if c.stage != nil {
				c.stage(m)
			}
			for range 12 {
				m.pass(10 * 60)
				v := m.look()
				d := v.device(c.device)
				if d.State != c.state || len(d.Causes) == 0 || d.Causes[0].Code != c.code || !strings.Contains(d.Why[0], c.why) || !strings.Contains(d.Causes[0].Fix, c.fix) {
					t.Fatalf("%+v", d.Standing)
				}
				if told := warnings(v); (len(told) > 0) != c.needsWarning {
					t.Fatalf("the warnings are %+v", told)
				}
			}
			if page := get(t, m.overview, "/"); strings.Contains(page, "Nothing needs your attention") {
				t.Errorf("all is called well:\n%s", page)
			}
		})
	}
}

func TestEveryPauseInForceIsNamed(t *testing.T) {
	m := demoMachine(t)
	m.SetModes(state.Modes{Computing: state.Switch{Lasting: state.Never}, GPUs: state.Switch{Lasting: state.Never}})
	m.SetCard(graphics, state.Card{Paused: true}, m.world.Clock())
	want := []string{"`fetchagent resume` goes on.", "`fetchagent resume --gpus` goes on.", "`fetchagent resume --card " + graphics + "` goes on."}
	if got := m.look().device(graphics).Fixes(); !slices.Equal(got, want) {
		t.Errorf("%q", got)
	}
}

// meddle does, now and then, something that a volunteer might.
func (m *machine) meddle(random *rand.Rand) {
	p, on, now := m.Projects()[random.IntN(len(m.Projects()))], random.IntN(2) == 0, m.world.Clock()
	switch cards, tasks := m.Cards(), m.Tasks(); random.IntN(12) {
	case 0:
		m.EditProject(p, now, func(p *state.Project) { p.Paused = on })
	case 1:
		m.SetWork(p, wire.Resources()[random.IntN(3)], on, now)
	case 2:
		m.SetModes(state.Modes{Network: state.Switch{Lasting: map[bool]state.Mode{true: state.Never, false: state.Auto}[on]}})
	case 3:
		if len(cards) > 0 {
			m.SetCard(cards[random.IntN(len(cards))].ID, state.Card{Paused: on}, now)
		}
	case 4:
		if len(tasks) > 0 && tasks[0].End == nil {
			m.SetTaskPaused(tasks[0], on, now)
		}
	}
}

func awaitsNoDevice(t *engine.Task) bool {
	return t.End != nil || t.Running() || t.Paused || t.Usage.GPUs > 0 && t.MayRunOn() == 0
}

func unexplained(d DeviceOverview) bool {
	return d.State != activity.Working && len(d.Causes) == 0 || slices.ContainsFunc(d.Causes, func(c activity.Cause) bool { return c.Why == "" || c.Fix == "" })
}

// Whatever the host, its projects and the volunteer do, no device is idle without a cause and a fix, and each waiting task is counted once.
func TestNoDeviceIdlesUnexplained(t *testing.T) {
	codes, shared := map[string]int{}, false
	for n := range 12 {
		s, err := sim.Recipe{Seed: 1, Seconds: activity.Day}.Host(n + 1)
		if err != nil {
			t.Fatal(err)
		}
		m := newMachine(t, s)
		m.world.Fate = nil
		random := rand.New(rand.NewPCG(uint64(n), 0))
		vague := map[string]bool{}
		for range 48 {
			m.meddle(random)
			m.pass(1789)
			v, queued := m.look(), 0
			for _, d := range v.Devices {
				queued += d.Tasks
				if unexplained(d) {
					t.Fatalf("%s, %s: %+v", s.Name, d.ID, d.Standing)
				}
				own := output.List(d.Causes, func(c activity.Cause) string { return c.Code })
				brief := slices.Contains(own, "starting") || slices.Contains(own, "asking")
				if brief && vague[d.ID] {
					t.Errorf("%s, %s: for half an hour, %q", s.Name, d.ID, d.Why)
				}
				vague[d.ID] = brief
				for _, code := range own {
					codes[code]++
				}
			}
			shared = shared || slices.ContainsFunc(m.Tasks(), func(t *engine.Task) bool { return t.MayRunOn().Len() > 1 })
			waiting := slices.DeleteFunc(slices.Clone(m.Tasks()), awaitsNoDevice)
			if queued != len(waiting) {
				t.Fatalf("%s: %d tasks wait, and %d are counted", s.Name, len(waiting), queued)
			}
		}
	}
	if t.Log(codes); len(codes) < 4 || !shared {
		t.Errorf("the hosts are too tame: %v", codes)
	}
}
