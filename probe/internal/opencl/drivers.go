package opencl

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/fetchagent/fetchagent/internal/text/textfile"
)

// Driver is one installable client driver.
type Driver struct {
	Name string
	// Library is as it is registered: a path, or a name for the loader to look up.
	Library string
	// Env makes the loader open this driver and no other.
	Env []string
}

// Drivers lists what the loader would open. The loader opens them all at once,
// so that one crash would hide every platform. Where they cannot be told apart,
// the result is a single Driver that leaves the loader alone.
func Drivers() []Driver {
	var drivers []Driver
	// ocl-icd takes a file or a library for OCL_ICD_VENDORS. Khronos's loader
	// finds no directory there, and goes by OCL_ICD_FILENAMES.
	add := func(file, library string) {
		drivers = append(drivers, Driver{filepath.Base(file), library, []string{"OCL_ICD_VENDORS=" + file, "OCL_ICD_FILENAMES=" + library}})
	}
	if runtime.GOOS == "linux" {
		dir := cmp.Or(os.Getenv("OCL_ICD_VENDORS"), os.Getenv("OPENCL_VENDOR_PATH"), "/etc/OpenCL/vendors")
		entries, err := os.ReadDir(dir)
		if err != nil && os.Getenv("OCL_ICD_VENDORS") != "" {
			return []Driver{{}}
		}
		for _, library := range filepath.SplitList(os.Getenv("OCL_ICD_FILENAMES")) {
			add(library, library)
		}
		for _, entry := range entries {
			if file := filepath.Join(dir, entry.Name()); filepath.Ext(file) == ".icd" {
				library, _ := textfile.Read(file, textfile.MB)
				add(file, strings.TrimSpace(strings.ReplaceAll(library, "\x00", "")))
			}
		}
	}
	if len(drivers) == 0 {
		return []Driver{{}}
	}
	return drivers
}
