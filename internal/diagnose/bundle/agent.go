package bundle

import (
	"archive/zip"
	"encoding/json"
	"io/fs"
	"path/filepath"

	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/diagnose/rules"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/text/plain"
)

// Exchange is the last between fetchagent and a project, as markup.
type Exchange struct{ Project, Request, Reply string }

// CollectAgent returns the files of a bundle of fetchagent's own directory. The record becomes
// [diagnose.AgentFile], and its texts are cleaned in place. Private lists the names that it may quote.
func CollectAgent[R any](e *diagnose.Evidence, record *R, exchanges []Exchange, private []string) (Files, error) {
	sources := configSources(e)
	for _, x := range exchanges {
		sources = append(sources,
			source{project: x.Project, content: []byte(x.Request), name: func(f stock.Files) string { return f.Request }},
			source{project: x.Project, content: []byte(x.Reply), name: func(f stock.Files) string { return f.Reply }})
	}
	r := newRedactor()
	r.secret(private...)
	for _, s := range sources {
		text, _ := decode(s.content)
		r.collect(text)
	}
	r.learnSurroundings(e)

	profile, err := e.Seen.Profile()
	if err != nil {
		return nil, err
	}
	files := Files{diagnose.ProfileFile: r.profile(profile)}
	for _, s := range sources {
		if text, encode := decode(s.content); text != "" {
			files[filepath.ToSlash(s.name(stock.FilesOf("", r.text(s.project))))] = encode(r.markup(text))
		}
	}
	plain.EditStrings(record, func(s string) string { return r.text(rules.WithoutPrograms(s)) })
	files[diagnose.AgentFile], err = json.MarshalIndent(record, "", " ")
	return files, err
}

// OfAgent reports whether path is a bundle of fetchagent's own directory.
func OfAgent(path string) bool {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return false
	}
	defer archive.Close()
	_, err = fs.Stat(archive, diagnose.AgentFile)
	return err == nil
}
