package limits

import (
	"math"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/probe"
)

const (
	now          = 1000000.0 // far from the wall clock, as the engine's may be
	hour         = 3600.0
	first, other = "0000:01:00.0", "0000:02:00.0"
)

// facts are those of two discrete cards and 16 GB, at noon on a Wednesday.
func facts(t *testing.T, prefs, options string, r Readings) Facts {
	t.Helper()
	host, err := probe.Builtin("gtx1660s-gtx1650")
	p, prefsErr := appconfig.ReadPreferences(nil, []byte("<global_preferences>"+prefs+"</global_preferences>"), "")
	c, clientErr := appconfig.ReadClientConfig([]byte("<cc_config><options><ncpus>8</ncpus>" + options + "</options></cc_config>"))
	if err != nil || prefsErr != nil || clientErr != nil {
		t.Fatal(err, prefsErr, clientErr)
	}
	local := time.Date(2026, time.March, 4, 12, 0, 0, 0, time.FixedZone("", -5*3600))
	return Facts{Prefs: &p.Meant, Client: &c.Meant, Host: &host, Readings: r, Now: now, Local: local}
}

var typing = Readings{LastInput: now - 60}

func TestHolds(t *testing.T) {
	const away = "<run_if_user_active>0</run_if_user_active>"
	const twoLoads = "<suspend_cpu_usage>20</suspend_cpu_usage><niu_suspend_cpu_usage>60</niu_suspend_cpu_usage>"
	const deserted = "<suspend_if_no_recent_input>10</suspend_if_no_recent_input>"
	user := Hold{InUse, "run_if_user_active", "", now + 120}
	game := Hold{Exclusive, "exclusive_app", "b.exe", 0}
	for name, c := range map[string]struct {
		prefs, options     string
		readings           Readings
		computing, network Hold
	}{
		"nothing is known":   {prefs: away + deserted},
		"battery":            {readings: Readings{OnBattery: true}, computing: Hold{Reason: Battery, Setting: "run_on_batteries"}},
		"typing":             {readings: typing},
		"typing stops all":   {prefs: away, readings: typing, computing: user, network: user},
		"typing long ago":    {prefs: away, readings: Readings{LastInput: now - 180}},
		"nobody is there":    {prefs: deserted, readings: Readings{LastInput: now - 600}, computing: Hold{Reason: NoInput, Setting: "suspend_if_no_recent_input"}},
		"default load":       {readings: Readings{Load: 0.26, LastInput: now}, computing: Hold{Reason: Load, Setting: "suspend_cpu_usage"}},
		"light load":         {readings: Readings{Load: 0.25, LastInput: now}},
		"default load, idle": {readings: Readings{Load: 0.51}, computing: Hold{Reason: Load, Setting: "niu_suspend_cpu_usage"}},
		"any load":           {prefs: "<suspend_cpu_usage>0</suspend_cpu_usage>", readings: Readings{Load: 1}},
		"load, in use":       {prefs: twoLoads, readings: Readings{Load: 0.5, LastInput: now}, computing: Hold{Reason: Load, Setting: "suspend_cpu_usage"}},
		"load, idle":         {prefs: twoLoads, readings: Readings{Load: 0.5}},
		"more load, idle":    {prefs: twoLoads, readings: Readings{Load: 0.7}, computing: Hold{Reason: Load, Setting: "niu_suspend_cpu_usage"}},
		"a game under load": {
			options: "<exclusive_app>a</exclusive_app><exclusive_app>b.exe</exclusive_app>", readings: Readings{Programs: []string{"b.exe"}, Load: 1},
			computing: game, network: game,
		},
		"sleep":          {readings: Readings{Sleeping: true}, computing: Hold{Reason: Sleep}},
		"remote desktop": {readings: Readings{Remote: true}},
		"start delay":    {options: "<start_delay>90</start_delay>", readings: Readings{Began: now - 30}, computing: Hold{StartDelay, "start_delay", "", now + 60}},
		"nights":         {prefs: "<start_hour>22</start_hour><end_hour>6</end_hour>", computing: Hold{Hours, "start_hour", "", now + 10*hour}},
		"mornings":       {prefs: "<net_start_hour>1.5</net_start_hour><net_end_hour>6</net_end_hour>", network: Hold{Hours, "net_start_hour", "", now + 13.5*hour}},
		"not today": {
			prefs:     "<day_prefs><day_of_week>3</day_of_week><start_hour>24</start_hour><end_hour>0</end_hour></day_prefs>",
			computing: Hold{Hours, "day_prefs", "", now + 12*hour},
		},
	} {
		f := facts(t, c.prefs, c.options, c.readings)
		if l := Decide(f); l.Computing != c.computing || l.Network != c.network {
			t.Errorf("%s: computing %+v, network %+v", name, l.Computing, l.Network)
		}
		f.Modes.Computing.Lasting, f.Modes.Network.Lasting = state.Always, state.Always
		if l := Decide(f); l.Computing.Allows() == (c.computing.Reason == StartDelay || c.computing.Reason == Sleep) || !l.Network.Allows() {
			t.Errorf("%s, whatever the preferences: computing %+v, network %+v", name, l.Computing, l.Network)
		}
	}
}

func TestRemoteDesktopStopsEveryCard(t *testing.T) {
	for options, want := range map[string]Reason{"": Remote, "<no_rdp_check>1</no_rdp_check>": ""} {
		l := Decide(facts(t, "", options, Readings{Remote: true, Displays: map[string]bool{first: true, other: false}}))
		if l.Cards[first].Reason != want || l.Cards[other].Reason != want {
			t.Errorf("with %q: %+v", options, l.Cards)
		}
	}
}

func TestOnlyTheDisplaysCardStops(t *testing.T) {
	playing := Readings{Programs: []string{"game"}}
	for name, c := range map[string]struct {
		readings   Readings
		displays   map[string]bool
		integrated bool
		want       map[string]Reason
	}{
		"a user":                {typing, map[string]bool{first: true, other: false}, false, map[string]Reason{first: InUse}},
		"a game":                {playing, map[string]bool{first: true, other: false}, false, map[string]Reason{first: Exclusive}},
		"one card unknown":      {typing, map[string]bool{first: false}, false, map[string]Reason{other: InUse}},
		"both unknown":          {playing, nil, false, map[string]Reason{first: Exclusive, other: Exclusive}},
		"a user, from afar":     {typing, map[string]bool{first: false, other: false}, false, map[string]Reason{}},
		"a game that is sent":   {playing, map[string]bool{first: false, other: false}, false, map[string]Reason{first: Exclusive, other: Exclusive}},
		"a game on a laptop":    {playing, map[string]bool{first: true, other: false}, true, map[string]Reason{first: Exclusive, other: Exclusive}},
		"a user of that laptop": {typing, map[string]bool{first: true, other: false}, true, map[string]Reason{first: InUse}},
	} {
		c.readings.Displays = c.displays
		f := facts(t, "", "<exclusive_gpu_app>game</exclusive_gpu_app>", c.readings)
		f.Host.Device(first).Integrated.Value = c.integrated
		l, got := Decide(f), map[string]Reason{}
		for id, h := range l.Cards {
			got[id] = h.Reason
		}
		if diff := cmp.Diff(c.want, got); diff != "" || !l.Computing.Allows() {
			t.Errorf("%s: computing %+v, cards %s", name, l.Computing, diff)
		}
		if f.Modes.GPUs.Lasting = state.Always; len(Decide(f).Cards) > 0 {
			t.Errorf("%s: the mode did not override it", name)
		}
	}
}

func TestCapsFollowUse(t *testing.T) {
	const prefs = `<max_ncpus_pct>25</max_ncpus_pct><niu_max_ncpus_pct>75</niu_max_ncpus_pct><cpu_usage_limit>40</cpu_usage_limit>
		<niu_cpu_usage_limit>100</niu_cpu_usage_limit><vm_max_used_pct>50</vm_max_used_pct><max_bytes_sec_up>1000</max_bytes_sec_up>`
	const gb = 1 << 30
	swap, up := Cap{2 * gb, "vm_max_used_pct"}, Cap{1000, "max_bytes_sec_up"}
	busy, idle := Decide(facts(t, prefs, "", typing)), Decide(facts(t, prefs, "", Readings{}))
	if want := [...]Cap{{2, "max_ncpus_pct"}, {8 * gb, "ram_max_used_busy_pct"}, {0.4, "cpu_usage_limit"}, swap, up, {}}; busy.caps() != want || busy.Next != now+120 {
		t.Errorf("in use: %+v", busy)
	}
	if want := [...]Cap{{6, "niu_max_ncpus_pct"}, {14.4 * gb, "ram_max_used_idle_pct"}, {1, ""}, swap, up, {}}; idle.caps() != want || !math.IsInf(idle.Next, 1) {
		t.Errorf("idle: %+v", idle)
	}
}

func TestVolumeHoldsUntilEnoughHasLeftThePeriod(t *testing.T) {
	const mb = 1 << 20
	f := facts(t, "<daily_xfer_limit_mb>10</daily_xfer_limit_mb><daily_xfer_period_days>3</daily_xfer_period_days>", "", Readings{})
	today := state.DayOf(f.Local)
	for until, days := range map[float64][4]int64{0: {99, 3, 3, 4}, now + 12*hour: {0, 4, 3, 4}, now + 36*hour: {0, 1, 7, 4}, now + 60*hour: {0, 0, 0, 11}} {
		f.Traffic = nil
		for i, size := range days {
			f.Traffic = state.AddTraffic(f.Traffic, state.Traffic{Day: today - 3 + i, Up: size * mb / 2}, 9)
			f.Traffic = state.AddTraffic(f.Traffic, state.Traffic{Day: today - 3 + i, Down: size * mb / 2}, 9)
		}
		if h := Decide(f).Network; h.Until != until || h.Allows() != (until == 0) {
			t.Errorf("after %v MB: %+v", days, h)
		}
	}
}

// The engine sleeps until Next, and the agent takes only the readings that are needed.
func TestNothingIsMissed(t *testing.T) {
	base := facts(t, "", "<exclusive_app>a</exclusive_app><exclusive_gpu_app>g</exclusive_gpu_app>", Readings{})
	rapid.Check(t, func(t *rapid.T) {
		pick := func(values ...float64) float64 { return rapid.SampledFrom(values).Draw(t, "") }
		hours := func() appconfig.Hours { return appconfig.Hours{Start: pick(0, 8.3, 13, 24), End: pick(0, 6, 12.1, 24)} }
		mode := func() state.Switch {
			return state.Switch{Lasting: rapid.SampledFrom([]state.Mode{"", state.Always, state.Never}).Draw(t, "")}
		}
		f, p := base, *base.Prefs
		f.Prefs, f.Modes = &p, state.Modes{Computing: mode(), GPUs: mode(), Network: mode()}
		p.RunIfUserActive, p.RunGPUIfUserActive, p.RunOnBatteries = pick(0, 1) > 0, pick(0, 1) > 0, pick(0, 1) > 0
		p.SuspendCPUUsagePct, p.IdleSuspendUsagePct, p.SuspendNoInputMinutes = pick(0, 25), pick(0, 25, 50), pick(0, 5)
		p.IdleMaxCPUsPct, p.IdleCPUUsagePct, p.RAMMaxUsedBusyPct = pick(100, 50), pick(100, 50), pick(90, 50)
		p.Computing.Daily, p.Computing.Days[4], p.Network.Days[3] = hours(), hours(), hours()
		f.Readings = Readings{
			OnBattery: pick(0, 1) > 0, LastInput: pick(0, now-10, now-200, now-999), Load: pick(0, 0.3, 0.9),
			Programs: rapid.SliceOf(rapid.SampledFrom([]string{"a", "g"})).Draw(t, ""), Displays: map[string]bool{first: true, other: false},
		}
		all := Decide(f)

		later, wait := f, math.Floor(min(all.Next-now-1, 9*24*hour)*rapid.Float64Range(0, 1).Draw(t, ""))
		later.Now, later.Local = now+wait, f.Local.Add(time.Duration(wait)*time.Second)
		if l := Decide(later); !l.Same(&all) {
			t.Errorf("after %v s %+v became %+v", wait, all, l)
		}

		n, r := Needed(f, math.Inf(1)), f.Readings
		f.Readings = Readings{OnBattery: r.OnBattery && n.Battery}
		if n.Input {
			f.Readings.LastInput = r.LastInput
		}
		if n.Load {
			f.Readings.Load = r.Load
		}
		if n.Displays {
			f.Readings.Displays = r.Displays
		}
		for _, name := range r.Programs {
			for _, wanted := range n.Programs {
				if name == wanted {
					f.Readings.Programs = append(f.Readings.Programs, name)
				}
			}
		}
		l := Decide(f)
		if l.Memory.Setting = all.Memory.Setting; !l.Same(&all) { // two equal limits differ only in name
			t.Errorf("with %+v sensed, %+v became %+v", n, all, l)
		}
	})
}

func TestAHostThatAlwaysComputesSensesNothing(t *testing.T) {
	f := facts(t, "<run_gpu_if_user_active/><run_on_batteries/><suspend_cpu_usage>0</suspend_cpu_usage>", "", Readings{})
	if diff := cmp.Diff(Needs{}, Needed(f, 1<<30)); diff != "" {
		t.Error(diff)
	}
}
