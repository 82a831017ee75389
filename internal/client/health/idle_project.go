package health

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

const (
	secondProject = "A second project keeps it busy meanwhile."
	waitFix       = "Nothing to do: this passes by itself."
	// A project's delay that keeps a device idle for longer than this is worth a warning.
	delayPatience = hour / 6
)

// ofProject returns why a project gives the device no task. It is never empty. Tasks that
// are held come first, then what keeps the project from being asked, and last what it answered.
func (x subject) ofProject(p *api.Project, waiting []*api.Task) (all []cause) {
	if p.Paused {
		return []cause{because(pausing, "project-paused", "you have paused this project", "`fetchagent resume --project "+words.Shell(p.Master())+"` goes on.")}
	}
	for _, t := range waiting {
		all = append(all, x.ofTask(p, t))
	}
	// A paused task does not keep others from being fetched.
	if slices.ContainsFunc(waiting, (*api.Task).Queued) {
		return all
	}
	ask, planned := x.ask(p)
	barred := x.barred(p)
	supply := cmp.Or(x.unwanted(p), x.unreachable(p), x.unasked(p, ask, planned))
	// A request that fails, or is not made, does not end what the card lacks.
	if i := slices.IndexFunc(p.Refusals, x.refusedBy); i >= 0 && p.Refusals[i].Lasting && supply.Code != "" && x.unwanted(p).Code == "" && supply.Code != "excluded" {
		all = append(all, because(wanting, p.Refusals[i].Cause, p.Refusals[i].Why, p.Refusals[i].Fix))
	}
	if supply.Code == "" && (barred == nil || ask.Reason.Code != fetch.Failing) {
		supply = x.answered(p, ask, planned)
	}
	if all = append(all, barred...); supply.Code != "" {
		all = append(all, supply)
	}
	return all
}

func (x subject) ofTask(p *api.Project, t *api.Task) cause {
	switch {
	case t.Paused:
		return because(pausing, "task-paused", "you have paused its task "+t.Name, "`fetchagent resume --task "+words.Shell(t.Name)+"` goes on.")
	case t.State == api.TaskReceived:
		return x.ofDownloads(p)
	case t.State == api.TaskNoCard:
		return because(settled, "needs-cards", "its tasks need a further card, which is not there", missingCardFix)
	case t.State == api.TaskPostponed && t.Setback != nil && t.Setback.OfHost:
		return because(settled, "host-fault", "its tasks cannot start: "+t.Setback.Why, hostFaultFix)
	case t.State == api.TaskPostponed:
		c := because(settled, "postponed", "its tasks have asked to be run later", "They are tried again by themselves. `fetchagent abort` gives one back.")
		if t.Setback != nil && t.Setback.Why != "" {
			c.Why += ": " + t.Setback.Why
		}
		return c
	case t.Obstacle == api.AtLimit:
		return limited("its tasks wait under a max_concurrent of app_config.xml")
	case t.Obstacle == api.NoMemory:
		return because(wanting, "memory", "its tasks wait for memory, of which all may use "+words.Megabytes(int64(x.Limits.Memory.Value)),
			"Raise "+cmp.Or(x.Limits.Memory.Setting, "ram_max_used_idle_pct")+" with `fetchagent config set`.")
	case t.Obstacle == api.NoCPU:
		return because(settled, "needs-cpus", "its next task needs more CPUs than are free", "It starts when others end. To use more CPUs, raise max_ncpus_pct.")
	case t.Obstacle == api.NoVideoMemory:
		return x.lacksVideoMemory(t)
	case t.Obstacle == api.NoCard:
		return because(settled, "needs-cards", "its tasks need more cards than are free", "They start when other tasks end.")
	}
	return because(feeding, "starting", "a task is about to start", waitFix)
}

func (x subject) lacksVideoMemory(t *api.Task) cause {
	why := "its tasks wait for video memory"
	if t.VideoMemory > 0 {
		why = "its tasks wait for " + words.Megabytes(t.VideoMemory) + " of video memory"
	}
	if free := x.device.FreeMemory; free != nil {
		why += ", and " + words.Megabytes(*free) + " is free"
	}
	return because(wanting, "video-memory", why, "Close the program that has it, which `fetchagent probe --live` names if it can. The tasks then start by themselves.")
}

func limited(why string) cause {
	return because(settled, "concurrency-limit", why, "Raise the limit with `fetchagent appconfig limit`, or attach a second project.")
}

func (x subject) ofDownloads(p *api.Project) cause {
	if x.Offline {
		return x.offline("its tasks' files cannot come")
	}
	return cmp.Or(x.failedTransfer(p, false), because(feeding, "downloading", "its tasks wait for their files", waitFix))
}

func (x subject) offline(effect string) cause {
	h := x.Limits.Network
	return because(settled, "offline", effect+", as the network may not be used "+h.Words(x.Now), holdFix(h, " --network"))
}

func (x subject) failedTransfer(p *api.Project, upload bool) cause {
	for i := range x.Transfers {
		if f := &x.Transfers[i]; f.Project == p.URL && f.Upload == upload && f.Setback != nil {
			what := map[bool]string{false: "a download", true: "an upload"}[upload]
			return because(wanting, "transfer-failed", what+" has failed: "+f.Setback.Why, transferFix(f.Setback)+" `fetchagent resume --transfers` tries now.")
		}
	}
	return cause{}
}

// unwanted returns the setting by which the project is not to be asked for the device, if any.
func (x subject) unwanted(p *api.Project) cause {
	r, allow := x.device.Resource, "`fetchagent work allow "+words.Shell(p.Master())
	kind := words.Resource(r)
	switch {
	case p.Detaching:
		return because(settled, "leaving", "it is being detached", "Attach another project.")
	case p.DetachWhenDone:
		return because(settled, "leaving", "it is to be detached when its tasks are done", allow+"` stays with it.")
	case p.Ended:
		return because(wanting, "leaving", "the project has ended", "Detach from it, and attach another.")
	case p.AppsInDoubt:
		return because(settled, "host-fault", "its app_info.xml has a fault, so it is asked for no work", "Mend the file, and run `fetchagent config reread`.")
	case p.NoNewWork && p.StoppedByManager:
		return because(settled, "work-stopped", "your account manager has stopped new work", "Allow it on the account manager's site.")
	case p.NoNewWork:
		return because(settled, "work-stopped", "you have stopped new work with `fetchagent work stop`", allow+"` asks again.")
	case slices.Contains(p.NoWorkFor, r):
		return because(settled, "work-stopped", "you have stopped new "+kind+" work with `fetchagent work stop`", allow+" --resource "+string(r)+"` asks again.")
	case slices.Contains(p.ForbiddenByManager, r):
		return because(settled, "forbidden", "your account manager allows it no "+kind+" work", "Allow it on the account manager's site.")
	case slices.Contains(p.Forbidden, r):
		return because(settled, "forbidden", "your preferences on its site allow no "+kind+" work", "Allow it there, and run `fetchagent fetch --force`.")
	}
	return cause{}
}

// barred returns what the agent holds against the device, after failures.
func (x subject) barred(p *api.Project) (all []cause) {
	for _, b := range p.Bars {
		if b.Card == x.device.ID {
			all = append(all, because(failing, "failing",
				fmt.Sprintf("%s kept failing here (%s), and is kept off this card for %s", words.Version(b.Version), b.LastFailure, words.Span(b.Until-x.Now)), barFix(p)))
		}
	}
	for _, c := range p.Closures {
		if x.among(c.Resource == x.device.Resource, c.Cards) {
			all = append(all, because(failing, "failing",
				fmt.Sprintf("its tasks could not be done here (%s); asking again in %s", c.Why, words.Span(c.Until-x.Now)), closureFix(p)))
		}
	}
	return all
}

// among reports whether the device is one of some cards of its kind. No cards stand for all.
func (x subject) among(ofItsKind bool, cards []string) bool {
	return ofItsKind && (len(cards) == 0 || slices.Contains(cards, x.device.ID))
}

func (x subject) refusedBy(r api.Refusal) bool {
	return x.among(r.Resource == x.device.Resource, r.Cards)
}

// unreachable returns why no request gets through, or is accepted, if so.
func (x subject) unreachable(p *api.Project) cause {
	if x.Offline {
		return x.offline("it cannot be asked")
	}
	if why := failure(p); why != "" {
		return because(settled, "unreachable", why+x.nextTry(p, p.NextRequest), unreachableFix)
	}
	if i := slices.IndexFunc(p.Refusals, func(r api.Refusal) bool { return r.Resource == "" }); i >= 0 {
		r := p.Refusals[i]
		c := because(settled, r.Cause, r.Why, r.Fix)
		if r.Cause == string(audit.Down) {
			c.bearing, c.Why = wanting, c.Why+x.nextTry(p, p.NextRequest)
		}
		return c
	}
	return cause{}
}

func (x subject) nextTry(p *api.Project, at float64) string {
	if at = max(at, p.NextRequest); at >= x.Now+1 {
		return "; asking again in " + words.Span(at-x.Now)
	}
	return ""
}

// ask returns what work fetch last decided for the project and the device, and that in words.
func (x subject) ask(p *api.Project) (fetch.Ask, string) {
	basis := x.Plan.Basis
	basis.Now = x.Now // so that waits count down
	card := slices.IndexFunc(basis.Cards, func(c fetch.Card) bool { return c.ID == x.device.ID })
	for _, a := range x.Plan.Asks {
		if basis.Projects[a.Project].URL == p.URL && a.Resource == x.device.Resource && (a.Class == fetch.None || card >= 0 && a.Cards.Has(card)) {
			return a, words.Reason(&basis, a)
		}
	}
	return fetch.Ask{}, ""
}

// unasked returns what keeps work fetch from asking however much the project has, if anything does.
func (x subject) unasked(p *api.Project, ask fetch.Ask, planned string) cause {
	// A class is still asked for on behalf of its other cards.
	if slices.Contains(p.Excluded, x.device.ID) {
		ask.Reason.Code = fetch.Excluded
	}
	switch ask.Reason.Code {
	case fetch.Excluded, fetch.Stranded:
		return because(settled, "excluded", "cc_config.xml excludes its apps from this card", x.includeFix())
	case fetch.NoApps:
		c := because(wanting, string(audit.NoApp), "it has no app for "+words.Resource(x.device.Resource), "Attach a project that has one, if this device should work.")
		// Few volunteers who choose a project for one device expect it to fill the CPU or its graphics too.
		if x.card == nil || x.card.Integrated.Value || p.NonCPUIntensive {
			c.bearing = settled
		}
		return c
	case fetch.HasOne:
		return because(settled, "has-one", planned, "Attach a project that computes.")
	case fetch.ConcurrencyLimit:
		return limited(planned)
	case fetch.DownloadStalled, fetch.TooManyUploads:
		if c := x.failedTransfer(p, ask.Reason.Code == fetch.TooManyUploads); c.Code != "" {
			c.Why = "it is asked for no work while files wait, and " + c.Why
			return c
		}
		return because(passing, "transfers", planned, "More is asked for once the files have moved.")
	}
	return cause{}
}

// answered returns what the project last said of the device or, if it has said nothing, when it is asked.
func (x subject) answered(p *api.Project, ask fetch.Ask, planned string) cause {
	if i := slices.IndexFunc(p.Refusals, x.refusedBy); i >= 0 {
		r := p.Refusals[i]
		return because(wanting, r.Cause, r.Why+x.nextTry(p, ask.Reason.Until), r.Fix)
	}
	switch wait := p.NextRequest - x.Now; {
	case x.Asking == p.URL:
		return because(passing, "asking", "a request is under way", waitFix)
	case slices.Contains([]fetch.Code{fetch.BackedOff, fetch.ServerLimit, fetch.Failing, fetch.Unreachable}, ask.Reason.Code):
		return because(wanting, "backed-off", planned, "`fetchagent fetch --force` asks now. "+secondProject)
	case wait > delayPatience:
		return because(wanting, "request-delay", "it allows no request for another "+words.Span(wait), secondProject)
	case wait >= 1:
		return because(passing, "request-delay", "it allows no request for another "+words.Span(wait), waitFix)
	case planned == "" || ask.Seconds > 0 || x.Asking != "":
		return because(passing, "asking", "it is about to be asked", waitFix)
	}
	return because(passing, "planned", planned, "`fetchagent plan` shows when it is asked.")
}
