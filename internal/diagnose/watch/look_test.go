package watch

import (
	"slices"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/sys/activity"
)

func TestLookCountsAndKeepsTheTimeline(t *testing.T) {
	r := newRig(t)
	var totals activity.Totals
	var stretches []activity.Stretch
	var card string
	running := 0
	look := func() {
		err := r.Look(t.Context(), func(s Sight) {
			totals, stretches = s.Totals, slices.Clone(s.History.Stretches)
			card, running = s.Cards[0].ID, len(s.Work[s.Cards[0]].Running)
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	r.start(Options{})
	look()
	r.with(func() {
		r.active = "<result><name>t</name><project_url>" + tiny + "</project_url><active_task><scheduler_state>2</scheduler_state></active_task>" +
			"<resources>1 CPU + 1 NVIDIA GPU (device 0)</resources></result>"
	})
	if look(); running != 1 {
		t.Errorf("%d tasks run", running)
	}
	r.with(func() { r.active = "" })
	r.runPair()
	look()
	look()
	if spent := totals.Devices[card]; spent.Busy == 0 || spent.Idle == 0 || totals.Projects[tiny] != (activity.Counts{Finished: 1, Failed: 1}) {
		t.Errorf("%+v", totals)
	}

	r.stop()
	r.start(Options{})
	look()
	stretches = slices.DeleteFunc(stretches, func(s activity.Stretch) bool { return s.Device != card })
	if n := len(stretches); n < 4 || stretches[1].Load != 1 || stretches[1].Start != stretches[0].End || stretches[n-1].Start < stretches[n-2].End {
		t.Errorf("after a restart: %+v", stretches)
	}
	if totals.Projects[tiny] != (activity.Counts{}) {
		t.Errorf("old tasks were counted again: %+v", totals)
	}
}

func TestFailedRequestsAreCountedOnce(t *testing.T) {
	w, log := Watcher{began: time.Now(), projects: []*project{{url: tiny, name: "Tiny"}}}, ""
	for _, after := range []time.Duration{-time.Hour, time.Minute, time.Hour} {
		for _, text := range []string{"Sending scheduler request: To fetch work.", "Scheduler request failed: Couldn't connect to server"} {
			log += diagnose.LogLine(w.began.Add(after), "Tiny", text) + "\n"
		}
		w.countUnanswered(eventlog.Parse(log, time.Local).Exchanges())
	}
	if got := w.meter.Read(time.Now()).Projects[tiny]; got != (activity.Counts{Lost: 2}) {
		t.Errorf("%+v", got)
	}
}
