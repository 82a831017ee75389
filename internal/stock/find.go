package stock

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc"
)

// Places returns where this platform's packages keep the data directory, most likely first.
func Places() []string {
	switch runtime.GOOS {
	case "windows":
		return append(configuredPlaces(), filepath.Join(os.Getenv("ProgramData"), "BOINC"))
	case "darwin":
		return []string{"/Library/Application Support/BOINC Data"}
	}
	places := append(configuredPlaces(), "/var/lib/boinc-client", "/var/lib/boinc", "/var/db/boinc")
	if home, err := os.UserHomeDir(); err == nil {
		places = append(places, filepath.Join(home, ".var/app/edu.berkeley.BOINC"), filepath.Join(home, "BOINC"))
	}
	return places
}

// Find returns the first of some places that holds a state file, or that may not be looked into.
func Find(places []string) (string, error) {
	for _, dir := range places {
		if _, err := os.Stat(filepath.Join(dir, boinc.StateFile)); err == nil || errors.Is(err, fs.ErrPermission) {
			return dir, nil
		}
	}
	return "", fmt.Errorf("no BOINC data directory in %s", strings.Join(places, ", "))
}

// Explain adds to a refusal to read a file of the data directory how to get
// access. It returns other errors as they are.
func Explain(err error) error {
	var refused *fs.PathError
	if !errors.Is(err, fs.ErrPermission) || !errors.As(err, &refused) {
		return err
	}
	return fmt.Errorf("%w; %s", err, accessAdvice(refused.Path))
}
