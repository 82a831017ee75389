package appconfig

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
)

// ErrDamaged refuses an edit to a file whose tags do not nest, where there is
// no telling what an edit would mean.
var ErrDamaged = errors.New("the file has faults that would keep the edit from taking effect")

// Editor changes settings and leaves every other byte as it is: comments,
// indentation, line ends and encoding. An edit that is already in effect
// changes nothing.
type Editor struct {
	kind Kind
	mark encoding.Encoding
	doc  *boincxml.Document
	err  error
}

// Edit starts to edit a file, or to write one if content is empty. The first
// error stops all further edits, and is returned by [Editor.Bytes].
func Edit(kind Kind, content []byte) *Editor {
	ed := &Editor{kind: kind}
	var text string
	if text, ed.mark, ed.err = decodeText(content); ed.err == nil {
		ed.parse(cmp.Or(text, "<"+string(kind)+">\n</"+string(kind)+">\n"))
	}
	return ed
}

func (ed *Editor) parse(text string) {
	ed.doc, ed.err = boincxml.Parse(text, string(ed.kind))
	if errors.Is(ed.err, boincxml.ErrNoRoot) || ed.err == nil && (!ed.doc.Complete || len(ed.doc.Problems) > 0) {
		ed.err = ErrDamaged
	}
}

// Bytes returns the edited file.
func (ed *Editor) Bytes() ([]byte, error) {
	switch {
	case ed.err != nil:
		return nil, ed.err
	case ed.mark == nil:
		return []byte(ed.doc.Source), nil
	case ed.mark == unicode.UTF8BOM:
		return []byte(utf8Mark + ed.doc.Source), nil
	}
	return ed.mark.NewEncoder().Bytes([]byte(ed.doc.Source))
}

func (ed *Editor) apply(splices ...boincxml.Splice) {
	ed.parse(boincxml.Apply(ed.doc.Source, splices...))
}

func leaf(name, value string) string {
	return "<" + name + ">" + boincxml.Escape(value) + "</" + name + ">"
}

// step leads to a block: the last of that name whose keys have these values.
type step struct {
	name string
	keys [][2]string
}

func (s step) leadsTo(e *boincxml.Element) bool {
	return e.Name == s.name && !slices.ContainsFunc(s.keys, func(k [2]string) bool { return e.Child(k[0]).Text() != k[1] })
}

func (s step) find(parent *boincxml.Element) (found *boincxml.Element) {
	for e := range parent.Children() {
		if s.leadsTo(e) {
			found = e
		}
	}
	return found
}

func (s step) lines(content ...string) []string {
	lines := []string{"<" + s.name + ">"}
	for _, k := range s.keys {
		if k[1] != "" {
			lines = append(lines, "\t"+leaf(k[0], k[1]))
		}
	}
	for _, line := range content {
		lines = append(lines, "\t"+line)
	}
	return append(lines, "</"+s.name+">")
}

// reach follows a path as far as it exists, and returns the steps left.
func (ed *Editor) reach(path []step) (*boincxml.Element, []step) {
	e := ed.doc.Root
	for ; len(path) > 0 && path[0].find(e) != nil; path = path[1:] {
		e = path[0].find(e)
	}
	return e, path
}

// add appends lines to the block at path, which is made if need be.
func (ed *Editor) add(path []step, lines ...string) {
	e, missing := ed.reach(path)
	for _, s := range slices.Backward(missing) {
		lines = s.lines(lines...)
	}
	ed.apply(e.Append(lines...))
}

// set gives a tag a value, or with "" removes it.
func (ed *Editor) set(name, value string, path ...step) {
	if ed.err != nil {
		return
	}
	e, missing := ed.reach(path)
	if len(missing) > 0 {
		e = nil
	}
	old := e.Child(name)
	x, isNumber := old.Float()
	switch {
	case value == "":
		ed.apply(removals(ed.doc.Root, path, func(e *boincxml.Element) bool { return e.Name == name })...)
	case old == nil:
		ed.add(path, leaf(name, value))
	case old.Text() != value && (!isNumber || formatNumber(x) != value) && (value != "1" || !old.SelfClosed()):
		ed.apply(old.SetText(value))
	}
}

// removals cuts tags from every block that a path can lead to, as an earlier one would take over from the last.
func removals(parent *boincxml.Element, path []step, unwanted func(*boincxml.Element) bool) (cuts []boincxml.Splice) {
	for e := range parent.Children() {
		if len(path) == 0 && unwanted(e) {
			cuts = append(cuts, e.Remove())
		} else if len(path) > 0 && path[0].leadsTo(e) {
			cuts = append(cuts, removals(e, path[1:], unwanted)...)
		}
	}
	return cuts
}

// KindWith returns the kind of file that has a setting: cc_config.xml, unless it is a preference.
func KindWith(name string) Kind {
	if schemas[KindPreferences].children[name] != nil {
		return KindPreferences
	}
	return KindClientConfig
}

// Set gives a value to an option of cc_config.xml, a log flag, a preference or
// a project-wide setting of app_config.xml. The value "" removes it. To a list,
// such as exclusive_app, a value is added.
func (ed *Editor) Set(name, value string) {
	if ed.err != nil {
		return
	}
	schema := schemas[ed.kind]
	path := schema.pathTo(name)
	if path == nil || path[0].repeats || len(path) > 2 || path[len(path)-1].typ == block || path[len(path)-1].typ == opaque {
		ed.err = fmt.Errorf("<%s> has no single setting %q", ed.kind, name)
		if want := nearest(name, append(schema.names(), cmp.Or(schema.children["options"], schema).names()...)); path == nil && want != "" {
			ed.err = fmt.Errorf("%w; the nearest is %s", ed.err, want)
		}
		return
	}
	if value != "" {
		if value, ed.err = checked(path[len(path)-1], value); ed.err != nil {
			return
		}
	}
	switch {
	case len(path) == 1:
		ed.set(name, value)
	case !path[1].repeats || value == "":
		ed.set(name, value, step{name: path[0].name})
	case removals(ed.doc.Root, optionsPath, entry(name, value)) == nil:
		ed.add(optionsPath, leaf(name, value))
	}
}

// Unlist removes one value from a list of cc_config.xml, such as exclusive_app.
func (ed *Editor) Unlist(name, value string) {
	if path := schemas[ed.kind].pathTo(name); ed.err == nil && (len(path) != 2 || !path[1].repeats || path[1].typ == block) {
		ed.err = fmt.Errorf("%q is not a list, so leave the value out", name)
	}
	ed.removeOptions(entry(name, value))
}

func entry(name, value string) func(*boincxml.Element) bool {
	return func(e *boincxml.Element) bool { return e.Name == name && strings.EqualFold(e.Text(), value) }
}

func checked(t *tag, typed string) (string, error) {
	value, ok := meantValue(t, "", typed)
	if !ok {
		return "", fmt.Errorf("%q is not a value for <%s>", typed, t.name)
	}
	x, _ := strconv.ParseFloat(value, 64)
	if low, high := bounds(t.name); t.typ != word && (x < low || x > high) {
		return "", fmt.Errorf("%s is out of range for <%s>", typed, t.name)
	}
	return value, nil
}

func appStep(app string) step { return step{"app", [][2]string{{"name", app}}} }

// SetUsage sets what a task of an app's GPU versions reserves. Both numbers
// must be positive, or the stock client uses neither. Blocks for single plan
// classes, which would override the GPU share, get it too.
func (ed *Editor) SetUsage(app string, u Usage) {
	if ed.err == nil && (u.GPUs <= 0 || u.CPUs <= 0) {
		ed.err = errors.New("gpu_usage and cpu_usage must both be positive")
	}
	ed.set("gpu_usage", formatNumber(u.GPUs), appStep(app), step{name: "gpu_versions"})
	ed.set("cpu_usage", formatNumber(u.CPUs), appStep(app), step{name: "gpu_versions"})
	if ed.err != nil {
		return
	}
	var splices []boincxml.Splice
	for v := range ed.doc.Root.All("app_version") {
		if x, _ := v.Child("ngpus").Float(); v.Child("app_name").Text() == app && x > 0 && x != u.GPUs {
			splices = append(splices, v.Child("ngpus").SetText(formatNumber(u.GPUs)))
		}
	}
	ed.apply(splices...)
}

// SetMaxConcurrent limits how many of an app's tasks run at once, or with app
// "" how many of the project's. The limit 0 removes it.
func (ed *Editor) SetMaxConcurrent(app string, limit int) {
	value := ""
	if limit != 0 {
		value = strconv.Itoa(limit)
	}
	if app == "" {
		ed.Set("project_max_concurrent", value)
	} else {
		ed.set("max_concurrent", value, appStep(app))
	}
}

var optionsPath = []step{{name: "options"}}

// Exclude adds an exclusion, unless one that is there covers it.
func (ed *Editor) Exclude(x Exclusion) {
	if ed.err != nil {
		return
	}
	device, number := -1, ""
	if x.Device != nil {
		device, number = *x.Device, strconv.Itoa(*x.Device)
	}
	if !clientConfig(stockReading(ed.kind, ed.doc.Source)).Excludes(x.URL, x.App, x.Type, device) {
		ed.add(optionsPath, step{"exclude_gpu", [][2]string{{"url", x.URL}, {"device_num", number}, {"type", x.Type}, {"app", x.App}}}.lines()...)
	}
}

// RemoveExclusions removes the exclusions for which unwanted is true, and returns them.
func (ed *Editor) RemoveExclusions(unwanted func(Exclusion) bool) (removed []Exclusion) {
	ed.removeOptions(func(e *boincxml.Element) bool {
		var x Exclusion
		if boincxml.Decode(e, &x); x.Device != nil && *x.Device < 0 {
			x.Device = nil
		}
		if e.Name != "exclude_gpu" || !unwanted(x) {
			return false
		}
		removed = append(removed, x)
		return true
	})
	return removed
}

// SetIgnored keeps a device from all work, or lets it work again.
func (ed *Editor) SetIgnored(gpuType string, device int, ignored bool) {
	name, number := ignoreTags[gpuType], strconv.Itoa(device)
	switch {
	case ed.err != nil:
	case !ignored:
		ed.removeOptions(func(e *boincxml.Element) bool {
			return (e.Name == name || e.Name == "ignore_cuda_dev" && gpuType == "NVIDIA") && e.Text() == number
		})
	case name == "":
		ed.err = fmt.Errorf("the stock client has no option to ignore a GPU of type %q", gpuType)
	case !slices.Contains(clientConfig(stockReading(ed.kind, ed.doc.Source)).Ignored[gpuType], device):
		ed.add(optionsPath, leaf(name, number))
	}
}

func (ed *Editor) removeOptions(unwanted func(*boincxml.Element) bool) {
	if ed.err == nil {
		ed.apply(removals(ed.doc.Root, optionsPath, unwanted)...)
	}
}
