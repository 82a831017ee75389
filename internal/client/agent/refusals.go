package agent

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/health"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/diagnose/rules"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// servedBefore returns the resources for which the project has sent tasks: for cards,
// under a description that those now described meet. What a better card got says nothing of a lesser.
func servedBefore(call *engine.Call) map[wire.Resource]bool {
	served, classes := map[wire.Resource]bool{}, call.Snapshot.Classes
	for _, v := range call.Project.Versions {
		served[v.Usage.Resource] = true
	}
	for _, ask := range call.Plan.Asks {
		if ask.Class == fetch.None {
			continue
		}
		met, other := false, false
		for _, x := range call.Project.History.Exchanges {
			for _, a := range x.Answers {
				if i := slices.IndexFunc(classes, func(c fetch.Class) bool { return c.ID == a.Class }); i >= 0 && a.Resource == ask.Resource && len(a.Got) > 0 {
					met, other = met || classes[ask.Class].Counted&^classes[i].Counted == 0, true
				}
			}
		}
		if other {
			served[ask.Resource] = met
		}
	}
	return served
}

func keyFix(p *engine.Project) string {
	return fmt.Sprintf("Run `fetchagent attach %s` again, with the key that the project's site shows.", words.Shell(p.Master()))
}

// verdicts returns why a reply left out each of the devices that were asked for, if it tells.
func verdicts(call *engine.Call, result *audit.Result) (all []api.Refusal) {
	add := func(r wire.Resource, cards fetch.CardSet, causes []audit.Cause) {
		why, fix := rules.OfOurRefusal(causes, r)
		if causes[0].Reason == audit.Account {
			fix = keyFix(call.Project)
		}
		refusal := api.Refusal{Resource: r, Cause: string(causes[0].Reason), Why: fmt.Sprintf("%.600s", why), Fix: fix}
		for i := range cards.All {
			refusal.Cards = append(refusal.Cards, call.Snapshot.Cards[i].ID)
		}
		refusal.Lasting = causes[0].Reason == audit.Unsuited && causes[0].Likelihood == audit.Stated
		all = append(all, refusal)
	}
	if causes := result.TurnedAway(); causes != nil {
		add("", 0, causes)
		return all
	}
	for _, ask := range call.Plan.Asks {
		if causes := result.Unserved(ask.Resource); causes != nil {
			cards := ask.Cards
			if reason := causes[0].Reason; ask.Class != fetch.None && (reason == audit.Unsuited || reason == audit.Driver) {
				cards = cmp.Or(cards&call.Snapshot.Classes[ask.Class].Own, cards)
			}
			add(ask.Resource, cards, causes)
		}
	}
	return all
}

// Remember keeps a reply's refusals, in place of the earlier ones for the same devices.
func Remember(e *engine.Engine, p *engine.Project, x *api.Exchange) {
	for _, t := range x.Tasks {
		if !t.Damaged && t.GivenBack == "" {
			e.Served(p, t.Resource, t.Cards)
		}
	}
	refusals := make([]state.Refusal, len(x.Refusals))
	for i, r := range x.Refusals {
		refusals[i] = state.Refusal(r)
	}
	e.Refused(p, refusals)
}

// withoutEchoes drops the last replies' refusals where the finding of an idle device says the same, and names the device.
func withoutEchoes(all []finding.Finding) []finding.Finding {
	var fixes strings.Builder
	for _, f := range all {
		if f.Code == health.WithoutWork {
			fixes.WriteString(f.Fix)
		}
	}
	return slices.DeleteFunc(all, func(f finding.Finding) bool {
		return slices.Contains([]finding.Code{rules.Refused, rules.VagueRefusal, rules.Starved}, f.Code) && !isRefusal(f) && f.Fix != "" && strings.Contains(fixes.String(), f.Fix)
	})
}
