package schedclient

import (
	"context"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
)

const maxSchedulers = 16

// Home is what a project's master page tells.
type Home struct {
	// URL is the master URL, with https if the page has led up to that.
	URL string
	// Schedulers has the encrypted ones first.
	Schedulers []string
}

// Home reads the project's master page.
func (c *Client) Home(ctx context.Context, masterURL string) (Home, error) {
	got, failure := c.do(ctx, request{url: masterURL, limitBytes: maxPageBytes})
	if failure != nil {
		return Home{}, failure
	}
	home := Home{masterURL, schedulersOn(got.text, got.at.String())}
	if len(home.Schedulers) == 0 {
		return Home{}, &Error{Cause: BadBody, URL: masterURL, Err: errors.New(
			"the page names no scheduler, so it is not a BOINC project's home page, or a sign-in page stands in its way")}
	}
	if u, err := url.Parse(masterURL); err == nil && u.Scheme == "http" && got.at.Scheme == "https" && c.trusts([]string{masterURL}, got.at) {
		u.Scheme, u.Host = got.at.Scheme, got.at.Host
		home.URL = u.String()
	}
	return home, nil
}

// Patterns rather than a parser, since <scheduler> usually stands inside a comment.
var schedulerMark = regexp.MustCompile(`<scheduler>([^<]+)</scheduler>|<link\s[^<>]*boinc_scheduler[^<>]*>`)

func schedulersOn(page, masterURL string) []string {
	base, err := url.Parse(masterURL)
	if err != nil {
		return nil
	}
	var secure, open []string
	for _, mark := range schedulerMark.FindAllStringSubmatch(page, maxSchedulers) {
		address := boincxml.Unescape(mark[1])
		if link, err := boincxml.Parse(mark[0], "link"); err == nil {
			address = link.Root.Attr("href")
		}
		u, err := base.Parse(address)
		if err != nil || address == "" || defaultPorts[u.Scheme] == "" {
			continue
		}
		list := &open
		if strings.EqualFold(u.Scheme, "https") {
			list = &secure
		}
		if !slices.Contains(*list, u.String()) {
			*list = append(*list, u.String())
		}
	}
	return append(secure, open...)
}
