// Package history holds what the stock client forgets: how much GPU memory each
// app version needs, and which card ran each task and how that ended.
//
// It is one JSON file for each data directory, replaced whole, so that it can
// be read while it is being kept. Instants are Unix seconds.
package history

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/sys/activity"
	"github.com/fetchagent/fetchagent/internal/sys/atomicfile"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
)

// Bounds. The oldest records go first.
const (
	MaxNeeds      = 500
	MaxRuns       = 2000
	MaxPlacements = 1000
	MaxStretches  = 5000
	MaxExchanges  = 100

	version  = 1
	maxBytes = 16 * textfile.MB
)

// ErrDamaged is a file that is not a history.
var ErrDamaged = errors.New("not a history file")

// History has each list in order of time.
type History struct {
	Version    int         `json:"version"`
	Needs      []Need      `json:"needs"`
	Runs       []Run       `json:"runs"`
	Placements []Placement `json:"placements"`
	Exchanges  []Exchange  `json:"exchanges"`
	// Stretches say how busy each device was in the last day.
	Stretches []activity.Stretch `json:"stretches,omitempty"`
}

// Need is the GPU memory that a project stated for an app version.
type Need struct {
	Project   string `json:"project"`
	App       string `json:"app"`
	PlanClass string `json:"plan_class"`
	Version   int    `json:"version"`
	Type      string `json:"type"` // BOINC's name for the kind of GPU
	Bytes     int64  `json:"gpu_ram_bytes"`
}

// Run is a task that has ended. What is not known is empty.
type Run struct {
	Project string `json:"project"`
	Task    string `json:"task"`
	App     string `json:"app"`
	// Card is a card's ID and name, so that its successor in the slot starts afresh.
	Card       string  `json:"card"`
	Failed     bool    `json:"failed"`
	ExitStatus int     `json:"exit_status"`
	Ended      float64 `json:"ended"`
}

// Placement is a task that was seen running, and whose end is not yet known.
type Placement struct {
	Project string `json:"project"`
	Task    string `json:"task"`
	Type    string `json:"type"`    // "" for the CPU
	Devices []int  `json:"devices"` // the client's numbers; none if it uses one card of the type
	// FractionDone was reached after ProgressAt seconds of running.
	FractionDone float64 `json:"fraction_done"`
	ProgressAt   float64 `json:"progress_at"`
	Seen         float64 `json:"seen"`
}

// Exchange is the outcome of a scheduler request.
type Exchange struct {
	Project string `json:"project"`
	// Digest tells one exchange from the next.
	Digest   string         `json:"digest"`
	Time     float64        `json:"time"`
	Tasks    int            `json:"tasks"`
	Findings []finding.Code `json:"findings"`
}

// Path returns where our data directory keeps the history of a stock data directory.
func Path(dataDir, boincDir string) string {
	if abs, err := filepath.Abs(boincDir); err == nil {
		boincDir = abs
	}
	if resolved, err := filepath.EvalSymlinks(boincDir); err == nil {
		boincDir = resolved
	}
	sum := sha256.Sum256([]byte(boincDir))
	return filepath.Join(dataDir, "watch", fmt.Sprintf("%x.json", sum[:6]))
}

// Load reads a history, which is empty if there is no file.
func Load(path string) (h History, err error) {
	text, err := textfile.Read(path, maxBytes)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return h, nil
	case err != nil:
		return h, err
	case json.Unmarshal([]byte(text), &h) != nil && h.Version <= version, h.Version == 0:
		return History{}, fmt.Errorf("%s: %w", path, ErrDamaged)
	case h.Version > version:
		return History{}, fmt.Errorf("%s was written by a newer fetchagent", path)
	}
	return h, nil
}

// Save cuts the history to its bounds and writes it.
func (h *History) Save(path string) error {
	h.Version = version
	h.Needs, h.Runs = newest(h.Needs, MaxNeeds), newest(h.Runs, MaxRuns)
	h.Placements, h.Exchanges = newest(h.Placements, MaxPlacements), newest(h.Exchanges, MaxExchanges)
	if len(h.Stretches) > MaxStretches {
		// One that began long ago may still go on.
		slices.SortStableFunc(h.Stretches, func(a, b activity.Stretch) int { return cmp.Compare(a.End, b.End) })
		h.Stretches = newest(h.Stretches, MaxStretches)
	}
	content, err := json.Marshal(h)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(path, content, 0o600)
}

func newest[T any](list []T, n int) []T { return slices.Delete(list, 0, max(len(list)-n, 0)) }

// Learn records a need, in place of what was known of that version.
func (h *History) Learn(n Need) {
	h.Needs = append(slices.DeleteFunc(h.Needs, func(old Need) bool {
		old.Bytes = n.Bytes
		return old == n
	}), n)
}

// Placement returns where a task was last seen running, or nil.
func (h *History) Placement(project, task string) *Placement {
	if i := slices.IndexFunc(h.Placements, func(p Placement) bool { return p.Task == task && p.Project == project }); i >= 0 {
		return &h.Placements[i]
	}
	return nil
}
