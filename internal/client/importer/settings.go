package importer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/boinc/codesign"
	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/client/handover"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/datadir"
	"github.com/fetchagent/fetchagent/internal/sys/owned"
)

const keptFile = "imported.json"

// kept is what the agent has no use for, and export hands back. It holds no account key.
type kept struct {
	StockDir string `json:"stock_dir"`
	// Exported is set once all has been handed back.
	Exported bool            `json:"exported,omitempty"`
	Platform string          `json:"platform,omitempty"`
	Unknown  datadir.Unknown `json:"unknown,omitempty"`
	// Settings has the sum of each of those files as the agent got it.
	Settings map[string]string `json:"settings,omitempty"`
	// Held are the tasks that were paused only because the agent cannot run them.
	Held []state.TaskID `json:"held,omitempty"`
}

func (s *session) readKept() error {
	text, err := owned.Get(s.agent, keptFile, os.ReadFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if err := json.Unmarshal(text, &s.kept); err != nil {
		return fmt.Errorf("%s is damaged (%w); no task depends on it, so remove it and try again", s.agent.Join(keptFile), err)
	}
	return nil
}

// Source returns the stock client's directory that an agent has taken over, or "".
func Source(agentDir string) string {
	s := session{agent: &owned.Dir{Path: agentDir}}
	if s.readKept() != nil || s.kept.Exported {
		return ""
	}
	return s.kept.StockDir
}

// settingsFiles have one name and meaning for both clients.
var settingsFiles = []string{
	appconfig.ClientConfigFile, appconfig.PreferencesFile, appconfig.PreferencesOverrideFile,
	guirpc.PasswordFile, guirpc.RemoteHostsFile, guirpc.ProjectListFile,
}

// readSettings follows links, such as Debian's into /etc.
func readSettings(d *owned.Dir) (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, name := range settingsFiles {
		content, err := owned.Get(d, name, appconfig.Content)
		if err != nil {
			return nil, stock.Explain(err)
		}
		if content != nil {
			files[name] = content
		}
	}
	return files, nil
}

// takeSettings returns the files that the agent is to have. Those of its own that they replace are set aside.
func (s *session) takeSettings(c *datadir.Contents, k *kept, e *evidence) (map[string][]byte, error) {
	files, err := readSettings(s.stock)
	if err != nil {
		return nil, err
	}
	own, err := readSettings(s.agent)
	if err != nil {
		return nil, err
	}
	if c.Proxy != "" {
		files[appconfig.ClientConfigFile] = withProxy(files[appconfig.ClientConfigFile], c.Proxy)
	}
	if e.noPassword = blank(files[guirpc.PasswordFile]); e.noPassword {
		files[guirpc.PasswordFile] = ensurePassword(own[guirpc.PasswordFile])
	}
	for _, name := range settingsFiles {
		if content, ok := files[name]; ok {
			if k.Settings[name] = codesign.Sum(content); own[name] != nil && !bytes.Equal(own[name], content) {
				files[name+handover.AsideSuffix], e.setAside = own[name], append(e.setAside, name)
			}
		}
	}
	if !s.agent.Has(guirpc.AddressFile) {
		files[guirpc.AddressFile] = []byte(guirpc.DefaultPort + "\n")
	}
	return files, nil
}

// withProxy puts a proxy that was set in the Manager where the agent looks for one. The file's own wins, for both clients.
func withProxy(config []byte, proxy string) []byte {
	doc, err := boincxml.Parse(string(config), "cc_config")
	if len(bytes.TrimSpace(config)) == 0 {
		doc, err = boincxml.Parse("<cc_config>\n</cc_config>\n", "cc_config")
	}
	options, lines := doc.Root.Child("options"), strings.Split(proxy, "\n")
	own := options.Child("proxy_info")
	var splices []boincxml.Splice
	switch {
	case err != nil, own.Child("http_server_name").Text()+own.Child("socks_server_name").Text() != "":
		return config
	case options == nil:
		splices = append(splices, doc.Root.Append(slices.Concat([]string{"<options>"}, lines, []string{"</options>"})...))
	case own != nil: // the Manager writes an empty one
		splices = append(splices, boincxml.Splice{Start: own.Start, End: own.End, Text: proxy})
	default:
		splices = append(splices, options.Append(lines...))
	}
	return []byte(boincxml.Apply(doc.Source, splices...))
}

// preferencesFrom returns the markup of a global_prefs.xml if it came from a source. A dynamic manager's must go on winning.
func preferencesFrom(source string, file []byte) string {
	doc, _ := boincxml.Parse(string(file), "global_preferences") // one that cannot be read came from nobody
	if !appconfig.SameProject(doc.Root.Child("source_project").Text(), source) {
		return ""
	}
	return strings.TrimSpace(doc.Root.Raw())
}

// giveSettings returns the files that the stock client is to have anew, and with nil those that it is to lose.
// One that the agent has as it got it stays as the stock client has it now.
func (s *session) giveSettings(held *state.State) (map[string][]byte, error) {
	own, err := readSettings(s.agent)
	if err != nil {
		return nil, err
	}
	theirs, err := readSettings(s.stock)
	if err != nil {
		return nil, err
	}
	if newest := newestPreferences(held, own[appconfig.PreferencesFile]); newest != nil {
		own[appconfig.PreferencesFile] = newest
	}
	files := map[string][]byte{}
	for _, name := range settingsFiles {
		switch content, sum := own[name], s.kept.Settings[name]; {
		case content == nil && sum != "":
			files[name] = nil
		case content == nil:
		case theirs[name] == nil, codesign.Sum(content) != sum && !bytes.Equal(content, theirs[name]):
			files[name] = content
		}
	}
	return files, nil
}

// newestPreferences returns the text of global_prefs.xml, given the one that was imported.
func newestPreferences(held *state.State, newest []byte) []byte {
	modified := func(text []byte) float64 {
		prefs, _ := appconfig.ReadPreferences(text, nil, "") // one that cannot be read is the oldest
		return prefs.Meant.ModTime
	}
	offer := func(markup, source string, wins bool) {
		if markup == "" {
			return
		}
		if !strings.Contains(markup, "<source_project>") {
			markup = "<source_project>" + boincxml.Escape(source) + "</source_project>\n" + markup
		}
		if text := []byte("<global_preferences>\n" + markup + "\n</global_preferences>\n"); wins || newest == nil || modified(text) > modified(newest) {
			newest = text
		}
	}
	for i := range held.Projects {
		offer(held.Projects[i].Account.GlobalPreferences, held.Projects[i].URL, false)
	}
	if m := held.Host.Manager; m != nil {
		offer(m.GlobalPreferences, m.URL, m.Dynamic)
	}
	return newest
}
