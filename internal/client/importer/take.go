package importer

import (
	"cmp"
	"crypto/md5"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/boinc/codesign"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/internal/stock/datadir"
	"github.com/fetchagent/fetchagent/internal/sys/owned"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// projectIn is one project on its way to the agent.
type projectIn struct {
	*taking
	theirs    *datadir.Project
	ours      *state.Project
	anonymous bool
	files     map[string]*datadir.File
	records   map[string]*state.File
	// left are the files of its folder that are not copied there, and partial the downloads that have begun.
	left    map[string]bool
	partial map[string]string
}

func (t *taking) takeProject(theirs *datadir.Project) error {
	p := &projectIn{
		taking: t, theirs: theirs, ours: t.projectIn(theirs),
		files: map[string]*datadir.File{}, records: map[string]*state.File{}, left: map[string]bool{}, partial: map[string]string{},
	}
	tasks, err := p.join()
	if err != nil {
		return err
	}
	if err := cmp.Or(p.takeFiles(), p.takeTrickles()); err != nil {
		return err
	}
	results := map[string]*datadir.Result{}
	for i := range theirs.Results {
		results[theirs.Results[i].Name] = &theirs.Results[i]
	}
	for i := range tasks {
		if r := results[tasks[i].Result.Name]; !r.Acknowledged && r.Name != "" {
			if err := p.takeTask(r, &tasks[i]); err != nil {
				return fmt.Errorf("task %s: %w", r.Name, err)
			}
		}
	}
	for _, f := range wire.UserFiles(theirs.Preferences, theirs.Venue) {
		if p.records[f.Name] != nil {
			p.ours.UserFiles = append(p.ours.UserFiles, wire.FileRef{Name: f.Name, OpenName: f.OpenName})
		}
	}
	changes := &t.order.Changes
	changes.Projects, changes.Files = append(changes.Projects, p.ours), slices.AppendSeq(changes.Files, maps.Values(p.records))
	t.order.Keys[theirs.URL] = string(theirs.Key)
	files, partial, _ := store.ProjectDirs(theirs.URL)
	t.carriage = append(t.carriage, carriage{from: datadir.ProjectDir(theirs.URL), to: files, skip: func(name string) bool { return p.left[name] }})
	if len(p.partial) > 0 {
		t.carriage = append(t.carriage, carriage{to: partial, moved: p.partial})
	}
	return nil
}

// path returns a file's name in the stock client's directory.
func (p *projectIn) path(name string) string {
	return filepath.Join(datadir.ProjectDir(p.theirs.URL), name)
}

// join reads the project's part of the state as the reply that it once was, with the same checks.
func (p *projectIn) join() ([]wire.Task, error) {
	theirs := p.theirs
	reply, request := wire.Reply{Apps: theirs.Apps, AppVersions: theirs.Versions}, wire.Request{}
	err := p.stock.Do(func() error {
		info, present, err := appconfig.ReadFile(p.stock.Join(p.path(appconfig.AppInfoFile)), appconfig.ReadAppInfo)
		for _, v := range info.Meant.Versions {
			request.AppVersions = append(request.AppVersions, v.Wire())
		}
		if p.anonymous = present; present {
			request.Platform = wire.AnonymousPlatform
		}
		return err
	})
	for i := range theirs.Files {
		f := &theirs.Files[i]
		p.files[f.Name], reply.Files = f, append(reply.Files, f.File)
	}
	for i := range theirs.Workunits {
		reply.Workunits = append(reply.Workunits, theirs.Workunits[i].Workunit)
	}
	for i := range theirs.Results {
		reply.Results = append(reply.Results, theirs.Results[i].Result)
	}
	return reply.Tasks(&request), err
}

// takeFiles makes the records of all but outputs, which are their tasks' affair.
func (p *projectIn) takeFiles() error {
	outputs, programs := map[string]bool{}, map[string]bool{}
	for i := range p.theirs.Results {
		for _, ref := range p.theirs.Results[i].Outputs {
			outputs[ref.Name] = true
		}
	}
	for i := range p.theirs.Versions {
		if v := &p.theirs.Versions[i]; !p.anonymous && len(v.Files) > 0 {
			p.version(v).Files = names(v.Files)
			for _, ref := range v.Files {
				programs[ref.Name] = true
			}
		}
	}
	for name, f := range p.files {
		if outputs[name] || !filepath.IsLocal(name) {
			continue
		}
		record := p.record(f, state.Wanted)
		if record.Signed = programs[name] && (f.Signature != "" || !p.unsignedOK); record.Signed {
			record.Key = p.theirs.CodeSignKey
		}
		switch info, err := owned.Get(p.stock, p.path(name), os.Stat); {
		case err != nil || !info.Mode().IsRegular():
		case f.Status == datadir.Present && (f.Size == 0 || f.Size == info.Size()):
			if err := p.vouch(record, info.Size()); err != nil {
				return err
			}
		case f.Status == datadir.Absent && info.Size() < f.Size:
			plain, _ := store.PartialNames(name)
			p.left[name], p.partial[plain] = true, p.path(name)
		}
		p.left[name+".gzt"] = len(f.GzippedURLs) > 0 // the client's own name for half a download
	}
	return nil
}

func (p *projectIn) record(f *datadir.File, as state.FileState) *state.File {
	record := &state.File{Project: p.ours.URL, File: f.File, State: as}
	p.instant(&record.Expires, &f.Expires)
	p.records[f.Name] = record
	return record
}

// vouch marks a file as here. A program's signature is checked, and one that fails is fetched again.
func (p *projectIn) vouch(f *state.File, size int64) error {
	if f.Signed || f.MD5 == "" {
		sum, err := p.sum(f.Name)
		if err != nil {
			return err
		}
		if f.Signed && !signed(f, sum) {
			return nil
		}
		f.MD5 = sum
	}
	f.State, f.Size, f.Verified, f.Key = state.Present, size, f.Signed, ""
	return nil
}

func signed(f *state.File, sum string) bool {
	key, err := codesign.ParseKey(f.Key)
	return err == nil && key.Verify(sum, f.Signature) == nil
}

func (p *projectIn) sum(name string) (string, error) {
	f, err := owned.Get(p.stock, p.path(name), os.Open)
	if err != nil {
		return "", err
	}
	defer f.Close()
	hash := md5.New()
	_, err = io.Copy(hash, f)
	return hex.EncodeToString(hash.Sum(nil)), err
}

func (p *projectIn) takeTrickles() error {
	all, err := p.stock.List(p.path("."))
	for _, name := range all {
		if datadir.IsTrickle(name) {
			text, readErr := owned.Get(p.stock, p.path(name), func(path string) (string, error) { return textfile.Read(path, wire.MaxBytes) })
			p.ours.Trickles, p.left[name], err = append(p.ours.Trickles, datadir.Trickle(name, text)), true, errors.Join(err, readErr)
		}
	}
	return err
}

func (p *projectIn) version(v *wire.AppVersion) *state.Version {
	versions := &p.ours.Versions
	i := slices.IndexFunc(*versions, func(known state.Version) bool { return known.ID == v.VersionID })
	if i < 0 {
		i, *versions = len(*versions), append(*versions, state.Version{ID: v.VersionID, Usage: fetch.UsageOf(v.Usage), GPURAM: v.GPURAM, FLOPS: v.FLOPS})
	}
	return &(*versions)[i]
}

func names(refs []wire.FileRef) (all []string) {
	for _, ref := range refs {
		all = append(all, ref.Name)
	}
	return all
}
