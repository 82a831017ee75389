package schedclient

import (
	"cmp"
	"context"
	"errors"
	"net/mail"
	"strings"
	"time"

	"golang.org/x/net/html"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
)

// Notice is an item of a project's feed. Title and Text are plain text.
type Notice struct {
	ID, Title, Text, Link string
	Published             time.Time // zero if the feed does not say
}

// Notices reads a feed that a scheduler has named.
func (c *Client) Notices(ctx context.Context, feedURL string) ([]Notice, error) {
	got, failure := c.do(ctx, request{url: feedURL, limitBytes: maxPageBytes, own: []string{feedURL}})
	if failure != nil {
		return nil, failure
	}
	doc, err := boincxml.Parse(got.text, "channel")
	if err != nil || !doc.Complete {
		return nil, errors.New("the answer is not a whole RSS feed")
	}
	var notices []Notice
	for item := range doc.Root.All("item") {
		n := Notice{Title: withoutMarkup(item.Child("title").Text()), Text: withoutMarkup(item.Child("description").Text()), Link: item.Child("link").Text()}
		n.ID = cmp.Or(item.Child("guid").Text(), n.Link+n.Title)
		n.Published, _ = mail.ParseDate(item.Child("pubDate").Text())
		notices = append(notices, n)
	}
	return notices, nil
}

// withoutMarkup returns the words of some HTML, with a line for each paragraph.
func withoutMarkup(markup string) string {
	lines, hidden := []string{}, false
	var line strings.Builder
	for z := html.NewTokenizer(strings.NewReader(markup)); ; {
		kind := z.Next()
		token := z.Token()
		if kind == html.TextToken {
			if !hidden {
				line.WriteString(token.Data)
			}
			continue
		}
		hidden = kind == html.StartTagToken && (token.Data == "script" || token.Data == "style")
		switch token.Data {
		case "", "br", "p", "div", "li", "tr", "h1", "h2", "h3", "h4":
			if words := strings.Fields(line.String()); len(words) > 0 {
				lines = append(lines, strings.Join(words, " "))
			}
			line.Reset()
		}
		if kind == html.ErrorToken {
			return strings.Join(lines, "\n")
		}
	}
}
