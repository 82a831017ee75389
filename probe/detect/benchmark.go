package detect

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/internal/bench"
	"github.com/fetchagent/fetchagent/probe/internal/system"
)

const (
	benchmarkFile = "benchmark.json"
	benchmarkTime = 50 * time.Millisecond
	benchmarkLife = 30 * 24 * time.Hour
)

// keptBenchmark is the file. A figure holds only for the processor and the kernels that gave it.
type keptBenchmark struct {
	Method     int     `json:"method"`
	CPUModel   string  `json:"cpu_model"`
	FLOPS      float64 `json:"p_fpops"`
	IOPS       float64 `json:"p_iops"`
	MeasuredAt int64   `json:"measured_at"`
}

// Complete gives a host what a request needs and it lacks: this machine's
// system facts, and its benchmark. The benchmark is kept in dataDir for 30
// days; with no dataDir, or one that cannot be written, it is measured each time.
func Complete(ctx context.Context, h probe.Host, dataDir string) probe.Host {
	s := &h.System
	if s.Platform != "" && s.CPUs > 0 && s.Memory > 0 && h.Benchmark.FLOPS > 0 {
		return h
	}
	here := system.Facts(ctx)
	if s.Platform == "" {
		s.Platform, s.AltPlatforms = here.Platform, here.AltPlatforms
	}
	if s.OSName == "" {
		s.OSName, s.OSVersion = here.OSName, here.OSVersion
	}
	if s.CPUModel == "" {
		s.CPUVendor, s.CPUModel, s.Cache = here.CPUVendor, here.CPUModel, here.Cache
		s.CPUFeatures = cmp.Or(s.CPUFeatures, here.CPUFeatures)
	}
	if s.Memory == 0 {
		s.Memory, s.Swap = here.Memory, here.Swap
	}
	s.CPUs = cmp.Or(s.CPUs, here.CPUs)
	if h.Benchmark.FLOPS <= 0 {
		h.Benchmark = benchmark(dataDir, here.CPUModel, time.Now())
	}
	return h
}

// Benchmark measures now, and keeps the result for [Complete].
func Benchmark(ctx context.Context, dataDir string) {
	measure(dataDir, system.Facts(ctx).CPUModel, time.Now())
}

// LastBenchmark measures nothing. It returns what is kept, however old, or else the 1 GFLOPS that BOINC assumes.
func LastBenchmark(dataDir string) probe.Benchmark {
	if kept := readBenchmark(dataDir); kept.FLOPS > 0 && kept.IOPS > 0 {
		return kept.result()
	}
	return probe.Benchmark{FLOPS: 1e9, IOPS: 1e9}
}

func benchmark(dataDir, cpuModel string, now time.Time) probe.Benchmark {
	if kept := readBenchmark(dataDir); kept.holds(cpuModel, now) {
		return kept.result()
	}
	return measure(dataDir, cpuModel, now)
}

// readBenchmark returns nothing for a file that is lost or torn, which only costs another measurement.
func readBenchmark(dataDir string) (kept keptBenchmark) {
	if text, err := os.ReadFile(filepath.Join(dataDir, benchmarkFile)); dataDir == "" || err != nil || json.Unmarshal(text, &kept) != nil {
		return keptBenchmark{}
	}
	return kept
}

func measure(dataDir, cpuModel string, now time.Time) probe.Benchmark {
	kept := keptBenchmark{Method: bench.Method, CPUModel: cpuModel, MeasuredAt: now.Unix()}
	kept.FLOPS, kept.IOPS = bench.Run(benchmarkTime)
	if text, err := json.Marshal(kept); err == nil && dataDir != "" && os.MkdirAll(dataDir, 0o700) == nil {
		_ = os.WriteFile(filepath.Join(dataDir, benchmarkFile), text, 0o600)
	}
	return kept.result()
}

func (k keptBenchmark) result() probe.Benchmark {
	return probe.Benchmark{FLOPS: k.FLOPS, IOPS: k.IOPS, MeasuredAt: k.MeasuredAt}
}

func (k keptBenchmark) holds(cpuModel string, now time.Time) bool {
	age := now.Sub(time.Unix(k.MeasuredAt, 0))
	return k.Method == bench.Method && k.CPUModel == cpuModel && k.FLOPS > 0 && k.IOPS > 0 && age >= 0 && age < benchmarkLife
}
