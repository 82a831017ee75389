package probe

import (
	"embed"
	"fmt"
	"io/fs"
	"path"
	"strings"
)

//go:embed hosts/*.yaml
var builtins embed.FS

// BuiltinNames lists the built-in hosts.
func BuiltinNames() []string {
	names, _ := fs.Glob(builtins, "hosts/*.yaml")
	for i, name := range names {
		names[i] = strings.TrimSuffix(path.Base(name), ".yaml")
	}
	return names
}

// Builtin returns a built-in host. Each has a processor, memory and a
// benchmark of its own, so that results are the same on every machine.
func Builtin(name string) (Host, error) {
	text, err := builtins.ReadFile("hosts/" + name + ".yaml")
	if err != nil {
		return Host{}, fmt.Errorf("no built-in host is named %q", name)
	}
	h, err := ParseProfile(string(text))
	if h.System.CPUs == 0 {
		h.System = System{
			Platform: "x86_64-pc-linux-gnu", OSName: "Linux Debian", OSVersion: "Debian GNU/Linux 12 (bookworm) [6.1.0-18-amd64|libc 2.36]",
			CPUs: 4, CPUVendor: "GenuineIntel", CPUModel: "Intel(R) Core(TM) i3-9100 CPU @ 3.60GHz [Family 6 Model 158 Stepping 11]",
			CPUFeatures: "fpu tsc cx8 cmov mmx fxsr sse sse2 ht lm pni pclmulqdq ssse3 fma cx16 sse4_1 sse4_2 popcnt aes avx f16c bmi1 avx2 bmi2",
			Cache:       6 * mib, Memory: 16 * gib, Swap: 4 * gib,
		}
	}
	fill(&h.Benchmark, Benchmark{FLOPS: 5e9, IOPS: 2e10})
	return h, err
}
