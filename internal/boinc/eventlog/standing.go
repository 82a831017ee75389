package eventlog

import (
	"slices"
	"strings"
	"sync"
	"time"
)

// Condition is what the events of one kind, project and subject have left standing at the end of a log.
type Condition struct {
	// Line is the last of the events, and Index its place among the log's.
	*Line
	Index int
	// Events has them all, the oldest first.
	Events []*Line
}

type clearing struct {
	kind  Kind
	scope scope
}

// clears is [endings], by the event that ends.
var clears = sync.OnceValue(func() (index *[kinds][]clearing) {
	index = new([kinds][]clearing)
	for kind, list := range endings {
		for _, e := range list {
			index[e.by] = append(index[e.by], clearing{kind, e.scope})
		}
	}
	index[ProjectDetached] = index[ProjectReset]
	return index
})

// Standing returns what no later event has cleared, in the order of the last events.
func (l *Log) Standing() (standing []Condition) {
	var open [kinds]map[string]map[string]Condition // by project and subject
	for i := range l.Lines {
		line := &l.Lines[i]
		for _, c := range clears()[line.Kind] {
			switch {
			case open[c.kind] == nil:
			case c.scope == ofAll:
				open[c.kind] = nil
			case c.scope == ofProject:
				delete(open[c.kind], line.Project)
			default:
				delete(open[c.kind][line.Project], line.Args[0])
			}
		}
		from := i
		if line.Kind == ClientStarted {
			from = l.startOfRun(i)
		}
		for at := from; at <= i; at++ {
			if e := &l.Lines[at]; endings[e.Kind] != nil {
				subjects := open[e.Kind][e.Project]
				put(&subjects, e.Args[0], Condition{e, at, append(subjects[e.Args[0]].Events, e)})
				put(&open[e.Kind], e.Project, subjects)
			}
		}
	}
	for _, projects := range open {
		for _, subjects := range projects {
			for _, c := range subjects {
				standing = append(standing, c)
			}
		}
	}
	slices.SortFunc(standing, func(a, b Condition) int { return a.Index - b.Index })
	return standing
}

// startOfRun finds the first event of a start. The client reads cc_config.xml before it says that it starts.
func (l *Log) startOfRun(started int) int {
	from := started
	for ; from > 0; from-- {
		e := &l.Lines[from-1]
		if early := e.Kind == ConfigRejected || e.Kind == Routine && strings.Contains(e.Text, "_config.xml"); !early || l.Lines[started].Time.Sub(e.Time) > 10*time.Second {
			break
		}
	}
	return from
}
