package runner

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Carried is what goes with a slot to or from another client.
type Carried struct {
	Checkpoint Progress
	PeakMemory int64
	// Sent holds the outputs that have been uploaded early.
	Sent []wire.File
	// Displaced has, by name, the outputs that a kill left in the slot while they
	// were being compressed, and Trickle a message likewise. Both are names in the slot.
	Displaced map[string]string
	Trickle   string
}

// Record returns the file with which the task goes on from its checkpoint. Without it, the slot is furnished anew.
func (c *Carried) Record() (name string, content []byte, err error) {
	content, err = json.Marshal(record{Base: c.Checkpoint.Times, Latest: c.Checkpoint, Checkpoint: c.Checkpoint, PeakMemory: c.PeakMemory, Sent: c.Sent})
	return recordFile, content, err
}

// Furnished reports whether a slot has all the programs and inputs that a start puts there.
func Furnished(t *wire.Task, has func(name string) bool) bool {
	j := job{task: t}
	return !slices.ContainsFunc(t.Version.Files, func(ref wire.FileRef) bool { return !ref.MainProgram && !has(openName(ref)) }) &&
		!slices.ContainsFunc(t.Workunit.Inputs, func(ref wire.FileRef) bool { return !has(j.placed(ref).OpenName) })
}

// Carry reads a slot, and changes nothing. It returns nil for one in which the task never ran.
func Carry(slot string, t *wire.Task) (*Carried, error) {
	if exit, err := os.Open(filepath.Join(slot, exitFile)); err == nil {
		defer exit.Close()
		if free, err := native.tryLock(exit); err == nil && !free {
			return nil, fmt.Errorf("an application is still ending in %s; try again in a minute", slot)
		}
	}
	var rec record
	content, err := os.ReadFile(filepath.Join(slot, recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	_ = json.Unmarshal(content, &rec) // only the times are lost
	has := func(name string) bool {
		_, err := os.Lstat(filepath.Join(slot, name))
		return err == nil
	}
	c := &Carried{Checkpoint: rec.Checkpoint, PeakMemory: rec.PeakMemory, Sent: rec.Sent, Displaced: map[string]string{}}
	if has(appipc.FinishFile) {
		c.Checkpoint = rec.Latest
	}
	if has(trickleFile) && !has(appipc.TrickleUpFile) {
		c.Trickle = trickleFile
	}
	for _, ref := range t.Result.Outputs {
		if key, _ := store.PartialNames(ref.Name); has(plainPrefix + key) {
			c.Displaced[ref.Name] = plainPrefix + key
		}
	}
	return c, nil
}
