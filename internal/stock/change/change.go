// Package change makes and undoes changes to the stock client's files.
//
// Each change has a folder in a journal directory, named for its time:
//
//	change.json       the version of this layout; each file's path and new content
//	0-cc_config.xml   each file as it was, numbered; absent if there was none
package change

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/sys/atomicfile"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
)

const (
	version    = 1
	manifest   = "change.json"
	folderName = "20060102-150405.000000"
	// Kept is how many changes can be undone.
	Kept = 50
)

// ErrNothingToUndo is an empty journal.
var ErrNothingToUndo = errors.New("there is no change to undo")

// File is the change to one file. Nil content means that there is no file.
type File struct {
	Path   string `json:"path"`
	Before []byte `json:"-"`
	After  []byte `json:"after"`
}

// Changes reports whether there is anything to do.
func (f File) Changes() bool { return !same(f.Before, f.After) }

func same(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }

// Read returns a configuration file's bytes, or nil if there is no such file.
func Read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(f, appconfig.MaxBytes+1))
	if len(content) > appconfig.MaxBytes {
		return nil, fmt.Errorf("%s: %w", path, textfile.TooLargeError{LimitBytes: appconfig.MaxBytes})
	}
	return content, err
}

// Journal is the directory that holds the backups.
type Journal string

// Result is how a change was made.
type Result struct {
	Backup string // the folder with the files as they were
	// InPlace lists files that were overwritten, as we may write them but not replace them.
	InPlace []string
}

type record struct {
	Version int    `json:"version"`
	Files   []File `json:"files"`
}

func backupName(folder string, i int, f File) string {
	return filepath.Join(folder, fmt.Sprintf("%d-%s", i, filepath.Base(f.Path)))
}

// Apply backs the files up and changes all of them, or none.
func (j Journal) Apply(files []File, now time.Time) (Result, error) {
	files = slices.Clone(files)
	for i := range files {
		var err error
		if files[i].Path, err = filepath.Abs(files[i].Path); err != nil {
			return Result{}, err
		}
	}
	unlock, err := j.lock(files)
	if err != nil {
		return Result{}, err
	}
	defer unlock()
	// Undo goes by the names, so each must be later than the last, whatever the clocks say.
	if all := j.folders(); len(all) > 0 {
		if last, err := time.Parse(folderName, filepath.Base(all[len(all)-1])); err == nil && !now.Truncate(time.Microsecond).After(last) {
			now = last.Add(time.Microsecond)
		}
	}
	folder := filepath.Join(string(j), now.UTC().Format(folderName))
	if err := backUp(folder, files); err != nil {
		return Result{}, errors.Join(fmt.Errorf("nothing was changed, as no backup could be made: %w", err), os.RemoveAll(folder))
	}
	inPlace, restored, err := writeAll(files)
	if err != nil && restored {
		return Result{}, errors.Join(err, os.RemoveAll(folder))
	} else if err != nil {
		return Result{}, fmt.Errorf("%w; the files as they were are in %s", err, folder)
	}
	folders := j.folders()
	for _, old := range folders[:max(len(folders)-Kept, 0)] {
		_ = os.RemoveAll(old) // a backup too many does no harm
	}
	return Result{folder, inPlace}, nil
}

func backUp(folder string, files []File) error {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	for i, f := range files {
		if f.Before != nil {
			if err := atomicfile.Write(backupName(folder, i, f), f.Before, 0o600); err != nil {
				return err
			}
		}
	}
	content, err := json.Marshal(record{version, files})
	if err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(folder, manifest), content, 0o600)
}

// writeAll reports, with an error, whether every file is as it was.
func writeAll(files []File) (inPlace []string, restored bool, err error) {
	for _, f := range files {
		if now, err := Read(f.Path); err != nil {
			return nil, true, err
		} else if !same(now, f.Before) {
			return nil, true, fmt.Errorf("%s %w", f.Path, ErrOvertaken)
		}
	}
	for i, f := range files {
		overwritten, err := write(f.Path, f.After)
		if err != nil {
			restored = !overwritten
			for _, done := range files[:i] {
				_, err := write(done.Path, done.Before)
				restored = restored && err == nil
			}
			return nil, restored, err
		}
		if overwritten {
			inPlace = append(inPlace, f.Path)
		}
	}
	return inPlace, false, nil
}

func write(path string, content []byte) (overwritten bool, err error) {
	if content == nil {
		if path, err = atomicfile.Resolve(path); err != nil {
			return false, err
		}
		return false, os.Remove(path)
	}
	// A copy of a data directory often comes without projects/.
	if err = os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return false, err
	}
	if err = atomicfile.Write(path, content, 0o644); !errors.Is(err, fs.ErrPermission) {
		return false, err
	}
	// Debian lets the group boinc write cc_config.xml, but not its directory.
	f, openErr := os.OpenFile(path, os.O_WRONLY, 0)
	if openErr != nil {
		return false, &fs.PathError{Op: "write", Path: path, Err: fs.ErrPermission}
	}
	_, err = f.Write(content)
	return true, errors.Join(err, f.Truncate(int64(len(content))), f.Sync(), f.Close())
}

// folders returns the complete changes, the oldest first.
func (j Journal) folders() (folders []string) {
	entries, _ := os.ReadDir(string(j))
	for _, e := range entries {
		folder := filepath.Join(string(j), e.Name())
		if _, err := os.Stat(filepath.Join(folder, manifest)); err == nil {
			folders = append(folders, folder)
		}
	}
	return folders
}

// latest returns the last change that is not to a skipped file.
func (j Journal) latest(skip func(File) bool) (string, record, error) {
	for _, folder := range slices.Backward(j.folders()) {
		var r record
		content, err := os.ReadFile(filepath.Join(folder, manifest))
		if err != nil {
			return "", r, err
		}
		if err := json.Unmarshal(content, &r); err != nil || r.Version != version {
			return "", r, fmt.Errorf("%s is damaged or from a newer fetchagent; copy its files back by hand", folder)
		}
		if skip == nil || !slices.ContainsFunc(r.Files, skip) {
			return folder, r, nil
		}
	}
	return "", record{}, ErrNothingToUndo
}

// Undo puts back the files of the latest change, unless they were edited since,
// and returns what it did. Each call goes one change further back. Changes to
// files for which skip, if not nil, is true are passed over.
func (j Journal) Undo(skip func(File) bool) ([]File, error) {
	folder, r, err := j.latest(skip)
	if err != nil {
		return nil, err
	}
	unlock, err := j.lock(r.Files)
	if err != nil {
		return nil, err
	}
	if latest, _, _ := j.latest(skip); latest != folder {
		unlock()
		return j.Undo(skip) // another command was quicker
	}
	defer unlock()
	var reverse []File
	for i, f := range r.Files {
		old, err1 := Read(backupName(folder, i, f))
		now, err2 := Read(f.Path)
		switch {
		case err1 != nil || err2 != nil:
			return nil, errors.Join(err1, err2)
		case same(now, old):
		case !same(now, f.After):
			return nil, fmt.Errorf("%s was edited after that change, so it is left alone; the earlier version is in %s", f.Path, folder)
		default:
			reverse = append(reverse, File{f.Path, now, old})
		}
	}
	if _, _, err := writeAll(reverse); err != nil {
		return nil, err
	}
	return reverse, os.RemoveAll(folder)
}
