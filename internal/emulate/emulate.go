// Package emulate builds stand-in GPU libraries that describe a host, so that
// any program can be shown cards that are not there. They answer queries only.
package emulate

import (
	"bytes"
	"cmp"
	_ "embed" // for the C source
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/probe"
)

//go:embed c/standin.c
var standIn string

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

// Install builds the libraries in dir, with $CC or cc, and returns the
// variables to add to a program's environment. All four are always there, so
// that the machine's own drivers stay hidden.
func Install(dir string, h probe.Host, faults Faults) (env []string, err error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("emulation works on Linux only")
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	script, err := versionScript(faults.Omit)
	if err != nil {
		return nil, err
	}
	files := sysfsTree(h)
	files["standin.c"], files["answers.h"], files["versions.map"] = standIn, header(h, faults), script
	files["icd/README"] = "No driver is registered here, which hides the machine's own from a real loader.\n"
	files["root/README"] = "The emulated cards as sysfs would show them.\n"
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
			return nil, err
		}
	}
	if err := compile(dir); err != nil {
		return nil, err
	}
	for _, name := range libraries {
		if err := os.Symlink("standin.so", filepath.Join(dir, name)); err != nil {
			return nil, err
		}
	}
	return []string{
		"LD_LIBRARY_PATH=" + strings.TrimSuffix(dir+":"+os.Getenv("LD_LIBRARY_PATH"), ":"),
		"OCL_ICD_VENDORS=" + filepath.Join(dir, "icd"), "OCL_ICD_FILENAMES=",
		SysrootVar + "=" + filepath.Join(dir, "root"),
	}, nil
}

func compile(dir string) error {
	compiler := strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("CC")), "cc"))
	cmd := exec.Command(compiler[0], append(compiler[1:],
		"-shared", "-fPIC", "-Wl,--version-script=versions.map", "-o", "standin.so", "standin.c")...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf("emulation needs a C compiler: install gcc or clang, or set CC (%w)", err)
	} else if err != nil {
		return fmt.Errorf("building the stand-in drivers: %w\n%s", err, out)
	}
	return nil
}

// openCLSymbols lists functions by the symbol version that programs link them under.
var openCLSymbols = []struct{ version, names string }{
	{"1.0", `GetPlatformIDs GetPlatformInfo GetDeviceIDs GetDeviceInfo CreateContext CreateContextFromType GetExtensionFunctionAddress
		RetainContext ReleaseContext GetContextInfo CreateCommandQueue RetainCommandQueue ReleaseCommandQueue GetCommandQueueInfo
		CreateBuffer RetainMemObject ReleaseMemObject GetMemObjectInfo GetSupportedImageFormats CreateProgramWithSource
		CreateProgramWithBinary RetainProgram ReleaseProgram BuildProgram GetProgramInfo GetProgramBuildInfo CreateKernel
		RetainKernel ReleaseKernel SetKernelArg GetKernelInfo GetKernelWorkGroupInfo WaitForEvents GetEventInfo RetainEvent
		ReleaseEvent GetEventProfilingInfo Flush Finish EnqueueReadBuffer EnqueueWriteBuffer EnqueueCopyBuffer EnqueueMapBuffer
		EnqueueUnmapMemObject EnqueueNDRangeKernel`},
	{"1.1", `CreateSubBuffer CreateUserEvent SetUserEventStatus SetEventCallback`},
	{"1.2", `GetExtensionFunctionAddressForPlatform CreateSubDevices RetainDevice ReleaseDevice CreateImage CompileProgram
		LinkProgram UnloadPlatformCompiler EnqueueFillBuffer`},
	{"2.0", `CreateCommandQueueWithProperties`},
	{"2.1", `CreateProgramWithIL GetHostTimer GetDeviceAndHostTimer`},
	{"2.2", `SetProgramSpecializationConstant`},
	{"3.0", `CreateBufferWithProperties`},
}

var functionName = regexp.MustCompile(`^(cu|nvml|cl|cal)[A-Z]\w+$`)

func defines(function string) bool {
	return functionName.MatchString(function) && (strings.Contains(standIn, "int "+function+"(") || strings.Contains(standIn, "*"+function+"("))
}

func versionScript(omit []string) (string, error) {
	for _, name := range omit {
		if !defines(name) {
			return "", fmt.Errorf("the stand-in drivers have no function %q to omit", name)
		}
	}
	var script strings.Builder
	for i, group := range openCLSymbols {
		fmt.Fprintf(&script, "OPENCL_%s { global:", group.version)
		for name := range strings.FieldsSeq(group.names) {
			if !slices.Contains(omit, "cl"+name) {
				fmt.Fprintf(&script, " cl%s;", name)
			}
		}
		if i == 0 && len(omit) > 0 {
			fmt.Fprintf(&script, " local: %s;", strings.Join(omit, "; "))
		}
		script.WriteString(" };\n")
	}
	return script.String(), nil
}

func header(h probe.Host, faults Faults) string {
	out := bytes.NewBufferString("#define REFUSED_CALLS")
	for _, group := range openCLSymbols {
		for name := range strings.FieldsSeq(group.names) {
			if !defines("cl" + name) {
				fmt.Fprintf(out, " REFUSED(cl%s)", name)
			}
		}
	}
	out.WriteString("\nstatic const struct answer answers[] = {\n")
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
	return out.String() + "{0}};\n"
}

// object writes the answers of a driver, which is object 0, or of one of its devices.
type object struct {
	out    *bytes.Buffer
	source probe.Source
	id     int
}

func (o object) at(id int) object { return object{o.out, o.source, id} }

func (o object) set(query string, value []byte) { o.setNumbered(query, 0, value) }

func (o object) setNumbered(query string, number int, value []byte) {
	fmt.Fprintf(o.out, `{%q, %d, %q, %d, %d, "`, o.source, o.id, query, number, len(value))
	for _, b := range value {
		fmt.Fprintf(o.out, `\%o`, b) // every byte, so that no text of a profile can become code
	}
	o.out.WriteString("\"},\n")
}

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
