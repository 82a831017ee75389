package stockplan

import (
	"testing"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/testkit/stocktest"
)

func BenchmarkReadAndPlan(b *testing.B) {
	const now = 1.8e9
	dir := stocktest.Write(b, 10_000, now, [3]int{8, 2, 4})
	b.ReportAllocs()
	for b.Loop() {
		fetch.Device.Plan(snapshot(b, dir, fetch.Device, now))
	}
}
