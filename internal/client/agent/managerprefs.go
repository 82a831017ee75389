package agent

import (
	"bytes"
	"path/filepath"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/sys/atomicfile"
)

// withManagers takes the newest preferences from elsewhere, and returns those that
// hold: the account manager's, if it is dynamic or they are newer.
func withManagers(m *state.Manager, others []byte, venue string) ([]byte, string) {
	if m == nil || m.GlobalPreferences == "" || !m.Dynamic && others != nil && modified(m.GlobalPreferences) < modified(string(others)) {
		return others, venue
	}
	return managersPreferences(m), m.Venue
}

func managersPreferences(m *state.Manager) []byte {
	source := "<source_project>" + boincxml.Escape(m.URL) + "</source_project>\n"
	if doc, _ := boincxml.Parse(m.GlobalPreferences, "source_project"); doc.Root != nil {
		source = ""
	}
	return []byte("<global_preferences>\n" + source + m.GlobalPreferences + "\n</global_preferences>\n")
}

// modified returns when some preferences were last changed, or 0.
func modified(markup string) float64 {
	doc, _ := boincxml.Parse(markup, "mod_time")
	at, _ := doc.Root.Float()
	return at
}

// webPreferences returns the content of those that hold. It is called under the lock.
func (a *Agent) webPreferences() string {
	doc, _ := boincxml.Parse(string(a.web), "global_preferences")
	return doc.Root.Raw()
}

// keepPreferences lets those of a manager that is being left hold until newer ones come,
// so that leaving does not lift the volunteer's limits. It is called under the lock.
func (a *Agent) keepPreferences(m *state.Manager) error {
	if m.GlobalPreferences == "" || !bytes.Equal(a.web, managersPreferences(m)) {
		return nil
	}
	return atomicfile.Write(filepath.Join(a.Dir, appconfig.PreferencesFile), a.web, 0o600)
}
