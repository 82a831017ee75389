package sim

import (
	"testing"
	"time"
)

// BenchmarkHostWeek simulates a week of each host of a fleet in turn. With
// -benchtime 200x it covers the fleet of simulate --hosts 200 once.
func BenchmarkHostWeek(b *testing.B) {
	const hosts = 200
	for policy := range Policies {
		b.Run(policy.String(), func(b *testing.B) {
			var slowest time.Duration
			for n := 0; b.Loop(); n++ {
				began := time.Now()
				s, err := Recipe{Seed: 1, Seconds: 7 * day}.Host(n%hosts + 1)
				if err != nil {
					b.Fatal(err)
				}
				facts, err := newTruth(s)
				if err == nil {
					_, err = play(b.Context(), facts, policy)
				}
				if err != nil {
					b.Fatal(err)
				}
				slowest = max(slowest, time.Since(began))
			}
			b.ReportMetric(slowest.Seconds(), "slowest-s")
		})
	}
}
