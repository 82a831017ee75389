// Package posted sorts the files that someone has posted, under whatever names, into the places that they have in a data directory.
package posted

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/boinc/schedlog"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/diagnose/bundle"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/detect"
)

// Kind is what a file holds.
type Kind string

// The kinds. Those of which a data directory has one are named as its file.
const (
	State         Kind = boinc.StateFile
	Coprocs       Kind = stock.CoprocFile
	ClientConfig  Kind = appconfig.ClientConfigFile
	Preferences   Kind = appconfig.PreferencesFile
	Override      Kind = appconfig.PreferencesOverrideFile
	Cards         Kind = diagnose.CardsFile
	ServerLog     Kind = diagnose.ServerLogFile
	EventLog      Kind = diagnose.LogFile
	AppConfig     Kind = appconfig.AppConfigFile
	AppInfo       Kind = appconfig.AppInfoFile
	Request       Kind = "request"
	Reply         Kind = "reply"
	ProjectConfig Kind = "project configuration"
	// InPlace is a file of a data directory or bundle that keeps its path.
	InPlace Kind = "in place"
)

// File is one that was posted.
type File struct {
	Name string // with slashes
	Kind Kind
	Text string
}

// Set is all that was posted.
type Set struct {
	Files []File
	// Unused names the files that are of no known kind, or a second of theirs.
	Unused []string
	bytes  int
}

// Read takes files, folders and zip archives. The path "-" is standard input.
func Read(paths []string, stdin io.Reader) (*Set, error) {
	s := new(Set)
	for _, p := range paths {
		if err := s.read(p, stdin); err != nil {
			return nil, err
		}
	}
	if s.Files == nil {
		return nil, fmt.Errorf("%s: %w", strings.Join(paths, ", "), ErrNothingKnown)
	}
	return s, nil
}

// ErrNothingKnown says that no file was of a known kind.
var ErrNothingKnown = errors.New("nothing there is of a kind that is read: the client's state, cards, configuration, request, reply or log, a scheduler's log, or the output of clinfo or nvidia-smi")

func (s *Set) read(name string, stdin io.Reader) error {
	if name == "-" {
		return s.add("standard input", stdin)
	}
	info, err := os.Stat(name)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		// A folder may be anyone's home, so only what belongs together is read: its own files, or those of its only entry.
		if entries, _ := os.ReadDir(name); len(entries) == 1 && entries[0].IsDir() && entries[0].Name() != "projects" {
			return s.read(filepath.Join(name, entries[0].Name()), stdin)
		}
		return s.walk(os.DirFS(name), false)
	case bundle.Is(name):
		archive, err := bundle.Open(name)
		if err != nil {
			return err
		}
		defer archive.Close()
		return s.walk(archive, true)
	}
	text, err := textfile.ReadLarge(name, stateTag, bundle.MaxBytes)
	if err != nil {
		return err
	}
	return s.take(filepath.Base(name), text)
}

func (s *Set) walk(folder fs.FS, deep bool) error {
	seen := 0
	return fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		inProject := path.Base(path.Dir(path.Dir(name))) == "projects"
		switch base := path.Base(name); {
		case err != nil:
			return err
		case entry.IsDir() && !deep && name != "." && name != "projects" && path.Dir(name) != "projects",
			entry.IsDir() && (inProject || slices.Contains([]string{"slots", "notices", "__MACOSX", ".git"}, base)):
			return fs.SkipDir
		case !entry.Type().IsRegular() || inProject && !strings.HasPrefix(base, "app_") || isClutter(base):
			return nil
		}
		if seen++; seen > bundle.MaxFiles {
			return fmt.Errorf("there are more than the limit of %d files", bundle.MaxFiles)
		}
		f, err := folder.Open(name)
		if err != nil {
			return err
		}
		defer f.Close()
		if err = s.add(name, f); errors.As(err, new(textfile.TooLargeError)) && s.bytes <= bundle.MaxBytes {
			s.Unused, err = append(s.Unused, name), nil // such as a video that lies among them
		}
		return err
	})
}

// isClutter tells, by its name, a file that has nothing to say, or only an older copy of it.
func isClutter(base string) bool {
	return slices.ContainsFunc([]string{".", "client_state_prev", "client_state_next", "gui_rpc_auth", "findings.", "job_log_", "statistics_", "master_", "all_projects"},
		func(prefix string) bool { return strings.HasPrefix(base, prefix) })
}

func (s *Set) add(name string, r io.Reader) error {
	text, err := textfile.DecodeLarge(r, stateTag, bundle.MaxBytes)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return s.take(name, text)
}

func (s *Set) take(name, text string) error {
	if s.bytes += len(text); s.bytes > bundle.MaxBytes {
		return fmt.Errorf("%s: the files together are %w", name, textfile.TooLargeError{LimitBytes: bundle.MaxBytes})
	}
	kind := kindOf(name, text)
	if many := slices.Contains([]Kind{EventLog, Request, Reply, AppConfig, AppInfo, InPlace, ProjectConfig}, kind); kind == "" || !many && s.Of(kind) != nil {
		s.Unused = append(s.Unused, name)
	} else {
		s.Files = append(s.Files, File{name, kind, text})
	}
	return nil
}

// stateTag marks the only kind of file that may be very large.
const stateTag = "<client_state>"

// roots tells kinds by an element. A file that holds others comes before them.
var roots = []struct {
	tag  string
	kind Kind
}{
	{stateTag, State}, {"<scheduler_request>", Request}, {"<scheduler_reply>", Reply}, {"<project_config>", ProjectConfig},
	{"<coprocs", Coprocs}, {"<cc_config>", ClientConfig}, {"<app_config>", AppConfig}, {"<app_info>", AppInfo}, {"<global_preferences>", Override},
}

func kindOf(name, text string) Kind {
	base := path.Base(name)
	switch {
	case path.Base(path.Dir(path.Dir(name))) == "projects", base == diagnose.RecordingFile, base == "stderrdae.txt", strings.HasPrefix(base, "account_"):
		return InPlace
	case slices.Contains([]Kind{ClientConfig, AppConfig, AppInfo, Preferences, Override}, Kind(base)): // however damaged
		return Kind(base)
	case strings.Contains(text[:min(len(text), 1024)], "\x00"):
		return ""
	}
	for _, root := range roots {
		// A log's complaint may name an element too.
		if strings.Contains(text, root.tag) && !strings.Contains(text, root.tag+" in ") {
			if root.kind == Override && strings.Contains(text, "<source_project>") {
				return Preferences
			}
			return root.kind
		}
	}
	if schedlog.Is(text) {
		return ServerLog
	}
	sample := text[:min(len(text), 256<<10)]
	if slices.ContainsFunc(eventlog.Parse(sample, time.UTC).Lines, func(l eventlog.Line) bool { return l.Kind > eventlog.Harmless && !l.Time.IsZero() }) {
		return EventLog
	} else if _, err := detect.Parse(text); err == nil && !strings.Contains(sample, "(driver version") {
		return Cards
	} else if eventlog.Parse(sample, time.UTC).Recognised() {
		return EventLog
	}
	return ""
}

// Of returns the files of a kind, or nil.
func (s *Set) Of(kind Kind) (files []File) {
	for _, f := range s.Files {
		if f.Kind == kind {
			files = append(files, f)
		}
	}
	return files
}

// Loose reports whether a folder is no data directory, and has files that the client would not find where they are.
func Loose(dir string) bool {
	entries, _ := os.ReadDir(dir) // whoever reads the directory tells of that
	has := func(test func(name string) bool) bool {
		return slices.ContainsFunc(entries, func(e os.DirEntry) bool { return test(e.Name()) })
	}
	if len(entries) == 0 || has(func(name string) bool {
		return slices.Contains([]string{"slots", "lockfile", "gui_rpc_auth.cfg", "state.db", diagnose.RecordingFile}, name) || strings.HasPrefix(name, "account_")
	}) {
		return false
	}
	s, err := Read([]string{dir}, nil)
	if hasState := has(func(name string) bool { return name == boinc.StateFile }); err != nil {
		return !hasState && !errors.Is(err, ErrNothingKnown)
	} else if !hasState {
		// Configuration alone is found in many a folder that is not meant.
		return slices.ContainsFunc(s.Files, func(f File) bool {
			return !slices.Contains([]Kind{ClientConfig, AppConfig, AppInfo, Preferences, Override}, f.Kind)
		})
	}
	placed := s.Directory()
	return slices.ContainsFunc(slices.Collect(maps.Keys(placed)), func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		// Configuration under a wrong name is a fault to be told where it lies, and cards come with --host.
		return err != nil && !slices.Contains([]Kind{ClientConfig, Preferences, Override, Cards, ServerLog}, Kind(name))
	})
}

// Host returns the host that the files describe: the cards of the file that tells most of them, and the system likewise.
func (s *Set) Host() (host probe.Host, err error) {
	found := false
	for _, f := range slices.Concat(s.Of(Coprocs), s.Of(State), s.Of(Request), s.Of(EventLog), s.Of(Cards)) {
		h, err := detect.Parse(f.Text)
		if err != nil && f.Kind != EventLog {
			return host, fmt.Errorf("%s: %w", f.Name, err)
		} else if err != nil {
			continue
		}
		system, benchmark := host.System, cmp.Or(host.Benchmark, h.Benchmark)
		if system.CPUs == 0 && (h.System.CPUs > 0 || system.Platform == "") {
			system = h.System
		}
		if !found || len(h.Described().Devices) > len(host.Described().Devices) {
			host = h
		}
		host.System, host.Benchmark, found = system, benchmark, true
	}
	if !found {
		return host, errors.New("no file describes the host: add coproc_info.xml, client_state.xml, a request, or the start of the event log")
	}
	return host, nil
}
