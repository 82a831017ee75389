package wire

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"unicode"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
)

// Task is a result of a reply, joined with all that it refers to.
type Task struct {
	Result   Result
	Workunit Workunit
	App      App        `json:",omitzero"`
	Version  AppVersion `json:",omitzero"`
	// Files describes each file of the version, the workunit and the result, once.
	Files  []File
	Resent bool `json:",omitzero"`
	// Repeated is set when the reply holds the task more than once.
	Repeated bool `json:",omitzero"`
	// Damage says why the task cannot be run; the other fields may then be incomplete.
	Damage error `json:",omitzero"`
}

// Usage returns what the task occupies while it runs.
func (t *Task) Usage() Usage {
	u := t.Version.Usage
	if own := t.Workunit.Usage; own.CPUs > 0 || own.Coproc != nil {
		own.FLOPS = cmp.Or(own.FLOPS, u.FLOPS)
		u = own
	}
	if u.CPUs == 0 && u.Resource() == CPU {
		u.CPUs = 1
	}
	return u
}

// Carries reports whether the task only moves files, as those of a server's put_file and get_file do.
func (t *Task) Carries() bool {
	return t.Workunit.FLOP == 0 && t.Workunit.App == carrierApp && len(t.Version.Files) == 0
}

const carrierApp = "file_xfer"

// Tasks joins the reply's results with their workunits, versions and files,
// in order and each once. It needs the request because a host that brings its
// own applications is sent no versions.
func (r *Reply) Tasks(req *Request) []Task {
	j := joiner{
		reply:     r,
		anonymous: req.Platform == AnonymousPlatform,
		versions:  r.AppVersions,
		apps:      index(r.Apps, func(a *App) string { return a.Name }),
		workunits: index(r.Workunits, func(w *Workunit) string { return w.Name }),
		files:     index(r.Files, func(f *File) string { return f.Name }),
	}
	if j.anonymous {
		j.versions = req.AppVersions
	}
	j.byID = index(j.versions, func(v *AppVersion) VersionID { return v.VersionID })
	resent := index(r.Messages, func(m *Message) string { return m.Raw })

	tasks := make([]Task, 0, len(r.Results))
	seen := make(map[string]int, len(r.Results))
	for _, result := range r.Results {
		if i, ok := seen[result.Name]; ok {
			tasks[i].Repeated = true
			continue
		}
		seen[result.Name] = len(tasks)
		t := Task{Result: result, Resent: resent[ResentPrefix+result.Name] != nil}
		t.Damage = j.join(&t)
		tasks = append(tasks, t)
	}
	return tasks
}

// index maps each key to the first item that has it.
func index[K comparable, T any](items []T, key func(*T) K) map[K]*T {
	m := make(map[K]*T, len(items))
	for i := len(items) - 1; i >= 0; i-- {
		m[key(&items[i])] = &items[i]
	}
	return m
}

type joiner struct {
	reply     *Reply
	anonymous bool
	versions  []AppVersion
	byID      map[VersionID]*AppVersion
	apps      map[string]*App
	workunits map[string]*Workunit
	files     map[string]*File
	refs      []FileRef // room that each task uses in turn
}

func (j *joiner) join(t *Task) error {
	wu := j.workunits[t.Result.Workunit]
	if wu == nil {
		return fmt.Errorf("the reply has no workunit %.80q", t.Result.Workunit)
	}
	t.Workunit, t.App = *wu, App{Name: wu.App}
	if app := j.apps[wu.App]; app != nil {
		t.App = *app
	}
	id := VersionID{wu.App, t.Result.VersionNum, t.Result.Platform, t.Result.PlanClass}
	version := j.version(id)
	if version == nil && t.Carries() {
		version = &AppVersion{VersionID: id} // it is none of a host's own
	}
	if version == nil {
		t.Version.VersionID = id
		return fmt.Errorf("the reply has no version %d of %.80q for plan class %.80q", id.VersionNum, id.App, id.PlanClass)
	}
	t.Version = *version
	bad := j.reply.unreadable
	return cmp.Or(
		bad[part{"result", t.Result.Name}],
		bad[part{"workunit", wu.Name}],
		bad[versionPart(version.VersionID)],
		checkName("task", t.Result.Name),
		checkNumbers(t),
		j.joinFiles(t),
	)
}

func (j *joiner) version(id VersionID) *AppVersion {
	if v := j.byID[id]; v != nil {
		return v
	}
	// Old servers name no version in a result, and a host's own versions may have any platform.
	for i := range j.versions {
		v := &j.versions[i]
		if v.App == id.App && v.PlanClass == id.PlanClass && (id.VersionNum == 0 || v.VersionNum == id.VersionNum) &&
			(j.anonymous || id.Platform == "" || v.Platform == "") {
			return v
		}
	}
	return nil
}

func (j *joiner) joinFiles(t *Task) error {
	if t.Version.FilePrefix != "" {
		if err := checkName("file prefix", t.Version.FilePrefix); err != nil {
			return err
		}
	}
	refs := j.refs[:0]
	if !j.anonymous {
		refs = append(refs, t.Version.Files...)
	}
	refs = append(append(refs, t.Workunit.Inputs...), t.Result.Outputs...)
	j.refs, t.Files = refs, make([]File, 0, len(refs))
	seen := make(map[string]bool, len(refs))
	for _, ref := range refs {
		if err := cmp.Or(checkName("file", ref.Name), checkName("file", cmp.Or(ref.OpenName, ref.Name)),
			j.reply.unreadable[part{"file_info", ref.Name}]); err != nil {
			return err
		}
		switch f := j.files[ref.Name]; {
		case f == nil:
			return fmt.Errorf("the reply does not describe file %.80q", ref.Name)
		case f.Size < 0 || f.GzippedSize < 0 || f.MaxSize < 0:
			return fmt.Errorf("file %.80q has a negative size", ref.Name)
		case !seen[ref.Name]:
			seen[ref.Name] = true
			t.Files = append(t.Files, *f)
		}
	}
	return nil
}

// The server's database holds names of up to 254 bytes.
const maxNameBytes = 255

// alias matches a name that Windows would trim, or that has the form of another's short name.
var alias = regexp.MustCompile(`[^./][. ]+(/|$)|(^|/)[^./]{1,6}~\d+(\.[^./]{1,3})?(/|$)`)

// checkName refuses a name that could leave its directory on any system.
func checkName(kind, name string) error {
	switch {
	case name == "":
		return errors.New("a " + kind + " has no name")
	case len(name) > maxNameBytes:
		return fmt.Errorf("%s name %.40q... is longer than %d bytes", kind, name, maxNameBytes)
	case strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("%s name %q has a control code", kind, name)
	case name == "." || name[0] == '/' || strings.Contains(name, `\`) || len(name) > 1 && name[1] == ':' ||
		strings.Contains(name, "..") && slices.Contains(strings.Split(name, "/"), ".."):
		return fmt.Errorf("%s name %q leads out of its directory", kind, name)
	case runtime.GOOS == "windows" && (alias.MatchString(name) || !filepath.IsLocal(name)):
		return fmt.Errorf("%s name %q would stand for another file on Windows", kind, name)
	}
	return nil
}

// checkNumbers refuses figures that no real task has, and that would wreck planning.
func checkNumbers(t *Task) error {
	u, leastFLOP := t.Usage(), 1.0
	if t.Carries() {
		leastFLOP = 0
	}
	for _, n := range [...]struct {
		tag           string
		value, lo, hi float64
	}{
		{"rsc_fpops_est", t.Workunit.FLOP, leastFLOP, 1e24},
		{"rsc_fpops_bound", t.Workunit.FLOPBound, 0, 1e300},
		{"rsc_memory_bound", t.Workunit.MemoryBound, 0, 1e16},
		{"rsc_disk_bound", t.Workunit.DiskBound, 0, 1e18},
		{"report_deadline", t.Result.Deadline, 1, 1e11},
		{"flops", u.FLOPS, 0, 1e20},
		{"avg_ncpus", u.CPUs, 0, 1e5},
		{"count", u.GPUs(), 0, 1e3},
		{"gpu_ram", float64(t.Version.GPURAM), 0, 1e16},
	} {
		if n.value < n.lo || n.value > n.hi {
			return fmt.Errorf("<%s> is %g, outside %g to %g", n.tag, n.value, n.lo, n.hi)
		}
	}
	return nil
}

// part names a child of the reply's root.
type part struct{ kind, name string }

func versionPart(id VersionID) part { return part{"app_version", fmt.Sprint(id)} }

func (r *Reply) noteUnreadable(top *boincxml.Element, bad boincxml.ValueError) {
	key := part{top.Name, top.Child("name").Text()}
	if top.Name == "app_version" {
		var id VersionID
		boincxml.Decode(top, &id)
		key = versionPart(id)
	}
	if r.unreadable == nil {
		r.unreadable = map[part]error{}
	}
	if r.unreadable[key] == nil {
		r.unreadable[key] = errors.New(bad.Error())
	}
}
