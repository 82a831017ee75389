package engine

import (
	"path"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func (p *Project) useFiles(names []string) {
	for _, name := range names {
		p.fileUsers[name]++
	}
}

func (p *Project) releaseFiles(names []string) {
	for _, name := range names {
		if p.fileUsers[name]--; p.fileUsers[name] <= 0 {
			delete(p.fileUsers, name)
			p.Garbage = append(p.Garbage, name)
		}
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

func (p *Project) needs(name string) bool {
	_, sticky := p.Sticky[name]
	return sticky || p.fileUsers[name] > 0 || p.volunteersOwn(name)
}

func (e *Engine) collectGarbage(p *Project) {
	if len(p.Garbage) == 0 || p.discarding {
		return
	}
	if p.Garbage = slices.DeleteFunc(p.Garbage, p.needs); len(p.Garbage) > 0 {
		p.discarding = true
		e.actions = append(e.actions, Action{Kind: Discard, Project: p, Files: slices.Clone(p.Garbage)})
	}
}

// Discarded answers [Discard]. The driver must delete the files before it
// takes another reply, which could need them again.
func (e *Engine) Discarded(p *Project, files []string) {
	p.Garbage, p.discarding = p.Garbage[len(files):], false
	if slices.Contains(e.projects, p) {
		e.saveProject(p)
	}
}

// keepSticky notes the files of a task that are to outlive it.
func (p *Project) keepSticky(files []wire.File, now float64) {
	for i := range files {
		f := &files[i]
		if !f.Sticky {
			continue
		}
		old, known := p.Sticky[f.Name]
		kept := state.StickyFile{Size: f.Size, Absent: old.Absent || !known}
		if f.StickyLifetime > 0 {
			kept.Expires = now + f.StickyLifetime
		}
		if p.Sticky == nil {
			p.Sticky = map[string]state.StickyFile{}
		}
		p.Sticky[strings.Clone(f.Name)] = kept
	}
}

// stickyArrived notes that a task's files are here, and its version's.
func (e *Engine) stickyArrived(t *Task) {
	p, names := t.project, t.Files
	if v := p.version(t.Version); v != nil && len(p.Sticky) > 0 {
		names = slices.Concat(names, v.Files)
	}
	for _, name := range names {
		if f := p.Sticky[name]; f.Absent {
			f.Absent = false
			p.Sticky[name] = f
			e.saveProject(p)
		}
	}
}

// unstick lets a file go once no task needs it. A name that is not a sticky
// file's is ignored, so that no server can delete the volunteer's own files.
func (p *Project) unstick(name string) {
	if _, ok := p.Sticky[name]; ok {
		delete(p.Sticky, name)
		p.Garbage = append(p.Garbage, name)
	}
}

func (e *Engine) expireStickyFiles(p *Project, now float64) {
	for name, f := range p.Sticky {
		if f.Expires > 0 && f.Expires <= now {
			p.unstick(name)
			e.saveProject(p)
		}
	}
}

// keepVersion records the version of a new task. An application's files stay for its next tasks.
func (p *Project) keepVersion(t *Task, sent *wire.AppVersion) {
	v := p.version(t.Version)
	if v == nil {
		p.Versions = append(p.Versions, state.Version{ID: t.Version})
		v = &p.Versions[len(p.Versions)-1]
	}
	v.Usage, v.GPURAM, v.FLOPS = t.Usage, t.GPURAM, t.FLOPS
	for _, ref := range sent.Files {
		if !t.Anonymous && !slices.Contains(v.Files, ref.Name) {
			name := strings.Clone(ref.Name) // or the whole reply would stay in memory
			v.Files = append(v.Files, name)
			p.fileUsers[name]++
		}
	}
}

// dropOldVersions forgets the versions that have a successor and no task.
func (p *Project) dropOldVersions() {
	for i, old := range slices.Backward(p.Versions) {
		superseded := slices.ContainsFunc(p.Versions, func(v state.Version) bool {
			return v.ID.VersionNum > old.ID.VersionNum && v.ID.App == old.ID.App && v.ID.PlanClass == old.ID.PlanClass
		})
		if superseded && !p.holdsTaskOf(old.ID) {
			p.releaseFiles(old.Files)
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
