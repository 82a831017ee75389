package change

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/fetchagent/fetchagent/internal/sys/atomicfile"
)

// Turn is how long a change waits for others.
const Turn = 30 * time.Second

// ErrOvertaken is a file that is no longer what a change was made from.
var ErrOvertaken = errors.New("has been changed meanwhile, and was left alone")

// lock keeps other changes off the journal, and off the folders of the files,
// which users with other journals may be changing. It leaves nothing in those folders.
func (j Journal) lock(files []File) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(string(j)), 0o700); err != nil {
		return nil, err
	}
	var folders []string
	for _, f := range files {
		// Windows cannot lock a folder.
		if path, err := atomicfile.Resolve(f.Path); err == nil && runtime.GOOS != "windows" {
			folders = append(folders, filepath.Dir(path))
		}
	}
	slices.Sort(folders)
	locks := []*flock.Flock{flock.New(string(j) + ".lock")}
	for _, folder := range slices.Compact(folders) {
		locks = append(locks, flock.New(folder, flock.SetFlag(os.O_RDONLY)))
	}
	unlock = func() {
		for _, l := range locks {
			l.Close()
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), Turn)
	defer cancel()
	for i, l := range locks {
		// A folder on a network disk may take no lock. The comparison before writing still guards it.
		if _, err := l.TryLockContext(ctx, 5*time.Millisecond); err != nil && (i == 0 || ctx.Err() != nil) {
			unlock()
			return nil, fmt.Errorf("nothing was changed, as %s could not be locked: %w", l.Path(), err)
		}
	}
	return unlock, nil
}
