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
const Method = 2

// What the stock client reports for each round a second of a kernel. These were
// fitted to Debian's build of it: its Dhrystone figure depends on its compiler.
const (
	flopsPerRound = 1.65e5
	iopsPerRound  = 1.78e6
)

// Run returns p_fpops and p_iops after about d. It keeps every CPU busy, as the
// stock client does and as tasks will: threads of one core slow each other.
func Run(d time.Duration) (flops, iops float64) {
	n := runtime.GOMAXPROCS(0)
	results := make(chan [2]float64)
	for range n {
		go func() { results <- rates(d) }()
	}
	for range n {
		r := <-results
		flops, iops = flops+flopsPerRound*r[0]/float64(n), iops+iopsPerRound*r[1]/float64(n)
	}
	return flops, iops
}

// rates returns each kernel's rounds a second. It times many short bursts and
// takes a quick one, so that other programs, which interrupt some, do not count.
func rates(d time.Duration) [2]float64 {
	const minBursts = 20
	var floats, integers []float64
	for begin := time.Now(); time.Since(begin) < d || len(floats) < minBursts; {
		floats, integers = append(floats, burst(floatRound)), append(integers, burst(integerRound))
	}
	slices.Sort(floats)
	slices.Sort(integers)
	quick := len(floats) * 19 / 20
	return [2]float64{floats[quick], integers[quick]}
}

func burst(round func() float64) float64 {
	length := 200 * time.Microsecond
	if runtime.GOOS == "windows" {
		length = 20 * time.Millisecond // its clock may tick only every 15 ms
	}
	start, rounds := time.Now(), 0.0
	for ; time.Since(start) < length; rounds++ {
		runtime.KeepAlive(round())
	}
	return rounds / time.Since(start).Seconds()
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
