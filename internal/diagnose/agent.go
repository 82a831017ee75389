package diagnose

import (
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// AgentFile is in a bundle of fetchagent's own directory, in place of the stock client's state.
const AgentFile = "fetchagent-agent.json"

// AgentProject is a project of fetchagent's own directory.
type AgentProject struct {
	URL, Name string
	Versions  []wire.AppVersion
}

// OfAgent is as much evidence of fetchagent's own directory as it takes to check and edit its
// configuration files, which are where the stock client's are. The agent judges the rest itself.
func OfAgent(path string, projects []AgentProject, cards probe.Host, now time.Time) (e *Evidence, err error) {
	e = &Evidence{Dir: &stock.Dir{Path: path}, Seen: cards, Agent: true, Recording: Recording{Now: now}}
	for _, known := range projects {
		p := &stock.Project{URL: known.URL, Name: known.Name, Files: stock.FilesOf(path, known.URL)}
		for _, v := range known.Versions {
			if p.Versions = append(p.Versions, &v); !slices.ContainsFunc(p.Apps, func(a wire.App) bool { return a.Name == v.App }) {
				p.Apps = append(p.Apps, wire.App{Name: v.App})
			}
		}
		e.Dir.Projects = append(e.Dir.Projects, p)
	}
	e.Files, err = configFiles(e.Dir)
	return e, stock.Explain(err)
}
