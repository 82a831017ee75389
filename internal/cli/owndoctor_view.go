package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/diagnose/rules"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// newAgentDoctorView joins the agent's own findings to those of its files. The rules
// for the stock client do not apply: the agent tells its cards apart, and uses all of them.
func newAgentDoctorView(dir string, e *diagnose.Evidence, r *agentRecord, verbose bool) *doctorView {
	v := &doctorView{
		Directory: dir, Version: r.Version, Agent: true, Cards: []doctorCard{}, Fixed: []doctorFinding{},
		Findings: slices.Concat([]doctorFinding{}, output.List(rules.OfAgentFiles(e), newDoctorFinding), r.Findings),
		Coverage: diagnose.Coverage{Checked: []string{"its configuration files", "what the agent finds of itself"}, Unchecked: []string{}},
		projects: len(r.Projects), verbose: verbose, notice: r.Notice, Running: &r.Running,
	}
	slices.SortStableFunc(v.Findings, func(a, b doctorFinding) int { return a.Severity.Rank() - b.Severity.Rank() })
	for _, d := range r.Devices {
		if card := r.host.Device(d.ID); card != nil {
			v.Cards = append(v.Cards, doctorCard{
				ID: d.ID, Name: card.Name.Ptr(), Resource: wire.Resource(card.Vendor), PCIAddress: card.PCIAddress.Ptr(), DeviceNum: card.StockNumber.Ptr(),
				VRAM: card.Memory().Ptr(), State: diagnose.State(d.State), Why: d.Why, Apps: []doctorUse{}, title: words.Card(card), fixes: d.Fixes,
			})
		}
	}
	return v
}

func (v *doctorView) writeAgentDiagnosis(w io.Writer) {
	fmt.Fprintf(w, "fetchagent %s in %s (%s)\n", v.Version, v.Directory, map[bool]string{true: "running", false: "not running"}[*v.Running])
	if v.notice != "" {
		output.Wrapped(w, "", v.notice)
	}
	findings := v.shown()
	if len(findings) > 0 {
		fmt.Fprintln(w)
		writeFindings(w, "", findings)
	}
	fmt.Fprintln(w)
	idle := 0
	for _, c := range v.Cards {
		if fmt.Fprintf(w, "%s: %s\n", c.title, c.State); c.State != diagnose.StateWorking {
			idle++
		}
		for _, why := range c.Why {
			output.Wrapped(w, "  ", why)
		}
		if len(c.fixes) > 0 {
			output.Wrapped(w, "  fix: ", strings.Join(c.fixes, " "))
		}
	}
	switch {
	case !*v.Running:
		fmt.Fprintln(w, "No task is being run: `fetchagent run` is not active.")
	case len(findings) == 0 && idle == 0 && v.notice == "":
		fmt.Fprintf(w, "All clear: %s at work, %s.\n", words.Count(len(v.Cards), "GPU"), words.Count(v.projects, "project"))
	case len(findings) == 0:
		fmt.Fprintln(w, "No fault was found.")
	}
}

// doctorView diagnoses what was last gathered.
func (s *stockClient) doctorView(e *diagnose.Evidence) *doctorView {
	if e.Agent {
		return newAgentDoctorView(s.name(), e, s.record, s.g.verbose)
	}
	return newDoctorView(s.name(), e, s.g.verbose)
}
