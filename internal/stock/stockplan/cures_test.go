package stockplan

import (
	"testing"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// total is what all requests ask for a resource.
type total struct{ seconds, instances float64 }

func askedInAll(d fetch.Decision, r wire.Resource) (sum total) {
	for _, request := range d.Requests {
		a := request.Of(r)
		sum.seconds, sum.instances = sum.seconds+a.Seconds, sum.instances+a.Instances
	}
	return sum
}

func TestDevicePolicyCuresWhatWasRecorded(t *testing.T) {
	const hour, buffer = 3600, 18 * 3600
	for _, c := range []struct {
		name     string
		resource wire.Resource
		cured    func(total) bool
	}{
		{"app-max-concurrent-idles-cpus", wire.CPU, func(a total) bool { return a.seconds > hour && a.instances == 7 }},
		{"suspended-task-idles-host", wire.CPU, func(a total) bool { return a == total{4 * buffer, 4} }},
		{"mixed-nvidia-default", wire.NVIDIA, func(a total) bool { return a.seconds > buffer && a.instances == 1 }},
		{"resource-backoff-idle-gpu", wire.NVIDIA, func(a total) bool { return a == total{buffer, 1} }},
		// Another project fills over 11 hours of each of four CPUs.
		{"max-concurrent-ignores-others", wire.CPU, func(a total) bool { return a.seconds > 0 && a.seconds < 4*(buffer-11*hour) }},
		{"short-deadlines-large-buffer", wire.CPU, func(a total) bool { return a.seconds > 0 && a.seconds < 4*48*hour }},
		{"exclude-gpu-app-everywhere", wire.NVIDIA, func(a total) bool { return a == total{} }},
		{"exclude-gpu-empty-queue", wire.NVIDIA, func(a total) bool { return a == total{buffer, 1} }},
	} {
		t.Run(c.name, func(t *testing.T) {
			for _, policy := range []fetch.Policy{fetch.Device, fetch.Stock} {
				s, _ := recording(t, sharedtest.Sample(t, "recordings/client/named/"+c.name), policy)
				if got := askedInAll(policy.Plan(s), c.resource); c.cured(got) != (policy == fetch.Device) {
					t.Errorf("the %s policy asks for %+v", policy, got)
				}
			}
		})
	}
}

func TestUnlikeCardsAreAskedForApart(t *testing.T) {
	s, _ := recording(t, sharedtest.Sample(t, "recordings/client/named/mixed-nvidia-use-all"), fetch.Device)
	d := fetch.Device.Plan(s)
	if len(d.Requests) != 2 {
		t.Fatalf("%d requests", len(d.Requests))
	}
	// The queued tasks were fetched as for the 6 GB card, so the 4 GB card is empty and goes first.
	for i, want := range []struct {
		card      string
		counted   int
		instances float64
	}{{"GeForce GTX 1650", 2, 1}, {"GeForce GTX 1660 SUPER", 1, 0}} {
		a := d.Requests[i].Of(wire.NVIDIA)
		class := s.Classes[a.Class]
		for card := range class.Own.All {
			if s.Cards[card].Name != want.card || class.Counted.Len() != want.counted || a.Instances != want.instances || a.Seconds > s.Buffer.High() {
				t.Errorf("request %d is for %s, counting %d: %+v", i, s.Cards[card].Name, class.Counted.Len(), a.Demand)
			}
		}
	}
}
