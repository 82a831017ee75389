package render

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
)

// StandingFindings words what the engine is holding against a project's versions and this host's cards.
func StandingFindings(e *engine.Engine, p *engine.Project, now float64) (findings []finding.Finding) {
	project := cmp.Or(p.Name, p.URL)
	retry := fmt.Sprintf("`fetchagent work allow %s` tries again now.", p.URL)
	for _, tr := range p.Troubles {
		if tr.Ban.Until > now {
			findings = append(findings, finding.Finding{
				Code: "version-barred", Severity: finding.Error,
				Message: fmt.Sprintf("%s of %s kept failing on %s, and is kept off that card for %s. The last task ended so: %s.",
					words.Version(tr.Version), project, cardCalled(e.Host(), tr.Card), words.Span(tr.Ban.Until-now), tr.Last),
				Fix: "Check the card's driver, cooling and clocks, and see `fetchagent history`. " + retry,
			})
		}
	}
	for _, c := range p.Closures {
		if c.Ban.Until <= now {
			continue
		}
		devices := words.Resource(c.Resource)
		if cards := e.ClassCards(c.Class); len(cards) > 0 {
			devices = words.Place(cards)
		}
		brought := "tasks"
		if c.Version.App != "" {
			brought = words.Version(c.Version)
		}
		findings = append(findings, finding.Finding{
			Code: "requests-stopped", Severity: finding.Warning,
			Message: fmt.Sprintf("%s is not asked for %s for %s, as that brought %s, which could not be done: %s.",
				project, devices, words.Span(c.Ban.Until-now), brought, c.Why),
			Fix: "Deselect the app in your preferences on the project's site, or mend the cause. " + retry,
		})
	}
	if p.UsableMemory {
		findings = append(findings, finding.Finding{
			Code: "usable-memory-reported", Severity: finding.Info,
			Message: project + " is told the memory that drivers leave usable, since a task failed that may have come only for the memory on the board.",
		})
	}
	if waiting := e.WaitingForCards(p); waiting > 0 {
		findings = append(findings, finding.Finding{
			Code: "card-missing", Severity: finding.Warning,
			Message: fmt.Sprintf("%s of %s cannot start: no card here is what they were fetched for. They are given back at their deadline.", words.Count(waiting, "task"), project),
			Fix:     "See `fetchagent probe`; `run` keeps probing, and goes on when the card is back. Tasks that were fetched with --host need the same --host.",
		})
	}
	return findings
}

// cardCalled names a card that may have gone.
func cardCalled(host probe.Host, id string) string {
	if d := host.Device(id); d != nil {
		return words.Card(d)
	}
	return id
}

func logFinding(log *slog.Logger, f finding.Finding) {
	level := map[finding.Severity]slog.Level{finding.Info: slog.LevelDebug, finding.Warning: slog.LevelWarn, finding.Error: slog.LevelError}
	log.Log(context.Background(), level[f.Severity], f.Message, "code", f.Code, "fix", f.Fix)
}

// LogNewFindings logs those that were not there before.
func LogNewFindings(log *slog.Logger, before, after []finding.Finding) {
	for _, f := range after {
		if !slices.ContainsFunc(before, func(old finding.Finding) bool { return old.Message == f.Message }) {
			logFinding(log, f)
		}
	}
}

// LogExit logs the end of a run.
func LogExit(log *slog.Logger, t *engine.Task, x engine.Exit) {
	log = log.With("task", t.Name, "on", words.Place(t.Cards()))
	switch {
	case t.End != nil:
		log.Info("aborted", "why", t.End.Message)
	case x.Outcome == state.Failed:
		log.Warn("failed", "status", x.ExitStatus, "why", x.Message)
	case x.Outcome == state.Postponed:
		log.Info("postponed", "for", words.Span(x.Delay), "why", x.Message)
	default:
		log.Info(string(x.Outcome), "elapsed", words.Span(x.Elapsed))
	}
}

// LogCardChanges logs the cards that a new probe has lost or gained.
func LogCardChanges(log *slog.Logger, before, after probe.Host) {
	only := func(in, other probe.Host, report func(card string)) {
		for i := range in.Devices {
			if d, o := &in.Devices[i], other.Device(in.Devices[i].ID); d.Usable() && (o == nil || !o.Usable()) {
				report(words.Card(d))
			}
		}
	}
	only(before, after, func(card string) { log.Warn("a card has gone; its tasks wait for it", "card", card) })
	only(after, before, func(card string) { log.Info("a card has appeared", "card", card) })
}
