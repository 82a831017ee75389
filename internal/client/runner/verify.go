package runner

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// BadFiles is an error that fetching some files again will mend.
type BadFiles struct {
	Names []string
	// Altered has the sums of those that are there and wrong, from which a run may have computed nonsense.
	Altered string
}

func (b *BadFiles) Error() string {
	return fmt.Sprintf("missing or damaged, and fetched again: %.300s", strings.Join(b.Names, ", "))
}

// Verify returns [BadFiles] unless the programs and inputs of a task that has a slot are as described.
func (r *Runner) Verify(spec *Spec) error {
	j, err := r.started(spec.Project, &spec.Task)
	if j == nil {
		return err
	}
	return j.verify(spec)
}

// verify checks the files as they are now against their sums, and gives programs back their mode.
func (j *job) verify(spec *Spec) error {
	var bad BadFiles
	t := j.task
	named := func(name string) func(wire.FileRef) bool {
		return func(ref wire.FileRef) bool { return ref.Name == name }
	}
	for _, ref := range t.Version.Files {
		if spec.Anonymous {
			// The volunteer's own can be neither checked nor fetched, and is no fault of the task.
			if _, err := j.project.Stat(ref.Name); err != nil {
				return fmt.Errorf("a file that app_info.xml names cannot be used: %w", err)
			}
		} else if j.file(ref.Name).MD5 == "" {
			return failf(boinc.ExitBadSignature, "file %s is not run: its signature has not been verified", ref.Name)
		}
	}
	furnished := j.slot.Has(recordFile)
	for _, f := range t.Files {
		copied := slices.ContainsFunc(t.Workunit.Inputs, func(ref wire.FileRef) bool { return ref.Name == f.Name && j.placed(ref).Copy })
		if slices.ContainsFunc(t.Result.Outputs, named(f.Name)) || copied && furnished {
			continue
		}
		switch sum, _, err := j.project.Sum(f.Name); {
		case errors.Is(err, fs.ErrNotExist), store.BadName(err):
			bad.Names = append(bad.Names, f.Name)
		case err != nil:
			return err
		case f.MD5 != "" && !strings.EqualFold(sum, f.MD5):
			bad.Names, bad.Altered = append(bad.Names, f.Name), bad.Altered+sum
		case f.Executable || f.Name == mainProgram(t):
			if err := j.permit(f.Name); err != nil {
				return err
			}
		}
	}
	if bad.Names != nil {
		return &bad
	}
	return nil
}

func (j *job) permit(name string) error {
	info, err := j.project.Stat(name)
	if err == nil && info.Mode()&0o100 == 0 {
		err = j.project.Chmod(name, store.ExecutableMode)
	}
	return err
}
