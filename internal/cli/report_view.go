package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Report is the view of the report command.
type Report struct {
	Policy coproc.Policy `json:"policy"`
	// Requests holds the blocks that go together: each vendor's first class, then its second.
	Requests []ReportedRequest `json:"requests"`
	// LeftOut lists the usable cards that no block counts.
	LeftOut []string `json:"left_out"`

	notes []string
}

// ReportedRequest is one <coprocs> element.
type ReportedRequest struct {
	Classes []ReportedClass `json:"classes"`
	XML     string          `json:"xml"`
}

// ReportedClass is one vendor's block. Cards are given by their IDs.
type ReportedClass struct {
	Resource    wire.Resource      `json:"resource"`
	Name        string             `json:"name"`
	Count       int                `json:"count"`
	Description coproc.Description `json:"description"`
	Members     []string           `json:"members"`
	Counted     []string           `json:"counted"`
	Overstated  []string           `json:"overstated"`

	notes []string
}

// NewReport describes a host under a policy.
func NewReport(h probe.Host, o coproc.Options) Report {
	v := Report{Policy: o.Policy, Requests: []ReportedRequest{}, LeftOut: []string{}}
	report := coproc.Report(h, o)
	var counted []*probe.Device
	for turn := 0; ; turn++ {
		var request ReportedRequest
		var blocks wire.Coprocs
		for _, r := range wire.GPUs() {
			if classes := report[r]; turn < len(classes) {
				blocks.Set(r, &classes[turn].Block)
				request.Classes = append(request.Classes, reportedClass(classes[turn]))
				counted = append(counted, classes[turn].Counted...)
			}
		}
		if request.Classes == nil {
			break
		}
		request.XML = string(boincxml.Encode("coprocs", &blocks))
		v.Requests = append(v.Requests, request)
	}
	for i := range h.Devices {
		if d := &h.Devices[i]; d.Usable() && !slices.Contains(counted, d) {
			v.LeftOut = append(v.LeftOut, d.ID)
			v.notes = append(v.notes, fmt.Sprintf("Left out, and so idle: %s (%s).", d.Name.Value, d.ID))
		}
	}
	return v
}

func reportedClass(c coproc.Class) ReportedClass {
	id := func(d *probe.Device) string { return d.ID }
	v := ReportedClass{
		Resource: c.Description.Resource, Name: c.Block.Name, Count: c.Block.Count, Description: c.Description,
		Members: output.List(c.Members, id), Counted: output.List(c.Counted, id), Overstated: []string{},
	}
	v.notes = []string{fmt.Sprintf("%s: %d x %s (%s), counting %s.", words.Resource(v.Resource), v.Count, v.Name, descriptionWords(c.Description), words.And(v.Counted))}
	for _, d := range c.Counted {
		if shortfalls := c.Description.Shortfalls(d); shortfalls != nil {
			v.Overstated = append(v.Overstated, d.ID)
			v.notes = append(v.notes, fmt.Sprintf("Untrue of %s (%s), which has %s.", d.Name.Value, d.ID, words.Lacks(shortfalls)))
		}
	}
	return v
}

// descriptionWords gives what most often tells classes apart.
func descriptionWords(d coproc.Description) string {
	var parts []string
	add := func(label string, p coproc.Property, n int64) {
		if n > 0 {
			parts = append(parts, label+p.Format(n))
		}
	}
	add("", coproc.Memory, max(d.Memory, d.OpenCLMemory))
	add("compute capability ", coproc.ComputeCapability, int64(d.ComputeCapability))
	add("CAL target ", coproc.CALTarget, int64(d.CALTarget))
	add("OpenCL ", coproc.OpenCLVersion, int64(d.OpenCLVersion))
	if d.FP64 {
		parts = append(parts, "fp64")
	}
	return strings.Join(parts, ", ")
}

// WriteText writes the blocks as they are sent, with all else in comments.
func (v Report) WriteText(w io.Writer) {
	comment := func(notes ...string) {
		var text strings.Builder
		for _, note := range notes {
			output.Wrapped(&text, "  ", boincxml.Escape(strings.ReplaceAll(note, "--", "- -")))
		}
		fmt.Fprintf(w, "<!--\n%s-->\n", &text)
	}
	if len(v.Requests) == 0 {
		comment("No usable GPU, so a request describes none.")
	}
	for i, request := range v.Requests {
		notes := []string{fmt.Sprintf("Report %d of %d under the %s policy.", i+1, len(v.Requests), v.Policy)}
		for _, c := range request.Classes {
			notes = append(notes, c.notes...)
		}
		comment(notes...)
		fmt.Fprint(w, request.XML)
	}
	if v.notes != nil {
		comment(v.notes...)
	}
}
