package watch

import (
	"os"
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/diagnose/rules"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/history"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// settle is how long a pair of files must stay the same. For some milliseconds
// a complete new request lies beside the old reply, and their times can be equal.
const settle = 100 * time.Millisecond

type project struct {
	url, name string
	files     stock.Files
	// read is the reply file as it was when last dealt with.
	read os.FileInfo
	// candidate is the digest of a pair that has been seen once.
	candidate string
	served    map[wire.Resource]bool
	told      map[finding.Code]bool // with any of its exchanges
	failedAt  time.Time             // of the last failed request that was counted
}

// tells reports whether an examination's finding is one that is told with an exchange of the project.
func (p *project) tells(f finding.Finding) bool {
	return f.Subject.File == p.files.Reply || f.Subject.Project == p.url && f.Lines != nil && p.told[f.Code]
}

func (w *Watcher) readExchanges() {
	w.nextExchanges = time.Now().Add(2 * w.Interval)
	for _, p := range w.projects {
		info, err := os.Stat(p.files.Reply)
		if err != nil || p.read != nil && p.read.ModTime().Equal(info.ModTime()) && p.read.Size() == info.Size() {
			continue
		}
		x, err := diagnose.ReadExchange(p.files)
		w.troubled(stock.Explain(err))
		w.learn(p.url, x)
		switch {
		case x == nil || !x.Paired || x.Answered.Before(x.Asked):
			p.read = info
		case p.candidate != x.Digest:
			p.candidate = x.Digest
			soon(&w.nextExchanges, settle)
		default:
			p.read = info
			w.audit(p, x)
		}
	}
}

func (w *Watcher) learn(url string, x *diagnose.Exchange) {
	for _, need := range x.Needs(url) {
		if !slices.Contains(w.history.Needs, need) {
			w.history.Learn(need)
			w.unsaved = true
			w.examineSoon()
		}
	}
}

func (w *Watcher) audit(p *project, x *diagnose.Exchange) {
	if slices.ContainsFunc(w.history.Exchanges, func(old history.Exchange) bool { return old.Digest == x.Digest }) {
		return // from before our own restart
	}
	result := audit.Check(audit.Exchange{Request: x.Request, Reply: x.Reply, Host: w.host, Now: x.Answered, History: audit.History{Served: p.served}})
	// An audit does not know the exclusions. The examination that follows does.
	findings := slices.DeleteFunc(rules.OfExchange(result), func(f finding.Finding) bool { return f.Subject.Device != "" })
	record := history.Exchange{Project: p.url, Digest: x.Digest, Time: float64(x.Answered.Unix()), Tasks: len(result.Tasks)}
	for _, f := range findings {
		record.Findings, p.told[f.Code] = append(record.Findings, f.Code), true
	}
	for _, t := range result.Tasks {
		p.served[t.Resource()] = true
	}
	w.history.Exchanges, w.unsaved = append(w.history.Exchanges, record), true
	if x.Answered.After(w.began) {
		w.meter.Answered(p.url, x.Request.WantsWork(), len(result.Tasks))
	}
	w.tell(Event{Kind: Exchanged, Project: p.name, Tasks: len(result.Tasks), Findings: findings})
	w.examineSoon()
}
