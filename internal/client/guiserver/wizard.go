package guiserver

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
	"github.com/fetchagent/fetchagent/schedclient"
)

// errorNumber tells a wizard which of its pages to show.
func errorNumber(err error) int {
	e, ok := errors.AsType[*schedclient.Error](err)
	switch {
	case err == nil:
		return 0
	case !ok:
		return errorOther
	case errors.As(err, new(*net.DNSError)):
		return errorNoSuchHost
	case e.Cause == schedclient.BadBody:
		return errorNotXML
	case e.Cause == schedclient.HTTPStatus && e.Status < 500:
		return errorNotFound
	case e.Cause == schedclient.Unreachable:
		return errorConnect
	}
	return errorTransient
}

func urlOf(r request, name string) (string, error) {
	if text := r.Child(name).Text(); text != "" {
		return schedclient.MasterURL(text)
	}
	return "", stockError("Missing URL")
}

// getProjectList gives the list that was brought along from the stock client, if any. None is fetched.
func getProjectList(ctx context.Context, c *session, _ request) (reply, error) {
	text, err := textfile.Read(filepath.Join(c.dir, guirpc.ProjectListFile), 4*textfile.MB)
	if errors.Is(err, fs.ErrNotExist) {
		// With nothing to select, Manager 7.20 crashes on a manager's URL, and doubts any project's.
		m, err := c.agent.Machine(ctx)
		other := func(name string) reply {
			return slices.Concat(leaf("name", name), leaf("url", ""), leaf("description", "Type its URL below."))
		}
		platforms := within("platforms", each("name", m.Platforms, func(name *string) string { return *name }))
		return within("projects",
			within("project", other("Any project"), leaf("general_area", "Any"), platforms), within("account_manager", other("Any account manager")),
		), err
	} else if err != nil {
		return nil, err
	}
	return tidiedText(text, "projects")
}

func askSite(ctx context.Context, c *session, r request) (reply, error) {
	url, err := urlOf(r, "url")
	if err != nil {
		return nil, err
	}
	return c.start(&c.site, func() reply {
		text, err := c.agent.SiteConfig(ctx, url)
		if err != nil {
			return element("project_config", outcome{Number: errorNumber(err), Why: err.Error()})
		}
		config, err := tidiedText(text, "project_config")
		if err != nil {
			return element("project_config", outcome{Number: errorNotXML, Why: url + " is not a BOINC project"})
		}
		return config
	})
}

// findAccount's outcome is the one place where a key is sent: to the peer that has just given its password.
func findAccount(ctx context.Context, c *session, r request) (reply, error) {
	url, err := urlOf(r, "url")
	if err != nil {
		return nil, err
	}
	login := schedclient.Login{Email: r.Child("email_addr").Text(), PasswordHash: r.Child("passwd_hash").Text()}
	if login.Email == "" || login.PasswordHash == "" {
		return nil, errors.New("missing email address or password")
	}
	if login.LDAP = flag(r, "ldap_auth") && !strings.Contains(login.Email, "@"); r.Name == "create_account" {
		login.New = &schedclient.NewAccount{UserName: r.Child("user_name").Text(), TeamName: r.Child("team_name").Text()}
		if flag(r, "consented_to_terms") {
			login.New.ConsentedIn = cmp.Or(c.program, "GUI RPC")
		}
	}
	return c.start(&c.account, func() reply {
		switch found, err := c.agent.FindAccount(ctx, api.FindAccount{URL: url, Login: login}); {
		case err != nil:
			return element("account_out", outcome{Number: errorNumber(err), Why: err.Error()})
		case found.Refusal != nil:
			return element("account_out", outcome{Number: cmp.Or(found.Refusal.Number, errorOther), Why: found.Refusal.Message})
		default:
			return within("account_out", leaf("authenticator", found.Key))
		}
	})
}

const attachReply, managerReply = "project_attach_reply", "acct_mgr_rpc_reply"

func attach(ctx context.Context, c *session, r request) (reply, error) {
	url, err := urlOf(r, "project_url")
	if err != nil {
		return nil, err
	}
	key := r.Child("authenticator").Text()
	s, err := c.look(ctx)
	switch {
	case err != nil:
		return nil, err
	case key == "":
		return nil, stockError("Missing authenticator")
	case projectAt(s, url) != nil:
		return nil, stockError("Already attached to project")
	}
	end, err := c.attach.begin()
	if err != nil {
		return nil, err
	}
	// boinccmd does not ask for the outcome.
	return c.briefly(ctx, func() error {
		_, err := c.agent.Attach(ctx, api.Attach{URL: url, Key: key})
		result := outcome{Number: errorNumber(err)}
		if err != nil {
			result.Messages = []string{err.Error()}
		}
		end(element(attachReply, result))
		return err
	})
}

func managerInfo(_ *session, s *api.Snapshot, _ request) reply {
	var info struct {
		URL    string `boinc:"acct_mgr_url"`
		Name   string `boinc:"acct_mgr_name"`
		Joined bool   `boinc:"have_credentials,flag"`
	}
	if m := s.Manager; m != nil {
		info.URL, info.Name, info.Joined = m.URL, cmp.Or(m.Name, m.URL), true
	}
	return element("acct_mgr_info", info)
}

// callManager joins a manager, contacts the one in use or, given an empty URL, leaves it.
func callManager(ctx context.Context, c *session, r request) (reply, error) {
	var call func(context.Context) (api.Synced, error)
	switch {
	case flag(r, "use_config_file"):
		call = c.agent.SyncManager
	case r.Child("url") != nil && r.Child("url").Text() == "":
		call = c.agent.LeaveManager
	default:
		url, err := urlOf(r, "url")
		if err != nil {
			return nil, err
		}
		order := api.JoinManager{URL: url, Login: r.Child("name").Text(), Password: r.Child("password").Text()}
		if hash, ok := strings.CutPrefix(order.Password, "hash:"); ok {
			order.Password, order.PasswordHash = "", hash
		}
		call = func(ctx context.Context) (api.Synced, error) { return c.agent.JoinManager(ctx, order) }
	}
	return c.start(&c.manager, func() reply {
		synced, err := call(ctx)
		if err != nil {
			return element(managerReply, outcome{Number: cmp.Or(synced.ErrorNum, errorNumber(err)), Messages: []string{err.Error()}})
		}
		return element(managerReply, outcome{Messages: append(synced.Messages, synced.Refused...)})
	})
}
