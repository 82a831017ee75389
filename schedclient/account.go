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
	address := masterURL + "get_project_config.php"
	got, failure := c.do(ctx, request{url: address, limitBytes: maxPageBytes})
	if failure != nil {
		return nil, failure
	}
	config, err := wire.ParseProjectConfig(got.text)
	if err != nil {
		return nil, &Error{Cause: BadBody, URL: address, Err: err}
	}
	return config, nil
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
	address := base + "lookup_account.php"
	query := url.Values{"email_addr": {email}, "passwd_hash": {hex.EncodeToString(hash[:])}}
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
	switch code, _ := doc.Root.Child("error_num").Float(); code {
	case codeNotFound:
		return "", ErrNoAccount
	case codeBadPassword:
		return "", ErrWrongPassword
	default:
		return "", fmt.Errorf("the project refused the lookup: %.200s (%g)", cmp.Or(doc.Root.Child("error_msg").Text(), "no reason given"), code)
	}
}
