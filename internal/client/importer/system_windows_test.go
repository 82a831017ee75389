package importer

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/client/statedb"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
)

const (
	clientsLock          = "time_stats_log"
	stopStock, stopAgent = "Exit in BOINC Manager", "service uninstall --run"
)

func (h *host) lock(name string) {
	f, err := os.Create(filepath.Join(h.stock, name))
	h.must(err)
	h.Cleanup(func() { f.Close() })
}

func TestWhatIsImportedIsForItsOwner(t *testing.T) {
	h := newHost(t, "8.3.0")
	h.do(Import)
	for _, name := range []string{".", statedb.FileName, guirpc.PasswordFile, "slots", "projects"} {
		sharedtest.OwnerOnly(t, filepath.Join(h.agent, name))
	}
}
