package place

// leastVideoMemory is about what a context takes, and so the need of a task that states none.
const leastVideoMemory = 128 << 20

// DesktopMemory is as much of a card's memory as projects allow for when they say what a task needs.
func DesktopMemory(usable int64) int64 { return min(usable/8, 512<<20) }

// Overrun counts bytes that a card's tasks are seen to have beyond their stated needs.
func (u *Load) Overrun(card int, bytes int64) { u.overrun[card] += bytes }

// hasVideoMemory reports whether a card has the memory free just now for one more of a lane's tasks.
func (u *Load) hasVideoMemory(l *Lane, card int) bool {
	c := &u.host.Cards[card]
	return c.holds(l, u.promised[card], u.overrun[card])
}

// Holds reports whether other programs leave a card the memory for one of a lane's tasks.
func (c *Card) Holds(l *Lane) bool { return c.holds(l, 0, 0) }

func (c *Card) holds(l *Lane, promised, overrun int64) bool {
	taken := c.Taken
	if taken <= DesktopMemory(c.Memory) {
		taken = 0
	}
	return l.Regardless || c.Memory == 0 || taken+overrun == 0 || taken+promised+overrun+max(l.VideoMemory, leastVideoMemory) <= c.Memory
}

// LacksVideoMemory reports whether one of a lane's cards would take its task, but for the memory that is free just now.
func (u *Load) LacksVideoMemory(l *Lane) bool {
	for card := range (l.Cards &^ l.Kept).All {
		if u.hasRoom(l, card) && !u.hasVideoMemory(l, card) {
			return true
		}
	}
	return false
}
