// Package schedlog reads what a project's scheduler logs of its choice of app versions, whole or as staff paste it.
package schedlog

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Request is what the log tells of one.
type Request struct {
	Line    int
	Host    string // its id, or ""
	Demands map[wire.Resource]wire.Demand
	// Versions are those that were considered, in order.
	Versions []*Version
	// Bars are the limits that held the whole request back.
	Bars []Bar
	// Expired names the lost tasks that were not sent again.
	Expired []string
	// Tasks counts those that were sent. Without Replied, more may have followed.
	Tasks   int
	Replied bool

	app     string
	class   string // being tested
	pending *Bar   // why it fails
}

// Version is an app version that was considered.
type Version struct {
	App       string
	ID        int // 0 if the log does not give it
	PlanClass string
	GFLOPS    float64 // as projected
	Chosen    bool
	// ByChance is set when it beat a faster one through the random factor.
	ByChance bool
	Bar      *Bar // why it was ruled out, or nil
	Line     int
}

// Bar is a reason for not sending.
type Bar struct {
	// Topic is "" for a resource that did not ask for work.
	Topic wire.Topic
	Text  string
	// Need and Have are the figures of a failed minimum, where the log gives them. Memory is in bytes.
	Need, Have float64
}

// OfMemory reports whether the card has too little.
func (b *Bar) OfMemory() bool { return b != nil && b.Need > 0 && strings.Contains(b.Text, "GPU RAM") }

// Is reports whether a text is a scheduler's log rather than a client's.
func Is(text string) bool {
	has := func(marks ...string) bool {
		return slices.ContainsFunc(marks, func(m string) bool { return strings.Contains(text, m) })
	}
	return has("[version]", "[HOST#", "[AV#", "plan_class_spec:") && !has("Scheduler request", "Starting BOINC client")
}

var (
	// start matches what begins a record, with the process that wrote it.
	start      = regexp.MustCompile(`^(?:\d{4}-\d\d-\d\d [\d:.]+ *)?(?:\[PID= *(\d+) *\] *)?(?:\[(?:version|send|send_job|quota|resend|handle|debug|CRITICAL|normal *)\] *)*`)
	untagged   = regexp.MustCompile(`^(?:Request: |Sending reply|Not sending work|\[HOST#|\[AV#|plan_class_spec:|Checking plan class)`)
	hostID     = regexp.MustCompile(`\[HOST#(\d+)\]`)
	versionID  = regexp.MustCompile(`AV#?(\d+)`)
	demand     = regexp.MustCompile(`^(CPU|NVIDIA|CUDA|AMD/ATI|AMD|ATI|Intel|Apple)[^:]*: req ([\d.]+) sec, ([\d.]+) inst`)
	testing    = regexp.MustCompile(`^Checking plan class '([^']*)'`)
	refused    = regexp.MustCompile(`app_plan\(([^)]*)\) returned false`)
	projected  = regexp.MustCompile(`^\[AV#\d+\] \(([^)]*)\) .*projected flops.*: ([\d.]+)G`)
	best       = regexp.MustCompile(`^Best version of app (\S+) is .*\(([\d.]+) GFLOP`)
	minimum    = regexp.MustCompile(`min: ([\d.]+), supplied: ([\d.]+)|(\d+(?:\.\d+)?)>(\d+(?:\.\d+)?)`)
	replied    = regexp.MustCompile(`^Sending reply to .*: (\d+) results`)
	lost       = regexp.MustCompile(`\[RESULT#\d+\]`)
	resourceOf = map[string]wire.Resource{
		"CPU": wire.CPU, "NVIDIA": wire.NVIDIA, "CUDA": wire.NVIDIA, "AMD/ATI": wire.AMD, "AMD": wire.AMD, "ATI": wire.AMD, "Intel": wire.Intel, "Apple": wire.Apple,
	}
)

// bars has parts of the records that rule a version out, in lower case. The first match counts.
var bars = []struct {
	topic wire.Topic
	parts []string
}{
	{"", []string{"don't need", "jobs, skipping"}},
	{wire.TopicSwitchedOff, []string{"user prefs say no"}},
	{wire.TopicAppSelection, []string{"prevents using plan class"}},
	{wire.TopicQuota, []string{"quota exceeded", "daily quota"}},
	{wire.TopicLimit, []string{"in progress limit", "in_progress limit", "in progress exceeded", "reached limit on", "limit for app/proctype"}},
	{wire.TopicTooSoon, []string{"too recent"}},
	{wire.TopicNoWork, []string{"no jobs in shmem"}},
	{wire.TopicDisk, []string{"no disk space"}},
	{wire.TopicDriver, []string{"driver version required", "driver revision", "cuda version required min", "bad cuda version"}},
	{wire.TopicSoftware, []string{"core version", "boinc core client", "vbox version", "plan class capability", "vm hw acceleration"}},
	{wire.TopicUnsuited, []string{
		"required", "requires", "insufficient", "doesn't support", "not support", "lacks", "not enough", "didn't match", "too low", "too high", "than minimum", "than maximum",
		"not found", "has no", "gpus found", "restricted to", "unknown plan class", "too old for", "too new for",
	}},
}

// Parse returns the requests of a log. Those of several processes may be interleaved.
func Parse(text string) (all []*Request) {
	current := map[string]*Request{}
	for _, r := range records(text) {
		req := current[r.process]
		if req == nil || strings.HasPrefix(r.text, "Request: ") {
			req = &Request{Line: r.line}
			all, current[r.process] = append(all, req), req
		}
		req.read(r.line, r.text)
	}
	for _, req := range all {
		req.endClass(0, req.Line)
	}
	return slices.DeleteFunc(all, func(r *Request) bool {
		return r.Versions == nil && r.Bars == nil && r.Expired == nil && r.Demands == nil && !r.Replied
	})
}

type record struct {
	line          int
	process, text string
}

// records joins what mail has wrapped, and leaves out prose.
func records(text string) (all []record) {
	const longest = 1024
	number, open := 0, false
	for line := range strings.Lines(text) {
		number++
		line = strings.Join(strings.Fields(strings.TrimLeft(line[:min(len(line), longest)], "> \t")), " ")
		switch m := start.FindStringSubmatch(line); {
		case line == "":
			open = false
		// After a stamp, what looks like a record's beginning is the wrapped rest of it.
		case open && len(all[len(all)-1].text) < longest && (m[0] == "" && !untagged.MatchString(line) || all[len(all)-1].text == "" && m[1] == ""):
			last := &all[len(all)-1]
			last.text = strings.TrimSpace(last.text + " " + line[len(m[0]):])
		case m[0] != "" || untagged.MatchString(line):
			all, open = append(all, record{number, m[1], line[len(m[0]):]}), true
		}
	}
	return all
}

func number(text string) float64 {
	x, _ := strconv.ParseFloat(strings.TrimSuffix(text, "."), 64)
	return x
}

func (r *Request) read(line int, text string) {
	if strings.HasPrefix(text, "get_app_version") || strings.HasPrefix(text, "returning cached") {
		return
	}
	if m := hostID.FindStringSubmatch(text); m != nil && r.Host == "" {
		r.Host = m[1]
	}
	id := 0
	if m := versionID.FindStringSubmatch(text); m != nil {
		id = int(number(m[1]))
	}
	if !r.readChoice(line, id, text) && !r.readOutcome(text) {
		r.readBar(line, id, text)
	}
}

func (r *Request) readChoice(line, id int, text string) bool {
	if app, ok := strings.CutPrefix(text, "looking for version of "); ok {
		r.endClass(0, line)
		r.app = app
	} else if m := testing.FindStringSubmatch(text); m != nil {
		r.endClass(0, line)
		r.class = m[1]
	} else if m := refused.FindStringSubmatch(text); m != nil {
		if r.pending == nil {
			r.pending = &Bar{Topic: wire.TopicUnsuited, Text: "its plan class refuses this host, and the log does not say why"}
		}
		if m[1] != "" {
			r.class = m[1]
		}
		r.endClass(id, line)
	} else if m := projected.FindStringSubmatch(text); m != nil {
		v := r.version(id, line)
		v.PlanClass, v.GFLOPS = m[1], number(m[2])
	} else if m := best.FindStringSubmatch(text); m != nil {
		r.endClass(0, line)
		v := r.version(id, line)
		v.App, v.GFLOPS, v.Chosen, v.Bar = m[1], number(m[2]), true, nil
	} else {
		return r.readComparison(line, id, text)
	}
	return true
}

func (r *Request) readComparison(line, id int, text string) bool {
	switch {
	case strings.Contains(text, "Random factor wins"):
		r.version(id, line).ByChance = true
	case id > 0 && (strings.HasPrefix(text, "Best app version is now") || strings.HasPrefix(text, "Not selected") || strings.HasPrefix(text, "Comparing")):
		r.endClass(id, line)
	default:
		return false
	}
	return true
}

func (r *Request) readOutcome(text string) bool {
	if m := demand.FindStringSubmatch(text); m != nil {
		if r.Demands == nil {
			r.Demands = map[wire.Resource]wire.Demand{}
		}
		r.Demands[resourceOf[m[1]]] = wire.Demand{Seconds: number(m[2]), Instances: number(m[3])}
	} else if m := replied.FindStringSubmatch(text); m != nil {
		r.Tasks, r.Replied = int(number(m[1])), true
	} else {
		return r.readTask(text)
	}
	return true
}

func (r *Request) readTask(text string) bool {
	switch {
	case strings.Contains(text, "ending [RESULT#"):
		r.Tasks++
	case strings.Contains(text, "can't resend") || strings.Contains(text, "not resending"):
		r.Expired = append(r.Expired, strings.Trim(lost.FindString(text), "[]"))
	default:
		return false
	}
	return true
}

func (r *Request) readBar(line, id int, text string) {
	lower := strings.ToLower(text)
	for _, row := range bars {
		if !slices.ContainsFunc(row.parts, func(part string) bool { return strings.Contains(lower, part) }) {
			continue
		}
		if _, rest, ok := strings.Cut(text, "] "); ok && text[0] == '[' {
			text = rest
		}
		bar := &Bar{Topic: row.topic, Text: strings.TrimSuffix(strings.TrimPrefix(text, "plan_class_spec: "), ".")}
		if m := minimum.FindStringSubmatch(text); m != nil {
			bar.Need, bar.Have = number(m[1]+m[3]), number(m[2]+m[4])
		}
		switch ofClass := row.topic == wire.TopicUnsuited || row.topic == wire.TopicDriver || row.topic == wire.TopicSoftware || row.topic == wire.TopicAppSelection; {
		case id > 0:
			r.endClass(id, line)
			// A version that was chosen is later skipped just because the request is met.
			if v := r.version(id, line); v.Bar == nil && !v.Chosen {
				v.Bar = bar
			}
		case ofClass:
			r.endClass(-1, line)
			r.pending = bar
		case row.topic != "" && !slices.ContainsFunc(r.Bars, func(b Bar) bool { return b.Topic == bar.Topic }):
			r.Bars = append(r.Bars, *bar)
		}
		return
	}
}

// endClass records the plan class that was being tested, as the version of an id if that is known.
// With an id below 0 it does so only if the class has failed already.
func (r *Request) endClass(id, line int) {
	if r.pending == nil && (r.class == "" || id < 0) {
		return
	}
	if id > 0 || !slices.ContainsFunc(r.Versions, func(v *Version) bool { return v.App == r.app && v.PlanClass == r.class && r.class != "" }) {
		v := r.version(max(id, 0), line)
		if v.PlanClass = r.class; !v.Chosen && r.pending != nil {
			v.Bar = r.pending
		}
	}
	r.class, r.pending = "", nil
}

// maxVersions bounds the search for one. No project has nearly so many.
const maxVersions = 1000

func (r *Request) version(id, line int) *Version {
	if i := slices.IndexFunc(r.Versions, func(v *Version) bool { return v.ID == id }); i >= 0 && id > 0 {
		return r.Versions[i]
	}
	v := &Version{App: r.app, ID: id, Line: line}
	if len(r.Versions) < maxVersions {
		r.Versions = append(r.Versions, v)
	}
	return v
}
