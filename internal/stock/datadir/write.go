package datadir

import (
	"bytes"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

type writer struct {
	bytes.Buffer
	unknown Unknown
}

func write[T any](w *writer, name string, v *T, at ...string) {
	w.Write(boincxml.EncodeWith(name, v, w.unknown[place(append([]string{name}, at...)...)]))
}

// State returns the text of a state file.
func (c *Contents) State() []byte {
	w := &writer{unknown: c.Unknown}
	w.WriteString("<client_state>\n")
	write(w, HostMarkup, &c.Host)
	for _, p := range c.Projects {
		w.project(p)
	}
	w.WriteString("<active_task_set>\n")
	for _, p := range c.Projects {
		for i := range p.Results {
			if a := p.Results[i].Active; a != nil {
				write(w, "active_task", a)
			}
		}
	}
	w.WriteString("</active_task_set>\n")
	w.Write(boincxml.Encode("", &c.Settings))
	w.WriteString(c.Unknown[StateMarkup] + "</client_state>\n")
	return w.Bytes()
}

// project writes each thing after all that it refers to, or the client would drop it.
func (w *writer) project(p *Project) {
	write(w, "project", p, p.id())
	for i := range p.Apps {
		write(w, "app", &p.Apps[i], p.id(), p.Apps[i].Name)
	}
	for i := range p.Files {
		write(w, "file", &p.Files[i], p.id(), p.Files[i].Name)
	}
	for i := range p.Versions {
		write(w, "app_version", &p.Versions[i], p.id(), versionName(p.Versions[i].VersionID))
	}
	for i := range p.Workunits {
		write(w, "workunit", &p.Workunits[i], p.id(), p.Workunits[i].Name)
	}
	for i := range p.Results {
		write(w, "result", &p.Results[i], p.id(), p.Results[i].Name)
	}
	if len(p.ProjectFiles) > 0 {
		write(w, "project_files", &wire.FileRefs{Refs: p.ProjectFiles})
	}
}

// OtherFiles returns, by name, the account files, the statistics and the account manager's files.
func (c *Contents) OtherFiles() map[string][]byte {
	files := map[string][]byte{}
	for _, p := range c.Projects {
		files[AccountFile(p.URL)] = boincxml.EncodeWith("account", &account{p.URL, p.Key, p.Name, p.Preferences}, c.Unknown[place("account", p.id())])
		if len(p.Days) > 0 {
			files[p.statisticsFile()] = boincxml.Encode("project_statistics", &statistics{p.URL, p.Days})
		}
	}
	if m := c.Manager; m != nil {
		files[ManagerFile] = boincxml.EncodeWith("acct_mgr", &m.ManagerAddress, c.Unknown[place(ManagerFile, m.URL)])
		files[LoginFile] = boincxml.EncodeWith("acct_mgr_login", &m.ManagerLogin, c.Unknown[place(LoginFile, m.URL)])
	}
	return files
}
