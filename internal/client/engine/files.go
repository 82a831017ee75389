package engine

import (
	"cmp"
	"fmt"
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// File is a file of a project: its record, and who needs it.
type File struct {
	state.File

	project *Project
	// waiting holds the tasks that wait for it to come or go, and some that have since moved on.
	waiting []*Task
	// loose is set when it is to be downloaded though no task needs it.
	loose  bool
	queued bool
	moving *Move
	saved  int // the commit that it is listed for
	turn   int // among the downloads of its lane
}

// File returns the record of a file, to read only, or nil.
func (p *Project) File(name string) *File { return p.files[name] }

func (f *File) here() bool { return f.State != state.Wanted && f.State != state.Unwanted }

func (e *Engine) saveFile(f *File) {
	if f.saved != e.commits+1 {
		f.saved, e.changes.Files = e.commits+1, append(e.changes.Files, &f.File)
	}
}

func (p *Project) addFile(record state.File) *File {
	record.Project = p.URL
	f := &File{File: record, project: p}
	p.files[f.Name] = f
	return f
}

// copyOf copies strings, which would otherwise keep the whole reply in memory.
func copyOf(f *wire.File) wire.File {
	c := *f
	for _, s := range [...]*string{&c.Name, &c.MD5, &c.Signature, &c.Certificate} {
		*s = strings.Clone(*s)
	}
	for _, urls := range [...]*[]string{&c.URLs, &c.DownloadURLs, &c.UploadURLs, &c.GzippedURLs} {
		*urls = slices.Clone(*urls)
		for i, url := range *urls {
			(*urls)[i] = strings.Clone(url)
		}
	}
	return c
}

// differs reports whether a project's description cannot be of the file that is known.
func (f *File) differs(sent *wire.File) bool {
	return f.MD5 != "" && sent.MD5 != "" && !strings.EqualFold(f.MD5, sent.MD5) || f.Size > 0 && sent.Size > 0 && f.Size != sent.Size
}

// describeFile takes in what a project says of a file to download.
func (e *Engine) describeFile(p *Project, sent *wire.File, signed bool, now float64) *File {
	f := p.files[sent.Name]
	if f == nil {
		f = p.addFile(state.File{File: wire.File{Name: strings.Clone(sent.Name)}, State: state.Wanted})
	} else if f.saved == e.commits+1 && f.Signed == (f.Signed || signed) && !f.differs(sent) && f.State != state.Unwanted &&
		f.Signature == sent.Signature && slices.Equal(f.URLs, sent.URLs) && (f.Sticky || !sent.Sticky) {
		return f // as for most tasks of a reply
	}
	if f.State == state.Unsent {
		return f
	}
	known := f.File.File
	if f.differs(sent) || f.MD5 == "" || f.State == state.Unwanted {
		f.State, f.Verified, known.MD5, known.Size = state.Wanted, false, "", 0
	}
	f.File.File = copyOf(sent)
	f.Name, f.MD5, f.Size = known.Name, cmp.Or(f.MD5, known.MD5), cmp.Or(f.Size, known.Size)
	f.Sticky, f.Executable = f.Sticky || known.Sticky, f.Executable || known.Executable
	if f.Signed = f.Signed || signed; !f.Verified && e.cfg.Client.UnsignedAppsOK {
		f.Signed = false // until it is described with that off again
	} else if f.Signed && !f.Verified {
		f.State, f.Key = state.Wanted, p.CodeSignKey
	}
	if sent.Sticky {
		if f.Expires = 0; sent.StickyLifetime > 0 {
			f.Expires = now + sent.StickyLifetime
			p.expiry = min(p.expiry, f.Expires)
		}
	}
	e.saveFile(f)
	return f
}

// clash says why a new task's files cannot be had beside those that are in use, or "".
func (p *Project) clash(t *Task, sent *wire.Task) string {
	for i := range sent.Files {
		name := sent.Files[i].Name
		f := p.files[name]
		switch {
		case p.volunteersOwn(name):
			return fmt.Sprintf("its file %s would replace the volunteer's own", name)
		case f == nil:
		case slices.Contains(t.Outputs, name):
			if f.Signed && !t.Carrier {
				return fmt.Sprintf("its output %s would replace a program", name)
			}
		case f.differs(&sent.Files[i]) && p.stillUses(name, t):
			return fmt.Sprintf("its file %s is not the one of that name which other tasks use", name)
		}
	}
	return ""
}

func (p *Project) stillUses(name string, but *Task) bool {
	for _, t := range p.tasks {
		if t != but && t.Stage != state.Done && slices.Contains(slices.Collect(t.needs()), name) {
			return true
		}
	}
	return false
}

// needs yields the names of the files that a task cannot run without.
func (t *Task) needs() iter.Seq[string] {
	return func(yield func(string) bool) {
		var programs []string
		if v := t.project.version(t.Version); v != nil && !t.Anonymous {
			programs = v.Files
		}
		for _, names := range [...][]string{programs, t.Inputs} {
			for _, name := range names {
				if !yield(name) {
					return
				}
			}
		}
	}
}

func (p *Project) useFiles(names ...string) {
	for _, name := range names {
		p.fileUsers[name]++
	}
}

func (e *Engine) releaseFiles(p *Project, names ...string) {
	for _, name := range names {
		if p.fileUsers[name]--; p.fileUsers[name] <= 0 {
			delete(p.fileUsers, name)
		}
		e.dropIfUnused(p.files[name])
	}
}

// dropIfUnused has a file deleted if nothing needs it. It may be nil.
func (e *Engine) dropIfUnused(f *File) {
	if f == nil || f.Sticky || f.project.fileUsers[f.Name] > 0 {
		return
	}
	f.State, f.loose, f.waiting = state.Unwanted, false, nil
	f.project.unwanted = append(f.project.unwanted, f)
	e.saveFile(f)
	e.cancel(f)
}

// releaseOutputs lets go of a task's outputs, and of whatever it has written that was never collected.
func (e *Engine) releaseOutputs(t *Task) {
	p := t.project
	for _, name := range t.Outputs {
		f := p.files[name]
		if f == nil && t.Started {
			f = p.addFile(state.File{File: wire.File{Name: name}, State: state.Present})
		}
		if f != nil && f.State == state.Unsent {
			e.cancel(f)
			e.settleAs(f, state.Present)
		}
		e.releaseFiles(p, name)
	}
}

// volunteersOwn reports whether a file is one that no server may replace or
// delete. With an app_info.xml of its own, it could run what it has not signed.
func (p *Project) volunteersOwn(name string) bool {
	name = path.Clean(name)
	same := func(own string) bool { return strings.EqualFold(path.Clean(own), name) }
	return same(appconfig.AppConfigFile) || same(appconfig.AppInfoFile) || slices.ContainsFunc(p.setup.OwnVersions, func(v wire.AppVersion) bool {
		return slices.ContainsFunc(v.Files, func(ref wire.FileRef) bool { return same(ref.Name) })
	})
}

func (e *Engine) discardUnwanted(p *Project) {
	if len(p.unwanted) == 0 || p.discarding {
		return
	}
	var names []string
	p.unwanted = slices.DeleteFunc(p.unwanted, func(f *File) bool {
		switch {
		case f.State != state.Unwanted || p.files[f.Name] != f:
		case f.moving != nil:
			return false
		case p.volunteersOwn(f.Name):
			e.forgetFile(f)
		default:
			names = append(names, f.Name)
		}
		return true
	})
	if len(names) > 0 {
		slices.Sort(names)
		p.discarding, e.actions = true, append(e.actions, Action{Kind: Discard, Project: p, Files: slices.Compact(names)})
	}
}

// Discarded answers [Discard]. The driver must delete the files before it
// takes another reply, which could need them again.
func (e *Engine) Discarded(p *Project, names []string) {
	p.discarding = false
	for _, name := range names {
		if f := p.files[name]; f != nil && f.State == state.Unwanted && slices.Contains(e.projects, p) {
			e.forgetFile(f)
		}
	}
}

func (e *Engine) forgetFile(f *File) {
	delete(f.project.files, f.Name)
	if f.saved == e.commits+1 {
		e.changes.Files = slices.DeleteFunc(e.changes.Files, func(o *state.File) bool { return o == &f.File })
	}
	e.changes.RemovedFiles = append(e.changes.RemovedFiles, f.ID())
}

// unstick lets a file go once no task needs it. A name that is not a sticky
// file's is ignored, so that no server can delete the volunteer's own files.
func (e *Engine) unstick(f *File) {
	if f != nil && f.Sticky {
		f.Sticky, f.Expires = false, 0
		e.saveFile(f)
		e.dropIfUnused(f)
	}
}

func (e *Engine) expireStickyFiles(p *Project, now float64) {
	if now < p.expiry {
		return
	}
	p.expiry = never
	for _, f := range p.files {
		if f.Expires > now {
			p.expiry = min(p.expiry, f.Expires)
		} else if f.Expires > 0 {
			e.unstick(f)
		}
	}
}

// keepVersion records the version of a new task. An application's files stay for its next tasks.
func (p *Project) keepVersion(t *Task) {
	v := p.version(t.Version)
	if v == nil {
		p.Versions = append(p.Versions, state.Version{ID: t.Version})
		v = &p.Versions[len(p.Versions)-1]
	}
	v.Usage, v.GPURAM, v.FLOPS = t.Usage, t.GPURAM, t.FLOPS
}

// keepFiles records the files of a task that is to be run.
func (e *Engine) keepFiles(t *Task, sent *wire.Task, now float64) {
	p := t.project
	isProgram := func(name string) bool {
		return !t.Anonymous && slices.ContainsFunc(sent.Version.Files, func(ref wire.FileRef) bool { return ref.Name == name })
	}
	v := p.version(t.Version)
	for i := range sent.Files {
		if slices.Contains(t.Outputs, sent.Files[i].Name) {
			continue
		}
		program := isProgram(sent.Files[i].Name)
		if f := e.describeFile(p, &sent.Files[i], program, now); program && !slices.Contains(v.Files, f.Name) {
			v.Files = append(v.Files, f.Name)
			p.useFiles(f.Name)
		}
	}
	// One that the version no longer names, and that never came, must not hold up its tasks.
	if v != nil && len(v.Files) > len(sent.Version.Files) {
		v.Files = slices.DeleteFunc(v.Files, func(name string) bool {
			gone := !isProgram(name) && (p.files[name] == nil || len(p.files[name].waiting) == 0 && !p.files[name].here())
			if gone {
				e.releaseFiles(p, name)
			}
			return gone
		})
	}
}

// dropOldVersions forgets the versions that have a successor and no task.
func (e *Engine) dropOldVersions(p *Project) {
	for i, old := range slices.Backward(p.Versions) {
		superseded := slices.ContainsFunc(p.Versions, func(v state.Version) bool {
			return v.ID.VersionNum > old.ID.VersionNum && v.ID.App == old.ID.App && v.ID.PlanClass == old.ID.PlanClass
		})
		if superseded && !p.holdsTaskOf(old.ID) {
			e.releaseFiles(p, old.Files...)
			p.Versions = slices.Delete(p.Versions, i, i+1)
			p.Troubles = slices.DeleteFunc(p.Troubles, func(tr state.Trouble) bool { return tr.Version == old.ID })
		}
	}
}

func (p *Project) holdsTaskOf(v wire.VersionID) bool {
	for _, t := range p.tasks {
		if t.Version == v {
			return true
		}
	}
	return false
}
