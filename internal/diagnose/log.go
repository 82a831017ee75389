package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/boinc/schedlog"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/text/output"
)

// Log is an event log, with all that was found in it.
type Log struct {
	Lines     []eventlog.Line
	Exchanges []eventlog.Exchange
	Tasks     []eventlog.Task
	GPUs      []eventlog.GPU
	Standing  []eventlog.Condition
	End       time.Time // zero if no event has a time
}

func parseLog(text string, zone *time.Location) Log {
	log := eventlog.Parse(text, zone)
	return Log{log.Lines, log.Exchanges(), log.Tasks(), log.GPUs(), log.Standing(), log.End()}
}

// LogLine writes an event as the client does.
func LogLine(at time.Time, project, text string) string {
	if project == "" {
		project = "---"
	}
	return fmt.Sprintf("%s [%s] %s", at.Format("02-Jan-2006 15:04:05"), project, strings.ReplaceAll(text, "\n", " "))
}

// OfLog is the evidence of a pasted log, the client's or a scheduler's. It has no
// present, so nothing in it is too old to count.
func OfLog(text string) *Evidence {
	if schedlog.Is(text) {
		return &Evidence{Dir: &stock.Dir{}, Served: schedlog.Parse(text)}
	}
	e := &Evidence{Dir: &stock.Dir{}, Log: parseLog(text, time.UTC)}
	e.projectsFromLog()
	return e
}

// projectsFromLog adds those that the log names, where there is no state to list them.
func (e *Evidence) projectsFromLog() {
	known := map[string]bool{}
	for _, p := range e.Dir.Projects {
		known[p.Name] = true
	}
	for _, name := range slices.Concat(
		output.List(e.Log.Exchanges, func(x eventlog.Exchange) string { return x.Project }),
		output.List(e.Log.Tasks, func(t eventlog.Task) string { return t.Project }),
	) {
		if !known[name] {
			known[name], e.Dir.Projects = true, append(e.Dir.Projects, &stock.Project{Name: name, URL: name})
		}
	}
}

// Story is what the evidence tells of the client's dealings with one project.
type Story struct {
	Project *stock.Project
	// Requests and Tasks are all that the log has.
	Requests []eventlog.Exchange
	Tasks    []eventlog.Task
	// Replies are the recent ones, the oldest first.
	Replies []Reply
	// Served is set for the story of one host in a scheduler's log, which stands in for a project.
	Served []*schedlog.Request
	// Left is set when the log ends with the project detached, so that its troubles are over.
	Left bool
}

// Reply is an exchange that was answered.
type Reply struct {
	*audit.Outline
	// Whole is set when the request and the reply themselves are at hand.
	Whole *audit.Result
	Line  int // 0 if it is not in the log
	// Cleared is set when a later reply has ended what this one refused or fell short of.
	Cleared bool
}

// LastRequest returns the last one in the log whose outcome is known.
func (s *Story) LastRequest() (last eventlog.Exchange) {
	for _, x := range slices.Backward(s.Requests) {
		if x.Answered || x.Failure != "" {
			return x
		}
	}
	return last
}

// Story returns that of one of the client's projects.
func (d *Diagnosis) Story(p *stock.Project) *Story { return d.Stories[slices.Index(d.Dir.Projects, p)] }

// Recent reports whether a line of the log is less than a week old, or may be.
func (d *Diagnosis) Recent(line int) bool {
	lines, order := d.Log.Lines, 1
	if len(lines) > 0 && lines[0].Number > lines[len(lines)-1].Number {
		order = -1
	}
	i := sort.Search(len(lines), func(i int) bool { return order*lines[i].Number >= order*line })
	return i == len(lines) || d.recent(lines[i].Time)
}

func (d *Diagnosis) recent(t time.Time) bool {
	return t.IsZero() || t.Unix() >= d.Now.Unix()-recentSeconds
}

// Standing returns what events of some kinds have left standing at the end of the log. A log
// that ended long before the present, as when the client has since logged elsewhere, tells nothing of it.
func (d *Diagnosis) Standing(kinds ...eventlog.Kind) (found []eventlog.Condition) {
	for _, c := range d.Log.Standing {
		if slices.Contains(kinds, c.Kind) && d.recent(d.Log.End) {
			found = append(found, c)
		}
	}
	return found
}

// Age returns how long before the end of the log an event was, or 0 if that is not known.
func (d *Diagnosis) Age(line *eventlog.Line) time.Duration {
	if line.Time.IsZero() {
		return 0
	}
	return d.Log.End.Sub(line.Time)
}

// Named returns the project that the log calls by a name, or a stand-in for one that is not known.
func (d *Diagnosis) Named(name string) *stock.Project {
	if i := slices.IndexFunc(d.Dir.Projects, func(p *stock.Project) bool { return p.Name == name }); i >= 0 && name != "" {
		return d.Dir.Projects[i]
	}
	return cmp.Or(d.Dir.Project(name), &stock.Project{Name: name, URL: name})
}

func (d *Diagnosis) findStories() {
	if d.Lone != nil {
		d.Stories = []*Story{{Project: &stock.Project{URL: d.Lone.Reply.MasterURL}, Replies: []Reply{{Outline: &d.Lone.Outline, Whole: d.Lone}}}}
		return
	}
	named := map[string]*Story{}
	for _, p := range d.Dir.Projects {
		named[p.Name] = &Story{Project: p}
		d.Stories = append(d.Stories, named[p.Name])
	}
	// Until its first reply a project goes by its URL. One that is gone has no story.
	of := func(name string) *Story {
		if named[name] == nil {
			named[name] = new(Story)
			if p := d.Dir.Project(name); p != nil {
				named[name] = d.Story(p)
			}
		}
		return named[name]
	}
	for s, own := range share(d.Log.Exchanges, func(x *eventlog.Exchange) *Story { return of(x.Project) }) {
		s.Requests = own
	}
	for s, own := range share(d.Log.Tasks, func(t *eventlog.Task) *Story { return of(t.Project) }) {
		s.Tasks = own
	}
	for i := range d.Log.Lines {
		if line := &d.Log.Lines[i]; line.Kind == eventlog.ProjectDetached {
			s := of(line.Project)
			s.Left = len(s.Requests) == 0 || s.Requests[len(s.Requests)-1].Index < i
		}
	}
	d.addServed()
	for _, s := range d.Stories {
		d.findReplies(s)
		var later audit.Sequel
		for i, x := range slices.Backward(s.Replies) {
			s.Replies[i].Cleared = s.Left || later.Clears(x.Outline)
			later.Add(x.Outline)
		}
	}
}

// share gives each story its items. It counts them first, as growing long lists of large items costs more than the rest.
func share[T any](items []T, owner func(*T) *Story) map[*Story][]T {
	counts, shares := map[*Story]int{}, map[*Story][]T{}
	for i := range items {
		counts[owner(&items[i])]++
	}
	for i := range items {
		s := owner(&items[i])
		shares[s] = append(slices.Grow(shares[s], counts[s]-len(shares[s])), items[i])
	}
	return shares
}

func (d *Diagnosis) addServed() {
	ofHost := map[string]*Story{}
	for _, r := range d.Served {
		s := ofHost[r.Host]
		if s == nil {
			s = &Story{Project: &stock.Project{}}
			if ofHost[r.Host], d.Stories = s, append(d.Stories, s); r.Host != "" {
				s.Project.Name, s.Project.URL = "Host "+r.Host, "Host "+r.Host
			}
		}
		s.Served, s.Replies = append(s.Served, r), append(s.Replies, Reply{Outline: audit.OfServerLog(r), Line: r.Line})
	}
}

func (d *Diagnosis) findReplies(s *Story) {
	var troubled []eventlog.Task
	for _, t := range s.Tasks {
		if t.Trouble != "" {
			troubled = append(troubled, t)
		}
	}
	logged := audit.CheckLog(s.Requests, troubled)
	s.Replies = slices.Grow(s.Replies, len(logged))
	for _, x := range logged {
		if d.Recent(x.Line) {
			s.Replies = append(s.Replies, Reply{Outline: x.Outline, Line: x.Line})
		}
	}
	files := d.Exchanges[s.Project.URL]
	// A failed request leaves the files of two exchanges.
	if files == nil || !files.Paired || s.LastRequest().Failure != "" {
		return
	}
	whole := audit.Check(audit.Exchange{Request: files.Request, Reply: files.Reply, Host: d.Host()})
	last := Reply{Outline: &whole.Outline, Whole: &whole}
	// The files are the fuller account of the log's last reply, but only the log knows what was lost before.
	if n := len(s.Replies) - 1; n >= 0 && s.Replies[n].Received == whole.Received && s.Replies[n].WantsWork == whole.WantsWork {
		last.Line, last.Moved, s.Replies = s.Replies[n].Line, s.Replies[n].Moved, s.Replies[:n]
	}
	s.Replies = append(s.Replies, last)
}
