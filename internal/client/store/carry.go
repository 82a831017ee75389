package store

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/fetchagent/fetchagent/internal/boinc"
)

// These serve whoever carries tasks to or from another client. They change nothing.

// ProjectDirs returns the names, in a data directory, of a project's files, its unfinished ones and its applications' home.
func ProjectDirs(url string) (files, partial, home string) {
	name := boinc.ProjectDirName(url)
	return filepath.Join(projectsDir, name), filepath.Join(partialDir, name), filepath.Join(homesDir, name)
}

// SlotDir returns that of a slot.
func SlotDir(number int) string { return filepath.Join(slotsDir, strconv.Itoa(number)) }

// Deed returns the file that makes a slot the task's.
func (o Owner) Deed() (name string, content []byte) {
	content, _ = json.Marshal(o) // two strings
	return ownerFile, content
}

// SlotNumbers returns the slots of a data directory that have an owner.
func SlotNumbers(dir string) (map[Owner]int, error) {
	entries, err := os.ReadDir(filepath.Join(dir, slotsDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	numbers := map[Owner]int{}
	for _, entry := range entries {
		number, err := strconv.Atoi(entry.Name())
		if err != nil || !entry.IsDir() {
			continue
		}
		var owner Owner
		if record, err := os.ReadFile(filepath.Join(dir, SlotDir(number), ownerFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		} else if json.Unmarshal(record, &owner) == nil {
			numbers[owner] = number
		}
	}
	return numbers, nil
}
