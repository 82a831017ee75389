package wire

import (
	"cmp"
	"slices"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
)

// NamedFile is a file that belongs to no task, with the name under which applications open it, if it has one.
type NamedFile struct {
	File
	OpenName string
}

func (f *NamedFile) sound() bool {
	return cmp.Or(checkName("file", f.Name), checkName("file", cmp.Or(f.OpenName, f.Name))) == nil &&
		f.Size >= 0 && f.GzippedSize >= 0 && len(f.Sources())+len(f.GzippedURLs) > 0
}

// LooseFiles returns the sound files that no task of the reply need name: its
// project files, and the sticky files that can be downloaded and that nothing refers to.
func (r *Reply) LooseFiles() (project, sticky []NamedFile) {
	lone := map[string]bool{}
	for i := range r.Files {
		f := NamedFile{File: r.Files[i]}
		listed := -1
		if r.ProjectFiles != nil {
			listed = slices.IndexFunc(r.ProjectFiles.Refs, func(ref FileRef) bool { return ref.Name == f.Name })
		}
		if listed >= 0 {
			f.OpenName = r.ProjectFiles.Refs[listed].OpenName
		}
		switch {
		case listed < 0 && !f.Sticky, !f.sound(), r.unreadable[part{"file_info", f.Name}] != nil:
		case listed >= 0:
			project = append(project, f)
		default:
			sticky, lone[f.Name] = append(sticky, f), true
		}
	}
	strike := func(refs []FileRef) {
		for _, ref := range refs {
			delete(lone, ref.Name)
		}
	}
	for i := range r.AppVersions {
		strike(r.AppVersions[i].Files)
	}
	for i := range r.Workunits {
		strike(r.Workunits[i].Inputs)
	}
	for i := range r.Results {
		strike(r.Results[i].Outputs)
	}
	return project, slices.DeleteFunc(sticky, func(f NamedFile) bool { return !lone[f.Name] })
}

// UserFiles returns the sound app_file elements of an account's project
// preferences: those of the venue if it has preferences of its own.
func UserFiles(projectPreferences, venue string) (files []NamedFile) {
	doc, err := boincxml.Parse(projectPreferences, "")
	if err != nil {
		return nil
	}
	prefs := doc.Root
	for own := range doc.Root.All("venue") {
		if own.Attr("name") == venue {
			prefs = own
		}
	}
	for e := range prefs.Child("project_specific").All("app_file") {
		open := e.Child("open_name").Text()
		// A new timestamp makes it another file.
		f := NamedFile{File{Name: open + "_" + e.Child("timestamp").Text(), DownloadURLs: []string{e.Child("url").Text()}}, open}
		if open != "" && f.DownloadURLs[0] != "" && f.sound() {
			files = append(files, f)
		}
	}
	return files
}
