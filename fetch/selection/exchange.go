package selection

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// exchange is one request on its way to a reply.
type exchange struct {
	*Server
	*index
	request *wire.Request
	reply   *wire.Reply
	now     float64
	machine machine
	host    *host

	sinceLast          float64 // seconds since the host's last request
	reportsCut         bool    // some reports were not read, so their tasks are not lost
	missedReply        bool
	succeeded, expired []*task

	budget
	fits    []*fit  // by class, made on first use
	plain   *fit    // of versions without a class
	own     []offer // an anonymous host's versions
	choices []choice
	sent    []shipment
	firsts  []program // one for each task of a version that the host has no record with
	reasons

	// The rest serves only explanations.
	refusals  []Failure
	rejected  []*version
	stops     [kinds][]Failure // the last thing that held up each pass
	lost      []LostTask
	abandoned []string
	// beforeSending, if set, is called once the request is understood.
	beforeSending func()
}

// latency is how long after the given instant the server reads its clock. It
// stores whole seconds but subtracts exact ones, so what is left of a wait or a
// deadline comes out a second short.
const latency = 0.001

func (s *Server) newExchange(req *wire.Request, now float64) *exchange {
	if s.requests++; s.requests == 1 {
		s.seed(req, now)
	} else if h := s.byID[req.HostID]; h != nil {
		s.timeOut(h, now)
	}
	s.refillFeeder(now)
	return &exchange{Server: s, index: s.index, request: req, reply: new(wire.Reply), now: now + latency, machine: newMachine(req, s.index.Project)}
}

func (x *exchange) run() *wire.Reply {
	if x.Stopped {
		x.refusals = append(x.refusals, Failure{Check: CheckRunning})
		return x.Config.stoppedReply()
	}
	x.noteUnknownApps()
	if x.admit() && x.authenticate() && x.unblocked() {
		x.describeAccount()
		x.serve()
		x.writeTasks()
	}
	x.Config.finish(x.reply, x.machine.client)
	return x.reply
}

// refuse records why no new work is sent, and asks for a delay.
func (x *exchange) refuse(why Failure, delaySeconds float64) {
	x.refusals = append(x.refusals, why)
	x.reply.RequestDelay = max(x.reply.RequestDelay, delaySeconds)
}

func (x *exchange) refused() bool { return len(x.refusals) > 0 }

// admit makes the tests that need no database. A host that fails them may still report.
func (x *exchange) admit() bool {
	if x.Config.SendNothing {
		x.refuse(Failure{Check: CheckRunning}, 0)
	}
	x.refuseUnwelcome()
	if x.machine.CPUVendor == "" {
		x.say(notice, "Missing CPU type in request")
	}
	if x.machine.OSName == "" {
		x.say(notice, "Missing OS name in request")
	}
	reporting := len(x.request.Reports) > 0
	if x.refused() && !reporting {
		return false
	}
	x.announceMinClient()
	if x.Config.SkipWhenEmpty && !reporting && x.request.HostID != 0 && x.asking() && x.noJobs() {
		x.say(low, "No work available")
		x.refuse(Failure{Check: CheckJobs}, 0)
		return false
	}
	return true
}

func (x *exchange) refuseUnwelcome() {
	m := &x.machine
	banned := func(patterns []*regexp.Regexp, message, a, b string) bool {
		if !slices.ContainsFunc(patterns, func(re *regexp.Regexp) bool { return re.MatchString(a + "\t" + b) }) {
			return false
		}
		x.say(notice, message+" "+a+" "+b)
		x.refuse(Failure{Check: CheckBanned, HaveText: a + " " + b}, day)
		return true
	}
	if need := fullClientVersion(x.Config.MinClient); m.client < need {
		x.say(notice, `_("Your BOINC client software is too old.  Please install the current version.")`)
		x.refuse(Failure{Check: CheckClient, Need: float64(need), Have: float64(m.client)}, day)
	} else if !banned(x.bannedSystems, `_("This project doesn't support operating system")`, m.OSName, m.OSVersion) {
		banned(x.bannedCPUs, `_("This project doesn't support CPU type")`, m.CPUVendor, m.CPUModel)
	}
}

func (x *exchange) unblocked() bool {
	if x.host.blocked {
		x.say(low, "Not accepting requests from this host")
		x.refuse(Failure{Check: CheckBlocked}, day)
		x.reply.HostID = 0
	}
	return !x.host.blocked
}

func (x *exchange) serve() {
	if !x.findPlatforms() {
		return
	}
	x.checkIn()
	x.takeReports()
	x.prepare()
	if x.beforeSending != nil {
		x.beforeSending()
	}
	asking := x.asking()
	if x.request.Held != nil {
		if asking && !x.refused() && !x.reportsCut && (x.Config.ResendLost || x.missedReply) {
			x.resendLost()
		}
		if x.Config.SendAborts {
			x.sendAborts()
		}
	}
	if asking {
		x.offerWork()
	}
	x.reply.TricklesAcked = len(x.request.Trickles) > 0
}

func (x *exchange) findPlatforms() bool {
	m, primary := &x.machine, x.request.Platform
	if x.platforms[primary] {
		m.platforms = append(m.platforms, primary)
	}
	for _, alt := range x.request.AltPlatforms {
		if primary != wire.AnonymousPlatform && x.platforms[alt.Name] {
			m.platforms = append(m.platforms, alt.Name)
		}
	}
	if len(m.platforms) == 0 {
		x.say(notice, `_("This project doesn't support computers of type") `+primary)
		x.refuse(Failure{Check: CheckPlatform, HaveText: primary}, day)
	}
	return len(m.platforms) > 0
}

func (x *exchange) anonymous() bool { return x.machine.platforms[0] == wire.AnonymousPlatform }

func (x *exchange) listed() []wire.HeldTask {
	if x.request.Held == nil {
		return nil
	}
	return x.request.Held.Tasks
}

func (x *exchange) asking() bool {
	switch req := x.request; {
	case req.DontSendWork:
		return false
	case req.WorkSeconds > 0:
		return true
	case x.Config.Older.OnlyWorkSeconds:
		return false
	}
	return x.request.CPUSeconds > 0 ||
		slices.ContainsFunc(x.machine.cards[:], func(card *wire.Coproc) bool { return card != nil && card.Seconds != 0 })
}

func (x *exchange) noJobs() bool { return x.Config.SendNothing || x.feederEmpty() || x.Unsent("") == 0 }

func (x *exchange) offerWork() {
	x.checkSigningKey()
	interval := float64(x.Config.MinIntervalSeconds)
	switch {
	case x.noJobs():
		x.say(low, "Project has no tasks available")
	case x.refused():
	case interval > 0 && x.sinceLast < interval:
		x.say(low, fmt.Sprintf("Not sending work. Last request too recent. Please wait %.0f seconds.", math.Floor(interval-x.sinceLast)))
		x.refuse(Failure{Check: CheckInterval, Need: interval, Have: math.Floor(x.sinceLast)}, 0)
	default:
		x.sendNew()
		x.adviseOnGPUs()
		if len(x.sent) == 0 && x.request.WorkSeconds != 0 {
			x.giveReasons()
		}
	}
}

// checkSigningKey takes any key of the right form for the project's, which a catalog does not hold.
func (x *exchange) checkSigningKey() {
	if key := x.request.CodeSignKey; key != "" && !looksLikeKey(key) {
		x.say(notice, `_("The project has changed its security key.  Please remove and add this project.")`)
		x.refuse(Failure{Check: CheckSigningKey}, 0)
	}
}

// looksLikeKey accepts a number of bits, lines of hexadecimal and a dot, with any line ends.
func looksLikeKey(text string) bool {
	body, ok := strings.CutSuffix(text, ".")
	return ok && strings.ContainsAny(body, "\r\n") && strings.Trim(body, digits+"abcdef\r\n") == ""
}
