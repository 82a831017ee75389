package watch

import (
	"context"
	"slices"
	"sync"

	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/diagnose/rules"
	"github.com/fetchagent/fetchagent/internal/telemetry"
	"github.com/fetchagent/fetchagent/internal/text/output"
)

// stage tells the follower of the cards what the client runs. Without its word, nothing on a card can be called another's.
func (w *Watcher) stage(active []guirpc.Task, known bool) {
	var scene telemetry.Scene
	if w.roster != nil {
		scene = w.roster.Scene(active)
		scene.Blind = !known
	}
	w.scene.Store(&scene)
}

// followCards reads them in a goroutine of its own, since a driver may hang. news tells when their findings have changed.
func (w *Watcher) followCards(ctx context.Context) (news <-chan struct{}, stop func()) {
	if w.cards == nil {
		return nil, func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	changed := make(chan struct{}, 1)
	var last []FindingKey
	var wg sync.WaitGroup
	wg.Go(func() {
		w.cards.Run(ctx, func() telemetry.Scene { return *w.scene.Load() }, func(e *telemetry.Evidence) {
			if keys := output.List(rules.OfTelemetry(e, false), keyOf); !slices.Equal(keys, last) {
				last = keys
				select {
				case changed <- struct{}{}:
				default:
				}
			}
		})
	})
	return changed, func() {
		cancel()
		wg.Wait()
	}
}
