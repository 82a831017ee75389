package transfer

import (
	"io"
	"sync"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/fetchagent/fetchagent/internal/text/plain"
)

// Transfers that are over sooner than barDelay are never drawn.
const barDelay = 300 * time.Millisecond

// Bars draws transfers at the foot of a terminal. It costs nothing while there are none.
type Bars struct {
	terminal io.Writer

	mu      sync.Mutex
	display *mpb.Progress // nil while no bar is shown
	shown   int
}

// NewBars returns a display on a terminal.
func NewBars(terminal io.Writer) *Bars { return &Bars{terminal: terminal} }

// Write prints whole lines above the bars. All else that goes to the terminal must go through it.
func (b *Bars) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.display != nil {
		return b.display.Write(p)
	}
	return b.terminal.Write(p)
}

// Add returns the callback for one transfer, and a function that removes its bar.
func (b *Bars) Add(label string) (progress Progress, remove func()) {
	var bar *mpb.Bar
	began, removed := time.Now(), false
	progress = func(done, total int64) {
		b.mu.Lock()
		defer b.mu.Unlock()
		if removed || time.Since(began) < barDelay {
			return
		}
		if bar == nil {
			bar = b.show(label)
		}
		bar.SetTotal(max(done, total), false)
		bar.SetCurrent(done)
	}
	return progress, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if bar != nil && !removed {
			b.hide(bar)
		}
		removed = true
	}
}

func (b *Bars) show(label string) *mpb.Bar {
	if b.shown++; b.display == nil {
		b.display = mpb.New(mpb.WithOutput(b.terminal), mpb.WithWidth(30), mpb.WithAutoRefresh())
	}
	if runes := []rune(label); len(runes) > 32 {
		label = string(runes[:31]) + "…"
	}
	return b.display.AddBar(0,
		mpb.PrependDecorators(decor.Name(plain.Line(label), decor.WCSyncSpaceR)),
		mpb.AppendDecorators(decor.CountersKibiByte("% .1f of % .1f")))
}

func (b *Bars) hide(bar *mpb.Bar) {
	bar.Abort(true)
	if b.shown--; b.shown == 0 {
		b.display.Wait()
		b.display = nil
	}
}
