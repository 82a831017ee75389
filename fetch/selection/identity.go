package selection

import (
	"math"
	"slices"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// userID is the number of the project's one account.
const userID = 1

type host struct {
	id, seqno   int64
	key         wire.Secret
	info        wire.HostInfo
	blocked     bool
	lastRequest float64
	dayStart    float64 // of the quota's day
	records     map[program]*record
	held        []*task // in progress, oldest first, among some that have ended since the last sweep
}

type record struct {
	History
	age         int // how many the host had before it
	exhaustedIn int // the last request in which the quota was met
}

func (s *Server) addHost(id int64, req *wire.Request) *host {
	// Projects spread the start of the day over their hosts, by id.
	h := &host{id: id, key: req.Authenticator, info: req.Host, records: map[program]*record{}, dayStart: float64(id * 7919 % day)}
	s.hosts, s.byID[id] = append(s.hosts, h), h
	return h
}

func (h *host) addRecord(p program, history History) *record {
	r := &record{History: history, age: len(h.records)}
	h.records[p] = r
	return r
}

// authenticate finds or makes the host's record, unless the key is wrong.
func (x *exchange) authenticate() bool {
	req := x.request
	known := x.byID[req.HostID]
	if req.HostID != 0 && known == nil {
		x.say(low, "Can't find host record")
	}
	if key := req.Authenticator; key == "" || x.User.Key != "" && key != x.User.Key {
		if known != nil {
			x.say(notice, `_("Invalid or missing account key.  To fix, remove and add this project.")`)
		} else {
			x.say(low, "Invalid or missing account key.  To fix, remove and add this project .")
		}
		x.refuse(Failure{Check: CheckAccountKey}, 3600)
		return false
	}
	if known != nil && known.key == req.Authenticator && req.Seqno >= known.seqno {
		x.host, known.seqno = known, req.Seqno
		return true
	}

	if x.host = x.recognise(known); x.host == nil {
		id := int64(1)
		if len(x.hosts) > 0 {
			id = x.hosts[len(x.hosts)-1].id + 1
		}
		x.host = x.addHost(id, req)
	} else if !req.AllowMultipleClients && len(x.listed()) == 0 {
		x.abandonTasks()
	}
	x.reply.HostID, x.host.seqno = x.host.id, 0
	return true
}

// recognise looks for a host whose id is missing, unknown or stale among the account's.
func (x *exchange) recognise(stale *host) *host {
	newest := func(matches func(*wire.HostInfo) bool) *host {
		for _, h := range slices.Backward(x.hosts) {
			if h.key == x.request.Authenticator && matches(&h.info) {
				return h
			}
		}
		return nil
	}
	told := &x.request.Host
	if stale == nil && told.CPID != "" {
		h := newest(func(known *wire.HostInfo) bool { return known.CPID == told.CPID })
		if h != nil && sameBuild(&h.info, told) {
			return h
		}
	}
	if x.request.AllowMultipleClients || slices.Contains([]string{told.DomainName, told.IPAddress, told.OSName, told.CPUModel}, "") {
		return nil
	}
	return newest(func(known *wire.HostInfo) bool {
		return known.DomainName == told.DomainName && known.IPAddress == told.IPAddress &&
			known.OSName == told.OSName && known.CPUModel == told.CPUModel && known.Memory == told.Memory
	})
}

func sameBuild(a, b *wire.HostInfo) bool {
	return a.CPUs == b.CPUs && a.CPUVendor == b.CPUVendor && a.CPUModel == b.CPUModel &&
		a.OSName == b.OSName && a.OSVersion == b.OSVersion
}

func (x *exchange) abandonTasks() {
	for _, t := range x.host.held {
		if t.State == Sent {
			t.State = Abandoned
			x.abandoned = append(x.abandoned, t.Name)
		}
	}
	x.host.held = nil
}

// checkIn updates the host's record, and starts a new day for its quotas when one is due.
func (x *exchange) checkIn() {
	h := x.host
	x.sinceLast = x.now - h.lastRequest
	h.info, h.lastRequest = x.request.Host, math.Floor(x.now)
	days := math.Floor((x.now - h.dayStart) / day)
	h.dayStart += days * day
	for _, r := range h.records {
		if r.Quota == 0 {
			r.Quota = x.Config.DailyQuota
		}
		if days != 0 {
			r.JobsToday = 0
		}
	}
}
