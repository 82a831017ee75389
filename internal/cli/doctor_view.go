package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/diagnose/rules"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// doctorView is the view of `doctor`.
type doctorView struct {
	Directory string `json:"directory"`
	Version   string `json:"client_version"`
	// Agent is set for fetchagent's own directory.
	Agent bool `json:"agent,omitempty"`
	// Running is null for a copy.
	Running  *bool             `json:"client_running"`
	Cards    []doctorCard      `json:"cards"`
	Findings []doctorFinding   `json:"findings"`
	Coverage diagnose.Coverage `json:"coverage"`
	// With --fix, Findings are those that remain, and Fixed those that were cured.
	Fixed  []doctorFinding `json:"fixed"`
	Change *changeView     `json:"change"`

	projects int
	notice   string
	verbose  bool
	// partial is set when there is no state to judge by.
	partial bool
	// guessed is set when there are no preferences.
	guessed bool
}

// doctorCard is a card against each project and app.
type doctorCard struct {
	ID         string         `json:"id"`
	Name       *string        `json:"name"`
	Resource   wire.Resource  `json:"resource"`
	PCIAddress *string        `json:"pci_address"`
	DeviceNum  *int           `json:"device_num"`
	VRAM       *int64         `json:"vram_bytes"`
	State      diagnose.State `json:"state"`
	Apps       []doctorUse    `json:"apps"`
	// Why says what keeps a card of the agent's from working.
	Why []string `json:"why,omitempty"`

	title string
	fixes []string
}

// doctorUse is one app on one card.
type doctorUse struct {
	Project  string          `json:"project"`
	App      *string         `json:"app"`
	State    diagnose.State  `json:"state"`
	Reason   diagnose.Reason `json:"reason"`
	Message  string          `json:"message"`
	GPURAM   *int64          `json:"gpu_ram_bytes"`
	Queued   int             `json:"queued"`
	Failed   int             `json:"failed"`
	Finished int             `json:"finished"`

	projectName string
}

// doctorFinding is a finding with what it concerns.
type doctorFinding struct {
	finding.Finding
	Project *string `json:"project"`
	App     *string `json:"app"`
	Device  *string `json:"device"`
	Fixable bool    `json:"fixable"`
}

func newDoctorFinding(f finding.Finding) doctorFinding {
	// Copies, so that the client's state is not kept in memory with them.
	own := func(s string) *string { return output.OrNull(strings.Clone(s)) }
	return doctorFinding{
		finding.Finding{Code: f.Code, Severity: f.Severity, Message: f.Message, Fix: f.Fix},
		own(f.Subject.Project), own(f.Subject.App), own(f.Subject.Device), f.Cure != nil,
	}
}

// newDoctorView diagnoses the directory that the user knows as dir.
func newDoctorView(dir string, e *diagnose.Evidence, verbose bool) *doctorView {
	d := rules.Diagnose(e)
	v := &doctorView{
		Directory: dir, Version: clientVersion(e), Coverage: d.Coverage(), partial: !e.HasState(), guessed: e.GuessedPreferences(), projects: len(e.Dir.Projects), verbose: verbose,
		Cards:    output.List(d.Cards, func(c *diagnose.Card) doctorCard { return newDoctorCard(d, c) }),
		Findings: output.List(d.Findings, newDoctorFinding), Fixed: []doctorFinding{},
	}
	if e.Local {
		v.Running = &e.Running
	}
	return v
}

// clientVersion is "" if no file tells it.
func clientVersion(e *diagnose.Evidence) string {
	if e.HasState() {
		return e.Dir.Version()
	}
	if run := (&eventlog.Log{Lines: e.Log.Lines}).LastRun(); len(run) > 0 && run[0].Kind == eventlog.ClientStarted {
		return run[0].Args[0]
	}
	return ""
}

func newDoctorCard(d *diagnose.Diagnosis, c *diagnose.Card) doctorCard {
	v := doctorCard{
		ID: c.ID, Name: c.Name.Ptr(), Resource: c.Resource(), PCIAddress: c.PCIAddress.Ptr(), DeviceNum: c.StockNumber.Ptr(),
		VRAM: c.Memory().Ptr(), State: c.State, title: words.Card(c.Device),
		Apps: output.List(c.Uses, func(u diagnose.Use) doctorUse {
			return doctorUse{u.Project.URL, output.OrNull(u.App), u.State, u.Reason, d.Why(c, u), output.OrNull(u.Need), u.Queued, u.Failed, u.Finished, u.Project.Title()}
		}),
	}
	if c.StockNumber.Known() {
		v.title = fmt.Sprintf("%s %d: %s", words.Resource(c.Resource()), c.Number(), strings.TrimSuffix(v.title, fmt.Sprintf(" (device %d)", c.Number())))
	}
	if v.VRAM != nil {
		v.title += ", " + words.Size(*v.VRAM)
	}
	return v
}

// Plain returns the findings alone.
func (v *doctorView) Plain() []finding.Finding {
	return output.List(v.Findings, func(f doctorFinding) finding.Finding { return f.Finding })
}

// shown leaves out what is merely worth knowing, unless asked for.
func (v *doctorView) shown() []finding.Finding {
	return slices.DeleteFunc(v.Plain(), func(f finding.Finding) bool {
		return f.Severity == finding.Info && f.Code != rules.NotUnderstood && !v.verbose && !v.partial
	})
}

// After makes v the view of a client that was as before until a change was made.
func (v *doctorView) After(before *doctorView, c *changeView) {
	v.Change = c
	for _, f := range before.Findings {
		if f.Fixable && !slices.ContainsFunc(v.Findings, func(now doctorFinding) bool { return now.Message == f.Message }) {
			v.Fixed = append(v.Fixed, f)
		}
	}
}

// WriteText implements a view. After a change it writes only the outcome, as
// the diagnosis and the diff came before the question.
func (v *doctorView) WriteText(w io.Writer) {
	if v.Change == nil {
		v.writeDiagnosis(w)
		return
	}
	if len(v.Change.Files) == 0 {
		v.writeDiagnosis(w)
		fmt.Fprintln(w, "There is nothing that --fix would change.")
		return
	}
	v.Change.writeOutcome(w, "fetchagent doctor --undo")
	if left := v.shown(); v.Change.Applied && len(left) > 0 {
		fmt.Fprintln(w, "\nWhat remains:")
		writeFindings(w, "", left)
	}
}

func (v *doctorView) writeDiagnosis(w io.Writer) {
	if v.Agent {
		v.writeAgentDiagnosis(w)
		return
	}
	state := "not seen running, so judged by its files"
	if v.Running != nil {
		state = map[bool]string{true: "running", false: "not running"}[*v.Running]
	}
	fmt.Fprintf(w, "%s in %s (%s)\n", strings.TrimSpace("BOINC "+v.Version), v.Directory, state)
	findings := v.shown()
	if len(findings) > 0 {
		fmt.Fprintln(w)
		writeFindings(w, "", findings)
	}
	if len(findings) > 0 || v.verbose {
		for _, c := range v.Cards {
			fmt.Fprintf(w, "\n%s: %s\n", c.title, c.State)
			output.Table(w, "  ", nil, v.rows(c))
		}
	}
	if len(findings) == 0 {
		v.writeVerdict(w)
	}
	writeCoverage(w, v.Coverage, v.Plain())
}

func (v *doctorView) writeVerdict(w io.Writer) {
	working := len(slices.DeleteFunc(slices.Clone(v.Cards), func(c doctorCard) bool { return c.State != diagnose.StateWorking }))
	switch {
	case v.partial || v.guessed || v.Coverage.Blind:
		fmt.Fprintln(w, noFaultSoFar)
	case len(v.Cards) == 0:
		fmt.Fprintf(w, "All clear: %s, and no GPU.\n", words.Count(v.projects, "project"))
	case working < len(v.Cards):
		fmt.Fprintf(w, "All clear: %d of %s at work, %s. -v says why not all.\n", working, words.Count(len(v.Cards), "GPU"), words.Count(v.projects, "project"))
	default:
		fmt.Fprintf(w, "All clear: %s at work, %s.\n", words.Count(working, "GPU"), words.Count(v.projects, "project"))
	}
}

// rows gives one row to a project's many apps that have the same to say.
func (v *doctorView) rows(c doctorCard) (rows [][]string) {
	for i, u := range c.Apps {
		alike := func(other doctorUse) bool { return other.Project == u.Project && other.Message == u.Message }
		app := *cmp.Or(u.App, new("-"))
		if n := len(c.Apps) - len(slices.DeleteFunc(slices.Clone(c.Apps), alike)); n > 3 && !v.verbose {
			if app = words.Count(n, "app"); slices.IndexFunc(c.Apps, alike) < i {
				continue
			}
		}
		rows = append(rows, []string{u.projectName, app, string(u.State), u.Message})
	}
	return rows
}
