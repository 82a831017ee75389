//go:build unix

package sysfs

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestARenderNodeThatIsShut(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root may open anything")
	}
	root := t.TempDir()
	device, node := filepath.Join(root, "card"), filepath.Join(root, "dev/dri/renderD128")
	if err := errors.Join(os.MkdirAll(filepath.Join(device, "drm/renderD128"), 0o755), os.MkdirAll(filepath.Dir(node), 0o755)); err != nil {
		t.Fatal(err)
	}
	for mode, want := range map[os.FileMode]bool{0o600: false, 0o400: true} {
		os.Remove(node)
		if err := os.WriteFile(node, nil, mode); err != nil {
			t.Fatal(err)
		}
		if got := describe(root, device, "1002:73bf").Denied; got != want {
			t.Errorf("mode %v: denied is %v", mode, got)
		}
	}
}
