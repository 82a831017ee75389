package agent

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/schedclient"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// What a project has for the volunteer to read is kept in its record, and so is bounded.
const (
	maxLinks, maxAppTitles, maxFeeds, maxNotices = 20, 100, 3, 15
	maxTitleRunes, maxTextRunes, maxURLBytes     = 200, 1500, 500

	daySeconds     = 24 * 60 * 60
	keptCreditDays = 30
	keptNoticeDays = 30
	// leastFeedSeconds spares a server that names no interval, or an absurd one.
	leastFeedSeconds = 60 * 60
)

// clipped also copies, so that no record keeps a whole reply in memory.
func clipped(text string, runes int) string {
	short := fmt.Sprintf("%.*s", runes, text)
	if len(short) < len(text) {
		short += "…"
	}
	return short
}

// webAddress returns "" for what a browser should not be handed.
func webAddress(text string) string {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || len(text) > maxURLBytes || strings.ContainsAny(text, " \"'<>`") {
		return ""
	}
	return strings.Clone(text)
}

func last[T any](list []T, n int) []T { return list[max(len(list)-n, 0):] }

// takeAbout follows the engine's taking of a reply, with which the record is stored.
func takeAbout(p *state.Project, reply *wire.Reply, at time.Time, creditDays int) {
	a := &p.About
	a.PublicID = cmp.Or(clipped(reply.PublicID, maxTitleRunes), a.PublicID)
	if reply.Links != nil {
		links := reply.Links.Own
		if p.Account.TeamID != 0 {
			links = slices.Concat(links, reply.Links.Team)
		}
		a.Links = nil
		for _, l := range links {
			if address := webAddress(l.URL); address != "" && len(a.Links) < maxLinks {
				a.Links = append(a.Links, state.Link{Name: clipped(l.Name, maxTitleRunes), Description: clipped(l.Description, maxTitleRunes), URL: address})
			}
		}
	}
	for _, app := range last(reply.Apps, maxAppTitles) {
		title := state.AppTitle{App: clipped(app.Name, maxTitleRunes), Title: clipped(app.Title, maxTitleRunes)}
		others := slices.DeleteFunc(a.AppTitles, func(t state.AppTitle) bool { return t.App == title.App })
		a.AppTitles = last(append(others, title), maxAppTitles)
	}
	if reply.UserCredit != nil {
		today := state.Day{Start: math.Floor(float64(at.Unix())/daySeconds) * daySeconds, User: p.Account.UserCredit, Host: p.Account.HostCredit}
		oldest := today.Start - float64(cmp.Or(max(creditDays, 0), keptCreditDays))*daySeconds
		a.Days = append(slices.DeleteFunc(a.Days, func(d state.Day) bool { return d.Start >= today.Start || d.Start < oldest }), today)
	}
	if len(reply.Feeds) > 0 {
		before := a.Feeds
		a.Feeds = nil
		for _, f := range last(reply.Feeds, maxFeeds) {
			feed := state.Feed{URL: webAddress(f.URL)}
			if known := feedAt(before, feed.URL); known != nil {
				feed = *known
			}
			if feed.Seconds = max(f.Seconds, leastFeedSeconds); feed.URL != "" && feedAt(a.Feeds, feed.URL) == nil {
				a.Feeds = append(a.Feeds, feed)
			}
		}
	}
}

func feedAt(feeds []state.Feed, address string) *state.Feed {
	if i := slices.IndexFunc(feeds, func(f state.Feed) bool { return f.URL == address }); i >= 0 {
		return &feeds[i]
	}
	return nil
}

func describeAbout(a *state.About) api.About {
	out := api.About{
		PublicID:  a.PublicID,
		Links:     output.List(a.Links, func(l state.Link) api.Link { return api.Link(l) }),
		AppTitles: output.List(a.AppTitles, func(t state.AppTitle) api.AppTitle { return api.AppTitle(t) }),
		Days: output.List(a.Days, func(d state.Day) api.Day {
			return api.Day{Start: d.Start, User: api.Credit(d.User), Host: api.Credit(d.Host)}
		}),
	}
	for _, f := range a.Feeds {
		for _, n := range f.Notices {
			out.Notices = append(out.Notices, api.Notice{Title: n.Title, Text: n.Text, Link: n.Link, Published: n.Published, Arrived: n.Arrived})
		}
	}
	return out
}

// dueFeed returns a feed that is to be read now, if any. It is called under the lock.
func (a *Agent) dueFeed() (*engine.Project, string) {
	if m := a.engine.Settings().Manager; m != nil && m.NoProjectNotices || !a.engine.MayUseNetwork() {
		return nil, ""
	}
	now := float64(time.Now().Unix())
	for _, p := range a.engine.Projects() {
		for _, f := range p.About.Feeds {
			if math.Abs(now-f.ReadAt) >= f.Seconds && !p.Detaching {
				return p, f.URL
			}
		}
	}
	return nil, ""
}

// readFeeds keeps the projects' notices up to date. A feed that fails waits for its next turn.
func (a *Agent) readFeeds(ctx context.Context) {
	var p *engine.Project
	var address string
	for a.await(ctx, func() bool { p, address = a.dueFeed(); return p != nil }) == nil {
		items, err := a.client(false).Notices(ctx, address)
		if ctx.Err() != nil {
			return
		} else if err != nil {
			a.logOf(p.URL).Info("cannot read the project's notices", "project", p.URL, "error", err)
		}
		a.event(func(now float64) {
			if f := feedAt(p.About.Feeds, address); f != nil && a.engine.Project(p.URL) == p {
				a.engine.EditProject(p, now, func(*state.Project) {
					if f.ReadAt = float64(time.Now().Unix()); err == nil {
						f.Notices = keptNotices(items, f.Notices, f.ReadAt)
					}
				})
			}
		})
	}
}

// keptNotices returns the latest items of a feed. Those that were there before keep their arrival.
func keptNotices(items []schedclient.Notice, before []state.Notice, now float64) (kept []state.Notice) {
	for _, item := range items {
		n := state.Notice{
			ID: clipped(item.ID, maxTitleRunes), Title: clipped(item.Title, maxTitleRunes), Text: clipped(item.Text, maxTextRunes),
			Link: webAddress(item.Link), Arrived: now,
		}
		if i := slices.IndexFunc(before, func(old state.Notice) bool { return old.ID == n.ID }); i >= 0 {
			n.Arrived = before[i].Arrived
		}
		if n.Published = n.Arrived; !item.Published.IsZero() {
			n.Published = float64(item.Published.Unix())
		}
		if now-n.Published < keptNoticeDays*daySeconds {
			kept = append(kept, n)
		}
	}
	slices.SortStableFunc(kept, func(a, b state.Notice) int { return cmp.Compare(a.Published, b.Published) })
	return slices.Clone(last(kept, maxNotices))
}
