// Package words puts amounts, cards and versions as people say them, so that
// every finding and view calls one thing by one name.
package words

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Decimal writes x with at most the given number of decimals.
func Decimal(x float64, decimals int) string {
	scale := math.Pow10(decimals)
	return strconv.FormatFloat(math.Round(x*scale)/scale, 'f', -1, 64)
}

// Megabytes words a size as plan classes state it: a megabyte is 2^20 bytes.
func Megabytes[N ~int64 | ~float64](n N) string {
	return Decimal(float64(n)/(1<<20), 0) + " MB"
}

// Size words a size in the unit that suits it.
func Size[N ~int64 | ~float64](n N) string {
	switch x := float64(n); {
	case x >= 1<<30:
		return Decimal(x/(1<<30), 1) + " GB"
	case x >= 1<<20:
		return Megabytes(n)
	case x >= 1<<10:
		return Decimal(x/(1<<10), 0) + " KB"
	default:
		return Count(int(x), "byte")
	}
}

// Span words a length of time given in seconds.
func Span(seconds float64) string {
	switch abs := math.Abs(seconds); {
	case abs < 120:
		return Decimal(seconds, 0) + " s"
	case abs < 2*3600:
		return Decimal(seconds/60, 0) + " min"
	case abs < 2*86400:
		return Decimal(seconds/3600, 1) + " h"
	default:
		return Decimal(seconds/86400, 1) + " days"
	}
}

// Speed words floating-point operations a second.
func Speed(flops float64) string {
	if flops >= 1e12 {
		return Decimal(flops/1e12, 2) + " TFLOPS"
	}
	return Decimal(flops/1e9, 1) + " GFLOPS"
}

// Count words "1 task" and "2 tasks".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// And words "a, b and c".
func And(items []string) string {
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + " and " + items[len(items)-1]
}
