package sharedtest

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/finding"
)

// FieldCase is a report from the field, with its right diagnosis.
type FieldCase struct {
	Dir               string // from which to run
	Run               []string
	Raises            map[finding.Code]finding.Severity
	Mentions, Advises []string
	Quiet             bool
	Values            map[string]json.RawMessage
}

// FieldCases runs test on each case whose command is one of those given, or with none given, on all.
func FieldCases(t *testing.T, test func(*testing.T, FieldCase), commands ...string) {
	t.Helper()
	Each(t, "field-cases/expected.json", func(t *testing.T, path string) {
		var cases map[string]FieldCase
		must(t, json.Unmarshal([]byte(Read(t, path)), &cases))
		for _, name := range slices.Sorted(maps.Keys(cases)) {
			if c := cases[name]; commands == nil || slices.Contains(commands, c.Run[0]) {
				c.Dir = filepath.Dir(path)
				t.Run(name, func(t *testing.T) { test(t, c) })
			}
		}
	})
}

// Check holds findings against the case. Form names what was made of its input.
func (c FieldCase) Check(tb testing.TB, form string, findings []finding.Finding) {
	tb.Helper()
	var messages, fixes string
	for code, severity := range c.Raises {
		raised := false
		for _, f := range findings {
			if f.Code == code && f.Severity.Rank() <= severity.Rank() && f.Fix != "" {
				raised, messages, fixes = true, messages+" "+f.Message, fixes+" "+f.Fix
			}
		}
		if !raised {
			tb.Errorf("%s: no %s %s in %+v", form, severity, code, findings)
			return
		}
	}
	for text, wanted := range map[string][]string{messages + fixes: c.Mentions, fixes: c.Advises} {
		if wanted != nil && !slices.ContainsFunc(wanted, func(word string) bool { return strings.Contains(strings.ToLower(text), strings.ToLower(word)) }) {
			tb.Errorf("%s: none of %q in %q", form, wanted, text)
		}
	}
	for _, f := range findings {
		if c.Quiet && f.Severity != finding.Info {
			tb.Errorf("%s: a false alarm: %+v", form, f)
		}
	}
}
