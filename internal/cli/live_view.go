package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/fetchagent/fetchagent/internal/telemetry"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/detect"
)

// monitor reads this machine's cards, or gives what a replayed host has recorded.
func (f *hostFlags) monitor() *detect.Monitor {
	return &detect.Monitor{Options: detect.Options{Sysroot: f.sysroot(), Timeout: f.options.Timeout}, Replay: f.replay != ""}
}

// glance reads the cards of a host on which we run nothing.
func (f *hostFlags) glance(ctx context.Context, h probe.Host) *telemetry.Evidence {
	return telemetry.Glance(ctx, f.monitor(), telemetry.Scene{Host: h, Blind: true})
}

type cardLive struct {
	name string
	telemetry.Live
}

// writeLive gives a table of readings and who uses each card, and reports whether anything was known.
func writeLive(w io.Writer, cards []cardLive) (known bool) {
	rows := output.List(cards, func(c cardLive) []string {
		cells := c.Cells()
		known = known || cells != [len(cells)]string{}
		return append([]string{c.name}, output.List(cells[:], func(cell string) string { return cmp.Or(cell, "?") })...)
	})
	if !known {
		return false
	}
	fmt.Fprintln(w)
	output.Table(w, "", []string{"Card", "Load", "In use", "Temp", "Power", "Slowed"}, rows)
	for _, c := range cards {
		const most = 6
		names := output.List(c.Processes[:min(len(c.Processes), most)], telemetry.Process.Words)
		if n := len(c.Processes) - most; n > 0 {
			names = append(names, fmt.Sprint(n, " more"))
		}
		if len(names) > 0 {
			output.Wrapped(w, "  ", c.name+" is used by "+words.And(names)+".")
		}
	}
	return true
}
