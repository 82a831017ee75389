package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Read reads a data directory as the client would at its next start. Without a state file, StateFile is empty.
func Read(dir string) (*Contents, error) {
	c, err := readState(dir)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(c.readAccounts(dir), c.readManager(dir)); err != nil {
		return nil, err
	}
	for _, p := range c.Projects {
		p.catchUp(dir)
	}
	return c, nil
}

// Project returns the project with a master URL, or nil.
func (c *Contents) Project(url string) *Project {
	if i := slices.IndexFunc(c.Projects, func(p *Project) bool { return appconfig.SameProject(p.URL, url) }); i >= 0 {
		return c.Projects[i]
	}
	return nil
}

// readText undoes the carriage returns that the client writes on Windows. They would change its keys and certificates.
func readText(path string, maxBytes int64) (string, error) {
	text, err := textfile.Read(path, maxBytes)
	return strings.ReplaceAll(text, "\r\n", "\n"), err
}

// readState takes the first complete file of the three that the client keeps.
func readState(dir string) (*Contents, error) {
	var failure error
	for _, name := range []string{NextStateFile, boinc.StateFile, PreviousStateFile} {
		path := filepath.Join(dir, name)
		text, err := readText(path, stock.MaxStateBytes)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		r := reader{Contents: &Contents{StateFile: name, Unknown: Unknown{}}}
		switch doc, err := boincxml.Stream(text, "client_state", r.element); {
		case err != nil && !errors.Is(err, boincxml.ErrNoRoot):
			return nil, fmt.Errorf("%s: %w", path, err)
		case err != nil || !doc.Complete:
			failure = cmp.Or(failure, fmt.Errorf("%s: %w", path, cmp.Or(err, stock.ErrCutOff)))
		case r.err != nil:
			return nil, fmt.Errorf("%s:%w", path, r.err)
		default:
			return r.Contents, nil
		}
	}
	return &Contents{Unknown: Unknown{}}, failure
}

// reader reads the children of the root. The file is flat: each belongs to the last project above it.
type reader struct {
	*Contents
	project *Project
	err     error
}

// vital are the values that cannot be guessed. Any other that cannot be read is skipped, as the client skips it.
var vital = []string{"hostid", "rpc_seqno", "state", "exit_status", "slot"}

func decode[T any](r *reader, e *boincxml.Element) (v T) {
	for _, bad := range boincxml.Decode(e, &v) {
		if r.err == nil && slices.Contains(vital, bad.Element.Name) {
			r.err = fmt.Errorf("%d: %w", bad.Element.Line(), bad)
		}
	}
	return v
}

func keep[T any](u Unknown, e *boincxml.Element, at ...string) {
	if rest := boincxml.Unknown[T](e); rest != "" {
		u[place(at...)] = rest
	}
}

func (r *reader) element(e *boincxml.Element) {
	switch e.Name {
	case "project":
		r.project = new(decode[Project](r, e))
		r.project.passing = passing{}
		r.Projects = append(r.Projects, r.project)
		keep[Project](r.Unknown, e, e.Name, r.project.id())
	case "host_info":
		r.Host, r.Coprocs = decode[Host](r, e), decode[wire.Coprocs](r, e.Child("coprocs"))
		keep[Host](r.Unknown, e, HostMarkup)
	case "active_task_set":
		for task := range e.All("active_task") {
			r.activate(new(decode[Active](r, task)))
		}
	case "platform_name", "host_venue", "user_run_request", "user_gpu_request", "user_network_request":
		if alone, err := boincxml.Parse(e.Outer(), ""); err == nil {
			boincxml.Decode(alone.Root, &r.Settings)
		}
	case "app", "file", "file_info", "app_version", "workunit", "result", "project_files":
		if r.project != nil {
			r.projectElement(e, r.project)
		}
	default:
		r.Unknown[StateMarkup] += e.Outer() + "\n"
		for _, use := range []string{"use_http_proxy", "use_socks_proxy"} {
			if on, _ := e.Child(use).Bool(); on && e.Name == "proxy_info" {
				r.Proxy = e.Outer()
			}
		}
	}
}

func (r *reader) projectElement(e *boincxml.Element, p *Project) {
	switch name := e.Child("name").Text(); e.Name {
	case "app":
		p.Apps = append(p.Apps, decode[wire.App](r, e))
		keep[wire.App](r.Unknown, e, e.Name, p.id(), name)
	case "file", "file_info":
		f := decode[File](r, e)
		f.DownloadURLs, f.UploadURLs = f.Sources(), f.Destinations()
		if f.URLs = nil; f.Gzipped {
			f.GzippedURLs, f.DownloadURLs = f.DownloadURLs, nil
		}
		f.passingFile = passingFile{}
		p.Files = append(p.Files, f)
		keep[File](r.Unknown, e, "file", p.id(), name)
	case "app_version":
		v := decode[wire.AppVersion](r, e)
		p.Versions = append(p.Versions, v)
		keep[wire.AppVersion](r.Unknown, e, e.Name, p.id(), versionName(v.VersionID))
	case "workunit":
		p.Workunits = append(p.Workunits, decode[Workunit](r, e))
		keep[Workunit](r.Unknown, e, e.Name, p.id(), name)
	case "result":
		p.Results = append(p.Results, decode[Result](r, e))
		keep[Result](r.Unknown, e, e.Name, p.id(), name)
	case "project_files":
		p.ProjectFiles = decode[wire.FileRefs](r, e).Refs
	}
}

func versionName(v wire.VersionID) string {
	return place(v.App, strconv.Itoa(v.VersionNum), v.Platform, v.PlanClass)
}

func (r *reader) activate(a *Active) {
	if p := r.Project(a.Project); p != nil {
		for i := range p.Results {
			if t := &p.Results[i]; t.Name == a.Task && t.State == stock.Downloaded && !t.ReadyToReport {
				t.Active = a
			}
		}
	}
}

// readRoot returns nil for a file that is missing, or is not of that kind.
func readRoot(path, root string) (*boincxml.Element, error) {
	text, err := readText(path, wire.MaxBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	doc, _ := boincxml.Parse(text, root)
	return doc.Root, nil
}

// KeyFiles returns the project of each file that would have the client attach to one, by the file's name.
// An account file counts whatever it is called, as the client renames it.
func KeyFiles(dir string) (map[string]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	urls := map[string]string{}
	for _, entry := range entries {
		root, tag := "account", "master_url"
		if entry.Name() == initFile {
			root, tag = "project_init", "url"
		} else if is, _ := filepath.Match("account_?*.xml", entry.Name()); !is || entry.IsDir() {
			continue
		}
		e, readErr := readRoot(filepath.Join(dir, entry.Name()), root)
		if err = errors.Join(err, readErr); e.Child(tag).Text() != "" {
			urls[entry.Name()] = e.Child(tag).Text()
		}
	}
	return urls, err
}

const initFile = "project_init.xml"

// AccountFile returns the proper name of a project's account file.
func AccountFile(url string) string { return stock.FilesOf("", url).Account }

func (c *Contents) readAccounts(dir string) error {
	urls, err := KeyFiles(dir)
	if err != nil {
		return err
	}
	delete(urls, initFile)
	for _, name := range slices.Sorted(maps.Keys(urls)) {
		if proper := AccountFile(urls[name]); name != proper && urls[proper] != "" {
			continue
		}
		e, err := readRoot(filepath.Join(dir, name), "account")
		if err != nil {
			return err
		}
		var a account
		if boincxml.Decode(e, &a); a.Key == "" {
			return fmt.Errorf("%s holds no account key", filepath.Join(dir, name))
		}
		p := c.Project(a.URL)
		if p == nil {
			p = &Project{URL: a.URL, Name: a.Name}
			c.Projects = append(c.Projects, p)
		}
		p.Key, p.Preferences = a.Key, a.Preferences
		keep[account](c.Unknown, e, "account", p.id())
		for link := range e.Child("gui_urls").All("gui_url") {
			p.Links = append(p.Links, Link{})
			boincxml.Decode(link, &p.Links[len(p.Links)-1])
		}
	}
	c.Projects = slices.DeleteFunc(c.Projects, func(p *Project) bool {
		if p.Key == "" {
			c.Orphans = append(c.Orphans, p)
		}
		return p.Key == ""
	})
	return nil
}

func (c *Contents) readManager(dir string) error {
	address, addressErr := readRoot(filepath.Join(dir, ManagerFile), "acct_mgr")
	login, loginErr := readRoot(filepath.Join(dir, LoginFile), "acct_mgr_login")
	var m Manager
	boincxml.Decode(address, &m.ManagerAddress)
	if boincxml.Decode(login, &m.ManagerLogin); m.URL != "" && (m.Login != "" || m.Authenticator != "") {
		c.Manager = &m
		keep[ManagerAddress](c.Unknown, address, ManagerFile, m.URL)
		keep[ManagerLogin](c.Unknown, login, LoginFile, m.URL)
	}
	return errors.Join(addressErr, loginErr)
}

// catchUp takes in what the client wrote after its state. A server that got
// a lower sequence number than its last would make a second host.
func (p *Project) catchUp(dir string) {
	var sent struct {
		HostID int64 `boinc:"hostid"`
		Seqno  int64 `boinc:"rpc_seqno"`
	}
	request, _ := readRoot(stock.FilesOf(dir, p.URL).Request, "scheduler_request") // the state stands without it
	if boincxml.Decode(request, &sent); sent.HostID > 0 && (sent.HostID == p.HostID || p.HostID == 0) {
		p.HostID, p.Seqno = sent.HostID, max(p.Seqno, sent.Seqno+1)
	}
	var credit statistics
	days, _ := readRoot(filepath.Join(dir, p.statisticsFile()), "project_statistics") // likewise
	boincxml.Decode(days, &credit)
	p.Days = credit.Days
	for i := range p.Results {
		if r := &p.Results[i]; r.Active != nil && !r.Active.catchUp(filepath.Join(dir, SlotDir(r.Active.Slot))) {
			r.Active = nil
		}
	}
}

// catchUp takes in a later checkpoint. It reports false if the slot has since been given to another task.
func (a *Active) catchUp(slot string) bool {
	started, _ := readRoot(filepath.Join(slot, appipc.InitDataFile), "app_init_data") // the state stands without these
	noted, _ := readRoot(filepath.Join(slot, TaskStateFile), "active_task")
	var later Active
	if boincxml.Decode(noted, &later); later.Task == a.Task && later.Elapsed > a.Elapsed {
		fraction, _ := noted.Child("fraction_done").Float()
		a.CPUSeconds, a.Elapsed, a.Fraction = max(a.CPUSeconds, later.CPUSeconds), later.Elapsed, max(a.Fraction, fraction)
	}
	return cmp.Or(started.Child("result_name").Text(), later.Task, a.Task) == a.Task
}

// SlotDir returns a slot's name in a data directory.
func SlotDir(number int) string { return filepath.Join("slots", strconv.Itoa(number)) }

// ProjectDir returns that of a project's folder.
func ProjectDir(url string) string { return stock.FilesOf("", url).Dir }

// Said takes Stderr apart, into the client's words and the application's.
func (r *Result) Said() (message, stderr string) {
	text := r.Stderr
	if inner, ok := strings.CutPrefix(text, "<![CDATA["); ok {
		text = strings.TrimSuffix(inner, "]]>")
	}
	if from, to := strings.Index(text, "<stderr_txt>"), strings.LastIndex(text, "</stderr_txt>"); from >= 0 {
		stderr, message = text[from:], text[:from]
		if to > from { // or else the client cut it short
			stderr, message = text[from:to], message+text[to+len("</stderr_txt>"):]
		}
		stderr, text = strings.TrimSuffix(strings.TrimPrefix(stderr[len("<stderr_txt>"):], "\n"), "\n"), message
	}
	return strings.TrimSpace(strings.NewReplacer("<message>", "", "</message>", "").Replace(text)), stderr
}

// Say undoes [Result.Said].
func (r *Result) Say(message, stderr string) {
	if r.Stderr = ""; message+stderr != "" {
		// The client adds the first line, its version, when it reports.
		_, r.Stderr, _ = strings.Cut(wire.StderrOut("", message, stderr), "\n")
	}
}
