package transfer

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/codesign"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// maxUnstatedBytes bounds a file whose size the project does not give.
const maxUnstatedBytes = 16 << 30

// ErrWrongContent is a file of another size or checksum than the project stated.
var ErrWrongContent = errors.New("the file is not what the project described")

// Trust says how a download is authenticated.
type Trust struct {
	// Key is the text of the project's pinned code-signing key.
	Key string
	// Required is set for the files of an app version. Any other may be executable without a signature, as
	// a signed program could run it anyway.
	Required bool
}

// Download brings a file into the project's directory, unless it is there and
// right. The file gets its name only once it is whole, checked and on the disk.
// After a success, f has its sum and size.
func (c *Client) Download(ctx context.Context, p *store.Project, f *wire.File, trust Trust, progress Progress) error {
	d := download{project: p, file: *f, disk: c.Disk}
	d.plain, d.gzipped = store.PartialNames(f.Name)
	err := d.run(ctx, c, trust, progress)
	if store.BadName(err) {
		err = permanent(err)
	}
	if err == nil {
		f.MD5, f.Size = d.sum, d.size
	}
	return describe("downloading", f.Name, err)
}

type download struct {
	project        *store.Project
	file           wire.File
	disk           *Disk
	key            *codesign.Key // nil when no signature is needed
	plain, gzipped string        // in project.Partial
	sum            string        // of what was last checked
	size           int64
}

// source is an address, with the partial file that it fills.
type source struct {
	url, partial string
	size         int64 // 0 when not stated
}

func (d *download) run(ctx context.Context, c *Client, trust Trust, progress Progress) (err error) {
	f := &d.file
	if !fs.ValidPath(path.Clean(f.Name)) {
		return permanent(errors.New("its name leads out of the project's directory"))
	}
	if trust.Required {
		if f.Signature == "" {
			return permanent(codesign.ErrUnsigned)
		}
		if d.key, err = codesign.ParseKey(trust.Key); err != nil {
			return permanent(fmt.Errorf("the project has no usable code-signing key: %w", err))
		}
	}
	if sum, size, err := d.project.Sum(f.Name); err == nil && d.check(sum, size) == nil {
		return d.permit(d.project.Dir, f.Name)
	}
	// A gzipped file is here twice for a moment.
	release, err := d.disk.reserve(d.project, f.Size+f.GzippedSize, d.project.Partial.Usage(d.plain)+d.project.Partial.Usage(d.gzipped))
	if err != nil {
		return err
	}
	defer release()
	var sources []source
	for _, url := range f.GzippedURLs {
		sources = append(sources, source{url, d.gzipped, f.GzippedSize})
	}
	for _, url := range f.Sources() {
		sources = append(sources, source{url, d.plain, f.Size})
	}
	return firstSuccess(ctx, sources, func(s source) error {
		resumed := d.project.Partial.Usage(s.partial) > 0
		err := d.from(ctx, c, s, progress)
		if resumed && classify(err).Permanent && !d.project.Partial.Has(s.partial) {
			return d.from(ctx, c, s, progress) // the fault may have been in the old bytes
		}
		return err
	})
}

// from completes the file from one source, and discards bytes that prove wrong.
func (d *download) from(ctx context.Context, c *Client, s source, progress Progress) error {
	isPage, err := d.receive(c.attempt(ctx, progress), s)
	if err == nil && s.partial == d.gzipped {
		err = d.unpack()
	}
	if err == nil {
		err = d.install()
	}
	if errors.Is(err, ErrNoRoom) || store.DiskFull(err) {
		return errors.Join(err, d.project.Partial.Delete(d.plain), d.project.Partial.Delete(d.gzipped)) // other tasks need the room
	}
	if !errors.Is(err, ErrWrongContent) && !errors.Is(err, codesign.ErrBadSignature) {
		return err
	}
	// A web page in the file's place is a captive portal or a notice of maintenance, and will pass.
	return &Error{
		Err:       errors.Join(err, d.project.Partial.Delete(d.plain), d.project.Partial.Delete(d.gzipped)),
		Permanent: !isPage,
	}
}

// receive appends to the partial file what it lacks.
func (d *download) receive(a *attempt, s source) (isPage bool, err error) {
	have := d.project.Partial.Usage(s.partial)
	if s.size > 0 && have >= s.size {
		return false, nil
	}
	resp, err := get(a, s, have, d.file.Name)
	if err != nil {
		return false, err
	}
	defer resp.Body.Close()
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	switch code := resp.StatusCode; {
	case code == http.StatusOK:
		have, flags = 0, flags|os.O_TRUNC
	case code == http.StatusPartialContent && strings.HasPrefix(resp.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", have)):
	case code == http.StatusPartialContent, code == http.StatusRequestedRangeNotSatisfiable:
		return false, fmt.Errorf("%w: the server has no bytes from %d on", ErrWrongContent, have)
	default:
		e := statusError(resp)
		e.Permanent = code == http.StatusNotFound || code == http.StatusGone
		return false, e
	}
	isPage = strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html")
	if resp.StatusCode == http.StatusOK && s.size > 0 && resp.ContentLength >= 0 && resp.ContentLength != s.size {
		return isPage, wrongSize(resp.ContentLength, s.size)
	}
	out, err := d.project.Partial.OpenFile(s.partial, flags, store.FileMode)
	if err != nil {
		return isPage, err
	}
	body := &meter{a, resp.Body, have, cmp.Or(s.size, max(resp.ContentLength+have, 0))}
	err = errors.Join(copyAtMost(d.guard(out), body, cmp.Or(s.size, maxUnstatedBytes)-have), out.Close())
	if err == nil && body.done < s.size {
		err = io.ErrUnexpectedEOF
	}
	return isPage, err
}

func get(a *attempt, s source, offset int64, name string) (*http.Response, error) {
	req, err := a.request(http.MethodGet, s.url)
	if err != nil {
		return nil, err
	}
	if offset > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	// Servers label compressed files as gzip-encoded, and net/http would then unpack them.
	if strings.HasSuffix(s.partial, ".gz") || strings.HasSuffix(name, ".gz") || strings.HasSuffix(name, ".tgz") {
		req.Header.Set("Accept-Encoding", "identity")
	}
	return a.http.Do(req)
}

// copyAtMost copies all of src, and fails without writing more if that is over the limit.
func copyAtMost(dst io.Writer, src io.Reader, limit int64) error {
	if n, err := io.Copy(dst, io.LimitReader(src, limit)); err != nil || n < limit {
		return err
	}
	switch _, err := io.ReadFull(src, make([]byte, 1)); {
	case err == nil:
		return fmt.Errorf("%w: it is too long", ErrWrongContent)
	case errors.Is(err, io.EOF):
		return nil
	default:
		return err
	}
}

func (d *download) unpack() error {
	in, err := d.project.Partial.Open(d.gzipped)
	if err != nil {
		return err
	}
	defer in.Close()
	plain, err := gzip.NewReader(in)
	if err == nil {
		err = d.project.Partial.Write(d.plain, store.FileMode, func(w io.Writer) error {
			return copyAtMost(d.guard(w), plain, cmp.Or(d.file.Size, maxUnstatedBytes))
		})
	}
	if _, ours := errors.AsType[*fs.PathError](err); err == nil || ours || errors.Is(err, ErrNoRoom) || errors.Is(err, ErrWrongContent) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrWrongContent, err)
}

func (d *download) install() error {
	partial, name := d.project.Partial, d.file.Name
	sum, size, err := partial.Sum(d.plain)
	if err == nil {
		err = d.check(sum, size)
	}
	if err == nil {
		err = errors.Join(d.permit(partial, d.plain), partial.Sync(d.plain))
	}
	// A folder cannot be replaced, and what it holds may be the volunteer's.
	if old, absent := d.project.Lstat(name); err == nil && absent == nil && old.IsDir() {
		err = d.project.Rename(name, name+".folder")
	}
	if err == nil {
		err = partial.Move(d.plain, d.project.Dir, name)
	}
	if err != nil {
		return err
	}
	return errors.Join(d.project.Sync(path.Dir(name)), partial.Delete(d.gzipped))
}

func (d *download) check(sum string, size int64) error {
	d.sum, d.size = sum, size
	switch f := &d.file; {
	case f.Size > 0 && size != f.Size:
		return wrongSize(size, f.Size)
	case f.MD5 != "" && !strings.EqualFold(sum, f.MD5):
		return fmt.Errorf("%w: its MD5 sum is %s, not %.32s", ErrWrongContent, sum, f.MD5)
	case d.key != nil:
		return d.key.Verify(sum, f.Signature)
	}
	return nil
}

// permit makes a checked file executable, if the project says that it is.
func (d *download) permit(dir *store.Dir, name string) error {
	if !d.file.Executable {
		return nil
	}
	return dir.Chmod(name, store.ExecutableMode)
}

func wrongSize(got, want int64) error {
	return fmt.Errorf("%w: it has %d bytes, not %d", ErrWrongContent, got, want)
}
