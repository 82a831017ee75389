// Package confine keeps a program, and all that it starts, to the files that it
// needs. On Linux it uses Landlock.
package confine

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Policy is what a program may reach besides the system, which it may only
// read, and the GPUs. Paths are absolute, and those that do not exist are passed over.
type Policy struct {
	// Read and Write are files, or folders with all below them.
	Read, Write []string
	// Private folders are cut out of any wider one, the system's too. What is
	// named inside one is still reached.
	Private []string
	// UsesGPU allows what only GPU drivers need.
	UsesGPU bool
}

// resolved follows links, as the kernel will.
func resolved(paths []string) (existing []string) {
	for _, path := range paths {
		if target, err := filepath.EvalSymlinks(path); err == nil && filepath.IsAbs(target) {
			existing = append(existing, target)
		}
	}
	slices.Sort(existing)
	return slices.Compact(existing)
}

// without returns paths that cover the given ones, less the private folders.
// Landlock can only allow, so a folder that holds one is replaced by its entries.
func without(paths, private []string) (open []string) {
	for _, path := range paths {
		holds := func(p string) bool { return strings.HasPrefix(p, strings.TrimSuffix(path, "/")+"/") }
		switch {
		case slices.Contains(private, path):
		case slices.ContainsFunc(private, holds):
			entries, _ := os.ReadDir(path) // what cannot be listed stays closed
			for _, entry := range entries {
				if entry.Type()&os.ModeSymlink == 0 {
					open = append(open, without([]string{filepath.Join(path, entry.Name())}, private)...)
				}
			}
		default:
			open = append(open, path)
		}
	}
	return open
}
