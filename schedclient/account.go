package schedclient

import (
	"cmp"
	"context"
	"crypto/md5"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Config fetches what the project says of itself.
func (c *Client) Config(ctx context.Context, masterURL string) (*wire.ProjectConfig, error) {
	text, err := c.ConfigText(ctx, masterURL)
	if err != nil {
		return nil, err
	}
	config, err := wire.ParseProjectConfig(text)
	if err != nil {
		return nil, &Error{Cause: BadBody, URL: masterURL + configPage, Err: err}
	}
	return config, nil
}

const configPage = "get_project_config.php"

// ConfigText is [Client.Config] as it was sent.
func (c *Client) ConfigText(ctx context.Context, masterURL string) (string, error) {
	got, failure := c.do(ctx, request{url: masterURL + configPage, limitBytes: maxPageBytes})
	if failure != nil {
		return "", failure
	}
	return got.text, nil
}

// What a project answers when it does not accept an e-mail address and password.
var (
	ErrNoAccount     = errors.New("the project has no account with that e-mail address")
	ErrWrongPassword = errors.New("the password is wrong")
)

// BOINC's numbers for those two.
const (
	codeNotFound    = -136
	codeBadPassword = -206
)

// LookupAccount returns the account key for an e-mail address and password.
// The project's configuration may be nil.
func (c *Client) LookupAccount(ctx context.Context, masterURL string, config *wire.ProjectConfig, email, password string) (wire.Secret, error) {
	base := masterURL
	if config != nil && strings.HasPrefix(config.WebRPCBase, "https://") {
		base = strings.TrimSuffix(config.WebRPCBase, "/") + "/"
	}
	email = strings.ToLower(strings.TrimSpace(email))
	hash := md5.Sum([]byte(password + email))
	key, err := c.account(ctx, base, Login{Email: email, PasswordHash: hex.EncodeToString(hash[:])}, masterURL)
	if refusal, ok := errors.AsType[*AccountError](err); ok {
		err = cmp.Or(map[int]error{codeNotFound: ErrNoAccount, codeBadPassword: ErrWrongPassword}[refusal.Number], err)
	}
	return key, err
}

// Login names an account as BOINC's own front ends do.
type Login struct {
	// PasswordHash is the hex MD5 of the password followed by Email in lower case.
	Email, PasswordHash string
	// LDAP makes those two a directory's user name and the password itself.
	LDAP bool
	// New, if set, has the account made.
	New *NewAccount
}

// NewAccount is what a project asks of a new volunteer.
type NewAccount struct {
	UserName, TeamName string
	// ConsentedIn names the program in which the terms of use were accepted, if they were.
	ConsentedIn string
}

// AccountError is a site's refusal of a [Login].
type AccountError struct {
	Number  int // BOINC's
	Message string
}

func (e *AccountError) Error() string {
	return fmt.Sprintf("the project refused the lookup: %.200s (%d)", cmp.Or(e.Message, "no reason given"), e.Number)
}

// Account returns an account's key from the site at base, which ends in a slash.
func (c *Client) Account(ctx context.Context, base string, l Login) (wire.Secret, error) {
	return c.account(ctx, base, l, base)
}

func (c *Client) account(ctx context.Context, base string, l Login, masterURL string) (wire.Secret, error) {
	address := base + "lookup_account.php"
	query := url.Values{"email_addr": {l.Email}, "passwd_hash": {l.PasswordHash}}
	switch {
	case l.New != nil:
		address = base + "create_account.php"
		if query.Set("user_name", l.New.UserName); l.New.TeamName != "" {
			query.Set("team_name", l.New.TeamName)
		}
		if l.New.ConsentedIn != "" {
			query["consent_flag"], query["source"] = []string{"1"}, []string{l.New.ConsentedIn}
		}
	case l.LDAP && !strings.HasPrefix(base, "https://"):
		return "", errors.New("the password itself would be sent, and the site is not encrypted")
	case l.LDAP:
		query = url.Values{"ldap_auth": {"1"}, "ldap_uid": {l.Email}, "passwd": {l.PasswordHash}}
	}
	got, failure := c.do(ctx, request{url: address + "?" + query.Encode(), limitBytes: maxPageBytes, own: []string{masterURL, base}})
	if failure != nil {
		return "", failure
	}
	if doc, err := boincxml.Parse(got.text, "authenticator"); err == nil && doc.Complete && doc.Root.Text() != "" {
		return wire.Secret(doc.Root.Text()), nil
	}
	doc, err := boincxml.Parse(got.text, "error")
	if err != nil {
		return "", &Error{Cause: BadBody, URL: address, Err: errors.New("it holds neither an account key nor an error")}
	}
	code, _ := doc.Root.Child("error_num").Float()
	return "", &AccountError{int(code), doc.Root.Child("error_msg").Text()}
}
