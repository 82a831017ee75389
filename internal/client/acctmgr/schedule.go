package acctmgr

import (
	"math"
	"slices"

	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Waits, in seconds.
const (
	firstWait   = 10 * 60
	day         = 24 * 60 * 60
	longestWait = 30 * day
)

// Repeat returns the wait after a reply.
func Repeat(reply *wire.ManagerReply) float64 {
	if reply.RepeatSeconds <= 0 {
		return day
	}
	return min(max(reply.RepeatSeconds, 1), longestWait)
}

// Backoff returns the wait after so many failures in a row. Random, from 0 to 1, keeps hosts from coming back together.
func Backoff(failures int, random float64) float64 {
	return max(min(math.Ldexp(firstWait, min(failures-1, 20)), day)*(1+random)/2, firstWait)
}

// Hunger decides when a dynamic manager is asked for other projects: once a device
// has lacked work for ten minutes, and then at doubling intervals. Its zero value is ready.
type Hunger struct{ at, wait float64 }

// Asks takes the agent as it is now, and reports whether to contact the manager.
func (h *Hunger) Asks(s *api.Snapshot) bool {
	switch {
	case !slices.ContainsFunc(s.Devices, func(d api.Device) bool { return starves(s, d) }):
		*h = Hunger{}
	case h.wait == 0:
		*h = Hunger{s.Now + firstWait, firstWait}
	case s.Now >= h.at:
		h.wait = min(2*h.wait, day)
		h.at = s.Now + h.wait
		return true
	}
	return false
}

// starves reports whether a device that may work has less to do than it could.
func starves(s *api.Snapshot, d api.Device) bool {
	if s.Rest != "" || d.Paused || d.Ignored {
		return false
	}
	if d.Resource != wire.CPU {
		card := s.Host.Device(d.ID)
		if s.Modes[api.GPUs].Mode == api.Never || card == nil || !card.Usable() {
			return false
		}
	}
	work := 0.0
	for i := range s.Tasks {
		switch t := &s.Tasks[i]; {
		case t.End != nil || t.Paused:
		case d.Resource == wire.CPU && t.Running != nil:
			work += t.Running.CPUs
		case d.Resource == wire.CPU && t.Resource == wire.CPU, slices.Contains(t.Cards, d.ID):
			work++
		}
	}
	return work <= float64(d.Count-1)
}
