// Package bench measures one CPU on the scale of the stock client's benchmarks,
// Whetstone and Dhrystone, by which projects size tasks.
//
// Compiled by today's C compilers, Whetstone waits on a few chains of dependent
// operations, and Dhrystone on calls, copies and branches. The kernels here do
// the same kinds of work, and a constant each converts their rates.
package bench

import (
	"math"
	"runtime"
	"slices"
	"time"
)

// Method goes up whenever a change here makes kept figures stale.
const Method = 1

// The stock client's figure for each round a second of a kernel.
const (
	flopsPerRound = 1e5
	iopsPerRound  = 1e5
)

// Run returns p_fpops and p_iops, spending about d on each.
func Run(d time.Duration) (flops, iops float64) {
	return flopsPerRound * meanRate(d, floatRound), iopsPerRound * meanRate(d, integerRound)
}

// meanRate keeps every CPU busy, as the stock client does and as tasks will:
// threads of one core slow each other.
func meanRate(d time.Duration, round func() float64) (mean float64) {
	n := runtime.GOMAXPROCS(0)
	rates := make(chan float64)
	for range n {
		go func() { rates <- rate(d, round) }()
	}
	for range n {
		mean += <-rates / float64(n)
	}
	return mean
}

// rate returns rounds a second. It times many short bursts and takes the
// median, so that other programs, which interrupt some bursts, do not count.
func rate(d time.Duration, round func() float64) float64 {
	const (
		burst     = 200 * time.Microsecond
		minBursts = 20
	)
	var rates []float64
	for begin := time.Now(); time.Since(begin) < d || len(rates) < minBursts; {
		start, rounds := time.Now(), 0.0
		for ; time.Since(start) < burst; rounds++ {
			runtime.KeepAlive(round())
		}
		rates = append(rates, rounds/time.Since(start).Seconds())
	}
	slices.Sort(rates)
	return rates[len(rates)/2]
}

// floatRound runs chains of sums and products, of divisions, and of library functions.
func floatRound() float64 {
	a, b := 1.0, -1.0
	for range 1200 {
		a = (a + b + 0.75) * 0.499
		b = (a - b + 0.25) * 0.501
	}
	q := a
	for range 1500 {
		q = (q + b + 3) / 2.0000001
	}
	angle := 0.5
	for range 40 {
		angle = math.Atan(math.Sin(angle)/math.Cos(angle+0.1)) * 0.9
	}
	x := 0.75
	for range 90 {
		x = math.Sqrt(math.Exp(math.Log(x) / 0.5000003))
	}
	return a + q + angle + x
}

type record struct {
	next  *record
	kind  int
	count int
	label [32]byte
}

// integerRound copies and compares records, indexes a table and makes calls.
func integerRound() float64 {
	var ring [2]record
	var table [64]int
	ring[0].next, ring[1].next = &ring[1], &ring[0]
	r, sum := &ring[0], 0
	for i := range 2000 {
		r.label[31] = byte(i)
		sum += advance(r, &table, i)
		r = r.next
	}
	return float64(sum)
}

//go:noinline
func advance(r *record, table *[64]int, i int) int {
	same := r.label == r.next.label
	r.next.label, r.next.kind = r.label, (r.kind+1)&3
	if same || r.kind == 2 {
		r.count += i / 7
	}
	table[(i+r.kind)&63] += r.count
	return table[i&63] & 1
}
