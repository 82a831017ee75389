package fetch_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// busyHost has 16 CPUs, two unlike cards and three projects. Its tasks fill about so many buffers.
func busyHost(tasks int, buffers float64) *fetch.Snapshot {
	random := rand.New(rand.NewPCG(1, 1))
	onCPU, onGPU := fetch.Usage{Resource: wire.CPU, CPUs: 1}, fetch.Usage{Resource: wire.NVIDIA, CPUs: 0.2, GPUs: 1}
	high := float64(tasks) * hour / 18 / buffers
	s := &fetch.Snapshot{
		Now: start, CPUs: 16, CPUFLOPS: 4e9, Buffer: fetch.Buffer{Min: 0.6 * high, Extra: 0.4 * high},
		Cards:   []fetch.Card{{ID: "0", Resource: wire.NVIDIA}, {ID: "1", Resource: wire.NVIDIA}},
		Classes: []fetch.Class{{ID: "0", Resource: wire.NVIDIA, Own: 1, Counted: 1}, {ID: "1", Resource: wire.NVIDIA, Own: 2, Counted: 3}},
	}
	for i := range 3 {
		s.Projects = append(s.Projects, fetch.Project{URL: fmt.Sprint(i), Share: 100, Apps: []fetch.App{{Name: "app", Versions: []fetch.Usage{onCPU, onGPU}}}})
	}
	for i := range tasks {
		t := fetch.Task{Project: i / 20 % 3, App: "app", Usage: onCPU, Remaining: hour * (0.5 + random.Float64()), FLOPS: 4e9, Received: start, Deadline: start + 4*high}
		if i%9 == 0 {
			t.Usage, t.Cards = onGPU, s.Classes[i%2].Counted
		}
		s.Tasks = append(s.Tasks, t)
	}
	return s
}

func BenchmarkPlan(b *testing.B) {
	for _, policy := range []fetch.Policy{fetch.Device, fetch.Stock} {
		for _, tasks := range []int{300, 10_000, 100_000} {
			s := busyHost(tasks, 0.8)
			if policy == fetch.Stock {
				s.Classes = s.Classes[1:]
			}
			b.Run(fmt.Sprintf("%s/%d", policy, tasks), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					policy.Plan(s)
				}
			})
		}
	}
}
