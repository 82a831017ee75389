package engine

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// takeLooseFiles has the files fetched that a reply names apart from its tasks.
func (e *Engine) takeLooseFiles(p *Project, reply *wire.Reply, now float64) {
	project, sticky := reply.LooseFiles()
	for i := range sticky {
		e.keepLoose(p, &sticky[i], false, now)
	}
	// A reply that did not get as far as the account says nothing of them.
	if reply.UserID != 0 || reply.ProjectFiles != nil {
		e.replaceShared(p, &p.ProjectFiles, project, now)
	}
	e.replaceShared(p, &p.UserFiles, wire.UserFiles(p.Account.ProjectPreferences, p.Account.Venue), now)
}

func (e *Engine) replaceShared(p *Project, list *[]wire.FileRef, files []wire.NamedFile, now float64) {
	old := *list
	*list = nil
	for i := range files {
		ref := wire.FileRef{Name: strings.Clone(files[i].Name), OpenName: strings.Clone(files[i].OpenName)}
		if e.keepLoose(p, &files[i], !slices.Contains(old, ref), now) {
			*list = append(*list, ref)
			p.useFiles(ref.Name)
		}
	}
	for _, ref := range old {
		if f := p.files[ref.Name]; f != nil && !p.shares(ref.Name) {
			f.loose = false
			e.wake(f, 0, now)
		}
		e.releaseFiles(p, ref.Name)
	}
}

// keepLoose reports whether the file may be had. Looking at it anew makes its links.
func (e *Engine) keepLoose(p *Project, sent *wire.NamedFile, anew bool, now float64) bool {
	known := p.files[sent.Name]
	if p.volunteersOwn(sent.Name) || p.volunteersOwn(cmp.Or(sent.OpenName, sent.Name)) || known != nil && known.differs(&sent.File) && p.stillUses(sent.Name, nil) {
		return false
	}
	f := e.describeFile(p, &sent.File, false, now)
	if anew && f.State == state.Present {
		f.State = state.Wanted
	}
	if f.loose = f.State == state.Wanted; f.loose {
		e.queueTransfer(f)
	}
	return true
}
