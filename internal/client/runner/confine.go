package runner

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/internal/sys/confine"
	"github.com/fetchagent/fetchagent/probe/detect"
)

// Confinement keeps an application to its slot, its project's folder, a home
// and a temporary folder of its own, the system and the GPUs.
type Confinement struct {
	// Read and Write are further paths that the volunteer has opened.
	Read, Write []string
}

const tempDir = store.PrivatePrefix + "tmp"

// libraryVariables name where the volunteer has put drivers and libraries, which must stay readable.
var libraryVariables = []string{
	"LD_LIBRARY_PATH", "LD_PRELOAD", "OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "OPENCL_VENDOR_PATH", "ROCM_PATH", "CUDA_HOME", "CUDA_PATH",
}

// confine makes the folders of a confined run, and adds them to its orders.
func (p *Process) confine(spec *Spec, o *orders) error {
	data := p.runner.store
	home, err := data.Home(spec.Project)
	if err != nil {
		return err
	}
	if err := p.slot.MkdirAll(tempDir, 0o700); err != nil {
		return err
	}
	temp, cache := filepath.Join(p.slot.Path(), tempDir), filepath.Join(home, ".cache")
	o.Env = append(o.Env,
		"HOME="+home, "TMPDIR="+temp, "TMP="+temp, "TEMP="+temp, "XDG_RUNTIME_DIR="+temp,
		"XDG_CONFIG_HOME="+filepath.Join(home, ".config"), "XDG_DATA_HOME="+filepath.Join(home, ".local", "share"),
		"XDG_STATE_HOME="+filepath.Join(home, ".local", "state"), "XDG_CACHE_HOME="+cache,
		"CUDA_CACHE_PATH="+filepath.Join(cache, "cuda"), "POCL_CACHE_DIR="+filepath.Join(cache, "pocl"))

	// The test project's application is this very program.
	self, _ := os.Executable()
	o.Env = append(o.Env, "FETCHAGENT_PROGRAM="+self)
	o.policy = &confine.Policy{
		Read:    slices.Concat(libraries(data.Path(), spec.Env), spec.Confine.Read, []string{self}),
		Write:   slices.Concat([]string{p.slot.Path(), p.project.Path(), home}, spec.Confine.Write),
		Private: []string{data.Path(), "/etc/boinc-client"}, // the stock client's password is there
		UsesGPU: len(spec.Devices) > 0,
	}
	if own, err := os.UserHomeDir(); err == nil && !slices.Contains(spec.Confine.Read, own) && !slices.Contains(spec.Confine.Write, own) && isOurs(own) {
		o.policy.Private = append(o.policy.Private, own)
	}
	return nil
}

// libraries returns the places outside the system that the loader is told to look in.
func libraries(dataDir string, env []string) (paths []string) {
	for _, entry := range slices.Concat(os.Environ(), env) {
		if name, value, _ := strings.Cut(entry, "="); slices.Contains(libraryVariables, name) {
			paths = append(paths, slices.DeleteFunc(filepath.SplitList(value), func(path string) bool { return !filepath.IsAbs(path) })...)
		}
	}
	// A driver needs the libraries beside it, and applications look for theirs in the data directory too.
	folders := []string{dataDir}
	for _, driver := range detect.OpenCLLibraries() {
		paths, folders = append(paths, driver), append(folders, filepath.Dir(driver))
	}
	for _, folder := range slices.DeleteFunc(folders, func(f string) bool { return strings.HasPrefix(f, "/usr/lib") }) {
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			if strings.Contains(entry.Name(), ".so") && !entry.IsDir() {
				paths = append(paths, filepath.Join(folder, entry.Name()))
			}
		}
	}
	return paths
}

var denied = regexp.MustCompile(`(?im)^.*(permission denied|operation not permitted|EACCES|errno[ =:]*13\b|(cannot|can't|could not|unable to|failed to) (open|create|write)\b.* ['"]?/).*$`)

// denial returns the last thing that a confined run has said which looks like a refusal of access, or "".
func (p *Process) denial(end *End) string {
	if !p.confined || end.Outcome == Finished || p.killer != nil {
		return ""
	}
	// What the system would run, and Landlock does not, has its interpreter or loader out of reach.
	if errors.Is(end.HostFault, fs.ErrPermission) && mayRun(filepath.Join(p.project.Path(), mainProgram(p.task))) {
		return "its interpreter could not be started: permission denied"
	}
	const lastBytes = 4096
	said, _ := p.tail(appipc.StderrFile, lastBytes)
	if lines := denied.FindAllString(end.Message+"\n"+said, -1); lines != nil {
		return strings.TrimSpace(lines[len(lines)-1])
	}
	const notRunnable = 126 // a shell's status for a program that it found and could not run
	if end.ExitStatus == notRunnable {
		return fmt.Sprintf("exit status %d", end.ExitStatus)
	}
	return ""
}
