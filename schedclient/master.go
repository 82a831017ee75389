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

// Schedulers reads the project's master page and returns the addresses of its
// schedulers, the encrypted ones first.
func (c *Client) Schedulers(ctx context.Context, masterURL string) ([]string, error) {
	page, failure := c.do(ctx, request{url: masterURL, limitBytes: maxPageBytes})
	if failure != nil {
		return nil, failure
	}
	found := schedulersOn(page, masterURL)
	if len(found) == 0 {
		return nil, &Error{Cause: BadBody, URL: masterURL, Err: errors.New(
			"the page names no scheduler, so it is not a BOINC project's home page, or a sign-in page stands in its way")}
	}
	return found, nil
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
