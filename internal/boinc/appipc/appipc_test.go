package appipc

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
)

func recorded(t *testing.T, name string) string {
	return sharedtest.Read(t, sharedtest.Sample(t, "recordings/lifecycle/slot/"+name))
}

func TestTheStockClientsInitData(t *testing.T) {
	d, err := ParseInitData(recorded(t, InitDataFile))
	if err != nil {
		t.Fatal(err)
	}
	if d.Task != "gpu1_0" || d.MemoryKey != MappedFile || d.GPUType != "NVIDIA" || d.Host.Coprocs.NVIDIA.Count != 2 || d.CheckpointSeconds != 3 {
		t.Errorf("got %+v", d)
	}
	// Nothing may be misspelt: each line's tag is one that the stock client writes.
	d.Host, d.Preferences = Host{}, nil
	ours, _, _ := strings.Cut(string(d.Encode()), "<host_info>")
	for line := range strings.Lines(ours) {
		if tag, _, _ := strings.Cut(strings.TrimSpace(line), ">"); tag != "" && !strings.Contains(recorded(t, InitDataFile), tag+">") {
			t.Errorf("the stock client writes no %s>", tag)
		}
	}
}

func TestTheStockClientsLink(t *testing.T) {
	link := recorded(t, "in")
	if path, ok := Target([]byte(link)); !ok || !strings.HasSuffix(path, "/gpu1_in") || string(Link(path)) != link {
		t.Errorf("%q leads to %q", link, path)
	}
}

func TestAChannelHoldsOneMessage(t *testing.T) {
	path := filepath.Join(t.TempDir(), MemoryFile)
	if err := os.WriteFile(path, make([]byte, MemoryBytes), 0o600); err != nil {
		t.Fatal(err)
	}
	m, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer m.Close()
	if Control.Send(m, strings.Repeat("x", channelBytes)) {
		t.Error("a message ran into the next channel")
	}
	for _, text := range []string{Suspend, Quit} {
		if !Control.Send(m, text) || Control.Send(m, Abort) {
			t.Fatalf("%s was refused, or overwritten", text)
		}
		got, _ := Control.Receive(m)
		if _, again := Control.Receive(m); got != text || again {
			t.Errorf("got %q, and again: %v", got, again)
		}
	}
}
