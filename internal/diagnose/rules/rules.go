// Package rules judges the evidence, with one rule for each code.
//
// A rule enters [Table] by its own declaration, so a new diagnosis is one file and
// its test. It reads the facts of a [diagnose.Diagnosis], of which any part may be
// missing, and never another rule's findings: a cause names its symptoms in Hides.
package rules

import (
	"bytes"
	"cmp"
	"path/filepath"
	"slices"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/stock/change"
)

// Table holds every rule but those of [appconfig] and [probe], which their own commands run too.
var Table finding.Table[*diagnose.Diagnosis]

type (
	rule   = finding.Rule[*diagnose.Diagnosis]
	report = func(finding.Finding)
)

const doctorFix = "`fetchagent doctor --fix`"

// OfExchange returns the findings of a lone exchange, the gravest first.
func OfExchange(r audit.Result) []finding.Finding { return Diagnose(diagnose.OfExchange(r)).Findings }

// Diagnose examines the evidence and applies every rule.
func Diagnose(e *diagnose.Evidence) *diagnose.Diagnosis {
	d := judge(e)
	repaired, changed := e.Trial(), false
	for file, report := range d.Reports {
		if slices.ContainsFunc(report.Findings, needsRepair) && repaired.Repair(file.Path) == nil {
			changed = true
		}
	}
	if !changed {
		return d
	}
	// What goes away once the files say what they were meant to is only a symptom.
	left := slices.Concat(judge(repaired).Findings, ofFiles(d))
	d.Findings = slices.DeleteFunc(d.Findings, func(f finding.Finding) bool {
		return !slices.ContainsFunc(left, func(g finding.Finding) bool { return g.Code == f.Code && g.Subject == f.Subject })
	})
	return d
}

func judge(e *diagnose.Evidence) *diagnose.Diagnosis {
	d := diagnose.Examine(e)
	d.Conclude(slices.Concat(ofFiles(d), ofLoggedOptions(d), ofProbe(d), Table.Check(d)))
	// Only now is it known which cards are failing, and those are not also called idle.
	d.Findings = slices.DeleteFunc(append([]finding.Finding{}, d.Findings...), func(f finding.Finding) bool {
		return f.Code == Idle && slices.ContainsFunc(d.Cards, func(c *diagnose.Card) bool { return c.ID == f.Subject.Device && c.State == diagnose.StateFailing })
	})
	finding.Sort(d.Findings)
	return d
}

func needsRepair(f appconfig.Fault) bool {
	return f.Repairable && (f.Severity == finding.Error || f.Code == appconfig.Harmful)
}

// ofFiles returns what the rules of [appconfig] have found.
func ofFiles(d *diagnose.Diagnosis) (all []finding.Finding) {
	for i, file := range d.Files {
		path, err := filepath.Rel(d.Dir.Path, file.Path)
		if err != nil {
			path = file.Path
		}
		for _, fault := range cmp.Or(d.Reports[&d.Files[i]], &appconfig.Report{}).Findings {
			f := fault.In(path)
			if f.Subject = (finding.Subject{Project: file.Project, File: file.Path, Line: fault.Line}); needsRepair(fault) {
				f.Fix, f.Cure = f.Fix+" "+doctorFix+" does so.", func() error { return d.Repair(file.Path) }
			}
			all = append(all, f)
		}
	}
	return all
}

// Prescribe returns the changes that cure the findings which wanted accepts.
// One cure can bring another fault to light, as when a repaired gpu_usage turns
// out too small, so it diagnoses the result again until nothing is left to do.
func Prescribe(e *diagnose.Evidence, wanted func(finding.Finding) bool) ([]change.File, error) {
	const maxRounds = 8
	trial := e.Trial()
	for range maxRounds {
		before := slices.Clone(trial.Files)
		findings := slices.DeleteFunc(Diagnose(trial).Findings, func(f finding.Finding) bool { return f.Cure == nil || !wanted(f) })
		// What a damaged file was meant to say may cure the rest, so repairs go first and alone.
		if repairs := slices.DeleteFunc(slices.Clone(findings), func(f finding.Finding) bool { return f.Subject.File == "" }); len(repairs) > 0 {
			findings = repairs
		}
		for _, f := range findings {
			if err := f.Cure(); err != nil {
				return nil, err
			}
		}
		if slices.EqualFunc(before, trial.Files, func(a, b diagnose.ConfigFile) bool { return bytes.Equal(a.Content, b.Content) }) {
			break
		}
	}
	var changes []change.File
	for i, f := range e.Files {
		if c := (change.File{Path: f.Path, Before: f.Content, After: trial.Files[i].Content}); c.Changes() {
			changes = append(changes, c)
		}
	}
	return changes, nil
}
