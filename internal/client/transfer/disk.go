package transfer

import (
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
)

// ErrNoRoom is a download that would take more of the disk than the volunteer allows.
var ErrNoRoom = errors.New("the disk has too little room")

// Disk shares out the room for downloads. A nil one has room for anything.
type Disk struct {
	// Room returns the bytes that may yet be written to a directory, and the size of its disk, which no preference can change.
	Room func(dir string) (now, ever int64)

	mu       sync.Mutex
	promised int64
}

func (d *Disk) room(p *store.Project) (now, ever int64) {
	now, ever = d.Room(p.Path())
	nowOnTheWay, everOnTheWay := d.Room(p.Partial.Path())
	return min(now, nowOnTheWay), min(ever, everOnTheWay)
}

// reserve keeps room for a file of which some bytes are here already.
func (d *Disk) reserve(p *store.Project, size, have int64) (release func(), err error) {
	if d == nil {
		return func() {}, nil
	}
	now, ever := d.room(p)
	d.mu.Lock()
	defer d.mu.Unlock()
	need := max(size-have, 0)
	switch {
	case size > ever:
		return nil, permanent(fmt.Errorf("%w: it has %.1f MB, which is more than the whole disk", ErrNoRoom, float64(size)/textfile.MB))
	case need > now-d.promised:
		return nil, noRoom(need, now-d.promised)
	}
	d.promised += need
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.promised -= need
	}, nil
}

func noRoom(need, room int64) error {
	return fmt.Errorf("%w: it needs %.1f MB, and the preferences leave %.1f MB", ErrNoRoom, float64(need)/textfile.MB, float64(max(room, 0))/textfile.MB)
}

// guard keeps to the room while a file is written, whose size may be unstated or whose room others may take.
func (d *download) guard(w io.Writer) io.Writer {
	if d.disk == nil {
		return w
	}
	return &guarded{to: w, download: d}
}

type guarded struct {
	*download
	to      io.Writer
	allowed int64 // until the next look
}

func (g *guarded) Write(p []byte) (int, error) {
	if size := int64(len(p)); size > g.allowed {
		room, _ := g.disk.room(g.project)
		if size > room {
			return 0, noRoom(size, room)
		}
		g.allowed = max(min(room, textfile.MB), size)
	}
	g.allowed -= int64(len(p))
	return g.to.Write(p)
}
