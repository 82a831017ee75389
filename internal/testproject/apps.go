package testproject

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
)

// App is what stands behind one of the catalog's apps. Its program opens the
// files "in", "out" and "table".
type App struct {
	// Program is served, signed, as the main program of every version.
	Program []byte
	// Suffix ends its name, by which Windows knows a script.
	Suffix string
	// Input returns a task's input. If nil, it is the workunit's name.
	Input func(selection.Task) []byte
	// Output returns the one right output. If nil, any that is uploaded whole is valid.
	Output func(input []byte) ([]byte, error)

	isDemo bool
}

// maxFileBytes bounds each file that the project holds in memory.
const maxFileBytes = 256 * textfile.MB

// ReadApps finds apps/NAME/program in a project folder, and beside it the
// optional files input and output.
func ReadApps(folder fs.FS, source *selection.Project) (map[string]App, error) {
	apps := map[string]App{}
	for _, a := range source.Apps {
		dir := "apps/" + a.Name + "/"
		if !fs.ValidPath(dir + "program") {
			continue
		}
		program, programErr := readOptional(folder, dir+"program")
		input, inputErr := readOptional(folder, dir+"input")
		output, outputErr := readOptional(folder, dir+"output")
		switch err := errors.Join(programErr, inputErr, outputErr); {
		case err != nil:
			return nil, err
		case program == nil && (input != nil || output != nil):
			return nil, fmt.Errorf("%sprogram is missing", dir)
		case program == nil:
			continue
		}
		app := App{Program: program}
		if input != nil {
			app.Input = func(selection.Task) []byte { return input }
		}
		if output != nil {
			app.Output = func([]byte) ([]byte, error) { return output, nil }
		}
		apps[a.Name] = app
	}
	return apps, nil
}

func readOptional(folder fs.FS, name string) ([]byte, error) {
	f, err := folder.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if len(content) > maxFileBytes {
		return nil, fmt.Errorf("%s: %w", name, textfile.TooLargeError{LimitBytes: maxFileBytes})
	}
	return content, err
}

// completeApps puts the demo application behind every app that has no program.
func (p *Project) completeApps() error {
	launcher, err := demoapp.Launcher()
	apps := map[string]App{}
	for _, a := range p.source.Apps {
		apps[a.Name] = App{Program: launcher, Suffix: demoapp.LauncherSuffix(), Input: p.demoInput, Output: demoapp.Output, isDemo: true}
	}
	maps.Copy(apps, p.options.Apps)
	p.options.Apps = apps
	return err
}

func (p *Project) demoInput(t selection.Task) []byte {
	job := demoapp.Job{Seconds: 1}
	if p.options.Job != nil {
		job = p.options.Job(t)
	}
	job.Name = t.Workunit
	return job.Input()
}

func (p *Project) validate(t selection.Task) bool {
	p.flaws[t.Name] = p.check(t)
	return p.flaws[t.Name] == nil
}

func (p *Project) check(t selection.Task) error {
	got, app := p.uploads[outputName(t.Name)], p.options.Apps[t.Version.App]
	switch {
	case got == nil:
		return errors.New("it was reported before its output was uploaded")
	case int64(len(got.content)) != got.size:
		return fmt.Errorf("only %d of its output's %d bytes were uploaded", len(got.content), got.size)
	case app.Output == nil:
		return nil
	}
	want, err := app.Output(p.input(t))
	if err == nil && !bytes.Equal(got.content, want) {
		err = errors.New("its output is not the one that its input leads to")
	}
	return err
}
