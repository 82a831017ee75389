package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/client/agent"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/schedclient"
)

// attachSite joins a project or, if the site turns out to be one, an account manager.
func attachSite(f *agentFlags, g *globals, cmd *cobra.Command, o api.Attach) error {
	var result api.Attached
	err := order(f, g, cmd, func(a api.Agent, ctx context.Context, o api.Attach) (_ api.Attached, err error) {
		result, err = a.Attach(ctx, o)
		return result, err
	}, o, func(r api.Attached) output.View { return attached(r) })
	if !result.Manager {
		return err
	}
	f.probes = true // a manager chooses projects by the cards
	join := api.JoinManager{URL: o.URL, Login: o.Email, Password: o.Password, Authenticator: o.Key}
	return order(f, g, cmd, api.Agent.JoinManager, join, func(r api.Synced) output.View { return synced(r) })
}

// namesManager reports whether a name on the command line is that of the account manager, and of no project.
func namesManager(f agentFlags, g *globals, cmd *cobra.Command, name string) bool {
	f.probes, f.purpose = false, agent.Reading
	options, err := f.ownOptions(g, cmd)
	if name == "" || err != nil {
		return false
	}
	a, done, err := agent.Reach(cmd.Context(), options)
	if err != nil {
		return false // the command itself will say why
	}
	s, err := a.Snapshot(cmd.Context())
	if errors.Join(err, done()) != nil || s.Manager == nil {
		return false
	}
	url, _ := schedclient.MasterURL(name)
	is := func(itsURL, itsName string) bool {
		return appconfig.SameProject(itsURL, url) || strings.EqualFold(itsName, strings.TrimSpace(name))
	}
	return is(s.Manager.URL, s.Manager.Name) && !slices.ContainsFunc(s.Projects, func(p api.Project) bool { return is(p.URL, p.Name) })
}

func syncManager(f *agentFlags, g *globals, cmd *cobra.Command) error {
	f.probes = true
	sync := func(a api.Agent, ctx context.Context, _ struct{}) (api.Synced, error) { return a.SyncManager(ctx) }
	return order(f, g, cmd, sync, struct{}{}, func(r api.Synced) output.View { return synced(r) })
}

func leaveManager(f *agentFlags, g *globals, cmd *cobra.Command) error {
	leave := func(a api.Agent, ctx context.Context, _ struct{}) (api.Synced, error) { return a.LeaveManager(ctx) }
	return order(f, g, cmd, leave, struct{}{}, func(r api.Synced) output.View { return leftManager(r) })
}

// synced is the view of a contact with the account manager.
type synced api.Synced

func (v synced) WriteText(w io.Writer) {
	output.Wrapped(w, "", fmt.Sprintf("The account manager %s manages %s here.", cmp.Or(v.Name, v.URL), words.Count(len(v.Projects), "project")))
	for _, part := range []struct {
		label string
		lines []string
	}{{"attached", v.Attached}, {"leaving", v.Detached}, {"it says", v.Messages}, {"not obeyed", v.Refused}} {
		for _, line := range part.lines {
			output.Wrapped(w, "  "+part.label+": ", line)
		}
	}
	if strings.HasPrefix(v.URL, "http:") && !schedclient.IsLoopback(v.URL) {
		output.Wrapped(w, "warning: ", "Without https, your login and account keys cross the network in the clear.")
	}
	if !v.Running {
		fmt.Fprintln(w, "`fetchagent run` starts work, and keeps following the manager.")
	}
}

// leftManager is the view of leaving the account manager.
type leftManager api.Synced

func (v leftManager) WriteText(w io.Writer) {
	fmt.Fprintf(w, "Left the account manager %s.\n", cmp.Or(v.Name, v.URL))
	if len(v.Projects) > 0 {
		output.Wrapped(w, "", "Its projects stay attached, with their own shares: "+words.And(v.Projects)+".")
	}
}

// ManagerStatus is the account manager in use.
type ManagerStatus struct {
	URL         string   `json:"url"`
	Name        *string  `json:"name"`
	UserName    *string  `json:"user_name"`
	Dynamic     bool     `json:"dynamic"`
	LastContact *int64   `json:"last_contact_time"`
	NextContact int64    `json:"next_contact_time"`
	Messages    []string `json:"messages"`
	Error       *string  `json:"error"`
}

func managerStatus(s *api.Snapshot) *ManagerStatus {
	m := s.Manager
	if m == nil {
		return nil
	}
	return &ManagerStatus{
		URL: m.URL, Name: output.OrNull(m.Name), UserName: output.OrNull(m.UserName), Dynamic: m.Dynamic,
		LastContact: output.OrNull(int64(m.LastContact)), NextContact: int64(max(m.NextContact, s.Now)),
		Messages: append([]string{}, m.Messages...), Error: output.OrNull(m.Error),
	}
}

func (m *ManagerStatus) write(w io.Writer, now float64) {
	if m == nil {
		return
	}
	name, next := m.URL, "due"
	if m.Name != nil {
		name = fmt.Sprintf("%s (%s)", *m.Name, m.URL)
	}
	if wait := float64(m.NextContact) - now; wait >= 1 {
		next = "in " + words.Span(wait)
	}
	output.Wrapped(w, "", fmt.Sprintf("The account manager is %s; its next contact is %s.", name, next))
	for _, text := range m.Messages {
		output.Wrapped(w, "  it says: ", text)
	}
}
