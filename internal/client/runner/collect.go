package runner

import (
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Collect puts a finished task's outputs in the project's directory and on the
// disk, and returns them with their sizes and sums. An output that is missing
// or too big is a [Failure], which comes with the other outputs. Until the slot
// is freed, it can be repeated after any error or kill, with the same result.
func (r *Runner) Collect(project string, t *wire.Task) (files []wire.File, err error) {
	j, err := r.started(project, t)
	if j == nil {
		return nil, cmp.Or(err, ErrSlotGone)
	}
	var rec record
	j.load(recordFile, &rec)
	for _, ref := range t.Result.Outputs {
		if i := slices.IndexFunc(rec.Sent, func(f wire.File) bool { return f.Name == ref.Name }); i >= 0 {
			files = append(files, rec.Sent[i])
			continue
		}
		f, problem := j.collect(ref)
		switch failure, ok := errors.AsType[*Failure](problem); {
		case problem == nil:
			files = append(files, f)
		case !ok:
			return nil, problem
		case failure.ExitStatus != boinc.ExitFileMissing || !ref.Optional:
			err = cmp.Or(err, problem)
		}
	}
	return files, err
}

// ErrSlotGone means that a task's working directory has been deleted under it, so that it must start over.
var ErrSlotGone = errors.New("the task's slot directory is gone")

// retire notes that an output has been uploaded early and, unless it is sticky, deletes it.
// It is called under the lock.
func (p *Process) retire(name string) error {
	i := slices.IndexFunc(p.asked, func(f wire.File) bool { return f.Name == name })
	if i < 0 {
		return nil
	}
	p.record.Sent = append(p.record.Sent, p.asked[i])
	if err := p.slot.Save(recordFile, &p.record); err != nil || p.asked[i].Sticky {
		return err
	}
	key, _ := store.PartialNames(name)
	return errors.Join(p.project.Discard(name), p.slot.Delete(plainPrefix+key))
}

func (j *job) collect(ref wire.FileRef) (f wire.File, err error) {
	ref, f = j.placed(ref), j.file(ref.Name)
	if ref.Copy && j.slot.Has(ref.OpenName) {
		if err := j.moveOut(ref); err != nil {
			return f, missing(ref.OpenName, err)
		}
	}
	if f.GzipWhenDone {
		if err := j.compress(f.Name); err != nil {
			return f, missing(ref.OpenName, err)
		}
	}
	if f.MD5, f.Size, err = j.project.Dir.Sum(f.Name); err != nil {
		return f, missing(ref.OpenName, err)
	}
	if f.MaxSize > 0 && float64(f.Size) > f.MaxSize {
		return f, failf(boinc.ExitFileTooBig, "output %s has %d bytes, over the project's limit of %.0f", ref.OpenName, f.Size, f.MaxSize)
	}
	return f, j.project.Sync(f.Name, path.Dir(f.Name))
}

// moveOut renames an output, or copies it if the application made it a link to another of its files.
func (j *job) moveOut(ref wire.FileRef) error {
	if _, err := j.slot.Readlink(ref.OpenName); err != nil {
		return j.slot.Move(ref.OpenName, j.project.Dir, ref.Name)
	}
	return j.rewrite(ref.OpenName, ref.Name, func(w io.Writer, r io.Reader) error {
		_, err := io.Copy(w, r)
		return err
	})
}

// compress replaces an output by its gzipped form. The plain one moves into
// the slot first and stays there, which shows a repeat what to start from.
func (j *job) compress(name string) error {
	key, _ := store.PartialNames(name)
	plain := plainPrefix + key
	if !j.slot.Has(plain) {
		if err := j.project.Move(name, j.slot.Dir, plain); err != nil {
			return err
		}
		if err := j.slot.Sync(plain, "."); err != nil {
			return err
		}
	}
	return j.rewrite(plain, name, func(w io.Writer, r io.Reader) error {
		packed := gzip.NewWriter(w)
		_, err := io.Copy(packed, r)
		return cmp.Or(err, packed.Close())
	})
}

// rewrite makes a file of the project, all at once, from one of the slot.
func (j *job) rewrite(from, to string, convert func(io.Writer, io.Reader) error) error {
	in, _, err := j.slot.OpenRegular(from)
	if err != nil {
		return fmt.Errorf("reading an output: %w", err)
	}
	defer in.Close()
	draft, _ := store.PartialNames(to)
	if err := j.project.Partial.Write(draft, store.FileMode, func(w io.Writer) error { return convert(w, in) }); err != nil {
		return errors.Join(err, j.project.Partial.Delete(draft))
	}
	return j.project.Partial.Move(draft, j.project.Dir, to)
}
