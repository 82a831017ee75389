package private

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/windows"
)

func TestOnlyOurOwnAndTheAdministratorsFilesAreTrusted(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, nil, 0o644); err != nil || Trusted(path) != nil {
		t.Errorf("our own: %v, %v", err, Trusted(path))
	}
	for text, want := range map[string]bool{"O:BA": true, "O:SY": true, "O:BU": false, "O:S-1-5-21-1-2-3-1002": false, "D:": false} {
		if access, err := windows.SecurityDescriptorFromString(text); err != nil || trustedOwner(access) != want {
			t.Errorf("%s: want %v (%v)", text, want, err)
		}
	}
}
