package stock

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/detect"
)

// Cards returns the GPUs that the client found, whether or not it uses them. Only coproc_info.xml
// tells them apart. Without it, as before 7.2, only each vendor's best card is described.
func (d *Dir) Cards() (probe.Host, error) { return d.cards(detect.Parse) }

// CountedCards is [Dir.Cards] as the client's work fetch sees them: a card
// that nothing describes is taken to be like the vendor's best.
func (d *Dir) CountedCards() (probe.Host, error) { return d.cards(detect.ParseCounted) }

func (d *Dir) cards(parse func(string) (probe.Host, error)) (probe.Host, error) {
	path := filepath.Join(d.Path, CoprocFile)
	text, err := textfile.Read(path, appconfig.MaxBytes)
	switch {
	case errors.Is(err, fs.ErrNotExist) && d.hostMarkup == "":
		return probe.Host{}, nil
	case errors.Is(err, fs.ErrNotExist):
		path, text = d.StatePath, d.hostMarkup
	case err != nil:
		return probe.Host{}, Explain(err)
	}
	host, err := parse(text)
	if err != nil {
		return host, fmt.Errorf("%s: %w", path, err)
	}
	return host, nil
}

// DetectionWarnings returns what the client noted while it looked for GPUs. Most of it is ordinary.
func (d *Dir) DetectionWarnings() (warnings []string) {
	text, _ := textfile.Read(filepath.Join(d.Path, CoprocFile), appconfig.MaxBytes) // Cards tells of a file that cannot be read
	if doc, err := boincxml.Parse(text, "coprocs"); err == nil {
		for e := range doc.Root.All("warning") {
			warnings = append(warnings, e.Text())
		}
	}
	return warnings
}
