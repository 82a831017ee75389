package fetch

import "github.com/fetchagent/fetchagent/internal/place"

// Share is how many tasks of a version a card runs at once, and the CPUs of each, where the agent measures that.
type Share = place.Share

// sharing returns how many of the version's tasks a card runs at once by measurement,
// and how many times the work of one alone they do. Both are 1 where that is not measured.
func (v *Version) sharing(card int) (tasks, gain float64) {
	if v.Shares == nil || v.Shares[card].Tasks == 0 {
		return 1, 1
	}
	return float64(v.Shares[card].Tasks), v.Gains[card]
}

// crowd returns the instances that the server counts for one of a lane's cards. It knows nothing of measured sharing.
func (d *devicePlanner) crowd(l *lane) float64 {
	if l.Class == None || l.past.served == nil {
		return 1
	}
	got, sum := &l.past.served.Got[0], 0.0
	v := d.s.Projects[l.Project].version(got.App, got.PlanClass)
	for i := range l.cards.All {
		tasks, _ := v.sharing(i)
		sum += tasks * v.counted(got, i)
	}
	return max(sum/l.devices, 1)
}

// counted returns the part of a card that the server counts for a task, if its share has been measured, and else 1.
func (v *Version) counted(got *Delivery, card int) float64 {
	if v.Shares == nil || v.Shares[card].Tasks == 0 || got.Tasks == 0 {
		return 1
	}
	return min(got.Instances/float64(got.Tasks), 1)
}

// portion returns how much of a card a job takes.
func (d *deviceRules) portion(j *job, card int) float64 {
	return d.host.Portion(&place.Lane{GPUs: j.gpus, Shares: d.s.Tasks[j.task].Shares}, card)
}

// seats returns how many more of a project's tasks the limits for one card allow, whichever app it sends.
func (d *deviceRules) seats(project, card int) float64 {
	h, most := &d.projects[project], 0
	if !h.seated {
		return place.Unlimited
	}
	for i, a := range candidates(&d.s.Projects[project], d.s.Cards[card].Resource) {
		if !a.Excluded.Has(card) {
			most = max(most, d.load.SeatsFor(&d.apps[int(h.firstApp)+i], card))
		}
	}
	return float64(most)
}

// seatedWidth returns how many of some cards an app keeps busy under its limits for single cards.
func (d *deviceRules) seatedWidth(app *App, cards CardSet, gpus float64) (width float64) {
	limit := place.Limit{PerCard: app.PerCard}
	for i := range cards.All {
		portion := d.host.Cards[i].Portion(gpus)
		if d.s.Cards[i].Tuned {
			portion = 1 // its share is within its limit, and takes the whole card
		}
		width += min(float64(limit.MostOn(i))*portion, 1)
	}
	return width
}
