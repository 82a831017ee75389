package stock

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// ErrCutOff is a state that ends before its closing tag.
var ErrCutOff = errors.New("it is cut off before </client_state>")

// ParseState reads the text of a client_state.xml, or a reply to get_state. As
// the client does, it skips values that it cannot read.
func ParseState(text string) (*State, error) {
	p := stateParser{state: &State{RunMode: ByPreferences, GPUMode: ByPreferences, NetworkMode: ByPreferences}}
	doc, err := boincxml.Stream(text, "client_state", p.element)
	if err != nil {
		return nil, err
	}
	if p.excess != nil {
		return nil, p.excess
	}
	if !doc.Complete {
		return nil, ErrCutOff
	}
	for _, project := range p.state.Projects {
		project.link()
	}
	return p.state, nil
}

// stateParser reads the children of the root. The file is flat: each belongs to
// the last project above it.
type stateParser struct {
	state     *State
	counts    [len(recordLimits)]int
	excess    error
	project   *Project
	workunits map[string]workunit
	// When failed downloads are tried again: by file, and by the app whose version needs the file.
	retries, versionRetries map[string]float64

	// The last memory bound, as written and as read.
	memoryText string
	memory     float64
}

type workunit struct {
	app        string
	versionNum int
	flop       float64
	memory     float64
	retry      float64
	usage      *wire.Usage
}

// recordLimits bound the records that take far more memory than text.
var recordLimits = [...]struct {
	name string
	most int
}{
	{"project", 1000}, {"app", 20_000}, {"app_version", 50_000}, {"result", 500_000}, {"workunit", 500_000},
	{"file", 2_000_000}, {"file_info", 2_000_000}, {"coprocs", 100}, {"host_info", 100},
}

func (p *stateParser) element(e *boincxml.Element) {
	for i, limit := range recordLimits {
		if limit.name == e.Name {
			if p.counts[i]++; p.counts[i] > limit.most && p.excess == nil {
				p.excess = fmt.Errorf("it has more than the limit of %d <%s> elements", limit.most, limit.name)
			}
		}
	}
	if p.excess != nil {
		return
	}
	s := p.state
	switch e.Name {
	case "project":
		p.project = parseProject(e)
		s.Projects = append(s.Projects, p.project)
		if p.workunits == nil {
			p.workunits = map[string]workunit{}
		}
		clear(p.workunits)
		p.retries, p.versionRetries = map[string]float64{}, map[string]float64{}
	case "host_info":
		boincxml.Decode(e, &s.Host)
		boincxml.Decode(e.Child("coprocs"), &s.Coprocs)
		s.hostMarkup = "<host_info>" + e.Raw() + "</host_info>"
	case "coprocs": // 6.x
		boincxml.Decode(e, &s.Coprocs)
		s.hostMarkup += "<coprocs>" + e.Raw() + "</coprocs>"
	case "time_stats":
		boincxml.Decode(e, &s.Time)
	case "active_task_set":
		p.activeTasks(e)
	case "platform_name":
		s.Platform = e.Text()
	case "host_venue":
		s.Venue = e.Text()
	case "core_client_major_version":
		s.Major = whole(e)
	case "core_client_minor_version":
		s.Minor = whole(e)
	case "core_client_release":
		s.Release = whole(e)
	case "user_run_request":
		s.RunMode = Mode(whole(e))
	case "user_gpu_request":
		s.GPUMode = Mode(whole(e))
	case "user_network_request":
		s.NetworkMode = Mode(whole(e))
	default:
		if p.project != nil {
			p.projectElement(e)
		}
	}
}

func (p *stateParser) projectElement(e *boincxml.Element) {
	switch e.Name {
	case "file", "file_info":
		if transfer := e.Child("persistent_file_xfer"); transfer != nil {
			p.transfer(e, transfer)
		}
	case "workunit":
		p.workunit(e)
	case "result":
		p.result(e)
	case "app":
		var app wire.App
		boincxml.Decode(e, &app)
		p.project.Apps = append(p.project.Apps, app)
	case "app_version":
		v := new(wire.AppVersion)
		boincxml.Decode(e, v)
		p.project.Versions = append(p.project.Versions, v)
		p.versionRetries[v.App] = max(p.versionRetries[v.App], p.retry(e))
	}
}

func (p *stateParser) transfer(file, e *boincxml.Element) {
	t := Transfer{File: file.Child("name").Text(), Upload: isUpload(file, e), Failures: whole(e.Child("num_retries")), Began: number(e.Child("first_request_time"))}
	if t.Failures > 0 {
		p.project.Transfers = append(p.project.Transfers, t)
	}
	if !t.Upload {
		at := number(e.Child("next_request_time"))
		p.retries[t.File], p.project.DownloadRetry = at, max(p.project.DownloadRetry, at)
	}
}

func isUpload(file, transfer *boincxml.Element) bool {
	// Before 7.0 only the file says which way it goes.
	return flag(transfer.Child("is_upload")) || flag(file.Child("generated_locally")) || flag(file.Child("upload_when_present"))
}

// retry returns the latest time to which one of an element's files is put off.
func (p *stateParser) retry(e *boincxml.Element) (at float64) {
	if len(p.retries) > 0 {
		for ref := range e.All("file_ref") {
			at = max(at, p.retries[ref.Child("file_name").Text()])
		}
	}
	return at
}

// Workunits and results are most of a large file, so they are read without reflection.
func (p *stateParser) workunit(e *boincxml.Element) {
	var name string
	w, ownUsage := workunit{flop: 1e9 * 7 * 86400, retry: p.retry(e)}, false // a week, as the client assumes
	for c := range e.Children() {
		switch c.Name {
		case "name":
			name = c.Text()
		case "app_name":
			w.app = c.Text()
		case "version_num":
			w.versionNum = whole(c)
		case "rsc_fpops_est":
			w.flop = max(number(c), 0)
		case "rsc_memory_bound":
			// Most workunits have the bound of the one before, and comparing is cheaper than parsing.
			if text := c.Text(); text != p.memoryText {
				p.memoryText, p.memory = text, max(number(c), 0)
			}
			w.memory = p.memory
		case "avg_ncpus", "coproc":
			ownUsage = true
		}
	}
	if ownUsage {
		u := new(wire.Usage)
		if boincxml.Decode(e, u); u.CPUs > 0 || u.GPUs() > 0 {
			w.usage = u
		}
	}
	p.workunits[name] = w
}

func (p *stateParser) result(e *boincxml.Element) {
	var t Task
	var w workunit
	for c := range e.Children() {
		switch c.Name {
		case "name":
			t.Name = c.Text()
		case "wu_name":
			w = p.workunits[c.Text()]
		case "state":
			t.State = TaskState(whole(c))
		case "exit_status":
			t.ExitStatus = whole(c)
		case "stderr_out":
			t.Stderr = strings.TrimSpace(c.Raw())
		case "platform":
			t.platform = c.Text()
		case "version_num":
			t.versionNum = whole(c)
		case "plan_class":
			t.planClass = c.Text()
		case "report_deadline":
			t.Deadline = number(c)
		case "received_time":
			t.Received = number(c)
		case "completed_time":
			t.Completed = number(c)
		case "suspended_via_gui":
			t.Suspended = flag(c)
		case "ready_to_report":
			t.ReadyToReport = flag(c)
		case "active_task":
			t.Active = parseActive(c)
		}
	}
	t.App, t.FLOP, t.Memory, t.OwnUsage, t.versionNum = w.app, w.flop, w.memory, w.usage, cmp.Or(t.versionNum, w.versionNum)
	t.DownloadRetry = w.retry
	if len(p.retries) > 0 {
		t.DownloadRetry = max(w.retry, p.versionRetries[w.app])
	}
	if tasks := p.project.Tasks; len(tasks) == cap(tasks) {
		// Results follow all their workunits, whose number is thus a good guess.
		p.project.Tasks = slices.Grow(tasks, max(len(p.workunits)-len(tasks), 1))
	}
	p.project.Tasks = append(p.project.Tasks, t)
}

func (p *stateParser) activeTasks(set *boincxml.Element) {
	started := map[*Project]map[string]*Active{}
	for e := range set.All("active_task") {
		if project := p.state.Project(e.Child("project_master_url").Text()); project != nil {
			if started[project] == nil {
				started[project] = map[string]*Active{}
			}
			started[project][e.Child("result_name").Text()] = parseActive(e)
		}
	}
	for project, byName := range started {
		for i := range project.Tasks {
			if t := &project.Tasks[i]; t.State == Downloaded && t.Active == nil {
				t.Active = byName[t.Name]
			}
		}
	}
}

func parseActive(e *boincxml.Element) *Active {
	a := new(Active)
	boincxml.Decode(e, a)
	a.Elapsed = cmp.Or(number(e.Child("elapsed_time")), a.Elapsed, number(e.Child("checkpoint_cpu_time")))
	// Old clients, and the GUI RPC, give the fraction without the time at which it held.
	if done := number(e.Child("fraction_done")); done > 0 && a.Elapsed > 0 {
		a.FractionDone, a.FractionElapsed = done, a.Elapsed
	}
	return a
}

func parseProject(e *boincxml.Element) *Project {
	p := &Project{Share: 100, DurationCorrection: 1, Backoffs: map[wire.Resource]Backoff{}}
	boincxml.Decode(e, p)
	for c := range e.Children() {
		switch c.Name {
		case "ams_resource_share_new", "ams_resource_share":
			// The old tag has no way to say 0.
			if share, ok := c.Float(); ok && (share > 0 || share == 0 && c.Name == "ams_resource_share_new") {
				p.managerShare = &share
			}
		default:
			p.resourceSetting(c)
		}
	}
	return p
}

var resourceWords = map[string]wire.Resource{"rsc_": "", "cpu_": wire.CPU, "cuda_": wire.NVIDIA, "ati_": wire.AMD, "intel_gpu_": wire.Intel}

// resourceSetting reads the elements that are about one resource. Since 7.0 they
// have "rsc" in their name and the resource inside; before, the resource was in the name.
func (p *Project) resourceSetting(e *boincxml.Element) {
	name, negated := strings.CutPrefix(e.Name, "no_")
	for word, r := range resourceWords {
		setting, ok := strings.CutPrefix(name, word)
		if !ok {
			continue
		}
		value := e
		switch {
		case r != "" && negated && !flag(e):
			return
		case r == "" && negated:
			r, _ = wire.ResourceOfType(e.Text())
		case r == "":
			r, _ = wire.ResourceOfType(e.Child("name").Text())
			value = e.Child("value")
		}
		switch b := p.Backoffs[r]; setting {
		case "pref":
			p.Forbidden = append(p.Forbidden, r)
		case "ams":
			p.ForbiddenByManager = append(p.ForbiddenByManager, r)
		case "apps":
			p.NoApps = append(p.NoApps, r)
		case "backoff_time":
			p.Backoffs[r] = Backoff{number(value), b.Interval}
		case "backoff_interval":
			p.Backoffs[r] = Backoff{b.Until, number(value)}
		}
	}
}

// link gives each task its version.
func (p *Project) link() {
	found := map[wire.VersionID]*wire.AppVersion{}
	for i := range p.Tasks {
		t := &p.Tasks[i]
		id := wire.VersionID{App: t.App, VersionNum: t.versionNum, Platform: t.platform, PlanClass: t.planClass}
		v, ok := found[id]
		if !ok {
			v = p.version(id)
			found[id] = v
		}
		t.Version = v
	}
}

// version finds the version for a task. The platform only breaks ties, since the
// client rewrites one that is missing or foreign.
func (p *Project) version(id wire.VersionID) (found *wire.AppVersion) {
	for _, v := range p.Versions {
		if v.App == id.App && v.PlanClass == id.PlanClass && (id.VersionNum == 0 || v.VersionNum == id.VersionNum) &&
			(found == nil || v.Platform == id.Platform) {
			found = v
		}
	}
	return found
}

func number(e *boincxml.Element) float64 {
	// Most are whole, written with six zeros, and much quicker to read as such.
	if digits := strings.TrimSuffix(e.Text(), ".000000"); digits != "" && !strings.Contains(digits, ".") {
		if n, err := strconv.Atoi(digits); err == nil {
			return float64(n)
		}
	}
	x, _ := e.Float()
	return x
}

func whole(e *boincxml.Element) int { return int(number(e)) }

func flag(e *boincxml.Element) bool {
	set, _ := e.Bool()
	return set
}
