package procs

// CPUSeconds returns the CPU time of the head's descendants, and whether any could be seen.
func (f *Family) CPUSeconds() (seconds float64, ok bool) {
	const ticksPerSecond = 100 // on every architecture that Go has
	below := f.Read().Below(f.Head)
	for _, p := range below {
		seconds += float64(p.AllTicks) / ticksPerSecond
	}
	return seconds, len(below) > 0
}
