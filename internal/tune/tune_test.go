package tune

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

const minute, hour = 60, 3600

// model is a card with an endless queue of one application's tasks.
type model struct {
	// throughput is with 1, 2, 3... tasks; the last holds for more.
	throughput []float64
	seconds    float64 // of a task alone
	cold       float64 // the further seconds that the first takes
	spread     float64 // of the tasks' lengths, which the estimates do not show
	// report turns the part that is done into what the application says.
	report func(done float64, random *rand.Rand) float64
	// most is the limit that the tuner is told, and room the tasks past which one fails.
	most, room int
	// supply, unless 0, is all that the project lets the host have.
	supply int
}

type modelTask struct {
	run                 *Run
	size, done, elapsed float64
}

type outcome struct {
	Record
	work           float64 // as a part of what the best number would do
	peak, failures int
}

func (m model) with(tasks int) float64 { return m.throughput[min(tasks, len(m.throughput))-1] }

func (m model) limit() int { return min(m.most, m.room) }

func (m model) ceiling() (most float64) {
	for n := 1; n <= m.limit(); n++ {
		most = max(most, m.with(n))
	}
	return most
}

// play does the engine's part. Tasks checkpoint, and reports are read up to a tick late.
func (m model) play(hours float64, seed uint64) (o outcome) {
	const tick = 10
	random := rand.New(rand.NewPCG(seed, 17))
	var running, stopped []*modelTask
	news := true
	for range int(hours * hour / tick) {
		if news {
			o.Choose(m.most)
		}
		want := o.Tasks
		if n := len(running); n > want {
			left := func(t *modelTask) float64 { return (1 - t.done) * t.size * float64(n) / m.with(n) }
			soonest := math.Inf(1)
			for _, t := range running {
				soonest = min(soonest, left(t))
			}
			if o.WorthStopping(n, minute, soonest) {
				running, stopped = running[:n-1], append(stopped, running[n-1])
			}
		}
		for len(running) < min(want, cmp.Or(m.supply, want)) {
			t := &modelTask{size: m.seconds * math.Exp(m.spread*random.NormFloat64())}
			if t.size, m.cold = t.size+m.cold, 0; len(stopped) > 0 {
				t, stopped = stopped[0], stopped[1:]
			}
			t.run, running = NewRun(1e12, t.elapsed, 0), append(running, t)
		}
		news = len(running) > m.room
		if o.peak = max(o.peak, len(running)); len(running) > m.room {
			o.Failed(len(running))
			o.failures, running = o.failures+1, running[:m.room]
		}
		var company []*Run
		for _, t := range running {
			company = append(company, t.run)
		}
		speed := m.with(len(running)) / float64(len(running))
		running = slices.DeleteFunc(running, func(t *modelTask) bool {
			t.run.Among(company, true, t.elapsed)
			seconds := min(tick, (1-t.done)*t.size/speed)
			news = o.Progressed(t.run, t.elapsed+tick*random.Float64(), m.report(t.done, random)) || news || seconds < tick
			t.elapsed, t.done = t.elapsed+seconds, t.done+seconds*speed/t.size
			if o.work += tick * speed; seconds < tick {
				o.Finished(t.run, t.elapsed, 0)
			}
			return seconds < tick
		})
	}
	o.work /= hours * hour * m.ceiling()
	return o
}

var reports = map[string]func(float64, *rand.Rand) float64{
	"even":       func(x float64, _ *rand.Rand) float64 { return x },
	"noisy":      func(x float64, r *rand.Rand) float64 { return x + 0.02*r.NormFloat64() },
	"in steps":   func(x float64, _ *rand.Rand) float64 { return math.Floor(x*10) / 10 },
	"none":       func(float64, *rand.Rand) float64 { return 0 },
	"slowing":    func(x float64, _ *rand.Rand) float64 { return math.Sqrt(x) },
	"quickening": func(x float64, _ *rand.Rand) float64 { return x * x },
	"two phases": func(x float64, _ *rand.Rand) float64 { return min(1.8*x, 0.9) + max(x-0.5, 0)/5 },
	"set-up":     func(x float64, _ *rand.Rand) float64 { return min(max(x-0.1, 0)/0.8, 1) * 0.9 },
	"waves":      func(x float64, _ *rand.Rand) float64 { return x + 0.04*math.Sin(6*math.Pi*x) },
}

var curves = map[string]struct {
	throughput []float64
	best       int
}{
	"flat":          {[]float64{1}, 1},
	"a near tie":    {[]float64{1, 1.015}, 1},
	"falls":         {[]float64{1, 0.75, 0.6, 0.5}, 1},
	"falls a bit":   {[]float64{1, 0.93, 0.9}, 1},
	"peaks at 2":    {[]float64{1, 1.5, 1.1, 0.9}, 2},
	"peaks at 3":    {[]float64{1, 1.4, 1.6, 1.2}, 3},
	"levels off":    {[]float64{1, 1.5, 1.8, 2}, 4},
	"a late gain":   {[]float64{1, 1, 1.4, 1.3}, 3},
	"rises until 7": {[]float64{1, 1.8, 2.5, 3, 3.4, 3.75, 4.1, 3.6}, 7},
}

func plain(throughput ...float64) model {
	return model{throughput: throughput, seconds: 10 * minute, report: reports["even"], most: MostTasks, room: MostTasks}
}

// worst plays a model with several seeds.
func (m model) worst(hours float64, seeds uint64) outcome {
	worst := m.play(hours, 0)
	for seed := uint64(1); seed < seeds && !testing.Short(); seed++ {
		if o := m.play(hours, seed); o.work < worst.work {
			worst = o
		}
	}
	return worst
}

func (o outcome) String() string {
	text := fmt.Sprintf("%.1f%% of the ceiling, running %d:", 100*o.work, o.Tasks)
	for _, t := range o.Trials() {
		text += fmt.Sprintf(" %d=%.2f±%.0f%%(%d)", t.Tasks, t.FLOPS/o.Trials()[0].FLOPS, 100*t.Error, t.Samples)
	}
	return text
}

// Learning must cost little: a tenth where there is something to gain, and next to nothing where there is not.
func enough(best int) float64 {
	if best == 1 {
		return 0.97
	}
	return 0.9
}

func TestEvenProgressIsQuick(t *testing.T) {
	for name, c := range curves {
		for _, minutes := range []float64{2, 10, 60, 600} {
			m := plain(c.throughput...)
			m.seconds = minutes * minute
			if o := m.worst(6, 3); o.work < enough(c.best) || o.Best(MostTasks).Tasks != c.best {
				t.Errorf("%s, tasks of %g min: %s", name, minutes, o)
			}
		}
	}
}

func TestAnyReportLeadsToTheBest(t *testing.T) {
	for kind, report := range reports {
		for name, c := range curves {
			m := plain(c.throughput...)
			m.report = report
			if o := m.worst(24, 2); o.work < enough(c.best) || o.Best(MostTasks).Tasks != c.best {
				t.Errorf("%s, progress %s: %s", name, kind, o)
			}
		}
	}
}

// Where tasks differ by 15%, it takes hundreds of them to tell a loss of 7% from none.
func TestTasksOfUnequalLength(t *testing.T) {
	for _, kind := range []string{"even", "none", "set-up"} {
		for name, c := range curves {
			m := plain(c.throughput...)
			m.report, m.spread = reports[kind], 0.15
			if o := m.worst(96, 5); o.work < enough(c.best) || m.with(o.Best(MostTasks).Tasks) < 0.95*m.ceiling() {
				t.Errorf("%s, progress %s: %s", name, kind, o)
			}
		}
	}
}

func TestASlowFirstTaskDoesNotMakeSharingLookGood(t *testing.T) {
	for _, minutes := range []float64{1, 6} {
		m := plain(1, 0.85, 0.7)
		m.seconds, m.cold, m.report = minutes*minute, 2*minute, reports["none"]
		if o := m.play(24, 1); o.Tasks != 1 || minutes == 1 && o.work < enough(1) {
			t.Errorf("tasks of %g min: %s", minutes, o)
		}
	}
}

func TestATrialThatLacksTasksIsGivenUp(t *testing.T) {
	for _, kind := range []string{"even", "none"} {
		m := plain(1, 0.95)
		m.report, m.supply = reports[kind], 2
		if o := m.worst(24, 3); o.work < 0.98 {
			t.Errorf("progress %s: %s", kind, o)
		}
	}
}

func TestLimitsAndFailures(t *testing.T) {
	for kind, report := range reports {
		for limit := 1; limit <= 3; limit++ {
			m := plain(1, 1.5, 1.8, 2)
			m.report, m.most = report, limit
			if o := m.play(12, 1); o.peak != limit || o.Best(limit).Tasks != limit {
				t.Errorf("progress %s, a limit of %d: up to %d ran; %s", kind, limit, o.peak, o)
			}
			m.most, m.room = MostTasks, limit
			if o := m.play(12, 1); o.failures != 1 || o.Best(MostTasks).Tasks != limit || o.FailsAt() != limit+1 {
				t.Errorf("progress %s, room for %d: %d failures; %s", kind, limit, o.failures, o)
			}
		}
	}
}

func TestAFailureOfTheTasksOwnIsTakenBack(t *testing.T) {
	o := plain(1, 1.4, 1.6, 1.2).play(3, 1)
	o.Failed(3)
	o.Failed(3)
	var chosen []int
	for range 3 {
		chosen = append(chosen, o.Choose(MostTasks))
		o.Acquit(3)
	}
	if !slices.Equal(chosen, []int{2, 2, 3}) {
		t.Errorf("chose %v", chosen)
	}
}

func TestARecordIsKeptWhole(t *testing.T) {
	o := plain(1, 1.4, 1.6, 1.2).play(3, 1)
	text, err := json.Marshal(o.Record)
	var again Record
	if err != nil || json.Unmarshal(text, &again) != nil || !slices.Equal(again.Trials(), o.Trials()) || again.Choose(MostTasks) != 3 {
		t.Errorf("%s, %v", text, err)
	}
	if pace := again.Pace(3); math.Abs(pace/(1.6/3)-1) > doubt*o.Trials()[0].Error {
		t.Errorf("each of three goes at %.3f", pace)
	}
}

func TestOnlyLikeCompanyCounts(t *testing.T) {
	var r Record
	run, other := NewRun(1, 0, 0), NewRun(1, 0, 0)
	run.Among([]*Run{run, other}, false, 0)
	r.Progressed(other, 1, 0.1)
	for second := range 1000 {
		r.Progressed(run, float64(second), float64(second)/1000)
		r.UsedCPU(run, float64(second), float64(second))
	}
	if alone := r.Finished(run, 1000, 1000); alone != 500 || r.Trials() != nil || r.CPUs(2) != 0 {
		t.Errorf("%g s alone; %+v", alone, r)
	}
}

func TestCPUsAreReserved(t *testing.T) {
	for _, c := range []struct {
		seen []float64
		want float64
	}{
		{[]float64{0.01}, 0}, {[]float64{0.32}, 0.3}, {[]float64{0.93}, 1}, {[]float64{1.02}, 1}, {[]float64{1.9}, 2},
		{[]float64{0.77, 0.69, 0.72}, 1}, {[]float64{1, 0, 0, 0}, 0.3},
	} {
		var r Record
		run := NewRun(1, 0, 0)
		run.Among([]*Run{run}, true, 0)
		used := 10.0
		r.UsedCPU(run, 10, used)
		for i, cpus := range c.seen {
			used += cpus * minute
			r.UsedCPU(run, 10+float64(i+1)*minute, used)
		}
		if r.CPUs(1) != c.want || r.CPUs(3) != c.want {
			t.Errorf("%v: %g for one, %g for each of three", c.seen, r.CPUs(1), r.CPUs(3))
		}
	}
}
