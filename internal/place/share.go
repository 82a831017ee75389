package place

import "slices"

// Share is how the tasks of one lane share one card, where that has been measured. The zero value is not.
type Share struct {
	Tasks int     // at once
	CPUs  float64 // that each is seen to use
}

// Share returns the lane's share of a card.
func (l *Lane) Share(card int) Share {
	if l.Shares == nil {
		return Share{}
	}
	return l.Shares[card]
}

// Portion returns how much of a card one of the lane's tasks takes.
func (h *Host) Portion(l *Lane, card int) float64 {
	if n := l.Share(card).Tasks; n > 0 {
		return 1 / float64(n)
	}
	return h.Cards[card].Portion(l.GPUs)
}

// CPUsOn returns the CPUs that one of the lane's tasks takes, on some cards or none.
func (l *Lane) CPUsOn(cards CardSet) float64 {
	cpus := l.CPUs
	if l.Shares != nil {
		for i := range cards.All {
			cpus = max(cpus, l.Shares[i].CPUs)
		}
	}
	return cpus
}

// AtOnce returns how many of the lane's tasks a card runs when it has no others.
func (h *Host) AtOnce(l *Lane, card int) float64 {
	return min(1/h.Portion(l, card), float64(l.App.MostOn(card)))
}

// MostOn returns how many tasks the limit allows on a card.
func (l *Limit) MostOn(card int) int {
	if l.PerCard == nil || l.PerCard[card] <= 0 {
		return Unlimited
	}
	return l.PerCard[card]
}

// seat is a running task of an app that has limits for single cards.
type seat struct {
	app *Limit
	on  CardSet
}

// sit leaves the old list as it is, since copies of the load have it too.
func (u *Load) sit(s seat, n int) {
	u.seats = append(slices.Clone(u.seats), slices.Repeat([]seat{s}, max(n, 0))...)
	if i := slices.Index(u.seats, s); n < 0 && i >= 0 {
		u.seats = slices.Delete(u.seats, i, i+1)
	}
}

// SeatsFor returns how many more tasks an app's limit allows on a card.
func (u *Load) SeatsFor(app *Limit, card int) int {
	left := app.MostOn(card)
	for _, s := range u.seats {
		if s.app == app && s.on.Has(card) {
			left--
		}
	}
	return left
}

// Admits reports whether a card has room for one more of a lane's tasks.
func (u *Load) Admits(l *Lane, card int) bool { return u.hasRoom(l, card) && u.hasVideoMemory(l, card) }

func (u *Load) hasRoom(l *Lane, card int) bool {
	return u.CardFor(card, u.host.Portion(l, card), l.VideoMemory) >= 1 && u.SeatsFor(l.App, card) > 0
}
