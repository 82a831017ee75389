package watch

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/probe"
)

// oneCard is a host on which a task computes on whichever card it holds the ID of.
type oneCard struct{ atomic.Value }

func (c *oneCard) Sample(_ context.Context, h probe.Host, _ []string, heads []int) (s probe.Sample) {
	for _, d := range h.Devices {
		r := probe.Reading{Card: d.ID, Celsius: new(61.0), Users: []probe.User{}}
		if d.ID == c.Load() && len(heads) > 0 {
			r.Users = []probe.User{{PID: 9, Head: heads[0]}}
		}
		s.Readings = append(s.Readings, r)
	}
	return s
}
func (*oneCard) Rouse() {}
func (*oneCard) Close() {}

func TestATaskOnAnotherCardIsToldAndCleared(t *testing.T) {
	r, cards := newRig(t), new(oneCard)
	dir, err := stock.Read(r.dir)
	if err != nil {
		t.Fatal(err)
	}
	cards.Store("0000:01:00.0")
	r.active = fmt.Sprintf(`<result><name>t1</name><project_url>%s</project_url><active_task><scheduler_state>2</scheduler_state>
<active_task_state>1</active_task_state><pid>4242</pid></active_task><resources>1 CPU + 1 NVIDIA GPU (device 1)</resources></result>`, tiny)
	o := Options{Sampler: cards}
	o.Target.Probe = dir.Cards
	r.start(o)
	astray := func(e Event) bool { return e.Key.Code == "task-on-other-card" && e.Key.Device == "0000:02:00.0" }
	r.await("the finding", func() bool {
		return slices.ContainsFunc(r.told(Raised), func(e Event) bool {
			return astray(e) && strings.Contains(e.Findings[0].Message, "computes on the GTX 1660 SUPER")
		})
	})
	if err := r.Look(t.Context(), func(s Sight) {
		if live := s.Telemetry.Live("0000:01:00.0"); *live.Celsius != 61 || *live.Processes[0].Task != "t1" {
			t.Errorf("%+v", live)
		}
	}); err != nil {
		t.Error(err)
	}
	cards.Store("0000:02:00.0")
	r.await("its end", func() bool { return slices.ContainsFunc(r.told(Cleared), astray) })
}
