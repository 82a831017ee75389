package agent

import (
	"runtime"
	"runtime/debug"
	"sync/atomic"
)

// tidy gives back the memory that a large reply or state has taken, which the
// runtime would keep for long. It takes and returns the bytes allocated when it last did so.
func (a *Agent) tidy(last uint64) uint64 {
	const worthwhile = 8 << 20
	var memory runtime.MemStats
	if runtime.ReadMemStats(&memory); memory.TotalAlloc-last >= worthwhile {
		runtime.GC() // a pooled buffer outlasts one collection
		debug.FreeOSMemory()
		a.db.Unmap()
		runtime.ReadMemStats(&memory)
		last = memory.TotalAlloc
	}
	restCollector(&memory)
	return last
}

var collectorRests atomic.Bool

// restCollector stops the collection that the runtime makes every two minutes, which with many
// tasks costs as much as all else. The next comes when the heap has grown as far as it would anyway.
func restCollector(memory *runtime.MemStats) {
	if memory.NextGC <= memory.HeapAlloc || collectorRests.Swap(true) {
		return
	}
	limit := debug.SetMemoryLimit(-1)
	debug.SetMemoryLimit(min(limit, int64(memory.Sys-memory.HeapReleased+memory.NextGC-memory.HeapAlloc)))
	percent := debug.SetGCPercent(-1)
	runtime.AddCleanup(new(*int), func(struct{}) {
		debug.SetGCPercent(percent)
		debug.SetMemoryLimit(limit)
		collectorRests.Store(false)
	}, struct{}{})
}
