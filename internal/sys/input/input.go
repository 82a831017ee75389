// Package input tells how long ago a key or the mouse was last touched.
package input

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"
)

// Reading is what the sources together say.
type Reading struct {
	// Known is unset on a host with no terminal and no desktop that tells.
	Known bool
	Idle  time.Duration
	// Doubt says why a desktop's use is not known, if it is not.
	Doubt string
}

func (r *Reading) add(idle time.Duration) {
	if idle = max(idle, 0); !r.Known || idle < r.Idle {
		r.Known, r.Idle = true, idle
	}
}

// Desktop is a graphical session in the foreground.
type Desktop struct {
	// Display names its X server, if that sees all its input.
	Display string
	X11     bool
	Began   time.Time
	Locked  bool
	// Idle is the desktop's own word, and Changed when it last changed that; zero if it never has.
	Idle    bool
	Changed time.Time
}

// Sessions lists the desktops.
type Sessions interface {
	Desktops(context.Context) ([]Desktop, error)
}

// Screens asks X servers.
type Screens interface {
	Idle(display string) (time.Duration, error)
}

// Sources are where input shows. One goroutine at a time may read them.
type Sources struct {
	Dev      fs.FS // a tree like /dev
	Sessions Sessions
	Screens  Screens
	// Display is the X server that this process was given, if any.
	Display string
}

// GDM and startx do not tell logind the display. Under GDM the first may be the login screen's.
var usualDisplays = []string{":1", ":0"}

// Some desktops never tell logind that they are idle. Nobody types for this long without a break.
const longestStint = 3 * time.Hour

// Read asks every source. Terminals whose paths begin as one of ignored do not count.
func (s *Sources) Read(ctx context.Context, now time.Time, ignored []string) (r Reading) {
	if at := lastTyped(s.Dev, ignored); !at.IsZero() {
		r.add(now.Sub(at))
	}
	screen := func(display string) bool {
		if !strings.HasPrefix(display, ":") { // another machine's screen says nothing of this one
			return false
		}
		idle, err := s.Screens.Idle(display)
		if err == nil {
			r.add(idle)
		}
		return err == nil
	}
	own := screen(s.Display)
	desktops, err := s.Sessions.Desktops(ctx)
	switch {
	case own:
	case err != nil:
		r.Doubt = fmt.Sprintf("logind does not answer: %v", err)
	case len(desktops) == 0 && strings.HasPrefix(s.Display, ":"):
		r.Doubt = "the X server " + s.Display + " does not answer or admit this user"
	}
	for _, d := range desktops {
		switch {
		case d.X11 && screen(d.Display):
		case d.X11 && d.Display == "" && (own || slices.ContainsFunc(usualDisplays, screen)):
		case d.Idle && !d.Changed.IsZero():
			r.add(now.Sub(d.Changed))
		case d.Idle, d.Locked:
		case !d.Changed.IsZero() || d.Began.IsZero() || now.Sub(d.Began) < longestStint:
			r.add(0)
		default:
			r.Doubt = "the desktop does not tell logind when it is idle"
		}
	}
	return r
}

// lastTyped returns when a console or a terminal window was last read from.
func lastTyped(dev fs.FS, ignored []string) (last time.Time) {
	// A serial line is as likely to have a device at its end as a person.
	consoles, _ := fs.Glob(dev, "tty[0-9]*")
	windows, _ := fs.Glob(dev, "pts/[0-9]*")
	for _, name := range slices.Concat(consoles, windows) {
		if slices.ContainsFunc(ignored, func(prefix string) bool { return prefix != "" && strings.HasPrefix("/dev/"+name, prefix) }) {
			continue
		}
		if info, err := fs.Stat(dev, name); err == nil && accessed(info).After(last) {
			last = accessed(info)
		}
	}
	return last
}
