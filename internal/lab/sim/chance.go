package sim

import (
	"math"
	"math/rand/v2"
)

// topic keeps the draws for one purpose apart from those for another.
type topic uint64

const (
	forHost topic = iota
	forAgent
	forServer
	forOutages
	forRefills
	forLostReplies
	forJobSizes
)

// stream returns the random numbers that a seed gives for a topic and some keys.
func stream(seed uint64, t topic, keys ...int) *rand.Rand {
	return rand.New(rand.NewPCG(mix(seed, t, keys), 0))
}

// draw returns one number from 0 to 1 that depends on its arguments alone, and
// so not on how many others a policy has caused to be drawn.
func draw(seed uint64, t topic, keys ...int) float64 {
	return float64(mix(seed, t, keys)>>11) / (1 << 53)
}

func mix(seed uint64, t topic, keys []int) uint64 {
	var g rand.PCG
	g.Seed(seed, uint64(t))
	for _, k := range keys {
		g.Seed(g.Uint64(), uint64(k))
	}
	return g.Uint64()
}

func uniform(r *rand.Rand, least, most float64) float64 { return least + (most-least)*r.Float64() }

// logUniform makes each doubling between the bounds as likely as any other.
func logUniform(r *rand.Rand, least, most float64) float64 {
	return least * power(most/least, r.Float64())
}

// power drops the last bits of [math.Pow], which depend on the processor.
func power(x, y float64) float64 { return float64(float32(math.Pow(x, y))) }

// between includes both bounds.
func between(r *rand.Rand, least, most int) int { return least + r.IntN(most-least+1) }

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// Interval is a stretch of time.
type Interval struct{ Start, End float64 }

const shortestOutage, longestOutage = 30 * minute, 12 * hour

// drawOutages returns outages that take, in the long run, a fraction of the time.
func drawOutages(r *rand.Rand, fraction, seconds float64) (outages []Interval) {
	mean := (longestOutage - shortestOutage) / math.Log(longestOutage/shortestOutage)
	for at := 0.0; fraction > 0; {
		if at += r.ExpFloat64() * mean * (1 - fraction) / fraction; at >= seconds {
			break
		}
		end := at + logUniform(r, shortestOutage, longestOutage)
		outages, at = append(outages, Interval{at, min(end, seconds)}), end
	}
	return outages
}

// drawRefills returns the times at which jobs are queued again.
func drawRefills(r *rand.Rand, mean, seconds float64) (times []float64) {
	for at := 0.0; mean > 0; {
		if at += mean * uniform(r, 0.5, 1.5); at >= seconds {
			break
		}
		times = append(times, at)
	}
	return times
}
