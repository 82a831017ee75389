package emulate

import (
	"bytes"
	"cmp"
	"debug/elf"
	_ "embed" // for the C source
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

//go:embed c/standin.c
var standIn string

const libraryName = "standin.so"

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

// blankLibrary returns the library with no answers in it: the one that a
// package put beside this program, or else a new one.
func blankLibrary() ([]byte, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	library, err := os.ReadFile(filepath.Join(filepath.Dir(program), "..", "lib", "fetchagent", libraryName))
	if errors.Is(err, fs.ErrNotExist) {
		return Compile()
	}
	return library, err
}

// Compile builds the library, with no answers in it, using $CC or cc.
func Compile() ([]byte, error) {
	dir, err := os.MkdirTemp("", "fetchagent-standin-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	for name, content := range sources() {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			return nil, err
		}
	}
	compiler := strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("CC")), "cc"))
	cmd := exec.Command(compiler[0], append(compiler[1:],
		"-shared", "-fPIC", "-Wl,--version-script=versions.map", "-o", libraryName, "standin.c")...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, fmt.Errorf("emulation needs a C compiler: install gcc or clang, or set CC (%w)", err)
	} else if err != nil {
		return nil, fmt.Errorf("building the stand-in drivers: %w\n%s", err, out)
	}
	return os.ReadFile(filepath.Join(dir, libraryName))
}

// sources returns what the compiler reads, by file name.
func sources() map[string]string {
	var versions, refused strings.Builder
	for _, group := range openCLSymbols {
		fmt.Fprintf(&versions, "OPENCL_%s { global:", group.version)
		for name := range strings.FieldsSeq(group.names) {
			fmt.Fprintf(&versions, " cl%s;", name)
			if !strings.Contains(standIn, "cl"+name+"(") {
				fmt.Fprintf(&refused, "REFUSED(cl%s)\n", name)
			}
		}
		versions.WriteString(" };\n")
	}
	return map[string]string{"standin.c": standIn, "versions.map": versions.String(), "refused.h": refused.String()}
}

// fill writes answers into a blank library, and hides the functions to omit.
func fill(library, answers []byte, omit []string) error {
	file, err := elf.NewFile(bytes.NewReader(library))
	if err != nil {
		return fmt.Errorf("%s is damaged: %w", libraryName, err)
	}
	room, table := file.Section(".answers"), file.SectionByType(elf.SHT_DYNSYM)
	symbols, err := file.DynamicSymbols()
	if err != nil || room == nil || room.Type != elf.SHT_PROGBITS {
		return fmt.Errorf("%s is not the library of this fetchagent", libraryName)
	}
	if uint64(len(answers)) >= room.Size { // a zero must follow them
		return fmt.Errorf("describing this host takes %d bytes, and the stand-in drivers hold %d", len(answers), room.Size-1)
	}
	copy(library[room.Offset:], answers)
	for _, name := range omit {
		i := slices.IndexFunc(symbols, func(s elf.Symbol) bool {
			return s.Name == name && s.Section != elf.SHN_UNDEF && elf.ST_TYPE(s.Info) == elf.STT_FUNC
		})
		if i < 0 {
			return fmt.Errorf("the stand-in drivers have no function %q to omit", name)
		}
		// A symbol starts with the place of its name, and 0 is the empty one. DynamicSymbols skips the first entry.
		clear(library[table.Offset+uint64(i+1)*table.Entsize:][:4])
	}
	return nil
}
