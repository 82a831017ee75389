package tune

import (
	"cmp"
	"math"
)

const (
	// tie is the gain that more tasks must bring. They cost memory, and each result comes later.
	tie = 0.03
	// resolution is the relative error at which a number has been measured well enough.
	resolution = 0.015
	// doubt is the least number of standard errors that count in favour of a number before it is dropped.
	doubt = 2
	// reach is how far above the best a trial goes, so that one flat step does not hide a gain.
	reach = 2
	// patience is the [Record.Waiting] from which a trial is taken to lack tasks.
	patience = 4
	// recheck is the samples of the best after which one alone is measured again. All gains rest on that.
	recheck = 100
	// Until they have been seen, tasks are taken to differ in length, and progress to mislead, by so much.
	usualSpread, usualRoughness = 0.05, 0.04
	// leastSpread keeps a single task from settling a near tie.
	leastSpread = 0.025
)

// Trial is what a card does with one number of tasks.
type Trial struct {
	Tasks int
	// FLOPS is that of them all, by the project's estimates of their sizes, and Error its relative standard error.
	FLOPS, Error float64
	// Samples counts the tasks that were measured: by their progress, or else from start to end.
	Samples    int
	ByProgress bool
}

func (t Trial) least() float64 { return t.FLOPS * math.Exp(-t.Error) }

// most gives a trial the benefit of the doubt. That grows as the best pulls ahead
// in samples, so that a number which was unlucky at first is tried again in time.
func (t Trial) most(best Trial) float64 {
	errors := math.Sqrt(2 * math.Log(max(float64(best.Samples)/float64(t.Samples), 1)))
	return t.FLOPS * math.Exp(max(errors, doubt)*t.Error)
}

// Trials returns the numbers that have been measured, in order.
func (r *Record) Trials() (all []Trial) {
	for n := 1; n <= len(r.Levels); n++ {
		if t, ok := r.trial(n); ok {
			all = append(all, t)
		}
	}
	return all
}

// trial takes the surer of the two measures. More glimpses do not lessen what progress misleads by.
func (r *Record) trial(tasks int) (t Trial, ok bool) {
	for _, byProgress := range [...]bool{false, true} {
		s := r.series(tasks, byProgress)
		// Of tasks that start together, the first to end are the short ones.
		if s.Mean <= 0 || !byProgress && s.N < float64(tasks) {
			continue
		}
		variance := max(r.spread(false), r.spread(byProgress), s.Variance/(s.Mean*s.Mean)) / s.N
		if byProgress && r.Wobble.N+r.Bias.N == 0 {
			variance += usualRoughness * usualRoughness
		} else if byProgress {
			variance += max(r.Wobble.Mean, r.Bias.Mean, resolution*resolution)
		}
		if err := math.Sqrt(variance); !ok || err < t.Error {
			t, ok = Trial{tasks, float64(tasks) / s.Mean, err, int(s.N), byProgress}, true
		}
	}
	return t, ok
}

func (r *Record) series(tasks int, byProgress bool) Series {
	if byProgress {
		return r.at(tasks).Glimpsed
	}
	return r.at(tasks).Finished
}

// spread returns the relative variance from one task to the next, pooled over all numbers.
func (r *Record) spread(byProgress bool) float64 {
	sum, degrees := usualSpread*usualSpread, 1.0
	for n := 1; n <= len(r.Levels); n++ {
		if s := r.series(n, byProgress); s.Mean > 0 {
			sum, degrees = sum+s.N*s.Variance/(s.Mean*s.Mean), degrees+s.N-1
		}
	}
	return max(sum/degrees, leastSpread*leastSpread)
}

// Best returns the least number, up to most, that is nearly as good as any. Its FLOPS are 0 if none has been measured.
func (r *Record) Best(most int) Trial {
	most, top := r.ceiling(most), 0.0
	trials := r.Trials()
	for _, t := range trials {
		if t.Tasks <= most {
			top = max(top, t.least())
		}
	}
	for _, t := range trials {
		if t.Tasks <= most && t.least()*(1+tie) >= top {
			return t
		}
	}
	return Trial{Tasks: 1}
}

func (r *Record) ceiling(most int) int {
	if n := r.FailsAt(); n > 0 {
		most = min(most, n-1)
	}
	return min(max(most, 1), MostTasks)
}

// Choose sets and returns the number of tasks to run now, which is at least 1 and otherwise at most most.
// A number is tried only while it may yet beat the best, so a bad one is left at once, and only near ties take long.
func (r *Record) Choose(most int) int {
	r.Tasks = r.choose(r.ceiling(most))
	return r.Tasks
}

func (r *Record) choose(most int) int {
	best := r.Best(most)
	choice, promise := best.Tasks, 0.0
	far := reach
	if r.Waiting > patience {
		far = 1 // or the card would stay on the way to a trial that never comes
	}
	for n := 1; n <= min(best.Tasks+far, most); n++ {
		t, ok := r.trial(n)
		if !ok || n == 1 && t.Samples == 1 && best.Samples > recheck {
			return n
		}
		// More tasks must do better by a margin, and fewer may do worse by it.
		needed := best.FLOPS * math.Pow(1+tie, float64(cmp.Compare(n, best.Tasks)))
		hope := t.most(best)
		open := n != best.Tasks && hope > needed && t.Error > resolution
		if open && hope > promise && t.Error > r.switchAt(t, best) {
			choice, promise = n, hope
		}
		// Luck alone must not lead far up, nor a fall be followed.
		if open && n <= best.Tasks-far || n > best.Tasks && t.FLOPS*(1+2*tie) < best.FLOPS {
			break
		}
	}
	return choice
}

// switchAt returns the error from which a rival needs measuring more than the best does.
func (r *Record) switchAt(rival, best Trial) float64 {
	at := best.Error
	if rival.FLOPS < best.FLOPS {
		at *= 2 // it gets a fifth of the samples
	}
	if rival.Tasks == r.Tasks {
		at /= 1.3 // it goes on for a while, since tasks that see a change of number count for neither
	}
	return at
}

// Pace returns the speed of each of so many tasks, as a part of the speed of one
// alone. The card is taken to do no more with a new number than with the last below it.
func (r *Record) Pace(tasks int) float64 {
	gain := 1.0
	if alone, ok := r.trial(1); ok {
		for n := min(tasks, len(r.Levels)); n > 1; n-- {
			if t, ok := r.trial(n); ok {
				gain = t.FLOPS / alone.FLOPS
				break
			}
		}
	}
	return min(gain/float64(max(tasks, 1)), 1)
}

// WorthStopping reports whether one of more tasks than were chosen should be stopped, at the loss of some seconds of
// its work, rather than all left to run for the seconds until the first ends.
func (r *Record) WorthStopping(running int, lost, untilFirstEnds float64) bool {
	now := r.Pace(running)
	shortfall := float64(r.Tasks)*r.Pace(r.Tasks) - float64(running)*now
	const restart = 10 // seconds
	return running > r.Tasks && shortfall*untilFirstEnds > lost*now+restart
}
