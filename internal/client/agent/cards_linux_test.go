package agent

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/probe"
)

func TestACardThatVanishesAmidTemporaryExitsIsLeftAlone(t *testing.T) {
	t.Parallel()
	app := testproject.App{Program: []byte("#!/bin/sh\necho 0 >boinc_temporary_exit\n")}
	r := newRig(t, jobs(0, 3), testproject.Options{Apps: map[string]testproject.App{"fold": app}})
	r.must(forceOrder)
	whole := *r.host.Load()
	var probed atomic.Bool
	r.Probe = func(context.Context) (probe.Host, error) {
		return whole.Keep(func(d *probe.Device) bool { return d.ID != largeCard || !probed.Swap(true) }), nil
	}
	r.start()
	r.eventually("the loss is seen", func() bool { return r.states()["waiting-for-card"] == 3 })
	if starts := strings.Count(r.shown.String(), "msg=started"); starts != 1 {
		t.Errorf("%d starts", starts)
	}
}

func TestANewCardIsUsedAndHistoryFollowsAMovedOne(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobs(0, 2), lasting(0))
	whole := *r.host.Load()
	r.host.Store(new(whole.Keep(func(d *probe.Device) bool { return d.ID == largeCard })))
	r.runUntilIdle()
	r.start()
	moved := whole.Keep(func(*probe.Device) bool { return true })
	moved.Device(largeCard).ID, moved.Device(smallCard).ID = "0000:03:00.0", largeCard
	r.host.Store(&moved)
	_ = r.agent.Reload(r.Report, 0)
	r.eventually("both are seen", func() bool { return len(r.status().Host.Devices) == 2 })
	ran := func(card string) int { return len(r.must(api.History{Card: card}).value.(api.Past).Runs) }
	if ran("1660") != 2 || ran("1650") != 0 {
		t.Errorf("the history is %v", r.must(api.History{}))
	}
}
