//go:build peers

package service

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
)

func TestPeerUnitsAreHardened(t *testing.T) {
	// The thresholds are in tenths.
	for name, threshold := range map[string]string{"fetchagent-watch.service": "25", "fetchagent-run.service": "40"} {
		// The checker wants the program to be there.
		text := strings.ReplaceAll(sharedtest.Read(t, sharedtest.Root(t), "packaging", "systemd", name), "/usr/bin/fetchagent", "/bin/true")
		path := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		if out, err := exec.Command("systemd-analyze", "verify", "--man=no", path).CombinedOutput(); err != nil || strings.Contains(string(out), name) {
			t.Errorf("%s: %v\n%s", name, err, out)
		}
		if out, err := exec.Command("systemd-analyze", "security", "--offline=true", "--threshold="+threshold, path).CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", name, err, out)
		}
	}
}
