// Package system describes the processor, memory, disks and operating system,
// in the words that projects expect of the stock client.
package system

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/shirou/gopsutil/v3/cpu"
	"github.com/shirou/gopsutil/v3/disk"
	"github.com/shirou/gopsutil/v3/host"
	"github.com/shirou/gopsutil/v3/mem"
	"github.com/shirou/gopsutil/v3/process"
	features "golang.org/x/sys/cpu"

	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/internal/dynlib"
)

// Facts describes this machine. What cannot be read stays zero.
func Facts(ctx context.Context) probe.System {
	s := probe.System{CPUs: runtime.NumCPU()}
	s.Platform, s.AltPlatforms = platforms(runtime.GOOS, runtime.GOARCH, exists)
	describeCPU(&s, runtime.GOOS, processor(ctx))
	if m, err := mem.VirtualMemoryWithContext(ctx); err == nil {
		s.Memory = probe.Size(m.Total)
	}
	if m, err := mem.SwapMemoryWithContext(ctx); err == nil {
		s.Swap = probe.Size(m.Total)
	}
	kernel, _ := host.KernelVersionWithContext(ctx)
	switch runtime.GOOS {
	case "linux":
		release, _ := os.ReadFile("/etc/os-release")
		s.OSName, s.OSVersion = linuxName(string(release), kernel, libcVersion())
	case "windows":
		product, _, _, _ := host.PlatformInformationWithContext(ctx)
		s.OSName, s.OSVersion = windowsName(product, kernel)
	case "darwin":
		s.OSName, s.OSVersion = "Darwin", kernel
	default:
		s.OSName, s.OSVersion = runtime.GOOS, kernel
	}
	return s
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// platforms names a second platform only where what runs its programs is installed.
func platforms(goos, goarch string, exists func(string) bool) (name string, alternatives []string) {
	known := map[string]struct{ name, alternative, needs string }{
		"linux/amd64":   {"x86_64-pc-linux-gnu", "i686-pc-linux-gnu", "/lib/ld-linux.so.2"},
		"linux/386":     {name: "i686-pc-linux-gnu"},
		"linux/arm64":   {"aarch64-unknown-linux-gnu", "arm-unknown-linux-gnueabihf", "/lib/ld-linux-armhf.so.3"},
		"linux/arm":     {name: "arm-unknown-linux-gnueabihf"},
		"linux/ppc64le": {name: "powerpc64le-unknown-linux-gnu"},
		"windows/amd64": {name: "windows_x86_64", alternative: "windows_intelx86"},
		"windows/386":   {name: "windows_intelx86"},
		"windows/arm64": {name: "windows_arm64", alternative: "windows_x86_64"},
		"darwin/amd64":  {name: "x86_64-apple-darwin"},
		"darwin/arm64":  {"arm64-apple-darwin", "x86_64-apple-darwin", "/Library/Apple/usr/share/rosetta/rosetta"},
		"freebsd/amd64": {name: "x86_64-pc-freebsd"},
	}[goos+"/"+goarch]
	if known.alternative != "" && (known.needs == "" || exists(known.needs)) {
		alternatives = []string{known.alternative}
	}
	return cmp.Or(known.name, goarch+"-unknown-"+goos), alternatives
}

func describeCPU(s *probe.System, goos string, info cpu.InfoStat) {
	s.CPUModel, s.Cache = strings.TrimSpace(info.ModelName), probe.Size(info.CacheSize)<<10
	// Servers complain of a host without a vendor, and Apple's processors name theirs only in the model.
	maker, _, _ := strings.Cut(s.CPUModel, " ")
	s.CPUVendor = cmp.Or(info.VendorID, maker)
	if info.Family != "" && info.Model != "" {
		s.CPUModel += fmt.Sprintf(" [Family %s Model %s Stepping %d]", info.Family, info.Model, info.Stepping)
	}
	flags := info.Flags
	if goos != "linux" {
		flags = linuxSpelling(flags, x86Flags())
	}
	s.CPUFeatures = strings.Join(flags, " ")
}

// linuxSpelling joins lists of flags under the names that plan classes test.
func linuxSpelling(lists ...[]string) []string {
	renamed := map[string]string{"sse3": "pni", "sse4.1": "sse4_1", "sse4.2": "sse4_2", "avx1.0": "avx"}
	var flags []string
	for _, flag := range slices.Concat(lists...) {
		if flag = cmp.Or(renamed[flag], flag); !slices.Contains(flags, flag) {
			flags = append(flags, flag)
		}
	}
	return flags
}

// x86Flags asks CPUID, as Windows keeps no list.
func x86Flags() []string {
	x := features.X86
	var flags []string
	for flag, has := range map[string]bool{
		"fpu": x.HasSSE2, "mmx": x.HasSSE2, "cmov": x.HasSSE2, "sse": x.HasSSE2, "sse2": x.HasSSE2, "pni": x.HasSSE3,
		"ssse3": x.HasSSSE3, "sse4_1": x.HasSSE41, "sse4_2": x.HasSSE42, "popcnt": x.HasPOPCNT, "aes": x.HasAES,
		"pclmulqdq": x.HasPCLMULQDQ, "cx16": x.HasCX16, "fma": x.HasFMA, "avx": x.HasAVX, "avx2": x.HasAVX2,
		"bmi1": x.HasBMI1, "bmi2": x.HasBMI2, "adx": x.HasADX, "avx512f": x.HasAVX512F, "avx512dq": x.HasAVX512DQ,
		"avx512cd": x.HasAVX512CD, "avx512bw": x.HasAVX512BW, "avx512vl": x.HasAVX512VL,
	} {
		if has {
			flags = append(flags, flag)
		}
	}
	slices.Sort(flags)
	return flags
}

// linuxName puts the kernel and libc in brackets, where plan classes look for them.
func linuxName(osRelease, kernel, libc string) (name, version string) {
	values := map[string]string{}
	for line := range strings.Lines(osRelease) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		values[key] = strings.Trim(value, `"'`)
	}
	if libc != "" {
		kernel += "|libc " + libc
	}
	distribution := strings.TrimSuffix(values["NAME"], " GNU/Linux")
	return strings.TrimSpace("Linux " + distribution), strings.TrimSpace(values["PRETTY_NAME"] + " [" + kernel + "]")
}

// windowsName splits "Microsoft Windows 11 Pro", and ends the version as
// "(10.00.22631.00)", which plan classes read.
func windowsName(product, kernel string) (name, version string) {
	var major, minor, build int
	_, _ = fmt.Sscanf(kernel, "%d.%d.%d", &major, &minor, &build) // what is not there stays 0
	words := strings.Fields(product)
	n := 1 + slices.IndexFunc(words, func(w string) bool { return w[0] >= '0' && w[0] <= '9' })
	edition := strings.Join(append(words[n:len(words):len(words)], "Edition"), " ")
	return cmp.Or(strings.Join(words[:n], " "), "Microsoft Windows"), fmt.Sprintf("%s, (%02d.%02d.%d.00)", edition, major, minor, build)
}

func libcVersion() string {
	lib, err := dynlib.Open(dynlib.Names{"linux": {"libc.so.6"}})
	if err != nil || !lib.Has("gnu_get_libc_version") {
		return ""
	}
	var version func() string
	dynlib.Bind(lib, &version, "gnu_get_libc_version")
	return version()
}

// Disk returns the size of the file system that holds dir, and what this user may still write to it.
func Disk(dir string) (total, free int64, err error) {
	usage, err := disk.Usage(dir)
	if err != nil {
		return 0, 0, err
	}
	return int64(usage.Total), int64(usage.Free), nil
}

// Processes returns the ids of the running processes with one of the names, but not those whose command line begins with except.
func Processes(ctx context.Context, except string, names ...string) ([]int, error) {
	ids, err := process.PidsWithContext(ctx)
	var found []int
	for _, id := range ids {
		// A process may end, or be another user's secret, at any point.
		p := &process.Process{Pid: id}
		if name, _ := p.NameWithContext(ctx); slices.Contains(names, name) {
			line, _ := p.CmdlineWithContext(ctx)
			line = strings.TrimPrefix(line, `"`) // Windows keeps the quotes
			if status, _ := p.StatusWithContext(ctx); !slices.Contains(status, process.Zombie) && !strings.HasPrefix(line, except) {
				found = append(found, int(id))
			}
		}
	}
	return found, err
}
