package runner

import (
	"encoding/binary"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// stirs tells when a file is written in a slot, so that a quiet task need not be looked at each
// second. Unlike fsnotify it can ask for one event only, so a busy task costs no more than the looks.
type stirs struct {
	mu      sync.Mutex
	fd      int
	events  *os.File // nil while no task uses it
	users   int
	waiting map[int]chan struct{} // by watch descriptor
}

// use keeps the one inotify instance open until done is called.
func (s *stirs) use() (done func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users++; s.events == nil {
		if fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err == nil {
			s.fd, s.events, s.waiting = fd, os.NewFile(uintptr(fd), "inotify"), map[int]chan struct{}{}
			go s.read(s.events, s.waiting)
		}
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.users--; s.users == 0 && s.events != nil {
			s.events.Close()
			s.events = nil
		}
	}
}

// next returns a channel that is closed once a file has been written in dir, or nil if that cannot be told.
func (s *stirs) next(dir string) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.events == nil {
		return nil
	}
	watch, err := unix.InotifyAddWatch(s.fd, dir, unix.IN_CLOSE_WRITE|unix.IN_MOVED_TO|unix.IN_ONESHOT)
	if err != nil {
		return nil
	}
	s.waiting[watch] = make(chan struct{})
	return s.waiting[watch]
}

func (s *stirs) read(events *os.File, waiting map[int]chan struct{}) {
	const nameLengthAt = 12 // in an event, which begins with its watch descriptor
	for buffer := make([]byte, 4096); ; {
		n, err := events.Read(buffer)
		if err != nil {
			return
		}
		s.mu.Lock()
		for rest := buffer[:n]; len(rest) > 0; rest = rest[unix.SizeofInotifyEvent+binary.NativeEndian.Uint32(rest[nameLengthAt:]):] {
			if watch := int(int32(binary.NativeEndian.Uint32(rest))); waiting[watch] != nil {
				close(waiting[watch])
				delete(waiting, watch)
			}
		}
		s.mu.Unlock()
	}
}
