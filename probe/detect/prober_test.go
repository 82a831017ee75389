package detect

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/probe"
)

func TestASlowDriverIsGivenMoreTime(t *testing.T) {
	var p Prober
	for i, c := range []struct {
		takes time.Duration
		found bool
	}{{6 * time.Second, true}, {15 * time.Second, true}, {time.Minute, false}, {time.Minute, true}, {time.Hour, false}} {
		h, err := p.probe(DefaultTimeout, func(timeout time.Duration) (probe.Host, error) {
			if timeout > mostPatience {
				t.Errorf("it waits for %v", timeout)
			}
			o := probe.Observation{Source: probe.CUDA, Outcome: probe.TimedOut}
			if timeout > c.takes {
				o = probe.Observation{Source: probe.CUDA, Cards: []probe.Sighting{{Vendor: probe.NVIDIA}}}
			}
			return probe.Merge([]probe.Observation{o}), nil
		})
		if err != nil || (len(h.Devices) > 0) != c.found {
			t.Errorf("probe %d, of a driver that takes %v: %d cards, %v", i, c.takes, len(h.Devices), err)
		}
	}
}

func TestOpenCLIsNarrowedToOneDriver(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("drivers are told apart only on Linux")
	}
	dir := t.TempDir()
	t.Setenv("OCL_ICD_VENDORS", dir)
	for _, name := range []string{"mesa", "rocm"} {
		if err := os.WriteFile(filepath.Join(dir, name+".icd"), []byte(name+".so\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if got := OpenCLEnv("rocm.icd"); !slices.Equal(got, []string{"OCL_ICD_VENDORS=" + dir + "/rocm.icd", "OCL_ICD_FILENAMES=rocm.so"}) {
		t.Errorf("got %q", got)
	}
}

func TestAHugeFileOfAnotherKindIsNotRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "zeros")
	if os.WriteFile(path, nil, 0o600) != nil || os.Truncate(path, 500<<20) != nil {
		t.Fatal("cannot make the file")
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := Load(path)
	runtime.ReadMemStats(&after)
	if took := after.TotalAlloc - before.TotalAlloc; err == nil || !strings.Contains(err.Error(), "limit of 64 MB") || took > 20<<20 {
		t.Errorf("%v, after %d bytes", err, took)
	}
}
