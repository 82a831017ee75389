package eventlog

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Exchange is a scheduler request and its outcome, as far as the log shows them.
type Exchange struct {
	Line    int // where it starts
	Time    time.Time
	Project string
	Reason  string // "To fetch work"
	// WantsWork is set when tasks were asked for. Wanted names the resources,
	// except in the logs of old clients.
	WantsWork bool
	Wanted    []wire.Resource
	// NotWanted is the client's reason for asking for nothing.
	NotWanted string
	Reported  int
	// Demands and Received (the estimated seconds of the tasks that came) are
	// nil unless the log flag sched_op_debug was on.
	Demands  map[wire.Resource]wire.Demand
	Received map[wire.Resource]float64

	// Answered is set when a reply came, and Failure when none did. Neither is
	// when the log ends first.
	Answered bool
	Failure  string
	Tasks    int
	Messages []string // the server's
	// ServerVersion is 0 without sched_op_debug.
	ServerVersion int

	answeredAt time.Time
	quiet      bool // the server's messages are over
}

var (
	workRequest = regexp.MustCompile(`^(.+) work request: ([\d.,]+) seconds; ([\d.,]+)`)
	workCame    = regexp.MustCompile(`^estimated total (.+) (?:task|job) duration: (\d+)`)
	asking      = regexp.MustCompile(`(?:^|\. +|, )(?:Requesting|requesting) (?:new tasks(?: for (.*))?|(\d+) seconds of (?:new )?work)`)
	reporting   = regexp.MustCompile(`[Rr]eporting (\d+) `)
	answered    = regexp.MustCompile(`^Scheduler (?:request|RPC)(?: to \S+)? (?:completed|succeeded)(?:: got (\d+) new)?`)
	failed      = regexp.MustCompile(`^Scheduler (?:request|RPC).*? failed:? *(.*)`)
	fromServer  = regexp.MustCompile(`^Message from [^:]+: *(.*)`)
	// Since 7.0 nothing marks a line as the server's, so the client's own are told by their wording.
	fromClient = regexp.MustCompile(`^(?:Project requested delay|New computer location|(?:General|Computing) prefs|Computer location|Host location|` +
		`(?:Started|Finished|Temporarily failed|Giving up on) (?:up|down)load|(?:Starting|Restarting|Resuming|Aborting|Pausing) |Task \S+ (?:exited|is|postponed)|` +
		`Computation for|Output file|Generated new|Deferring|Backing off|Reason:|Master |Fetching|Already |App version|Missing |Can't |Got ack|Preferences|Reading pref|` +
		`(?:update|work fetch|project|task \S+) \w+ by user|choose_project|can(?:'t)? fetch|checking |skip:|Found app_|URL http)`)
)

// Exchanges returns the log's scheduler requests, in order.
func (l *Log) Exchanges() []Exchange {
	var all []Exchange
	for _, line := range l.Lines {
		text, debugging := line.event()
		// The client has one request under way at a time. A project may change
		// its name in the middle: until the first reply it goes by its URL.
		var last *Exchange
		if len(all) > 0 {
			last = &all[len(all)-1]
		}
		open := last != nil && !last.Answered && last.Failure == ""
		if strings.HasPrefix(text, "Sending scheduler request") ||
			!open && (isAsking(text) || strings.HasPrefix(text, "Scheduler ") && (answered.MatchString(text) || failed.MatchString(text))) {
			all = append(all, Exchange{Line: line.Number, Time: line.Time, Project: line.Project})
			last, open = &all[len(all)-1], true
		}
		switch {
		case open:
			last.readRequest(line, text)
		case last != nil && last.Answered && line.Project == last.Project:
			last.readReply(line, text, debugging)
		}
	}
	return all
}

func isAsking(text string) bool { return match(asking, "equesting ", text) != nil }

// match spares the pattern the many lines that lack a part which every match has.
func match(pattern *regexp.Regexp, part, text string) []string {
	if !strings.Contains(text, part) {
		return nil
	}
	return pattern.FindStringSubmatch(text)
}

func (e *Exchange) readRequest(line Line, text string) {
	if reason, ok := strings.CutPrefix(text, "Sending scheduler request: "); ok {
		e.Reason, _, _ = strings.Cut(reason, ".")
	}
	if why, ok := strings.CutPrefix(text, "Not requesting tasks: "); ok {
		e.NotWanted = why
	}
	if m := match(reporting, "eporting ", text); m != nil {
		e.Reported = atoi(m[1])
	}
	if m := match(asking, "equesting ", text); m != nil {
		e.WantsWork = m[2] != "0"
		for name := range strings.SplitSeq(m[1], " and ") {
			if r, ok := resourceNamed(name); ok {
				e.Wanted = append(e.Wanted, r)
			}
		}
	}
	if m := match(workRequest, " work request: ", text); m != nil {
		if r, ok := resourceNamed(m[1]); ok {
			put(&e.Demands, r, wire.Demand{Seconds: decimal(m[2]), Instances: decimal(m[3])})
			e.WantsWork = e.WantsWork || decimal(m[2]) > 0
		}
	}
	if m := match(answered, "Scheduler ", text); m != nil {
		e.Project, e.Answered, e.answeredAt, e.Tasks = line.Project, true, line.Time, atoi(m[1])
		// Without a count, either nothing was asked for or the client is too old to give one.
		e.WantsWork = e.WantsWork && m[1] != ""
	} else if m := match(failed, " failed", text); m != nil {
		e.Failure = cmp.Or(m[1], "no reason given")
	}
}

func (e *Exchange) readReply(line Line, text string, debugging bool) {
	if !e.answeredAt.IsZero() && line.Time.Sub(e.answeredAt) > time.Second {
		return
	}
	if m := match(workCame, "estimated total ", text); m != nil {
		if r, ok := resourceNamed(m[1]); ok {
			put(&e.Received, r, decimal(m[2]))
		}
	} else if version, ok := strings.CutPrefix(text, "Server version "); ok {
		e.ServerVersion = atoi(version)
	} else if m := match(fromServer, "Message from ", text); m != nil {
		e.Messages = append(e.Messages, m[1])
	} else if !debugging && !e.quiet {
		if e.quiet = fromClient.MatchString(text); !e.quiet {
			e.Messages = append(e.Messages, text)
		}
	}
}

func put[V any](m *map[wire.Resource]V, r wire.Resource, v V) {
	if *m == nil {
		*m = map[wire.Resource]V{}
	}
	(*m)[r] = v
}

// decimal reads a number of the log, which never has a mark for thousands.
func decimal(s string) float64 {
	x, _ := strconv.ParseFloat(strings.Replace(s, ",", ".", 1), 64)
	return x
}

// resourceNamed knows the names that clients since 6.6 have given to resources.
func resourceNamed(name string) (wire.Resource, bool) {
	switch strings.TrimSuffix(strings.TrimSpace(name), " GPU") {
	case "AMD/ATI", "AMD":
		return wire.AMD, true
	case "Intel":
		return wire.Intel, true
	case "Apple":
		return wire.Apple, true
	}
	if strings.HasPrefix(name, "Apple M") {
		return wire.Apple, true
	}
	return wire.ResourceOfType(strings.TrimSuffix(strings.TrimSpace(name), " GPU"))
}
