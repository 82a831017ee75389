package rules

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/diagnose"
)

// raised holds each code that a test has brought out.
var raised sync.Map

// TestMain holds that every rule is raised by some test, whenever all of them run.
func TestMain(m *testing.M) {
	status := m.Run()
	for _, name := range []string{"test.run", "test.skip", "test.list"} {
		if flag.Lookup(name).Value.String() != "" {
			os.Exit(status)
		}
	}
	for _, r := range Table.Entries() {
		if _, ok := raised.Load(r.Code); !ok {
			fmt.Println("FAIL: no test raises", r.Code)
			status = 1
		}
	}
	os.Exit(status)
}

var quotation = regexp.MustCompile(`"[^"]+"`)

// diagnosed is how tests run the rules: it checks the words of whatever is found.
func diagnosed(tb testing.TB, e *diagnose.Evidence) *diagnose.Diagnosis {
	tb.Helper()
	d := Diagnose(e)
	for _, f := range d.Findings {
		if text := quotation.ReplaceAllString(f.Message, "words") + f.Fix; !strings.HasSuffix(f.Message, ".") || f.Fix == "" || strings.Contains(text, "%!") || strings.Contains(text, "()") {
			tb.Errorf("badly worded: %+v", f)
		}
		raised.Store(f.Code, true)
	}
	return d
}

func audited(tb testing.TB, x audit.Exchange) []finding.Finding {
	tb.Helper()
	return diagnosed(tb, diagnose.OfExchange(audit.Check(x))).Findings
}

// alarms lists the warnings and errors as "code/likeliest cause".
func alarms(findings []finding.Finding) string {
	var all []string
	for _, f := range findings {
		if f.Severity != finding.Info {
			all = append(all, strings.TrimSuffix(string(f.Code)+"/"+f.Cause, "/"))
		}
	}
	return strings.Join(slices.Compact(all), " ")
}

func only(tb testing.TB, findings []finding.Finding, code finding.Code) finding.Finding {
	tb.Helper()
	matches := slices.DeleteFunc(slices.Clone(findings), func(f finding.Finding) bool { return f.Code != code })
	if len(matches) != 1 {
		tb.Fatalf("want one %s in %+v", code, findings)
	}
	return matches[0]
}

func says(f finding.Finding, parts ...string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(f.Message, part) })
}

func TestEveryRuleIsComplete(t *testing.T) {
	for _, r := range Table.Entries() {
		if r.Meaning == "" || r.Severity == "" || r.Topic == finding.Files || slices.Contains(r.Hides, "") {
			t.Errorf("%+v", r)
		}
	}
}

func TestNoEvidenceGivesNoFinding(t *testing.T) {
	if found := logged(t, "").Findings; found == nil || len(found) > 0 {
		t.Errorf("%#v", found)
	}
}
