package session

import (
	"testing"
	"time"
)

func (w *window) send(message, event uintptr) uintptr {
	result, _, _ := user32.NewProc("SendMessageW").Call(w.handle, message, event, 0)
	return result
}

func TestSleepIsToldAndDoesNotLast(t *testing.T) {
	w, err := open(func() { t.Error("it was told to end") })
	if err != nil {
		t.Fatal(err)
	}
	defer w.close()
	for _, step := range []struct {
		message, event uintptr
		sleeping       bool
	}{{wmSessionChange, 0, false}, {wmPowerBroadcast, suspending, true}, {wmPowerBroadcast, resumed, false}} {
		if w.send(step.message, step.event); len(w.changed) != 1 || w.read().Sleeping != step.sleeping {
			t.Fatalf("after %+v: %+v, told %d times", step, w.read(), len(w.changed))
		}
		<-w.changed
	}
	if w.sleepAt.Store(new(time.Now().Add(-sleepDue))); w.read().Sleeping {
		t.Error("a sleep that never came holds on")
	}
}

func TestALogOffWaitsForTheEnd(t *testing.T) {
	const wmQueryEndSession = 0x11
	told := make(chan struct{}, 9)
	w, err := open(func() { told <- struct{}{} })
	if err != nil {
		t.Fatal(err)
	}
	agreed := w.send(wmQueryEndSession, 0)
	if w.send(wmEndSession, 0); agreed == 0 || len(told) > 0 {
		t.Errorf("a log-off that was called off: it answered %d, and ended %d times", agreed, len(told))
	}
	answered := make(chan struct{})
	go func() {
		w.send(wmEndSession, 1)
		close(answered)
	}()
	<-told
	select {
	case <-answered:
		t.Error("Windows was let go on while tasks were stopping")
	case <-time.After(100 * time.Millisecond):
	}
	w.close()
	<-answered
}
