//go:build linux || windows

package agent

import (
	"flag"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/statedb"
	"github.com/fetchagent/fetchagent/internal/testproject"
)

var mishapSeed = flag.Uint64("seed", 1, "of TestMishaps")

// storm is a working agent, and what can be done to it.
type storm struct {
	*rig
	random  *rand.Rand
	stop    func()
	wrong   *atomic.Int64
	failing atomic.Value // a testproject.Step
}

// pick returns one of the files that match, or one that does not exist.
func (s *storm) pick(pattern string) string {
	if found, _ := filepath.Glob(filepath.Join(s.Dir, pattern)); found != nil {
		return found[s.random.IntN(len(found))]
	}
	return filepath.Join(s.Dir, "nothing")
}

func (s *storm) configure(name, content string) {
	s.write(name, content)
	_ = s.agent.Reload(s.Report, 0) // a fault is the point
}

func (s *storm) prefer(more string) {
	s.configure("global_prefs_override.xml", "<global_preferences><run_on_batteries/><work_buf_min_days>5</work_buf_min_days>"+more+"</global_preferences>")
}

// mishaps each return what takes their cause away, if it lasts. A file may be gone before it can be spoiled.
func (s *storm) mishaps() map[string]func() (mend func()) {
	once := func(do func() error) func() func() {
		return func() func() { _ = do(); return func() {} }
	}
	change := func(pattern string) func() func() {
		return once(func() error { return flip(s.pick(pattern), byte(1+s.random.IntN(255))) })
	}
	remove := func(pattern string) func() func() { return once(func() error { return os.RemoveAll(s.pick(pattern)) }) }
	clock := func(by time.Duration) func() func() {
		return func() func() { s.wrong.Store(int64(by)); return func() { s.wrong.Store(0) } }
	}
	outage := func(step testproject.Step) func() func() {
		return func() func() { s.failing.Store(step); return func() { s.failing.Store(testproject.Step("")) } }
	}
	return map[string]func() func(){
		"an input changes":       change("projects/*/*_in"),
		"a shared input changes": change("projects/*/" + testproject.TableName),
		"an input goes":          remove("projects/*/*_in"),
		"the program goes":       remove("projects/*/sieve_*linux*"),
		"an output goes": once(func() error {
			// Until it has been collected, its absence cannot be told from an application that wrote none.
			for _, f := range s.status().Transfers {
				if f.Upload {
					return os.Remove(filepath.Join(s.Dir, s.projectFile(f.Name)))
				}
			}
			return nil
		}),
		"the project's files go":   remove("projects/*"),
		"the state goes":           remove(statedb.FileName),
		"the program loses a mode": once(func() error { return os.Chmod(s.pick("projects/*/sieve_*linux*"), 0o600) }),
		"the clock is ahead":       clock(month),
		"the clock is behind":      clock(-12 * month),
		"downloads fail":           outage(testproject.Downloading),
		"uploads fail":             outage(testproject.Uploading),
		"the disk is full": func() func() {
			s.prefer("<disk_min_free_gb>1e6</disk_min_free_gb>")
			return func() { s.prefer("") }
		},
		"a typing error": func() func() {
			s.configure(s.projectFile("app_config.xml"), "<app_config><project_max_concurrent>two</app_config>")
			return func() { s.configure(s.projectFile("app_config.xml"), "<app_config/>") }
		},
		"a restart": once(func() error {
			s.must(api.Pause{}) // which also writes a deleted state again
			s.stop()
			s.stop = s.start()
			return nil
		}),
	}
}

// hurry ends the backoffs of transfers, which take minutes.
func (s *storm) hurry() {
	for _, f := range s.status().Transfers {
		s.do(api.TransferOrder{Project: f.Project, File: f.Name})
	}
}

// TestMishaps throws each mishap at a working agent, in random order and overlapping. The
// rig fails it if the key is in any log or result.
func TestMishaps(t *testing.T) {
	t.Parallel()
	const tasks = 40
	s := &storm{random: rand.New(rand.NewPCG(*mishapSeed, 0))}
	o := scripted("tell-the-key")
	o.Fault = func(step testproject.Step) testproject.Fault {
		if s.failing.Load() == step {
			return testproject.Cut
		}
		return testproject.NoFault
	}
	o.OnExchange = func(x testproject.Exchange) {
		for i := range x.Reply.Files {
			if f := &x.Reply.Files[i]; len(f.Sources()) > 0 {
				f.URLs[0] += "?auth=" + accountKey
			}
		}
	}
	source := jobs(tasks, 0)
	source.Config.Limits = selection.Limits{}
	s.rig = newRig(t, source, o)
	s.wrong = s.wrongClock()
	s.stop = s.start()
	s.prefer("")
	s.eventually("it works", func() bool { return s.states()["running"] > 0 })

	mishaps := s.mishaps()
	names := slices.Sorted(maps.Keys(mishaps))
	var story []string
	mend := func() {}
	for _, i := range s.random.Perm(len(names)) {
		story = append(story, names[i])
		next := mishaps[names[i]]()
		time.Sleep(time.Duration(s.random.IntN(150)) * time.Millisecond)
		mend()
		mend = next
		s.hurry()
		s.must(api.History{})
	}
	mend()
	t.Logf("seed %d: %s", *mishapSeed, strings.Join(story, "; "))

	s.eventually("work resumes and ends", func() bool {
		s.hurry()
		if held := s.states(); held["finished"]+held["failed"]+held["aborted"] == len(s.status().Tasks) {
			s.must(forceOrder)
		}
		return s.project.Unsent() == 0 && len(s.status().Tasks) == 0
	})
	for _, task := range s.project.Tasks() {
		if task.State != selection.Valid {
			t.Errorf("%s is %v: %v, %+v", task.Name, task.State, task.Flaw, task.Report)
		}
	}
	s.must(api.History{})
	if s.troubled() {
		t.Errorf("findings: %+v", s.status().Findings)
	}
}
