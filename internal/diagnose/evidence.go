// Package diagnose gathers what is known of a stock client, and derives the
// facts that the rules of its subpackage judge.
//
// [Gather] does all the reading, [Examine] is pure, and [Confirm] has the running
// client take changed files. None of them writes a file or contacts a project.
package diagnose

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/boinc/schedlog"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/history"
	"github.com/fetchagent/fetchagent/internal/telemetry"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/detect"
)

// The event log, and the files that a bundle adds to a data directory.
const (
	LogFile       = "stdoutdae.txt"
	ProfileFile   = "host.yaml"
	RecordingFile = "fetchagent-bundle.json"
	// CardsFile is where a posted description of the cards is put, such as the output of clinfo.
	CardsFile     = "cards.txt"
	ServerLogFile = "scheduler.log"

	errorLogFile = "stderrdae.txt"
	// oldLogFile is what the log held when it last reached its limit.
	oldLogFile = "stdoutdae.old"
)

// Target says which client to examine.
type Target struct {
	Dir string
	// Local says that the directory is this machine's, even if no client runs in it.
	Local bool
	// Port, if set, is where its GUI RPC listens on loopback.
	Port string
	// Probe returns this machine's cards. It is called only for a directory of
	// this machine, or with AlwaysProbe, and may be nil.
	Probe       func() (probe.Host, error)
	AlwaysProbe bool
	// Posted says that the directory was made of files that someone posted, and so may have no state.
	Posted bool
	// Patience, if set, is how long [Gather] waits for all the client's answers together.
	Patience time.Duration
}

// ErrCannotAsk is a running client that has not said what it does. If it did not refuse either, that is also ErrSilent.
var (
	ErrCannotAsk = errors.New("cannot ask the client")
	ErrSilent    = errors.New("it does not answer")
)

func cannotAsk(ctx context.Context, err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = ErrSilent
	}
	return fmt.Errorf("%w: %w", ErrCannotAsk, err)
}

// Evidence is all that is known of a client. Any part may be missing.
type Evidence struct {
	// Dir has no Path, and only the names of projects, unless a directory was read.
	Dir *stock.Dir
	// Seen holds the cards as the client found them, and Probed as we do, if we can.
	Seen   probe.Host
	Probed *probe.Host
	// Described holds the cards of a posted file, where there is no state to say what the client makes of them.
	Described *probe.Host
	// Telemetry is what the cards are doing. It names programs, so no bundle carries it.
	Telemetry *telemetry.Evidence
	// Warnings are those of the client's search for GPUs.
	Warnings []string
	// Undated is set for a copy that does not tell when it was made.
	Undated bool
	Files   []ConfigFile
	// Exchanges holds each project's last, by URL.
	Exchanges map[string]*Exchange
	// Lone is an exchange that is all the evidence there is.
	Lone *audit.Result
	Log  Log
	// Served holds the requests of a scheduler's own log.
	Served []*schedlog.Request
	Recording
	// Agent is set for fetchagent's own directory; see [OfAgent].
	Agent bool
	// Gaps are sources that exist and could not be read.
	Gaps []error
	// Unused names the posted files that were of no known kind.
	Unused []string
}

// Recording is the evidence that is in no file of the client. A bundle carries it.
type Recording struct {
	// Now is the present or, for a copy, when its client last wrote its state.
	Now time.Time `json:"now"`
	// Local is set for a directory of this machine, of which Running is known.
	Local   bool            `json:"local"`
	Running bool            `json:"running"`
	Live    *Live           `json:"live"` // nil unless the client answered
	History history.History `json:"history"`
	// HasProbe says that a bundle's profile is a probe, and not the client's own account.
	HasProbe bool `json:"has_probe"`
}

// Live is what a running client says.
type Live struct {
	Status   guirpc.Status    `json:"status"`
	Active   []guirpc.Task    `json:"active"`
	OldTasks []guirpc.OldTask `json:"old_tasks"`
}

// OfExchange is the evidence of a lone exchange.
func OfExchange(r audit.Result) *Evidence { return &Evidence{Dir: &stock.Dir{}, Lone: &r} }

// Gather reads a client's directory and, if it runs, asks it what it is doing.
func Gather(ctx context.Context, t Target, h history.History, now time.Time) (*Evidence, error) {
	read := stock.Read
	if _, err := os.Stat(filepath.Join(t.Dir, boinc.StateFile)); err != nil && t.Posted {
		read = stock.ReadWithoutState
	}
	dir, err := read(t.Dir)
	if err != nil {
		return nil, err
	}
	e := &Evidence{Dir: dir, Exchanges: map[string]*Exchange{}, Recording: Recording{Now: now, History: h}}
	if e.Seen, err = dir.Cards(); err != nil {
		e.gap(err)
	}
	if e.Files, err = configFiles(dir); err != nil {
		return nil, stock.Explain(err)
	}
	log := e.ask(ctx, t)
	if log == "" {
		log = e.readLog()
	}
	e.Log, e.Warnings = parseLog(log, time.Local), dir.DetectionWarnings()
	e.cardsFromLog()
	e.readErrorLog()
	for _, p := range dir.Projects {
		x, err := ReadExchange(p.Files)
		if e.gap(err); x != nil {
			e.Exchanges[p.URL] = x
		}
	}
	if t.Probe != nil && (e.Local || t.AlwaysProbe) {
		host, err := t.Probe()
		if err != nil {
			return nil, err
		}
		e.Probed = &host
	}
	if !e.Local {
		e.replay()
	}
	if t.Posted {
		e.takePosted()
	}
	return e, nil
}

// HasState reports whether the client's state file is among the evidence.
func (e *Evidence) HasState() bool { return e.Dir.StatePath != "" }

// takePosted reads what only posted files have. Without a state there is no present, and nothing says how the cards are used.
func (e *Evidence) takePosted() {
	text, err := textfile.Read(filepath.Join(e.Dir.Path, CardsFile), 16*textfile.MB)
	if e.gap(err); err == nil {
		host, err := detect.Parse(text)
		if e.gap(err); err == nil {
			e.Described = &host
		}
	}
	text, err = textfile.Read(filepath.Join(e.Dir.Path, ServerLogFile), eventlog.MaxBytes)
	e.Served = schedlog.Parse(text)
	e.gap(err)
	ownerless := stock.FilesOf(e.Dir.Path, stock.UnknownProject)
	for _, path := range []string{ownerless.AppConfig, ownerless.AppInfo} {
		if f, err := ReadConfigFile(path); err == nil && f.Content != nil && e.Dir.Project(stock.UnknownProject) == nil {
			f.Project = stock.UnknownProject
			e.Files = append(e.Files, f)
		}
	}
	if !e.HasState() {
		if len(e.Seen.Devices) > 0 {
			e.Described = new(e.Seen)
		}
		e.Described = cmp.Or(e.Probed, e.Described)
		e.Seen, e.Probed, e.Now = probe.Host{}, nil, time.Time{}
		e.projectsFromLog()
	}
}

// readLog puts the rotated log before one that is still too short to tell much by itself.
func (e *Evidence) readLog() string {
	const short = textfile.MB / 2
	log, err := textfile.Read(filepath.Join(e.Dir.Path, LogFile), eventlog.MaxBytes)
	if e.gap(err); err != nil || len(log) >= short {
		return log
	}
	old, err := textfile.Read(filepath.Join(e.Dir.Path, oldLogFile), eventlog.MaxBytes)
	if e.gap(err); old != "" && !strings.HasSuffix(old, "\n") {
		old += "\n"
	}
	return old + log
}

// readErrorLog looks for why a client ended before it could write to its event log.
func (e *Evidence) readErrorLog() {
	text, err := textfile.Read(filepath.Join(e.Dir.Path, errorLogFile), eventlog.MaxBytes)
	if err != nil || e.Running {
		return
	}
	const tail = 4096
	for _, c := range eventlog.Parse(text[max(len(text)-tail, 0):], time.Local).Standing() {
		if c.Kind == eventlog.CannotStart && c.Time.After(e.Log.End) {
			c.Number, e.Log.End, e.Log.Standing = 0, c.Time, append(e.Log.Standing, c)
		}
	}
}

func (e *Evidence) gap(err error) {
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		e.Gaps = append(e.Gaps, stock.Explain(err))
	}
}

// cardsFromLog tells the cards apart where coproc_info.xml is missing, as the state describes only the best.
func (e *Evidence) cardsFromLog() {
	if _, err := os.Stat(filepath.Join(e.Dir.Path, stock.CoprocFile)); err != nil {
		if logged, err := detect.OfLog(e.Log.Lines); err == nil && len(logged.Devices) >= len(e.Seen.Devices) {
			e.Seen = logged
		}
	}
}

// Connect reaches the client that runs in the target directory, and no other.
// It returns nil without an error if none does.
func (t Target) Connect(ctx context.Context, hostCPID string) (conn *guirpc.Conn, running bool, err error) {
	process, running := stock.Locate(t.Dir)
	switch {
	case t.Port != "":
		process.Port, process.Elsewhere = t.Port, false
	case !running && !t.Local:
		return nil, false, nil
	}
	if conn, err = process.Connect(ctx); err == nil {
		var id string
		if id, err = conn.HostCPID(ctx); err == nil && (id == hostCPID || id == "" || hostCPID == "") {
			return conn, true, nil
		} else if conn.Close(); err == nil {
			err = fmt.Errorf("the client on port %s is another one; give the right port with --gui-rpc-port", process.Port)
		}
	}
	if !running && t.Port == "" {
		return nil, false, nil
	}
	return nil, running, cannotAsk(ctx, err)
}

// ask returns the log of a client that answers. Under systemd that is in no file.
func (e *Evidence) ask(ctx context.Context, t Target) string {
	if t.Patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, t.Patience)
		defer cancel()
	}
	conn, running, err := t.Connect(ctx, e.Dir.Host.CPID)
	e.Running, e.Local = running, running || t.Local
	if conn == nil {
		e.gap(err)
		return ""
	}
	defer conn.Close()
	var live Live
	var messages []guirpc.Message
	if live.Status, err = conn.Status(ctx); err == nil {
		live.Active, err = conn.Tasks(ctx, true)
	}
	if err == nil {
		messages, err = conn.Messages(ctx, 0)
	}
	if err != nil {
		e.gap(cannotAsk(ctx, err))
		return ""
	}
	live.OldTasks, _ = conn.OldTasks(ctx) // clients before 7.2 have no such call
	var log strings.Builder
	for _, m := range messages {
		fmt.Fprintln(&log, LogLine(time.Unix(m.Time, 0), m.Project, m.Text))
	}
	e.Live = &live
	return log.String()
}

// replay puts a copy back at its own time, and takes what a bundle recorded.
func (e *Evidence) replay() {
	latest := max(e.Dir.Time.LastUpdate, e.Dir.Time.Now)
	for _, p := range e.Dir.Projects {
		latest = max(latest, p.LastRequest)
	}
	if e.Undated = latest == 0; latest > 0 && latest < float64(e.Now.Unix()) {
		e.Now = time.Unix(int64(latest), 0)
	}
	path := filepath.Join(e.Dir.Path, RecordingFile)
	text, err := textfile.Read(path, 64*textfile.MB)
	if e.gap(err); err != nil {
		return
	}
	var r Recording
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		e.gap(fmt.Errorf("%s: %w", path, err))
		return
	}
	if e.Recording = r; e.Probed != nil || !r.HasProbe {
		return
	}
	if text, err = textfile.Read(filepath.Join(e.Dir.Path, ProfileFile), 16*textfile.MB); err == nil {
		var host probe.Host
		if host, err = probe.ParseProfile(text); err == nil {
			e.Probed = &host
		}
	}
	e.gap(err)
}
