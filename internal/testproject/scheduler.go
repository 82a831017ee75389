package testproject

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func (p *Project) serveScheduler(w http.ResponseWriter, r *http.Request) {
	text, err := textfile.Decode(r.Body, wire.MaxBytes)
	if err != nil {
		http.Error(w, "the request cannot be read: "+err.Error(), http.StatusBadRequest)
		return
	}
	fault := p.fault(Scheduling)
	if fault == Busy {
		answer(w, fault, nil)
		return
	}
	req, unreadable := wire.ParseRequest(text)
	x := locked(p, func() Exchange {
		var x Exchange
		if unreadable != nil {
			x.Reply = selection.PredictUnreadable(p.source, unreadable).Reply
		} else {
			x = p.schedule(req, baseURL(r))
		}
		if p.toDrop > 0 && len(x.Reply.Results) > 0 {
			p.toDrop, fault = p.toDrop-1, Drop
		}
		x.Dropped = fault != NoFault
		p.exchanges = append(p.exchanges[max(len(p.exchanges)+1-keptExchanges, 0):], x)
		return x
	})
	if p.options.OnExchange != nil {
		p.telling.Lock()
		p.options.OnExchange(x)
		p.telling.Unlock()
	}
	answer(w, fault, x.Reply.Encode())
}

// schedule adds to the model's reply what only a real project has: files, keys and messages for tasks.
func (p *Project) schedule(req *wire.Request, base string) Exchange {
	reply := p.model.Handle(req, float64(p.options.Now().UnixMicro())/1e6)
	x := Exchange{Request: req, Reply: reply}
	reply.MasterURL, reply.ProjectName = base, p.name()
	if reply.UserID == 0 {
		return x
	}
	p.addAccount(req, reply)
	p.addFiles(reply, base)

	current := p.codeKey.Key()
	switch held := req.CodeSignKey; {
	case held == "":
		reply.CodeSignKey = current.String()
	case p.retired[held] != nil:
		reply.CodeSignKey, reply.CodeSignKeySignature = current.String(), p.retired[held].Endorse(current)
	default:
		x.ForeignKey = held != current.String()
	}

	if reply.TricklesAcked {
		p.trickles = append(p.trickles, req.Trickles...)
	}
	reply.Trickles = p.toHost[req.HostID]
	delete(p.toHost, req.HostID)
	for _, f := range req.StickyFiles {
		if slices.Contains(p.toDelete, f.Name) {
			reply.DeleteFiles = append(reply.DeleteFiles, f.Name)
		}
	}
	return x
}

func trickle(task string, now time.Time, markup string) wire.Trickle {
	return wire.Trickle(fmt.Sprintf("<result_name>%s</result_name>\n<time>%d</time>\n%s", boincxml.Escape(task), now.Unix(), markup))
}
