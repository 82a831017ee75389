package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/fetchagent/fetchagent/internal/sys/service"
	"github.com/fetchagent/fetchagent/internal/text/output"
)

// Settings is the view of `settings`.
type Settings struct {
	File     *string   `json:"file"`
	Settings []Setting `json:"settings"`
}

// Setting is one key and the value that is in force.
type Setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// Source is null for a default.
	Source  *string `json:"source"`
	Reloads bool    `json:"reloads"`
}

// NewSettings starts the view of a file, or with "" of none.
func NewSettings(file string) *Settings { return &Settings{File: output.OrNull(file)} }

// Add lists a setting. Its source is "" for a default.
func (v *Settings) Add(name, value, source string, reloads bool) {
	v.Settings = append(v.Settings, Setting{name, value, output.OrNull(source), reloads})
}

// WriteText implements a view.
func (v *Settings) WriteText(w io.Writer) {
	if v.File == nil {
		fmt.Fprint(w, "There is no settings file; `fetchagent help settings` says where one goes.\n\n")
	} else {
		fmt.Fprintf(w, "The settings file is %s.\n\n", *v.File)
	}
	output.Table(w, "", []string{"Setting", "Value", "Changes on", "From"}, output.List(v.Settings, func(s Setting) []string {
		row := []string{s.Name, s.Value, "restart", "default"}
		if s.Reloads {
			row[2] = "reload"
		}
		if s.Source != nil {
			row[3] = *s.Source
		}
		return row
	}))
}

// Service is the view of `service`.
type Service struct {
	Name  string        `json:"name"`
	State service.State `json:"state"`
}

// WriteText implements a view.
func (v Service) WriteText(w io.Writer) {
	fmt.Fprintf(w, "The service %s is %s.\n", v.Name, strings.ReplaceAll(string(v.State), "-", " "))
}
