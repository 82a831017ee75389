// Package emulate makes stand-in GPU libraries that describe a host, so that
// any program can be shown cards that are not there. They answer queries only.
package emulate

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/probe"
)

// SysrootVar is set under emulation. It names a sysfs tree with the host's cards.
const SysrootVar = "FETCHAGENT_EMULATED_SYSROOT"

// Drivers lists the sources that are emulated.
func Drivers() []probe.Source { return []probe.Source{probe.CUDA, probe.NVML, probe.OpenCL, probe.CAL} }

// Faults says how drivers misbehave. One that crashed or hung when the host
// was probed does so again without being told.
type Faults struct {
	Crash, Hang []probe.Source // as they start
	Delay       time.Duration  // that each takes to start
	Omit        []string       // functions that the libraries lack, as old ones do
}

var libraries = []string{
	"libcuda.so", "libcuda.so.1", "libnvidia-ml.so", "libnvidia-ml.so.1", "libOpenCL.so", "libOpenCL.so.1", "libaticalrt.so",
}

// Install puts the libraries in dir and returns the variables to add to a
// program's environment. All four are always there, so that the machine's own
// drivers stay hidden.
func Install(dir string, h probe.Host, faults Faults) (env []string, err error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("emulation works on Linux only")
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	library, err := blankLibrary()
	if err != nil {
		return nil, err
	}
	if err := fill(library, answers(h, faults), faults.Omit); err != nil {
		return nil, err
	}
	files := sysfsTree(h)
	files[libraryName] = string(library)
	files["icd/README"] = "No driver is registered here, which hides the machine's own from a real loader.\n"
	files["root/README"] = "The emulated cards as sysfs would show them.\n"
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
			return nil, err
		}
	}
	for _, name := range libraries {
		if err := os.Symlink(libraryName, filepath.Join(dir, name)); err != nil {
			return nil, err
		}
	}
	return []string{
		"LD_LIBRARY_PATH=" + strings.TrimSuffix(dir+":"+os.Getenv("LD_LIBRARY_PATH"), ":"),
		"OCL_ICD_VENDORS=" + filepath.Join(dir, "icd"), "OCL_ICD_FILENAMES=",
		SysrootVar + "=" + filepath.Join(dir, "root"),
	}, nil
}

// answers packs the table that the library consults.
func answers(h probe.Host, faults Faults) []byte {
	out := new(bytes.Buffer)
	for _, source := range Drivers() {
		was := func(outcome probe.Outcome) bool {
			// One library stands for all OpenCL drivers, so it fails only if none of them worked.
			return slices.ContainsFunc(h.Observations, func(o probe.Observation) bool { return o.Source == source && o.Outcome == outcome }) &&
				!slices.ContainsFunc(h.Observations, func(o probe.Observation) bool { return o.Source == source && len(o.Cards) > 0 })
		}
		driver := object{out, source, 0}
		driver.set("delay", words(faults.Delay.Milliseconds()))
		driver.set("crash", flag(slices.Contains(faults.Crash, source) || was(probe.Crashed)))
		driver.set("hang", flag(slices.Contains(faults.Hang, source) || was(probe.TimedOut)))
		map[probe.Source]func(object, probe.Host){
			probe.CUDA: answerCUDA, probe.NVML: answerNVML, probe.OpenCL: answerOpenCL, probe.CAL: answerCAL,
		}[source](driver, h)
	}
	return out.Bytes()
}

// object writes the answers of a driver, which is object 0, or of one of its devices.
type object struct {
	out    *bytes.Buffer
	source probe.Source
	id     int
}

func (o object) at(id int) object { return object{o.out, o.source, id} }

func (o object) set(query string, value []byte) { o.setNumbered(query, 0, value) }

// setNumbered writes one struct answer.
func (o object) setNumbered(query string, number int, value []byte) {
	o.out.Write(slices.Concat(padded(8, string(o.source)), padded(16, query),
		words(o.id, number, len(value)), value, make([]byte, -len(value)&3)))
}

func padded(size int, s string) []byte { return append([]byte(s), make([]byte, size)...)[:size] }

// words packs 32-bit numbers, and longs 64-bit ones.
func words[N ~int | ~int64](numbers ...N) (b []byte) {
	for _, n := range numbers {
		b = binary.NativeEndian.AppendUint32(b, uint32(n))
	}
	return b
}

func longs(numbers ...int64) (b []byte) {
	for _, n := range numbers {
		b = binary.NativeEndian.AppendUint64(b, uint64(n))
	}
	return b
}

func bit(on bool) int {
	if on {
		return 1
	}
	return 0
}

func flag(on bool) []byte { return words(bit(on)) }

func text(s string) []byte { return append([]byte(s), 0) }
