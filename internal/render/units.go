package render

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// trimmed writes x with at most the given number of decimals.
func trimmed(x float64, decimals int) string {
	scale := math.Pow10(decimals)
	return strconv.FormatFloat(math.Round(x*scale)/scale, 'f', -1, 64)
}

// megabytes words a size as plan classes state it: a megabyte is 2^20 bytes.
func megabytes[N ~int64 | ~float64](n N) string {
	return trimmed(float64(n)/(1<<20), 0) + " MB"
}

// size words a size in the unit that suits it.
func size[N ~int64 | ~float64](n N) string {
	switch x := float64(n); {
	case x >= 1<<30:
		return trimmed(x/(1<<30), 1) + " GB"
	case x >= 1<<20:
		return megabytes(n)
	case x >= 1<<10:
		return trimmed(x/(1<<10), 0) + " KB"
	default:
		return count(int(x), "byte")
	}
}

// span words a length of time given in seconds.
func span(seconds float64) string {
	switch abs := math.Abs(seconds); {
	case abs < 120:
		return trimmed(seconds, 0) + " s"
	case abs < 2*3600:
		return trimmed(seconds/60, 0) + " min"
	case abs < 2*86400:
		return trimmed(seconds/3600, 1) + " h"
	default:
		return trimmed(seconds/86400, 1) + " days"
	}
}

// speed words floating-point operations a second.
func speed(flops float64) string {
	if flops >= 1e12 {
		return trimmed(flops/1e12, 2) + " TFLOPS"
	}
	return trimmed(flops/1e9, 1) + " GFLOPS"
}

// count words "1 task" and "2 tasks".
func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// joinAnd words "a, b and c".
func joinAnd(items []string) string {
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + " and " + items[len(items)-1]
}

func resourceName(r wire.Resource) string {
	switch r {
	case wire.CPU, wire.NVIDIA, wire.AMD:
		return strings.ToUpper(string(r))
	case wire.Intel:
		return "Intel GPU"
	case wire.Apple:
		return "Apple GPU"
	}
	return string(r)
}
