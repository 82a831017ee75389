package rules

import (
	"slices"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/diagnose"
)

// OfAgentFiles returns the faults of the configuration files in fetchagent's own
// directory. One that it reads as it was meant is only a warning.
func OfAgentFiles(e *diagnose.Evidence) []finding.Finding {
	d := diagnose.Examine(e)
	harmless := map[string][]appconfig.Fault{}
	for file, report := range d.Reports {
		for i := range report.Findings {
			report.Findings[i] = report.Findings[i].For("fetchagent")
		}
		if alone, err := appconfig.Check(file.Kind, file.Content, appconfig.Host{}); err == nil {
			harmless[file.Path] = slices.DeleteFunc(alone.Findings, func(f appconfig.Fault) bool { return !needsRepair(f) })
		}
	}
	all := ofFiles(d)
	for i, f := range all {
		if slices.ContainsFunc(harmless[f.Subject.File], func(h appconfig.Fault) bool { return h.Code == f.Code && h.Line == f.Subject.Line }) {
			all[i].Severity, all[i].Message = finding.Warning, f.Message+" fetchagent reads it as it was meant."
		}
	}
	return all
}
