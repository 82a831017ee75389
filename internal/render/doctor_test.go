package render

import (
	"regexp"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/probe"
)

// TestEveryFindingOfDoctorIsWordedAndDocumented takes the codes from the source, so that a new one cannot be missed.
func TestEveryFindingOfDoctorIsWordedAndDocumented(t *testing.T) {
	root := sharedtest.Root(t)
	docs := sharedtest.Read(t, root, "docs", "findings.md")
	source := sharedtest.Read(t, root, "internal", "diagnose", "diagnosis.go")
	card := &diagnose.Card{Device: &probe.Device{ID: "card", Vendor: probe.NVIDIA, Unusable: probe.NoDriver}}
	w := diagnosed{e: &diagnose.Evidence{Dir: &stock.Dir{}}}
	codes := regexp.MustCompile(`finding\.Code = "(.*?)"`).FindAllStringSubmatch(source, -1)
	if len(codes) < 14 {
		t.Fatalf("only %d codes were found", len(codes))
	}
	worded := map[string]string{}
	for _, m := range codes {
		f := diagnose.Finding{Code: finding.Code(m[1]), Project: &stock.Project{Name: "P"}, Card: card, Other: card}
		// A code without words of its own would get those of the last case.
		v := w.finding(f)
		if other := worded[v.Message]; other != "" || strings.Contains(v.Message+v.Fix, "%!") || !strings.Contains(docs, "`"+m[1]+"`") {
			t.Errorf("%s is undocumented, or worded badly or as %q is: %s %s", m[1], other, v.Message, v.Fix)
		}
		worded[v.Message] = m[1]
	}
}
