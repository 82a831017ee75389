package words

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Reason words why a project is or is not asked for the CPU or a class of
// cards. It is a clause without a capital or a full stop.
func Reason(s *fetch.Snapshot, a fetch.Ask) string {
	w := reasonWords{s: s, Ask: a, r: a.Reason}
	return cmp.Or(w.asking(), w.projectBarred(), w.resourceClosed(), w.needMet(), string(a.Reason.Code))
}

// AskedDevices names what an ask is for: "4 CPUs", or its cards.
func AskedDevices(s *fetch.Snapshot, a fetch.Ask) string {
	if a.Class == fetch.None {
		return Count(s.CPUs, "CPU")
	}
	return CardNames(s, a.Cards)
}

// CardNames names a set of cards, counting those that are alike.
func CardNames(s *fetch.Snapshot, cards fetch.CardSet) string {
	var names []string
	alike := map[string]int{}
	for i := range cards.All {
		name := cmp.Or(s.Cards[i].Name, s.Cards[i].ID)
		if alike[name]++; alike[name] == 1 {
			names = append(names, name)
		}
	}
	for i, name := range names {
		if alike[name] > 1 {
			names[i] = fmt.Sprintf("%d x %s", alike[name], name)
		}
	}
	return strings.Join(names, ", ")
}

// AskedAmount words a demand: "18 h, 1 idle", or "nothing".
func AskedAmount(d wire.Demand) string {
	switch {
	case d.Seconds == 0:
		return "nothing"
	case d.Instances == 0:
		return Span(d.Seconds)
	case d.Instances == 1:
		return Span(d.Seconds) + ", 1 instance"
	}
	return Span(d.Seconds) + ", " + Decimal(d.Instances, 2) + " instances"
}

type reasonWords struct {
	s *fetch.Snapshot
	fetch.Ask
	r fetch.Reason
}

// busy says how long the devices have work for.
func (w reasonWords) busy() string {
	several := w.s.CPUs > 1
	if w.Class != fetch.None {
		several = w.Cards.Len() > 1
	}
	switch {
	case w.r.Busy == 0 && several:
		return "not all are busy"
	case w.r.Busy == 0:
		return "it has room for a task now"
	case w.r.Beyond:
		return "busy for over " + Span(w.r.Busy)
	}
	return "busy for " + Span(w.r.Busy)
}

func (w reasonWords) wait() string { return Span(w.r.Until - w.s.Now) }

func (w reasonWords) limit() string {
	if w.r.PerCard {
		return fmt.Sprintf("your limit of %d on a card for %s", w.r.Max, w.r.App)
	}
	if w.r.App == "" {
		return fmt.Sprintf("project_max_concurrent %d", w.r.Max)
	}
	return fmt.Sprintf("max_concurrent %d for %s", w.r.Max, w.r.App)
}

func (w reasonWords) asking() string {
	r := w.r
	switch r.Code {
	case fetch.BufferLow:
		if r.Busy == 0 {
			return fmt.Sprintf("%s; filling the buffer of %s", w.busy(), Span(w.s.Buffer.High()))
		}
		return fmt.Sprintf("%s, under the minimum of %s; filling to %s", w.busy(), Span(r.Bound), Span(w.s.Buffer.High()))
	case fetch.TopUp:
		return fmt.Sprintf("%s; topping up to %s, as a request is made anyway", w.busy(), Span(r.Bound))
	case fetch.FillIdle:
		if r.Bound > 0 {
			return fmt.Sprintf("%s; asking only for %s, to last until the project may be asked again", w.busy(), Span(r.Bound))
		}
		return w.busy() + "; asking only for what can start at once"
	case fetch.Trial:
		return w.busy() + "; asking for a little under the card's exact description, to see whether that earns another version"
	case fetch.Unproven:
		if r.Bound <= 1 {
			return w.busy() + "; one task at a time is taken, as the last ones failed here"
		}
		return fmt.Sprintf("%s; %s at most is taken until the project has settled on a version that works here", w.busy(), Span(r.Bound))
	case fetch.DeadlineBound:
		return fmt.Sprintf("%s; cut to what can safely be done within deadlines of %s", w.busy(), Span(r.Bound))
	case fetch.LimitBound:
		return fmt.Sprintf("%s; sized by %s", w.busy(), w.limit())
	case fetch.Rationed:
		return fmt.Sprintf("%s; cut to %s, so that the little that the project gives reaches every device", w.busy(), Count(r.Count, "task"))
	case fetch.Recovering:
		return "the last reply was lost; asking as before, so that its tasks come back for the same devices"
	case fetch.KeepOne:
		return "the project is not CPU-intensive and has 0 tasks; it should have 1"
	case fetch.FirstContact:
		return "a first request asks for 1 s, as no estimate is known yet"
	case fetch.WildEstimates:
		return fmt.Sprintf("%s; asking for 1 s, as the duration correction of %s is outside 0.02 to 80", w.busy(), Decimal(r.Bound, 3))
	case fetch.StarvedCards:
		return fmt.Sprintf("exclusions leave %s unused that this project may use", Count(r.Count, "card"))
	}
	return ""
}

func (w reasonWords) projectBarred() string {
	r := w.r
	switch r.Code {
	case fetch.Suspended:
		return "the project is suspended"
	case fetch.NoNewWork:
		return "the project is set to no new tasks"
	case fetch.InFlight:
		return "a request to the project is under way"
	case fetch.RequestDelay:
		return "the project may not be contacted for another " + w.wait()
	case fetch.Unreachable:
		return fmt.Sprintf("%s in a row got no usable reply; the next try is in %s", Count(r.Count, "request"), w.wait())
	case fetch.DownloadStalled:
		return "a download from the project has failed and waits to be tried again"
	case fetch.TooManyUploads:
		return fmt.Sprintf("%d tasks wait to be uploaded, over the limit of %d", r.Count, r.Max)
	case fetch.TooManyTasks:
		return fmt.Sprintf("the project has %d tasks queued, over the limit of %d", r.Count, r.Max)
	case fetch.HasOne:
		return "the project is not CPU-intensive and has its 1 task"
	case fetch.TaskSuspended:
		return fmt.Sprintf("the project has %s, which stops all its requests", Count(r.Count, "suspended task"))
	case fetch.MasterPagePending:
		return "the project's master page must be read first"
	}
	return ""
}

func (w reasonWords) resourceClosed() string {
	r, resource := w.r, Resource(w.Resource)
	switch r.Code {
	case fetch.Paused:
		return fmt.Sprintf("computing is paused (%s)", Count(r.Count, "device"))
	case fetch.Refused:
		if slices.Contains(w.s.Projects[w.Project].Refused, w.Resource) {
			return fmt.Sprintf("your preferences allow no %s work from this project", resource)
		}
		return "set to take no new work from this project"
	case fetch.Failing:
		return "it brought tasks that could not be done here; asking again in " + w.wait()
	case fetch.AskedAlready:
		return "this run has asked for it already"
	case fetch.NoApps:
		return fmt.Sprintf("the project has no %s application", resource)
	case fetch.Excluded:
		return fmt.Sprintf("exclusions keep the project's applications off %s", Count(r.Count, "card"))
	case fetch.Stranded:
		return fmt.Sprintf("exclusions leave no card for %s of %s, and more might come", Count(r.Count, "task"), r.App)
	case fetch.BackedOff:
		return fmt.Sprintf("%s, but the last request brought no work for it; backed off for another %s", w.busy(), w.wait())
	case fetch.ServerLimit:
		return fmt.Sprintf("%s, but the project's limit was reached at %s; asking again when some are done, or in %s",
			w.busy(), Count(r.Count, "task"), w.wait())
	case fetch.LeavesRoom:
		return fmt.Sprintf("%s; it is asked only at the last moment, as its tasks count against the %d that the project allows a better card",
			w.busy(), r.Max)
	case fetch.LostReplyFirst:
		return "the last reply was lost, and asking for this now could draw its tasks to the wrong device"
	}
	return ""
}

func (w reasonWords) needMet() string {
	r := w.r
	switch r.Code {
	case fetch.BufferFull:
		if r.Busy < r.Bound {
			return w.busy() + ", but there is no room that this project's tasks could fill"
		}
		return fmt.Sprintf("%s; work is asked for below %s", w.busy(), Span(r.Bound))
	case fetch.Backup:
		return fmt.Sprintf("%s; a project with share 0 is asked only within %s of falling idle", w.busy(), Span(r.Bound))
	case fetch.Outranked:
		return fmt.Sprintf("%s; %s comes first, by resource share and recent work", w.busy(), cmp.Or(w.s.Projects[r.Rival].Name, w.s.Projects[r.Rival].URL))
	case fetch.OtherClass:
		return fmt.Sprintf("%s; the request describes another class of %s card", w.busy(), Resource(w.Resource))
	case fetch.ConcurrencyLimit:
		return fmt.Sprintf("under %s, no more could run within the buffer of %s", w.limit(), Span(w.s.Buffer.High()))
	case fetch.Deadlines:
		return fmt.Sprintf("%s of work comes first, and with deadlines of %s more would risk being late", Span(r.Queued), Span(r.Bound))
	case fetch.Surplus:
		return fmt.Sprintf("%s, but %s has %s queued for the devices that it can use, against %s",
			w.busy(), cmp.Or(r.App, "the project"), Span(r.Queued), Span(r.Bound))
	case fetch.HungrierFirst:
		return w.busy() + "; the little that the project gives goes to hungrier devices first"
	}
	return ""
}
