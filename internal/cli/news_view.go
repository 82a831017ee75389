package cli

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

// TransferStatus is a file that is still to be moved.
type TransferStatus struct {
	Name     string  `json:"name"`
	Project  string  `json:"project"`
	Upload   bool    `json:"upload"`
	Size     *int64  `json:"size_bytes"`
	Done     int64   `json:"done_bytes"`
	Active   bool    `json:"active"`
	Speed    float64 `json:"bytes_per_second"`
	Failures int     `json:"failures"`
	NextTry  *int64  `json:"next_try_time"`
	Error    *string `json:"error"`
}

func transferStatus(t api.Transfer) TransferStatus {
	s := TransferStatus{t.Name, t.Project, t.Upload, output.OrNull(t.Size), t.Done, t.Active, math.Round(t.Speed), t.Failures, output.OrNull(int64(math.Ceil(t.NextTry))), nil}
	if t.Setback != nil {
		s.Error = &t.Setback.Why
	}
	return s
}

// transferRows lists singly the files that move or have failed, and with everyFile the others too.
func transferRows(all []TransferStatus, now float64, everyFile bool) (rows [][]string) {
	const most = 10
	others := 0
	for _, t := range all {
		if !everyFile && (!t.Active && t.Failures == 0 || len(rows) == most) {
			others++
			continue
		}
		way, progress, state := "down", words.Size(t.Done), "waiting"
		if t.Upload {
			way = "up"
		}
		if t.Size != nil {
			progress += " of " + words.Size(*t.Size)
		}
		if t.Active {
			state = words.Size(t.Speed) + "/s"
		} else if t.NextTry != nil && float64(*t.NextTry) > now {
			state = "again in " + words.Span(float64(*t.NextTry)-now)
		}
		if t.Failures > 0 {
			state += ", after " + words.Count(t.Failures, "failure")
		}
		rows = append(rows, []string{t.Name, way, progress, state})
	}
	if others > 0 {
		rows = append(rows, []string{words.Count(others, "file"), "", "", "waiting"})
	}
	return rows
}

// NoticeStatus is an item of a project's news.
type NoticeStatus struct {
	Project string  `json:"project"`
	Time    int64   `json:"time"`
	Title   string  `json:"title"`
	Text    string  `json:"text"`
	Link    *string `json:"link"`

	from string
}

// noticeStatuses returns the newest first.
func noticeStatuses(s *api.Snapshot) []NoticeStatus {
	all := []NoticeStatus{}
	for _, p := range s.Projects {
		for _, n := range p.About.Notices {
			all = append(all, NoticeStatus{p.URL, int64(n.Published), n.Title, n.Text, output.OrNull(n.Link), p.Title()})
		}
	}
	slices.SortStableFunc(all, func(a, b NoticeStatus) int { return cmp.Compare(b.Time, a.Time) })
	return all
}

// noticesView is the view of `status --notices`.
type noticesView struct {
	Notices []NoticeStatus `json:"notices"`
}

func (v noticesView) WriteText(w io.Writer) {
	if len(v.Notices) == 0 {
		fmt.Fprintln(w, "No project has a notice from the last 30 days. `fetchagent run` reads them as often as each project asks.")
	}
	for i, n := range v.Notices {
		if i > 0 {
			fmt.Fprintln(w)
		}
		output.Wrapped(w, "", fmt.Sprintf("%s, %s: %s", n.from, time.Unix(n.Time, 0).Format("Jan 02"), n.Title))
		for paragraph := range strings.Lines(n.Text) {
			output.Wrapped(w, "  ", strings.TrimSpace(paragraph))
		}
		if n.Link != nil {
			output.Wrapped(w, "  ", *n.Link)
		}
	}
}

// creditView is the view of `status --credit`.
type creditView struct {
	Days []creditDay `json:"days"`
}

type creditDay struct {
	Project string     `json:"project"`
	Day     int64      `json:"day"`
	User    api.Credit `json:"user_credit"`
	Host    api.Credit `json:"host_credit"`

	of string
}

func newCreditView(s *api.Snapshot) creditView {
	v := creditView{[]creditDay{}}
	for _, p := range s.Projects {
		for _, d := range p.About.Days {
			v.Days = append(v.Days, creditDay{p.URL, int64(d.Start), d.User, d.Host, p.Title()})
		}
	}
	return v
}

func (v creditView) WriteText(w io.Writer) {
	if len(v.Days) == 0 {
		fmt.Fprintln(w, "No project has told of credit yet.")
		return
	}
	whole := func(credit float64) string { return fmt.Sprintf("%.0f", credit) }
	output.Table(w, "", []string{"Project", "Day", "You", "A day", "This host", "A day"}, output.List(v.Days, func(d creditDay) []string {
		return []string{d.of, time.Unix(d.Day, 0).UTC().Format(time.DateOnly), whole(d.User.Total), whole(d.User.Average), whole(d.Host.Total), whole(d.Host.Average)}
	}))
}
