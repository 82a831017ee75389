package guiserver

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/text/plain"
)

// notice is as it is sent. The Manager puts every text of it into a web page as it comes, so each is HTML.
type notice struct {
	Title     string  `boinc:"title"`
	Text      string  `boinc:"description"`
	Published float64 `boinc:"create_time"`
	Arrived   float64 `boinc:"arrival_time"`
	Private   bool    `boinc:"is_private"`
	Project   string  `boinc:"project_name"`
	Category  string  `boinc:"category"`
	Link      string  `boinc:"link"`
	Number    int     `boinc:"seqno"`

	// id stays the same while a finding's figures change.
	id string
}

func asHTML(text string) string { return boincxml.Escape(plain.Block(text)) }

// standing returns the notices that hold now. Those that are the agent's own have no times yet.
func standing(s *api.Snapshot) (all []notice) {
	for i := range s.Projects {
		p := &s.Projects[i]
		for _, n := range p.About.Notices {
			all = append(all, notice{
				Title: asHTML(n.Title), Text: asHTML(n.Text), Published: n.Published, Arrived: n.Arrived, Project: asHTML(p.Title()), Link: n.Link,
				id: fmt.Sprint(p.URL, n.Title, n.Published),
			})
		}
	}
	if m := s.Manager; m != nil {
		for _, text := range m.Messages {
			all = append(all, notice{Title: "Message", Text: asHTML(text), Project: asHTML(cmp.Or(m.Name, m.URL)), id: text})
		}
	}
	title, seen := titles(s), map[string]int{}
	// The Manager shows the last first, and findings come the gravest first.
	for _, f := range slices.Backward(s.Findings) {
		id := fmt.Sprint(f.Code, f.Subject)
		seen[id]++
		all = append(all, notice{
			Title: "fetchagent " + string(f.Severity), Text: asHTML(strings.TrimSpace(fmt.Sprintf("%s [%s]\n%s", f.Message, f.Code, f.Fix))),
			Project: asHTML(title[f.Subject.Project]), id: fmt.Sprint(id, seen[id]),
		})
	}
	return all
}

// board numbers the notices, so that a viewer is alerted to each once.
type board struct {
	mu     sync.Mutex
	posted map[string]*posting // by id
	last   int
	// edition rises when one is withdrawn, back or reworded, which a viewer learns only by being given all again.
	edition    int
	rewordedAt float64
}

type posting struct {
	notice
	heldAt float64 // last
	shown  bool
}

const (
	// rewordSeconds keeps a countdown in a finding from having the page drawn again each second.
	rewordSeconds = 60
	// A finding that comes back within memorySeconds, as those of a reply do, is no news.
	memorySeconds = 24 * 60 * 60
)

// post returns the current notices by number.
func (b *board) post(current []notice, now float64) (all []notice, edition int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	before, reword := b.posted, math.Abs(now-b.rewordedAt) >= rewordSeconds
	b.posted = make(map[string]*posting, len(before))
	for _, n := range current {
		p := before[n.id]
		switch {
		case b.posted[n.id] != nil:
			continue
		case p == nil:
			b.last++
			n.Number, n.Private, n.Published, n.Arrived = b.last, true, cmp.Or(n.Published, now), cmp.Or(n.Arrived, now)
			p = &posting{notice: n}
		case !p.shown || p.Text != n.Text && reword:
			p.Text, b.rewordedAt = n.Text, now
			b.edition++
		}
		p.heldAt, p.shown, b.posted[n.id], all = now, true, p, append(all, p.notice)
	}
	for id, p := range before {
		if b.posted[id] != nil {
			continue
		} else if p.shown {
			b.edition++
		}
		if p.shown = false; now-p.heldAt < memorySeconds {
			b.posted[id] = p
		}
	}
	slices.SortFunc(all, func(x, y notice) int { return x.Number - y.Number })
	return all, b.edition
}

func notices(c *session, s *api.Snapshot, r request) reply {
	after, _ := r.Child("seqno").Float()
	all, edition := c.notices.post(standing(s), s.Now)
	var list []notice
	if c.noticesSeen != nil && *c.noticesSeen != edition {
		const forgetAll = -1
		list, after = []notice{{Number: forgetAll}}, 0
	}
	c.noticesSeen = &edition
	for _, n := range all {
		if float64(n.Number) > after {
			list = append(list, n)
		}
	}
	return within("notices", each("notice", list, func(n *notice) notice { return *n }))
}
