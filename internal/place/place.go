// Package place decides which task runs where. The engine starts tasks by it,
// and work fetch plays the queue forward by it, so the two cannot disagree.
//
// Tasks that can stand in for each other form a [Lane]. The caller keeps the
// queues and shows only the head of each, so placing a task costs the same
// however many wait. The package has no clock. Times are seconds, sizes bytes.
package place

import (
	"math"
	"math/bits"
)

// MaxCards is the most cards that a host can have.
const MaxCards = 64

// CardSet is a set of cards: bit i stands for the host's card i.
type CardSet uint64

// Has reports whether card i is in the set.
func (c CardSet) Has(i int) bool { return c>>i&1 != 0 }

// Len returns the number of cards in the set.
func (c CardSet) Len() int { return bits.OnesCount64(uint64(c)) }

// All yields the index of each card in the set, lowest first.
func (c CardSet) All(yield func(int) bool) {
	for c != 0 && yield(bits.TrailingZeros64(uint64(c))) {
		c &= c - 1
	}
}

// Tolerance absorbs the rounding of fractions such as 0.33 and 1/3.
const Tolerance = 1e-3

// Host is what tasks may use, and the lanes that compete for it.
type Host struct {
	CPUs   int
	Memory float64 // 0 is no limit
	Cards  []Card
	Paused CardSet
	Lanes  []*Lane
}

// Card is one GPU.
type Card struct {
	FLOPS  float64 // at its peak; 0 if unknown
	Memory int64   // that the driver leaves usable; 0 if unknown
	// Taken is how much of that other programs have just now; 0 if unknown.
	Taken int64
	// Tasks is how many run on it at once. With 0, each takes what its lane says.
	Tasks int
}

// Portion returns how much of the card a task of so many GPUs takes.
func (c *Card) Portion(gpus float64) float64 {
	if gpus <= 1 && c.Tasks > 0 {
		return 1 / float64(c.Tasks)
	}
	return min(gpus, 1)
}

// Limit counts running tasks against a max_concurrent.
type Limit struct {
	Most    int // 0 is no limit
	Running int
	// PerCard, unless nil, holds the most on each card, or 0. Only an app has it.
	PerCard []int
}

// Unlimited is the places that are left where there is no limit.
const Unlimited = math.MaxInt32

// Left returns how many more tasks may run. It is negative after the limit has been lowered.
func (l *Limit) Left() int {
	if l.Most <= 0 {
		return Unlimited
	}
	return l.Most - l.Running
}

// Project is what the lanes of one project have in common.
type Project struct {
	Limit
	Share float64
	// Served is how much it has had for its share, running tasks included. The least served goes first.
	Served float64
}

// Serve counts work that the project has had, in any unit that all projects share.
func (p *Project) Serve(work float64) {
	const backupShare = 1e-9
	p.Served += work / max(p.Share, backupShare)
}

// Lane is a queue of tasks with the same needs.
type Lane struct {
	Project *Project
	App     *Limit
	// CPUs, GPUs and VideoMemory are what each task takes, and Cards where it may run.
	CPUs, GPUs  float64
	VideoMemory int64
	Cards       CardSet
	// Spare are those of its cards that it takes only when no other lane wants them, or when it is urgent.
	Spare CardSet
	// Kept are those that are kept for other lanes just now.
	Kept CardSet
	// Regardless is set when its first task can wait no longer for video memory to come free.
	Regardless bool
	// Shares, unless nil, has an entry for each card. It is for tasks of at most one GPU.
	Shares []Share

	Running int
	Waiting bool
	Next    Task // the first that waits

	// Urgent is set when its share of the devices would not meet its deadlines, and
	// Critical when, besides, it cannot wait for earlier ones. See [Host.Review].
	Urgent, Critical bool
}

// Task is what sets a task apart from the others of its lane.
type Task struct {
	Deadline float64
	Memory   float64
	Serial   uint64 // in order of arrival
	Started  bool
}

func (l *Lane) own() CardSet { return l.Cards &^ l.Spare }

// Width is the number of cards that a task of the lane needs.
func (l *Lane) Width() int { return int(math.Ceil(l.GPUs - Tolerance)) }

// Places returns how many more of the lane's tasks the limits allow.
func (l *Lane) Places() int { return min(l.Project.Left(), l.App.Left()) }

// Count notes that n more of the lane's tasks run.
func (l *Lane) Count(n int) {
	l.Running += n
	l.Reserve(n)
}

// Reserve takes n places under the lane's limits, for tasks that have yet to start.
func (l *Lane) Reserve(n int) {
	l.Project.Running += n
	l.App.Running += n
}

// SharesLimitWith reports whether two lanes compete for places.
func (l *Lane) SharesLimitWith(o *Lane) bool {
	return l.Project == o.Project && (l.Project.Most > 0 || l.App == o.App && l.App.Most > 0)
}

// CompetesWith reports whether two lanes compete for devices.
func (l *Lane) CompetesWith(o *Lane) bool { return l.Cards&o.Cards != 0 || l.GPUs == 0 && o.GPUs == 0 }

// Before orders lanes that wait. GPUs go first, since their tasks need CPUs too; then
// deadlines at risk; then tasks that have begun; then, under one limit, the faster
// cards; then the tasks that fewest cards can run; then the project that is owed most.
func (h *Host) Before(a, b *Lane) bool {
	switch {
	case (a.GPUs == 0) != (b.GPUs == 0):
		return b.GPUs == 0
	case a.Urgent != b.Urgent:
		return a.Urgent
	case a.Critical != b.Critical && !a.SharesLimitWith(b):
		return a.Critical
	case a.Urgent:
	case a.Next.Started != b.Next.Started:
		return a.Next.Started
	case a.Cards != b.Cards && a.SharesLimitWith(b) && h.fastest(a) != h.fastest(b):
		return h.fastest(a) > h.fastest(b)
	case a.own().Len() != b.own().Len():
		return a.own().Len() < b.own().Len()
	case a.Project.Served != b.Project.Served:
		return a.Project.Served < b.Project.Served
	}
	return a.Next.Deadline < b.Next.Deadline || a.Next.Deadline == b.Next.Deadline && a.Next.Serial < b.Next.Serial
}

func (h *Host) fastest(l *Lane) (flops float64) {
	for i := range l.Cards.All {
		flops = max(flops, h.Cards[i].FLOPS)
	}
	return flops
}
