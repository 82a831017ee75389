package eventlog

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Exchange is a scheduler request and its outcome, as far as the log shows them.
type Exchange struct {
	Line    int // where it starts
	Index   int // the same among the log's events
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
	// Statements has what each of the Messages says.
	Statements []wire.Statement
	// ServerVersion is 0 without sched_op_debug.
	ServerVersion int

	answeredAt time.Time
	asked      bool // the log has the request
	quiet      bool // the server's messages are over
}

// replyTime is how long after a reply the client may still be logging its messages.
const replyTime = 10 * time.Second

// Exchanges returns the log's scheduler requests, in order.
func (l *Log) Exchanges() []Exchange {
	found := make([]Exchange, 0, l.count(RequestSent))
	// The client has one request under way at a time. A project may change
	// its name in the middle: until the first reply it goes by its URL.
	last := &Exchange{Failure: "none yet"}
	for i := range l.Lines {
		line := &l.Lines[i]
		open := !last.Answered && last.Failure == ""
		replying := last.Answered && line.Project == last.Project && (last.answeredAt.IsZero() || line.Time.Sub(last.answeredAt) <= replyTime)
		// A paste may have no more of an exchange than the server's reason.
		lone := line.Kind == ServerSaid && !replying && tellsOfTrouble(l.statement(line.Args[0]).Topic)
		if line.Kind == RequestSent || !open && line.Kind > RequestSent && line.Kind <= RequestFailed || lone && (!open || line.Project != last.Project) {
			found = append(found, Exchange{Line: line.Number, Index: i, Time: line.Time, Project: line.Project})
			last, open, replying = &found[len(found)-1], true, false
		}
		if lone {
			last.Answered, last.answeredAt, replying = true, line.Time, true
			last.WantsWork = last.WantsWork || !last.asked && l.statement(line.Args[0]).Topic != wire.TopicPreferences
		}
		if replying {
			l.readReply(last, line)
		} else if open {
			last.readRequest(line)
		}
	}
	return found
}

func tellsOfTrouble(t wire.Topic) bool {
	return t.Refuses() || t == wire.TopicNoneSent || t == wire.TopicPreferences
}

func (e *Exchange) readRequest(line *Line) {
	switch line.Kind {
	case RequestSent:
		// Old clients say all in one line.
		reason, rest, _ := strings.Cut(line.Args[0], ".")
		e.Reason, e.asked = reason, true
		e.readAsking(strings.TrimSpace(rest))
	case Requesting:
		e.asked = true
		e.readAsking(line.Event())
	case NotRequesting:
		e.NotWanted, e.asked = line.Args[0], true
	case Demand:
		if r, ok := resourceNamed(line.Args[0]); ok {
			put(&e.Demands, r, wire.Demand{Seconds: decimal(line.Args[1]), Instances: decimal(line.Args[2])})
			e.WantsWork, e.asked = e.WantsWork || e.Demands[r].Seconds > 0, true
		}
	case RequestAnswered:
		_, count, counted := strings.Cut(line.Text, ": got ")
		e.Project, e.Answered, e.answeredAt, e.Tasks = line.Project, true, line.Time, int(min(decimal(count), 1e6))
		// Without a count, either nothing was asked for or the client is too old to give one.
		e.WantsWork = counted && (e.WantsWork || !e.asked)
	case RequestFailed:
		e.Failure = cmp.Or(strings.TrimLeft(line.Args[0], ": "), line.Event())
	}
}

func (e *Exchange) readAsking(text string) {
	if _, count, ok := strings.Cut(text, "eporting "); ok {
		e.Reported = int(min(decimal(count), 1e6))
	}
	_, what, ok := strings.Cut(text, "equesting ")
	resources, ofTasks := strings.CutPrefix(what, "new tasks")
	if e.WantsWork = e.WantsWork || ok && (ofTasks || decimal(what) > 0); ofTasks {
		for name := range strings.SplitSeq(strings.TrimPrefix(resources, " for "), " and ") {
			if r, ok := resourceNamed(name); ok {
				e.Wanted = append(e.Wanted, r)
			}
		}
	}
}

// readReply takes words that nobody knows for a project's own, until the client speaks again:
// since 7.0 nothing marks most lines as the server's.
func (l *Log) readReply(e *Exchange, line *Line) {
	switch {
	case line.Kind == WorkCame:
		if r, ok := resourceNamed(line.Args[0]); ok {
			put(&e.Received, r, decimal(line.Args[1]))
		}
	case line.Kind == ServerVersion:
		e.ServerVersion = int(decimal(line.Args[0]))
	case line.Kind == ServerSaid, line.Kind == Unknown && !e.quiet:
		said := cmp.Or(line.Args[0], line.Text)
		e.Messages, e.Statements = append(e.Messages, said), append(e.Statements, l.statement(said))
	case line.Kind != URLChanged && line.Kind != URLFollowed && line.Kind != TaskDropped && line.Text[0] != '[':
		e.quiet = true
	}
}

func put[K comparable, V any](m *map[K]V, key K, v V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = v
}

// decimal reads the number with which a text begins. The log never has a mark for thousands.
func decimal(s string) float64 {
	if s = s[:len(s)-len(strings.TrimLeft(s, "0123456789.,"))]; s == "" {
		return 0
	}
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
