package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/stock/change"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

// changeView is the view of a change to the stock client's files.
type changeView struct {
	Files   []changedFile `json:"files"`
	Applied bool          `json:"applied"`
	Backup  *string       `json:"backup"`
	// Took is whether the running client is seen to have taken it; null if none runs.
	Took          *bool    `json:"took"`
	RestartNeeded bool     `json:"restart_needed"`
	Notes         []string `json:"notes"`
}

// changedFile is the change to one file.
type changedFile struct {
	Path string `json:"path"`
	Diff string `json:"diff"`
}

// newChangeView describes a change that is not made yet.
func newChangeView(files []change.File) *changeView {
	return &changeView{Notes: []string{}, Files: output.List(files, func(f change.File) changedFile { return changedFile{f.Path, fileDiff(f)} })}
}

var proxyPassword = regexp.MustCompile(`(_passwd>)[^<\n]+`)

func fileDiff(f change.File) string {
	side := func(content []byte) (name, text string) {
		if content == nil {
			return "/dev/null", ""
		}
		text, _ = textfile.Decode(bytes.NewReader(content), int64(len(content)))
		return f.Path, proxyPassword.ReplaceAllString(text, "$1...")
	}
	oldName, oldText := side(f.Before)
	newName, newText := side(f.After)
	if oldText == newText && oldName == newName {
		return fmt.Sprintf("--- %s\n+++ %[1]s\n(the same text in another encoding)\n", f.Path)
	}
	return udiff.Unified(oldName, newName, oldText, newText)
}

// Made records that the change was written, and what the client made of it.
func (v *changeView) Made(r change.Result, o diagnose.Outcome) {
	v.Applied, v.Backup, v.RestartNeeded = true, output.OrNull(r.Backup), len(o.Restart) > 0
	note := func(format string, args ...any) { v.Notes = append(v.Notes, fmt.Sprintf(format, args...)) }
	for _, path := range r.InPlace {
		note("%s was overwritten in place, as you may write it but not replace it.", path)
	}
	switch {
	case !o.Running:
		note("No client was found running there. It takes the change when it next starts.")
	case !o.Reread:
		note("The client could not be told to reread its files (%v). In its Manager, choose Options, Read config files.", o.Err)
	default:
		note("The client has reread its files.")
	}
	if o.Running {
		v.Took = new(o.Took())
	}
	for _, s := range o.Confirmed {
		note("In force: %s.", changedSetting(s))
	}
	for _, s := range o.Unconfirmed {
		note("NOT in force, although written: %s.", changedSetting(s))
	}
	for _, text := range o.Complaints {
		note("The client says: %s", text)
	}
	if v.RestartNeeded {
		note("Restart the client for %s to take effect.", words.And(o.Restart))
	}
	if o.Lingering != nil {
		note("The client keeps the earlier gpu_usage of %s until the project next sends such a task.", words.And(o.Lingering))
	}
}

func changedSetting(s diagnose.Setting) string {
	x := s.Exclusion
	if x == nil {
		return fmt.Sprintf("a task of %s takes %g of a GPU, from its next start", s.App, s.GPUUsage)
	}
	device := "every device"
	if x.Device != nil {
		device = fmt.Sprint("device ", *x.Device)
	}
	return fmt.Sprintf("%s starts no more tasks on %s (one that runs there goes on)", cmp.Or(x.App, x.URL), strings.TrimSpace(x.Type+" "+device))
}

// WriteDiff writes what changes.
func (v *changeView) WriteDiff(w io.Writer) {
	for _, f := range v.Files {
		fmt.Fprint(w, f.Diff)
	}
}

func (v *changeView) writeOutcome(w io.Writer, undo string) {
	switch {
	case len(v.Files) == 0:
		fmt.Fprintln(w, "Nothing needed changing.")
	case !v.Applied:
		fmt.Fprintln(w, "Nothing was changed.")
	case v.Backup != nil:
		fmt.Fprintf(w, "Written. To undo it: %s\nThe backup is in %s\n", undo, *v.Backup)
	default:
		fmt.Fprintln(w, "Undone.")
	}
	for _, note := range v.Notes {
		output.Wrapped(w, "", note)
	}
}

// WriteText implements a view.
func (v *changeView) WriteText(w io.Writer) {
	v.WriteDiff(w)
	v.writeOutcome(w, "fetchagent config undo")
}

// repairView is the view of `config repair`: the change, and what is left.
type repairView struct {
	*changeView
	Findings []finding.Finding `json:"findings"`
}

// WriteText implements a view.
func (v repairView) WriteText(w io.Writer) {
	if len(v.Files) > 0 || len(v.Findings) == 0 {
		v.changeView.WriteText(w)
	}
	if len(v.Findings) > 0 {
		fmt.Fprintln(w, "Left for you to decide:")
		writeFindings(w, "", v.Findings)
	}
}
