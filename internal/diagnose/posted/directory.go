package posted

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/diagnose/bundle"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Projects returns those of the state, if one was posted and can be read.
func (s *Set) Projects() []*stock.Project {
	for _, f := range s.Of(State) {
		if state, err := stock.ParseState(f.Text); err == nil {
			return state.Projects
		}
	}
	return nil
}

// Directory returns the files by their paths in a data directory. It adds to s.Unused what has no place there.
func (s *Set) Directory() bundle.Files {
	files, projects := bundle.Files{}, []*stock.Project(nil)
	if s.Of(Request) != nil || s.Of(Reply) != nil || s.Of(AppConfig) != nil || s.Of(AppInfo) != nil {
		projects = s.Projects()
	}
	for _, f := range s.Files {
		if name := filepath.ToSlash(s.place(f, projects)); f.Kind == EventLog {
			continue
		} else if name == "" || files[name] != nil {
			s.Unused = append(s.Unused, f.Name)
		} else {
			files[name] = []byte(f.Text)
		}
	}
	if logs := s.Of(EventLog); logs != nil {
		files[diagnose.LogFile] = joined(logs)
	}
	return files
}

func (s *Set) place(f File, projects []*stock.Project) string {
	base := path.Base(f.Name)
	switch f.Kind {
	case InPlace:
		if dir := path.Dir(f.Name); path.Base(path.Dir(dir)) == "projects" {
			return path.Join("projects", path.Base(dir), base)
		}
		return base
	case Request, Reply:
		if projects != nil && slices.ContainsFunc(projects, func(p *stock.Project) bool {
			return base == stock.FilesOf("", p.URL).Request || base == stock.FilesOf("", p.URL).Reply
		}) {
			return base
		}
		own := stock.FilesOf("", s.urlOf(f, projects))
		return map[Kind]string{Request: own.Request, Reply: own.Reply}[f.Kind]
	case AppConfig:
		return stock.FilesOf("", OwnerOf(f, projects)).AppConfig
	case AppInfo:
		return stock.FilesOf("", OwnerOf(f, projects)).AppInfo
	case ProjectConfig:
		return ""
	}
	return string(f.Kind)
}

// ReplyTo returns the reply that goes with a request: the only one, or the one named alike.
func (s *Set) ReplyTo(request File) (File, bool) {
	replies := s.Of(Reply)
	i := slices.IndexFunc(replies, func(r File) bool {
		return len(replies) == 1 || r.Name == strings.Replace(request.Name, "request", "reply", 1)
	})
	if i < 0 {
		return File{}, false
	}
	return replies[i], true
}

func (s *Set) urlOf(f File, projects []*stock.Project) (url string) {
	if f.Kind == Request {
		f, _ = s.ReplyTo(f)
	}
	if reply, err := wire.ParseReply(f.Text); err == nil {
		url = reply.MasterURL
	}
	if url == "" && len(projects) == 1 {
		url = projects[0].URL
	}
	return cmp.Or(url, stock.UnknownProject)
}

// OwnerOf returns the URL of the project that an app_config.xml or app_info.xml is for: the only one, or the one that has its apps.
func OwnerOf(f File, projects []*stock.Project) string {
	config, _ := appconfig.ReadAppConfig([]byte(f.Text)) // its check tells what is wrong with it
	info, _ := appconfig.ReadAppInfo([]byte(f.Text))
	for _, p := range projects {
		if len(projects) == 1 || slices.ContainsFunc(info.Meant.Versions, func(v appconfig.InfoVersion) bool { return p.App(v.App) != nil }) ||
			slices.ContainsFunc(config.Meant.Apps, func(a appconfig.App) bool { return p.App(a.Name) != nil }) ||
			slices.ContainsFunc(config.Meant.Versions, func(v appconfig.AppVersion) bool { return p.App(v.App) != nil }) {
			return p.URL
		}
	}
	return stock.UnknownProject
}

// joined puts several logs in order of time, leaving out what one repeats of another. A single one keeps its line numbers.
func joined(logs []File) []byte {
	if len(logs) == 1 {
		return []byte(logs[0].Text)
	}
	var parsed []*eventlog.Log
	for _, f := range logs {
		parsed = append(parsed, eventlog.Parse(f.Text, time.UTC))
	}
	slices.SortStableFunc(parsed, func(a, b *eventlog.Log) int { return a.End().Compare(b.End()) })
	var out []byte
	earlier := map[string]bool{}
	for _, log := range parsed {
		var lines []string
		for _, l := range log.Lines {
			if line := diagnose.LogLine(l.Time, l.Project, l.Text) + "\n"; !earlier[line] {
				lines, out = append(lines, line), append(out, line...)
			}
		}
		for _, line := range lines {
			earlier[line] = true
		}
	}
	return out
}
