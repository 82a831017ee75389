package explain

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/fetchagent/fetchagent/fetch/selection"
)

// Choice is how the versions of one app compare on one column.
type Choice struct {
	App string
	// Winner is nil if no version is feasible, and RunnerUp if no other is.
	Winner, RunnerUp *Cell
	// Chance is how often the winner survives the server's random factor.
	Chance float64
	// Locked is the version, faster than any winner, that takes the least to
	// unlock, and Obstacles are the checks to be met. It is nil if there is none.
	Locked    *Cell
	Obstacles []selection.Failure
}

func (c *Column) choose() {
	var apps []string
	for i := range c.Cells {
		if cell := &c.Cells[i]; !cell.Obsolete() && !slices.Contains(apps, cell.Version.App) {
			apps = append(apps, cell.Version.App)
		}
	}
	for _, app := range apps {
		c.Choices = append(c.Choices, c.choice(app))
	}
}

func (c *Column) choice(app string) Choice {
	choice := Choice{App: app}
	var feasible, barred []*Cell
	for i := range c.Cells {
		switch cell := &c.Cells[i]; {
		case cell.Version.App != app || cell.Obsolete():
		case cell.Wins:
			choice.Winner = cell
		case len(cell.Obstacles()) == 0:
			feasible = append(feasible, cell)
		default:
			barred = append(barred, cell)
		}
	}
	if choice.Winner != nil {
		choice.Chance = chance(choice.Winner, feasible)
		if len(feasible) > 0 {
			choice.RunnerUp = slices.MaxFunc(feasible, func(a, b *Cell) int { return cmp.Compare(a.RankFLOPS, b.RankFLOPS) })
		}
		barred = slices.DeleteFunc(barred, func(cell *Cell) bool { return cell.RankFLOPS <= choice.Winner.RankFLOPS })
	}
	if len(barred) > 0 {
		choice.Locked = slices.MinFunc(barred, func(a, b *Cell) int {
			return cmp.Or(cmp.Compare(c.effort(a), c.effort(b)), cmp.Compare(b.RankFLOPS, a.RankFLOPS))
		})
		choice.Obstacles = choice.Locked.Obstacles()
	}
	return choice
}

// chance draws the server's noise a fixed number of times, from a fixed seed.
func chance(winner *Cell, others []*Cell) float64 {
	const draws = 4000
	random := rand.New(rand.NewPCG(1, 1))
	noisy := func(c *Cell) float64 { return c.RankFLOPS * max(1+c.Spread*random.NormFloat64(), 0.1) }
	wins := 0
	for range draws {
		own := noisy(winner)
		if !slices.ContainsFunc(others, func(c *Cell) bool { return noisy(c) > own }) {
			wins++
		}
	}
	return float64(wins) / draws
}

// Understated reports whether a check of video memory fails on a figure below what the board has.
func (c *Column) Understated(f selection.Failure) bool {
	return f.Check == selection.CheckGPURAM && float64(c.BoardMemory) >= f.Need
}

// ReportWouldMend is [Column.Understated] for the one figure in which a client may state the board's memory.
func (c *Column) ReportWouldMend(f selection.Failure) bool {
	return c.Understated(f) && f.HaveText == "totalGlobalMem"
}

// ReportMayMend is [Column.ReportWouldMend] where the board's memory is known
// only from the request, and looks like a round size less the driver's share.
func (c *Column) ReportMayMend(f selection.Failure) bool {
	const step = 128 << 20
	return f.Check == selection.CheckGPURAM && f.HaveText == "totalGlobalMem" && !c.BoardKnown &&
		f.Need <= math.Ceil(f.Have/step)*step
}

// The efforts are far enough apart that several of one kind weigh less than one of the next.
const (
	waiting      = 1
	aSetting     = 10
	software     = 100
	askingOthers = 1_000
	hardware     = 10_000
)

func (c *Column) effort(cell *Cell) (sum float64) {
	for _, f := range cell.Obstacles() {
		sum += c.effortOf(f)
	}
	return sum
}

func (c *Column) effortOf(f selection.Failure) float64 {
	switch {
	case f.Check.Passing():
		return waiting
	case c.ReportWouldMend(f), c.ReportMayMend(f):
		return aSetting
	case c.Understated(f):
		return askingOthers
	}
	switch f.Check {
	case selection.CheckBeta, selection.CheckSelected, selection.CheckResourcePref, selection.CheckPreference:
		return aSetting
	case selection.CheckClient, selection.CheckClassSupport, selection.CheckDriver, selection.CheckCUDA, selection.CheckCAL,
		selection.CheckCALLibraries, selection.CheckHasOpenCL, selection.CheckNoOpenCL, selection.CheckOpenCL, selection.CheckOpenCLRevision,
		selection.CheckVirtualBox, selection.CheckVirtualization, selection.CheckDocker, selection.CheckWSL,
		selection.CheckOS, selection.CheckOSVersion, selection.CheckLibc, selection.CheckAndroid:
		return software
	case selection.CheckClassKnown, selection.CheckSpeed, selection.CheckPrimary, selection.CheckUser:
		return askingOthers
	}
	// Of two versions that want a better card, the nearer one is the smaller change.
	if f.Need > f.Have {
		return hardware + 1 - f.Have/f.Need
	}
	return hardware
}
