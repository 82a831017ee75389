package store

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
)

// PrivatePrefix starts the name of every file in a slot that is ours, not the application's.
const PrivatePrefix = ".fetchagent_"

const (
	ownerFile = PrivatePrefix + "owner"
	draftFile = PrivatePrefix + "draft"
)

// Owner is the task that a slot belongs to. The slot itself records it, so
// that no crash can leave one task in another's files.
type Owner struct {
	Project string `json:"project"` // URL
	Task    string `json:"task"`
}

// Slot is the working directory of a task.
type Slot struct {
	*Dir
	Number int
}

func (s *Store) findSlots() error {
	entries, err := fs.ReadDir(s.top.FS(), slotsDir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		number, err := strconv.Atoi(entry.Name())
		if err != nil || !entry.IsDir() {
			continue
		}
		var owner Owner
		record, err := s.top.ReadFile(path.Join(slotsDir, entry.Name(), ownerFile))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if json.Unmarshal(record, &owner) != nil || s.slots[owner] != nil {
			_ = s.top.purge(path.Join(slotsDir, entry.Name())) // what stays only takes up a number
			continue
		}
		dir, err := s.top.sub(slotsDir, entry.Name())
		if err != nil {
			return err
		}
		s.slots[owner] = &Slot{dir, number}
	}
	return nil
}

// Slots lists the tasks that have a slot.
func (s *Store) Slots() []Owner {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Keys(s.slots), func(a, b Owner) int { return cmp.Compare(s.slots[a].Number, s.slots[b].Number) })
}

// FindSlot returns a task's slot, or nil.
func (s *Store) FindSlot(owner Owner) *Slot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.currentSlot(owner)
}

// currentSlot forgets a slot that has been deleted.
func (s *Store) currentSlot(owner Owner) *Slot {
	if slot := s.slots[owner]; slot != nil && (!slot.current() || !slot.Has(ownerFile)) {
		if delete(s.slots, owner); slot.current() {
			_ = s.top.purge(slot.rel) // what stays only takes up a number
		}
	}
	return s.slots[owner]
}

// Slot returns a task's slot, which is a new and empty one if it had none.
func (s *Store) Slot(owner Owner) (*Slot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slot := s.currentSlot(owner); slot != nil {
		return slot, nil
	}
	for number := 0; ; number++ {
		name := path.Join(slotsDir, strconv.Itoa(number))
		if s.top.Has(name) {
			continue
		}
		dir, err := s.top.sub(name)
		if err != nil {
			return nil, err
		}
		slot := &Slot{dir, number}
		if err := slot.Save(ownerFile, owner); err != nil {
			return nil, errors.Join(err, slot.Close(), s.top.purge(name))
		}
		s.slots[owner] = slot
		return slot, nil
	}
}

// FreeSlot removes a task's slot, if it has one.
func (s *Store) FreeSlot(owner Owner) error {
	s.mu.Lock()
	slot := s.currentSlot(owner)
	delete(s.slots, owner)
	s.mu.Unlock()
	if slot == nil {
		return nil
	}
	// The owner goes first, so that a half-emptied slot is nobody's.
	return errors.Join(slot.Delete(ownerFile), slot.Close(), s.top.purge(slot.rel))
}

// Replace writes a small file so that no reader, and no kill, finds half of it.
// Calls for one slot must not overlap.
func (s *Slot) Replace(name string, content []byte) error {
	if err := s.WriteFile(draftFile, content, FileMode); err != nil {
		return err
	}
	return s.Move(draftFile, s.Dir, name)
}

// Save is [Slot.Replace] for a value, as JSON.
func (s *Slot) Save(name string, record any) error {
	content, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return s.Replace(name, content)
}
