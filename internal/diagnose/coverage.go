package diagnose

import (
	"fmt"
	"slices"

	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/telemetry"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Coverage says how far a diagnosis reaches, so that no finding is not taken for no fault.
type Coverage struct {
	Checked   []string `json:"checked"`
	Unchecked []string `json:"unchecked"`
	// Blind is set when a card that may run the tasks is unknown, so that their fit to it is too.
	Blind bool `json:"-"`
}

func (c *Coverage) add(have bool, checked, unchecked string) {
	if have && checked != "" {
		c.Checked = append(c.Checked, checked)
	} else if !have && unchecked != "" {
		c.Unchecked = append(c.Unchecked, unchecked)
	}
}

// Unknown returns the events of the log that are neither the client's known phrases nor a server's messages.
func (l *Log) Unknown() (unknown []*eventlog.Line) {
	said := map[string]bool{}
	for i := range l.Exchanges {
		for _, m := range l.Exchanges[i].Messages {
			said[m] = true
		}
	}
	for i := range l.Lines {
		if line := &l.Lines[i]; line.Kind == eventlog.Unknown && !said[line.Text] {
			unknown = append(unknown, line)
		}
	}
	return unknown
}

// GuessedPreferences reports whether a copy lacks them. Of this machine's client it is known that it has none.
func (e *Evidence) GuessedPreferences() bool { return e.Dir.NoPreferences && !e.Local }

// Coverage lists what was checked, and what could not be.
func (d *Diagnosis) Coverage() Coverage {
	c := Coverage{Checked: []string{}, Unchecked: []string{}}
	if d.Lone != nil {
		c.add(true, "the reply against the request", "")
		c.add(d.Lone.Model != nil, "the reply against the project's model", "whether a faster version was withheld (give --project)")
		for _, r := range wire.GPUs() {
			if block := d.Lone.Request.Coprocs.Of(r); block != nil && block.Count > 1 && d.Lone.Host == nil {
				c.Blind = true
				c.add(false, "", fmt.Sprintf("each of the %d %s cards, of which the request describes one (give --host with that computer's coproc_info.xml)", block.Count, words.Resource(r)))
			}
		}
		c.addCards(d.Lone.Host)
		return c
	}
	if c.add(d.Served != nil, "the choice of versions in "+words.Count(len(d.Served), "request"), ""); d.Served != nil && d.Dir.Path == "" {
		c.add(false, "", "all that only the client knows")
		return c
	}
	tasks := 0
	for _, p := range d.Dir.Projects {
		tasks += len(p.Tasks)
	}
	c.add(d.HasState(), words.Count(tasks, "task"), "the tasks held, transfers and idle devices (in client_state.xml)")
	c.add(len(d.Reports) > 0, words.Count(len(d.Reports), "configuration file"), "")
	c.add(len(d.Exchanges) > 0, "the last exchange with "+words.Count(len(d.Exchanges), "project"), "")
	events, unknown := len(d.Log.Lines), len(d.Log.Unknown())
	c.add(events > 0, words.Count(events-unknown, "event")+" of the log", "the event log, of which there is none")
	c.add(unknown == 0, "", words.Count(unknown, "event")+" that no rule knows")
	c.add(d.recent(d.Log.End), "", "the last week, before which the log ends")
	if d.HasState() {
		c.add(!d.GuessedPreferences(), "", "the preferences, for which the defaults stand in (global_prefs.xml and global_prefs_override.xml have them)")
		c.add(d.Live != nil, "what runs now", "what runs now")
		if t := d.Telemetry; t != nil && len(t.Runs) > 0 {
			read := !slices.ContainsFunc(t.Cards, func(c *telemetry.Card) bool { return len(t.RunsOn(c.ID)) > 0 && c.Now.Users == nil })
			c.add(read, "which card each task computes on", "which card each task computes on")
			c.add(t.Minute > 0, "", "whether tasks keep their cards busy (`fetchagent watch` does)")
		}
		c.add(d.Probed != nil, "the cards against their drivers", "cards that the client may have missed")
	} else if events > 0 {
		c.add(slices.ContainsFunc(d.Log.Lines, func(l eventlog.Line) bool { return l.Kind == eventlog.ClientStarted }), "", "the cards and settings, which the client logs as it starts")
		c.add(slices.ContainsFunc(d.Log.Exchanges, func(x eventlog.Exchange) bool { return x.Demands != nil }), "",
			"each resource's share of a reply (turn on sched_op_debug in the Manager's Event Log options)")
	}
	c.add(d.Described != nil && !d.HasState(), "the cards' drivers", "")
	c.add(d.Unused == nil, "", words.Count(len(d.Unused), "file")+" of no use here ("+words.And(d.Unused[:min(len(d.Unused), 3)])+")")
	c.addCards(d.Host())
	return c
}

func (c *Coverage) addCards(h *probe.Host) {
	if h == nil {
		return
	}
	if n := len(h.Devices) - len(h.Described().Devices); n > 0 {
		c.Blind = true
		c.add(false, "", words.Count(n, "card")+" that the files count and do not describe (coproc_info.xml does)")
	}
}
