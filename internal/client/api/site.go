package api

import (
	"context"

	"github.com/fetchagent/fetchagent/schedclient"
)

// About is what a project has said for the volunteer to read.
type About struct {
	Links     []Link
	AppTitles []AppTitle
	// PublicID is the id by which statistics sites know the volunteer.
	PublicID string
	Days     []Day    // the oldest first
	Notices  []Notice // likewise
}

// Link is a page of a project's site.
type Link struct{ Name, Description, URL string }

// AppTitle is an app's name for people.
type AppTitle struct{ App, Title string }

// Day is the credit as it last stood on a day.
type Day struct {
	Start      float64 // in UTC
	User, Host Credit
}

// Notice is an item of a project's news, in plain text. Its link is empty, or a web address.
type Notice struct {
	Title, Text, Link  string
	Published, Arrived float64
}

// FindAccount asks a site, which need not be attached, for an account's key.
type FindAccount struct {
	URL string
	schedclient.Login
}

// FoundAccount is the result of [FindAccount]: a key, or the site's refusal.
type FoundAccount struct {
	Key     string
	Refusal *schedclient.AccountError
}

// SiteConfig implements [Agent].
func (c *Client) SiteConfig(ctx context.Context, url string) (string, error) {
	return call[string](ctx, c, "site/config", url)
}

// FindAccount implements [Agent].
func (c *Client) FindAccount(ctx context.Context, o FindAccount) (FoundAccount, error) {
	return call[FoundAccount](ctx, c, "site/account", o)
}

// DetachWhenDone has a project take no new work and be left once it has no task here, or calls that off.
type DetachWhenDone struct {
	Project string
	Cancel  bool
}

// DetachWhenDone implements [Agent].
func (c *Client) DetachWhenDone(ctx context.Context, o DetachWhenDone) (Changed, error) {
	return call[Changed](ctx, c, "detach-when-done", o)
}
