package history

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestTheNewestAreKept(t *testing.T) {
	path := Path(t.TempDir(), t.TempDir())
	var h History
	for i := range MaxRuns + 5 {
		h.Runs = append(h.Runs, Run{Ended: float64(i)})
		h.Learn(Need{App: "a", Bytes: int64(i)})
	}
	if err := h.Save(path); err != nil {
		t.Fatal(err)
	}
	h, err := Load(path)
	if err != nil || len(h.Runs) != MaxRuns || h.Runs[0].Ended != 5 || len(h.Needs) != 1 || h.Needs[0].Bytes != MaxRuns+4 {
		t.Errorf("%d runs, needs %v, %v", len(h.Runs), h.Needs, err)
	}
}

func TestANewerFileIsNotTakenForDamaged(t *testing.T) {
	path := filepath.Join(t.TempDir(), "history.json")
	for content, damaged := range map[string]bool{`{"version":1,"runs":[`: true, `{}`: true, `{"version":2,"runs":"other"}`: false} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); err == nil || errors.Is(err, ErrDamaged) != damaged {
			t.Errorf("%s: %v", content, err)
		}
	}
}
