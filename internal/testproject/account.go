package testproject

import (
	"bytes"
	"fmt"
	"io/fs"
	"strings"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// OrdersFile holds the account manager's reply, in a project folder.
const OrdersFile = "acct_mgr_reply.xml"

// ReadPreferences returns the content of a project folder's global_prefs.xml, or "" if there is none.
func ReadPreferences(folder fs.FS) (string, error) {
	text, err := readText(folder, appconfig.PreferencesFile)
	if text == "" || err != nil {
		return "", err
	}
	doc, err := boincxml.Parse(text, "global_preferences")
	if err == nil && !doc.Complete {
		err = wire.ErrCutOff
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", appconfig.PreferencesFile, err)
	}
	markup := strings.TrimSpace(doc.Root.Raw())
	// Clients take only preferences that are newer than their own.
	if info, err := fs.Stat(folder, appconfig.PreferencesFile); err == nil && doc.Root.Child("mod_time") == nil {
		markup = fmt.Sprintf("<mod_time>%d</mod_time>\n%s", info.ModTime().Unix(), markup)
	}
	return markup, nil
}

// ReadOrders returns a project folder's [OrdersFile]. Without one, the orders are to attach to the project.
func ReadOrders(folder fs.FS) (*wire.ManagerReply, error) {
	text, err := readText(folder, OrdersFile)
	if text == "" || err != nil {
		return &wire.ManagerReply{Accounts: []wire.Account{{}}}, err
	}
	reply, err := wire.ParseManagerReply(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", OrdersFile, err)
	} else if reply.Unreadable != nil {
		return nil, fmt.Errorf("%s: %s", OrdersFile, strings.Join(reply.Unreadable, "; "))
	}
	return reply, nil
}

func readText(folder fs.FS, name string) (string, error) {
	content, err := readOptional(folder, name)
	if err != nil {
		return "", err
	}
	return textfile.Decode(bytes.NewReader(content), maxFileBytes)
}

// addAccount adds what the volunteer has set on the site, and has earned.
func (p *Project) addAccount(req *wire.Request, reply *wire.Reply) {
	user := &p.source.User
	if reply.GlobalPreferences = p.options.Preferences; user.Venue != "" {
		reply.Venue = &user.Venue
	}
	for _, text := range user.Notices {
		reply.Messages = append(reply.Messages, wire.Message{Priority: "notice", Raw: boincxml.Escape(text)})
	}
	if user.Credit+user.CreditPerTask == 0 {
		return
	}
	var ofUser, ofHost float64
	for _, t := range p.model.Tasks() {
		if t.State != selection.Valid {
			continue
		}
		if ofUser += user.CreditPerTask; t.HostID == max(req.HostID, reply.HostID) {
			ofHost += user.CreditPerTask
		}
	}
	// All that is earned in one run of the project counts as a day's.
	reply.UserCredit, reply.UserAverageCredit = new(user.Credit+ofUser), ofUser
	reply.HostCredit, reply.HostAverageCredit = &ofHost, ofHost
}
