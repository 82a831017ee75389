package cli

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/lab/explain"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Explanation is the view of `explain`.
type Explanation struct {
	// Predicted is false without a project folder. The five keys of the reply are then empty.
	Predicted    bool                  `json:"predicted"`
	Tasks        []selection.TaskGroup `json:"tasks"`
	Expired      []string              `json:"expired"`
	Rejected     []RejectedVersion     `json:"rejected_versions"`
	Messages     []string              `json:"messages"`
	RequestDelay *float64              `json:"request_delay"`

	Refusals   []FailedCheck       `json:"refusals"`
	Shortfalls []ExplainedShortage `json:"shortfalls"`
	Lost       []ExplainedLoss     `json:"lost"`
	Abandoned  []string            `json:"abandoned"`
	Devices    []ExplainedDevice   `json:"devices"`
	Homeless   []ExplainedVersion  `json:"versions_without_device"`
	Idle       []string            `json:"unusable_cards"`
	// Supposed is the platform that Devices take the host to have, where the project does not know its own.
	Supposed *string `json:"supposed_platform"`

	verbose bool
}

// RejectedVersion is one whose plan class the server tried and refused.
type RejectedVersion struct {
	App        string `json:"app"`
	VersionNum int    `json:"version_num"`
	PlanClass  string `json:"plan_class"`
}

// FailedCheck is a [selection.Failure] with its words.
type FailedCheck struct {
	Check   selection.Check `json:"check"`
	Need    *float64        `json:"need"`
	Have    *float64        `json:"have"`
	Message string          `json:"message"`
	Change  string          `json:"change"`
}

// ExplainedShortage is a resource that would get less than it asked for.
type ExplainedShortage struct {
	Resource wire.Resource `json:"resource"`
	Asked    float64       `json:"asked_seconds"`
	Got      float64       `json:"sent_seconds"`
	Causes   []FailedCheck `json:"causes"`
}

// ExplainedLoss is a lost task that would be resent or expired.
type ExplainedLoss struct {
	Name     string         `json:"name"`
	Was      wire.Resource  `json:"resource"`
	ResentTo *wire.Resource `json:"resent_to"`
	Why      *FailedCheck   `json:"expired_because"`
}

// ExplainedDevice is the CPU, or some cards that are alike.
type ExplainedDevice struct {
	Name       string             `json:"name"`
	Resource   wire.Resource      `json:"resource"`
	Count      int                `json:"count"`
	Cards      []string           `json:"cards"`
	AsReported bool               `json:"as_reported"`
	Versions   []ExplainedVersion `json:"versions"`
	Choices    []ExplainedChoice  `json:"choices"`

	heading string
}

// ExplainedVersion is the verdict on one version.
type ExplainedVersion struct {
	App        *string          `json:"app"`
	VersionNum *int             `json:"version_num"`
	Platform   string           `json:"platform"`
	PlanClass  string           `json:"plan_class"`
	Answer     selection.Answer `json:"answer"`
	Wins       bool             `json:"wins"`
	Guess      *explain.Origin  `json:"guessed_from"`
	RankFLOPS  *float64         `json:"rank_flops"`
	FLOPS      *float64         `json:"flops"`
	Failed     []FailedCheck    `json:"failed"`

	name     string
	obsolete bool
}

// ExplainedChoice says which version of an app wins, and what would bring a faster one.
type ExplainedChoice struct {
	App    *string `json:"app"`
	Winner *string `json:"winner"`
	Why    string  `json:"why"`
	Unlock *string `json:"unlock"`
}

// NewExplanation returns the view. With verbose, its text also has the
// versions for other platforms and those out of use.
func NewExplanation(e *explain.Explanation, verbose bool) Explanation {
	p, w := e.Prediction, explainer{platform: e.Request.Platform, column: new(explain.Column)}
	if e.Guessed {
		p = &selection.Prediction{Refusals: p.Refusals}
	}
	view := Explanation{
		Predicted: !e.Guessed, verbose: verbose,
		Tasks: listOf(p.Tasks), Expired: listOf(p.Expired), Messages: listOf(p.Messages), Abandoned: listOf(p.Abandoned),
		Rejected: output.List(p.Rejected, func(v wire.VersionID) RejectedVersion { return RejectedVersion{v.App, v.VersionNum, v.PlanClass} }),
		Refusals: output.List(p.Refusals, w.failure),
		Shortfalls: output.List(p.Shortfalls, func(s selection.Shortfall) ExplainedShortage {
			return ExplainedShortage{s.Resource, s.Asked, s.Got, output.List(s.Causes, w.reported(e, s.Resource).failure)}
		}),
		Lost:     output.List(p.Lost, w.loss),
		Devices:  output.List(e.Columns, func(c explain.Column) ExplainedDevice { return explainer{w.platform, &c}.device() }),
		Homeless: output.List(e.Homeless, w.version),
		Idle:     output.List(e.Idle, idleText),
	}
	if view.Predicted {
		view.RequestDelay = &p.RequestDelay
	}
	if e.Supposed != "" {
		view.Supposed = &e.Supposed
	}
	view.nameColumns(e.Columns)
	return view
}

func idleText(d *probe.Device) string {
	cause, _ := d.WhyUnusable()
	return words.Card(d) + ": " + cause
}

// finite is null for what an absurd figure in a request has made of a number, which JSON cannot hold.
func finite(x float64) *float64 {
	if math.IsInf(x, 0) || math.IsNaN(x) {
		return nil
	}
	return &x
}

func listOf[T any](items []T) []T { return append([]T{}, items...) }

// nameColumns tells apart those that would have one heading.
func (e *Explanation) nameColumns(columns []explain.Column) {
	for i, c := range columns {
		d := &e.Devices[i]
		others := slices.Concat(columns[:i], columns[i+1:])
		switch {
		case c.Resource == wire.CPU:
			d.heading = "CPU"
		case c.AsReported && slices.ContainsFunc(others, func(o explain.Column) bool { return o.Resource == c.Resource }):
			d.heading += " as reported"
		case slices.ContainsFunc(others, func(o explain.Column) bool { return o.Resource == c.Resource && o.Name == c.Name && !o.AsReported }) && len(c.Cards) > 0:
			d.heading += " (" + strings.TrimPrefix(c.Cards[0].ID, "0000:") + ")"
		}
	}
}

// explainer words what concerns one column.
type explainer struct {
	platform string
	column   *explain.Column
}

// reported is for the column that the predicted request describes: a resource's first.
func (w explainer) reported(e *explain.Explanation, r wire.Resource) explainer {
	if i := slices.IndexFunc(e.Columns, func(c explain.Column) bool { return c.Resource == r }); i >= 0 {
		w.column = &e.Columns[i]
	}
	return w
}

var brands = strings.NewReplacer("NVIDIA ", "", "GeForce ", "", "AMD ", "", "ATI ", "", "(R)", "", "(TM)", "")

func (w explainer) device() ExplainedDevice {
	c := w.column
	d := ExplainedDevice{
		Name: c.Name, Resource: c.Resource, Count: c.Count, AsReported: c.AsReported,
		Cards:    output.List(c.Cards, func(d *probe.Device) string { return d.ID }),
		Versions: output.List(c.Cells, w.version), Choices: output.List(c.Choices, w.choice),
		heading: cmp.Or(brands.Replace(c.Name), words.Resource(c.Resource)),
	}
	if c.Count > 1 {
		d.heading = fmt.Sprintf("%d x %s", c.Count, d.heading)
	}
	return d
}

func (w explainer) failure(f selection.Failure) FailedCheck {
	out := FailedCheck{Check: f.Check, Message: f.Text(), Change: f.Change()}
	if f.Need != 0 || f.Have != 0 {
		out.Need, out.Have = finite(f.Need), finite(f.Have)
	}
	if board := w.column.BoardMemory; f.Check == selection.CheckGPURAM && f.HaveText != "" && board > 0 && words.Megabytes(board) != words.Megabytes(f.Have) {
		out.Message += ", the board has " + words.Megabytes(board)
	}
	switch {
	case w.column.ReportWouldMend(f):
		out.Change = "report the memory on the board, as fetchagent does"
	case w.column.ReportMayMend(f):
		out.Change = "see with `fetchagent probe` whether the board has " + words.Megabytes(f.Need) + ", which fetchagent would report; drivers keep some back"
	case w.column.Understated(f) && f.HaveText != "":
		out.Change = "ask the project to lower the minimum to " + words.Megabytes(f.Have) + ", since it tests what the driver leaves (" + f.HaveText + ")"
	}
	return out
}

func (w explainer) loss(t selection.LostTask) ExplainedLoss {
	out := ExplainedLoss{Name: t.Name, Was: t.WasResource, ResentTo: output.OrNull(t.ResentTo)}
	if t.ResentTo == "" {
		out.Why = new(w.failure(t.Why))
	}
	return out
}

func (w explainer) name(c *explain.Cell) string {
	v := c.Version
	name := words.Version(v)
	if v.App == explain.AnyApp {
		name = cmp.Or(v.PlanClass, "no plan class")
	}
	if v.Platform != w.platform && w.platform != wire.AnonymousPlatform {
		name += " for " + v.Platform
	}
	return name
}

func knownApp(name string) *string {
	if name == explain.AnyApp {
		return nil
	}
	return &name
}

func (w explainer) version(c explain.Cell) ExplainedVersion {
	v := ExplainedVersion{
		App: knownApp(c.Version.App), VersionNum: output.OrNull(c.Version.VersionNum), Platform: c.Version.Platform, PlanClass: c.Version.PlanClass,
		Answer: c.Answer, Guess: output.OrNull(c.Origin), Failed: output.List(c.Failed, w.failure), name: w.name(&c), obsolete: c.Obsolete(),
	}
	if c.Origin == explain.Known && c.RankFLOPS > 0 {
		v.RankFLOPS, v.FLOPS = finite(c.RankFLOPS), finite(c.Usage.FLOPS)
	}
	v.Wins = c.Wins && ranked(&c)
	return v
}

// ranked reports whether there is any ground for the version's speed.
func ranked(c *explain.Cell) bool {
	return c.Origin == explain.Known || c.Origin == explain.FromBuiltIn
}

func (w explainer) choice(c explain.Choice) ExplainedChoice {
	out := ExplainedChoice{App: knownApp(c.App), Why: w.why(&c)}
	if c.Winner != nil && ranked(c.Winner) {
		out.Winner = new(w.name(c.Winner))
	}
	if c.Locked == nil || c.Winner != nil && (!ranked(c.Winner) || !ranked(c.Locked)) {
		return out
	}
	gain := ""
	if c.Winner != nil {
		gain = ", which ranks " + words.Decimal(100*(c.Locked.RankFLOPS/c.Winner.RankFLOPS-1), 0) + "% faster"
	}
	changes := slices.Compact(output.List(c.Obstacles, func(f selection.Failure) string { return w.failure(f).Change }))
	out.Unlock = new("To get " + w.name(c.Locked) + gain + ": " + words.And(changes) + ".")
	return out
}

func (w explainer) why(c *explain.Choice) string {
	won := c.Winner
	switch {
	case won == nil && c.App == explain.AnyApp:
		return "No version seems to be feasible."
	case won == nil:
		return "No version of " + c.App + " is feasible."
	case !ranked(won) || c.RunnerUp != nil && !ranked(c.RunnerUp):
		return ""
	case won.Origin != explain.Known:
		return w.name(won) + " would win, if the project has kept the built-in speeds."
	}
	text := w.name(won) + " wins: it is the only feasible version."
	if next := c.RunnerUp; next != nil {
		text = fmt.Sprintf("%s wins: it ranks at %s, against %s for %s.", w.name(won), rankText(won), rankText(next), w.name(next))
		if next.RankFLOPS == won.RankFLOPS {
			text += " A tie goes to the one listed first."
		}
	}
	if c.Chance < 0.995 {
		text += fmt.Sprintf(" The server adds noise until the host has returned results, so it wins about %.0f%% of requests.", 100*c.Chance)
	}
	return text + " Tasks are sized at " + words.Speed(won.Usage.FLOPS) + map[selection.Basis]string{
		selection.FromHost: ", from this host's results.", selection.FromVersion: ", from all hosts' results.",
		selection.FromCPU: ", from the CPU's benchmark.", selection.FromClient: ", as the client states.",
	}[won.Basis]
}

func rankText(c *explain.Cell) string {
	switch text := words.Speed(c.RankFLOPS); {
	case c.NeverWorked:
		return text + " (cut to 1%, as it has only failed here)"
	case c.Results > 1:
		return text + " (after " + words.Count(c.Results, "result") + ")"
	default:
		return text
	}
}
