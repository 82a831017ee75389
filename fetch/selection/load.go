package selection

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
)

// The files of a project folder. Only the first two are required.
const (
	catalogFile = "catalog.json"
	configFile  = "config.xml"
	limitsFile  = "config_aux.xml"
	classesFile = "plan_class_spec.xml"
)

// maxFileBytes holds some hundred thousand tasks in progress.
const maxFileBytes = 16 * textfile.MB

// FileError is a fault in a project's file.
type FileError struct {
	File string
	Line int // 0 if it concerns the whole file
	Err  error
}

func (e FileError) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", e.File, e.Err)
	}
	return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err)
}

// Unwrap returns the cause.
func (e FileError) Unwrap() error { return e.Err }

// Load reads a project folder: catalog.json, config.xml and, if they are
// there, config_aux.xml and plan_class_spec.xml. Its errors are of type [FileError].
func Load(folder fs.FS) (*Project, error) { return load(folder, "") }

// LoadDir is [Load] for a directory, which it names in errors and warnings.
func LoadDir(dir string) (*Project, error) { return load(os.DirFS(dir), dir) }

type loader struct {
	*Project
	folder fs.FS
	dir    string
	// entries holds where each entry of each list stands.
	entries map[string][]excerpt
}

// excerpt is a part of a file.
type excerpt struct {
	file, source string
	start, end   int
}

func (e excerpt) errorAt(offset int, err error) FileError {
	return FileError{e.file, 1 + strings.Count(e.source[:min(offset, len(e.source))], "\n"), err}
}

// errorAtKey points at a key or tag if the excerpt has it, and at its start if not.
func (e excerpt) errorAtKey(key string, err error) FileError {
	text := e.source[e.start:e.end]
	return e.errorAt(e.start+max(strings.Index(text, `"`+key+`"`), strings.Index(text, "<"+key+">"), 0), err)
}

func load(folder fs.FS, dir string) (*Project, error) {
	l := loader{Project: &Project{Config: serverDefaults()}, folder: folder, dir: dir, entries: map[string][]excerpt{}}
	for _, f := range [...]struct {
		name     string
		optional bool
		parse    func(excerpt) error
	}{
		{catalogFile, false, l.parseCatalog},
		{configFile, false, l.parseConfig},
		{limitsFile, true, l.parseLimits},
		{classesFile, true, l.parseClasses},
	} {
		file, err := l.read(f.name)
		if err == nil {
			err = f.parse(file)
		}
		if err != nil && (!f.optional || !errors.Is(err, fs.ErrNotExist)) {
			return nil, err
		}
	}
	x, err := newIndex(l.Project)
	if entry, ok := errors.AsType[entryError](err); ok {
		key, _ := errors.AsType[keyError](err)
		return nil, l.entries[entry.list][entry.index].errorAtKey(key.key, entry.err)
	}
	l.warnOfLooseEnds(x)
	return l.Project, nil
}

func (l *loader) read(name string) (excerpt, error) {
	file := excerpt{file: filepath.Join(l.dir, name)}
	f, err := l.folder.Open(name)
	if err == nil {
		defer f.Close()
		file.source, err = textfile.Decode(f, maxFileBytes)
	}
	if inPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = inPath.Err
	}
	if err != nil {
		return file, FileError{File: file.file, Err: err}
	}
	file.end = len(file.source)
	return file, nil
}

func (l *loader) warn(w FileError) { l.Warnings = append(l.Warnings, w) }

// warnOfLooseEnds points out what the server accepts, though nobody can have meant it.
func (l *loader) warnOfLooseEnds(x *index) {
	if l.Config.DailyQuota == 0 {
		l.warn(l.entries["config"][0].errorAtKey("daily_result_quota",
			errors.New("without a <daily_result_quota>, a host gets each version in one reply and never again")))
	}
	for i, limits := range l.Config.AppLimits {
		if x.apps[limits.App] == nil {
			l.warn(l.entries["app"][i].errorAtKey("app_name", fmt.Errorf("the catalog has no app %.80q, so this limit has no effect", limits.App)))
		}
	}
	seen := map[string]bool{}
	for i, c := range l.Classes {
		if seen[c.Name] {
			l.warn(l.entries["plan_class"][i].errorAtKey("name", fmt.Errorf("plan class %.80q is defined again; the first one counts", c.Name)))
		}
		seen[c.Name] = true
	}
}

// parseXML warns of each repair. An element that is not properly closed loses
// its value, as it does on the server.
func (l *loader) parseXML(file excerpt, root string) (*boincxml.Element, error) {
	doc, err := boincxml.Parse(file.source, root)
	if err != nil {
		return nil, file.errorAt(0, err)
	}
	if !doc.Complete {
		return nil, file.errorAt(len(strings.TrimSpace(file.source)), fmt.Errorf("the file ends before </%s>", root))
	}
	for _, p := range doc.Problems {
		switch p.Kind {
		case boincxml.Unclosed, boincxml.Misclosed:
			if slices.Contains([]string{"config", "older_server", "max_jobs_in_progress", "project", "app", "plan_class"}, p.Name) {
				return nil, file.errorAt(p.Offset, fmt.Errorf("<%s> is not closed by </%[1]s>", p.Name))
			}
			l.warn(file.errorAt(p.Offset, fmt.Errorf("<%s> is not closed by </%[1]s>, so the server drops its value", p.Name)))
		case boincxml.StrayClose:
			l.warn(file.errorAt(p.Offset, fmt.Errorf("</%s> closes nothing", p.Name)))
		default:
			return nil, file.errorAt(p.Offset, errors.New("a tag or comment is left open"))
		}
	}
	return doc.Root, nil
}

// decode fills v from an element, which it notes as an entry of a list.
func decode[T any](l *loader, file excerpt, list string, e *boincxml.Element, v *T) error {
	if e == nil {
		return nil
	}
	s := screen{file: file}
	s.visit(e, reflect.TypeFor[T]())
	l.ignore(file, s.unknown)
	if bad := slices.Concat(s.bad, boincxml.Decode(e, v)); len(bad) > 0 {
		return file.errorAt(bad[0].Element.Start, bad[0])
	}
	file.start, file.end = e.Start, e.End
	l.entries[list] = append(l.entries[list], file)
	return nil
}

// screen looks elements over before they are decoded, and hides the damaged ones.
type screen struct {
	file    excerpt
	unknown []*boincxml.Element
	bad     []boincxml.ValueError
}

func (s *screen) visit(e *boincxml.Element, t reflect.Type) {
	fields := reflect.VisibleFields(t)
	for c := range e.Children() {
		i := slices.IndexFunc(fields, func(f reflect.StructField) bool { return f.Tag.Get("boinc") == c.Name })
		switch {
		case i < 0:
			s.unknown = append(s.unknown, c)
		case !c.SelfClosed() && strings.TrimRight(s.file.source[c.InnerEnd:c.End], " >") != "</"+c.Name:
			c.Name = ""
		case fields[i].Type.Kind() == reflect.Struct:
			s.visit(c, fields[i].Type)
		case fields[i].Type.Kind() == reflect.Int && strings.ContainsAny(c.Text(), ".,"):
			// Such as CUDA 11.2 for 11020, which the server would drop without a word.
			s.bad = append(s.bad, boincxml.ValueError{Element: c, Want: "a whole number"})
		}
	}
}

// ignore gives one warning for all the elements, since a real config.xml has dozens.
func (l *loader) ignore(file excerpt, elements []*boincxml.Element) {
	var names []string
	for _, e := range elements {
		names = append(names, "<"+e.Name+">")
	}
	if names != nil {
		l.warn(file.errorAt(elements[0].Start, fmt.Errorf("not known to the model, and ignored: %.400s", strings.Join(names, " "))))
	}
}

// ignoreAllBut is [loader.ignore] for the children of e that have none of the given names.
func (l *loader) ignoreAllBut(file excerpt, e *boincxml.Element, names ...string) {
	l.ignore(file, slices.DeleteFunc(slices.Collect(e.Children()), func(c *boincxml.Element) bool { return slices.Contains(names, c.Name) }))
}

func (l *loader) parseConfig(file excerpt) error {
	root, err := l.parseXML(file, "boinc")
	if err != nil {
		return err
	}
	if root.Child("config") == nil {
		return file.errorAt(root.Start, errors.New("<boinc> holds no <config>"))
	}
	options := struct {
		Config
		PerCPU int `boinc:"max_wus_in_progress"`
		PerGPU int `boinc:"max_wus_in_progress_gpu"`
	}{Config: l.Config}
	err = decode(l, file, "config", root.Child("config"), &options)
	l.Config = options.Config
	l.Config.Limits = Limits{CPU: Limit{options.PerCPU, true}, GPU: Limit{options.PerGPU, true}}
	return err
}

func (l *loader) parseLimits(file excerpt) error {
	root, err := l.parseXML(file, "config")
	if err != nil {
		return err
	}
	l.ignoreAllBut(file, root, "max_jobs_in_progress")
	for all := range root.All("max_jobs_in_progress") {
		l.ignoreAllBut(file, all, "project", "app")
		// A limit given here takes the place of config.xml's, and is not per processor unless it says so.
		project, limits := all.Child("project"), &l.Config.Limits
		limits.CPU.PerProcessor = limits.CPU.PerProcessor && project.Child("cpu_limit") == nil
		limits.GPU.PerProcessor = limits.GPU.PerProcessor && project.Child("gpu_limit") == nil
		if err := decode(l, file, "project", project, limits); err != nil {
			return err
		}
		for e := range all.All("app") {
			var ofApp Limits
			if err := decode(l, file, "app", e, &ofApp); err != nil {
				return err
			}
			l.Config.AppLimits = append(l.Config.AppLimits, ofApp)
		}
	}
	return nil
}

func (l *loader) parseClasses(file excerpt) error {
	root, err := l.parseXML(file, "plan_classes")
	if err != nil {
		return err
	}
	l.ignoreAllBut(file, root, "plan_class")
	l.Classes = []PlanClass{}
	for e := range root.All("plan_class") {
		class := NewPlanClass("")
		if err := decode(l, file, "plan_class", e, &class); err != nil {
			return err
		}
		l.Classes = append(l.Classes, class)
	}
	return nil
}
