package guiserver

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/probe/detect"
)

func TestTheManagerFindsAProcessThatIsNoStockClientToUs(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = beacon(ctx) // it is killed
	}()
	pid := 0
	for end := time.Now().Add(time.Minute); pid == 0 && time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		all, _ := filepath.Glob("/proc/[0-9]*/stat")
		for _, path := range all {
			if stat, _ := os.ReadFile(path); strings.Contains(string(stat), fmt.Sprintf(" (boinc_client) S %d ", os.Getpid())) {
				_, err := fmt.Sscan(string(stat), &pid)
				check(t, err)
			}
		}
	}
	if stock, err := detect.StockClients(ctx); pid == 0 || err != nil || slices.Contains(stock, pid) {
		t.Errorf("the process is %d, and stock clients are %v, %v", pid, stock, err)
	}
	cancel()
	<-ended
}
