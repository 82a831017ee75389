// Package bundle packs what is known of a stock client for a bug report, without
// keys, ids, names or addresses. A bundle is a zip archive of a data directory,
// so that whatever reads one can read the other.
package bundle

import (
	"archive/zip"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/history"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
	"github.com/fetchagent/fetchagent/probe/detect"
)

// Limits on a bundle that is read.
const (
	MaxFiles = 2000
	MaxBytes = stock.MaxStateBytes // unpacked
)

// Files maps the paths within a bundle to their contents.
type Files map[string][]byte

// source is a file of the client's, and its name in the bundle.
type source struct {
	path, project string
	name          func(stock.Files) string
	content       []byte
}

// Collect returns the files of a bundle. Files that exist and may not be read are left out.
func Collect(e *diagnose.Evidence) (files Files, leftOut []error, err error) {
	r := newRedactor()
	sources := sourcesOf(e)
	for i, s := range sources {
		if s.content == nil {
			if sources[i].content, err = os.ReadFile(s.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
				leftOut = append(leftOut, stock.Explain(err))
			}
		}
		text, _ := decode(sources[i].content)
		r.collect(text)
	}
	r.learnSurroundings(e)

	files = Files{diagnose.LogFile: r.log(e.Log.Lines)}
	for _, s := range sources {
		if s.content != nil {
			text, encode := decode(s.content)
			files[filepath.ToSlash(s.name(stock.FilesOf("", r.text(s.project))))] = encode(r.markup(text))
		}
	}
	host := *cmp.Or(e.Probed, &e.Seen)
	if own, err := detect.Parse(string(files[boinc.StateFile])); err == nil {
		// The client's account of the processor and its benchmark go with its tasks.
		host.System, host.Benchmark = own.System, own.Benchmark
	}
	profile, err := host.Profile()
	if err != nil {
		return nil, nil, err
	}
	files[diagnose.ProfileFile] = r.profile(profile)
	recording := r.recording(e.Recording)
	recording.HasProbe = e.Probed != nil
	files[diagnose.RecordingFile], err = json.MarshalIndent(recording, "", " ")
	return files, leftOut, err
}

func sourcesOf(e *diagnose.Evidence) []source {
	top := func(path, name string) source {
		return source{path: path, name: func(stock.Files) string { return name }}
	}
	sources := []source{top(e.Dir.StatePath, boinc.StateFile)}
	for _, name := range []string{stock.CoprocFile, appconfig.PreferencesFile} {
		sources = append(sources, top(filepath.Join(e.Dir.Path, name), name))
	}
	for _, p := range e.Dir.Projects {
		sources = append(sources,
			source{path: p.Files.Account, project: p.URL, name: func(f stock.Files) string { return f.Account }},
			source{path: p.Files.Request, project: p.URL, name: func(f stock.Files) string { return f.Request }},
			source{path: p.Files.Reply, project: p.URL, name: func(f stock.Files) string { return f.Reply }})
	}
	return append(sources, configSources(e)...)
}

func configSources(e *diagnose.Evidence) (sources []source) {
	for _, f := range e.Files {
		s := source{path: f.Path, name: func(stock.Files) string { return filepath.Base(f.Path) }}
		if s.content, s.project = f.Content, f.Project; f.Project != "" {
			s.name = func(files stock.Files) string { return filepath.Join(files.Dir, filepath.Base(f.Path)) }
		}
		sources = append(sources, s)
	}
	return sources
}

// decode keeps a file's encoding, which may be the very fault to report.
func decode(content []byte) (text string, encode func(string) []byte) {
	if !bytes.HasPrefix(content, []byte("\xff\xfe")) && !bytes.HasPrefix(content, []byte("\xfe\xff")) {
		return string(content), func(s string) []byte { return []byte(s) }
	}
	text, _ = textfile.Decode(bytes.NewReader(content), int64(len(content)))
	return text, func(s string) []byte {
		encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes([]byte(s))
		return encoded
	}
}

// learnSurroundings notes private values that are in none of the packed files.
func (r *redactor) learnSurroundings(e *diagnose.Evidence) {
	password, _ := stock.Password(e.Dir.Path)
	shortName, domain, _ := strings.Cut(e.Dir.Host.DomainName, ".")
	r.secret(password, shortName)
	if strings.Contains(domain, ".") { // "local" or "lan" names nobody
		r.secret(domain)
	}
	login, _ := textfile.Read(filepath.Join(e.Dir.Path, "acct_mgr_login.xml"), textfile.MB)
	r.collect(login)
	if name, err := os.Hostname(); err == nil && e.Local {
		r.secret(name)
	}
	if u, err := user.Current(); err == nil && e.Local {
		r.secret(u.Username, u.Name)
	}
}

var (
	// Of the client's own lines, only those about cards and computing are kept.
	clientLine = regexp.MustCompile(`^(Starting BOINC client|(CUDA|OpenCL|CAL): |No usable GPUs|Config: (use all|ignoring|don't use coproc)|(Suspending|Resuming) (GPU )?comput|Re-reading|Exiting)`)
	// Debugging output can hold anything, but for these flags.
	debugLine     = regexp.MustCompile(`^\[\w+\]`)
	keptDebugLine = regexp.MustCompile(`^\[(sched_op|coproc|work_fetch|cpu_sched)\]`)
)

func (r *redactor) log(lines []eventlog.Line) []byte {
	const kept = 2000 // as many as the client keeps for its Manager
	var out bytes.Buffer
	for _, line := range lines[max(len(lines)-kept, 0):] {
		// What a diagnosis goes by is kept, but for the kinds that quote words of any sort.
		telling := line.Kind > eventlog.Harmless && !slices.Contains([]eventlog.Kind{eventlog.Fault, eventlog.AttachFailed, eventlog.ConfigRejected, eventlog.AppInfoRejected, eventlog.ManagerFailed}, line.Kind)
		if !telling && (debugLine.MatchString(line.Text) && !keptDebugLine.MatchString(line.Text) || line.Project == "" && !clientLine.MatchString(line.Text)) {
			continue
		}
		fmt.Fprintln(&out, diagnose.LogLine(line.Time, r.text(line.Project), r.text(line.Text)))
	}
	return out.Bytes()
}

// profile is fit to publish already, but for what a driver's message may quote.
func (r *redactor) profile(yaml []byte) []byte {
	return regexp.MustCompile(`(?m)(^about|detail): .*$`).ReplaceAllFunc(yaml, func(line []byte) []byte { return []byte(r.text(string(line))) })
}

func each[T any](list []T, clean func(*T)) []T {
	list = slices.Clone(list)
	for i := range list {
		clean(&list[i])
	}
	return list
}

func (r *redactor) recording(in diagnose.Recording) diagnose.Recording {
	clean := func(texts ...*string) {
		for _, s := range texts {
			*s = r.text(*s)
		}
	}
	out, h := in, &in.History
	out.Now, out.History.Stretches = in.Now.UTC(), nil
	out.History.Needs = each(h.Needs, func(n *history.Need) { clean(&n.Project, &n.App, &n.PlanClass) })
	out.History.Runs = each(h.Runs, func(run *history.Run) { clean(&run.Project, &run.Task, &run.App) })
	out.History.Placements = each(h.Placements, func(p *history.Placement) { clean(&p.Project, &p.Task) })
	out.History.Exchanges = each(h.Exchanges, func(x *history.Exchange) { x.Digest = ""; clean(&x.Project) })
	if in.Live != nil {
		out.Live = &diagnose.Live{
			Status:   in.Live.Status,
			Active:   each(in.Live.Active, func(t *guirpc.Task) { clean(&t.Project, &t.Name, &t.PlanClass) }),
			OldTasks: each(in.Live.OldTasks, func(t *guirpc.OldTask) { clean(&t.Project, &t.Name, &t.App) }),
		}
	}
	return out
}

// Zip returns the archive.
func (files Files) Zip(now time.Time) ([]byte, error) {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		w, err := archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: now.UTC()})
		if err == nil {
			_, err = w.Write(files[name])
		}
		if err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return out.Bytes(), err
}

// Is reports whether path is a zip archive.
func Is(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	magic, _ := io.ReadAll(io.LimitReader(f, 4))
	return string(magic) == "PK\x03\x04"
}

// Made reports whether an archive is one that [Collect] made, and not someone's own.
func Made(path string) bool {
	archive, err := Open(path)
	if err != nil {
		return false
	}
	defer archive.Close()
	_, err = fs.Stat(archive, diagnose.RecordingFile)
	return err == nil
}

// Open opens a zip archive that is within a bundle's limits.
func Open(path string) (*zip.ReadCloser, error) {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var total uint64
	for _, f := range archive.File {
		// The reader refuses a file that is longer than it says.
		if total += min(f.UncompressedSize64, MaxBytes+1); total > MaxBytes || len(archive.File) > MaxFiles {
			archive.Close()
			return nil, fmt.Errorf("%s: a bundle holds at most %d files and %d MB", path, MaxFiles, MaxBytes/textfile.MB)
		}
	}
	return archive, nil
}

// Read returns the files of a bundle.
func Read(path string) (Files, error) {
	archive, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	files := Files{}
	for _, f := range archive.File {
		if !f.Mode().IsRegular() {
			continue
		}
		if files[f.Name], err = fs.ReadFile(archive, f.Name); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	if files[diagnose.AgentFile] == nil && files[boinc.StateFile] == nil {
		return nil, fmt.Errorf("%s is not a bundle: it has no %s", path, boinc.StateFile)
	}
	return files, nil
}

// Unpack writes the files into a directory, and nowhere else.
func (files Files) Unpack(dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for name, content := range files {
		if err := cmp.Or(root.MkdirAll(filepath.Dir(name), 0o700), root.WriteFile(name, content, 0o600)); err != nil {
			return err
		}
	}
	return nil
}
