package fetch_test

import (
	"testing"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func TestRequestsAllowForSharing(t *testing.T) {
	const flops = 1e11
	// Each card does twice as much with four tasks as with one, and the server takes a task to go at some speed.
	tuned := func(h *host, serverFLOPS float64) {
		shares := []fetch.Share{{Tasks: 4}, {Tasks: 4}}
		h.add(0, 4, oneGPU, 30)
		for i := range h.Tasks {
			h.Tasks[i].Shares = shares
		}
		h.first().Versions = []fetch.Version{{App: "app", Works: 3, Speeds: []float64{flops, flops}, Shares: shares, Gains: []float64{2, 2}}}
		h.first().History = served(wire.NVIDIA, "a", fetch.Delivery{App: "app", Tasks: 4, Instances: 4, FLOPS: serverFLOPS})
	}
	// Each card has room for three tasks, and may run one of the app's.
	limited := func(h *host, tasks int) {
		h.add(0, tasks, oneGPU, 15)
		h.Cards[0].Tasks, h.Cards[1].Tasks, h.first().Apps[0].PerCard = 3, 3, []int{1, 1}
	}
	gpu := wire.NVIDIA
	checkPlans(t, fetch.Device, []planCase{
		{"half of each card is free, and does twice what the server expects", func(h *host) { tuned(h, flops) }, 0, gpu, asked{40, 4, fetch.BufferLow}},
		{"or four times, once that has learnt from shared tasks", func(h *host) { tuned(h, flops/2) }, 0, gpu, asked{80, 4, fetch.BufferLow}},
		{"a limited app fills its buffer with a few tasks", func(h *host) { limited(h, 4) }, 0, gpu, asked{0, 0, fetch.ConcurrencyLimit}},
		{"and leaves the rest of the cards to another project", func(h *host) { limited(h, 4) }, 1, gpu, asked{80.0 / 3, 4.0 / 3, fetch.BufferLow}},
	})
}
