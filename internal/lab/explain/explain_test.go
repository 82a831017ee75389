package explain

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

const linux = "x86_64-pc-linux-gnu"

func explainOn(t *testing.T, host string, p *selection.Project, origins Origins) *Explanation {
	t.Helper()
	h, err := probe.Builtin(host)
	if err != nil {
		t.Fatal(err)
	}
	e, err := Explain(Question{Project: p, Origins: origins, Host: &h})
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// withClasses has an NVIDIA version for each class, each faster than the one before.
func withClasses(needs ...func(*selection.PlanClass)) *selection.Project {
	p := selection.NewProject(selection.Catalog{Apps: []selection.App{{Name: "app"}}, Jobs: []selection.Jobs{{App: "app", Count: 9}}})
	for i, need := range needs {
		c := selection.NewPlanClass(fmt.Sprint("cuda", i))
		c.GPUType, c.CUDA, c.SpeedScale = "nvidia", true, float64(i+1)
		need(&c)
		p.Classes = append(p.Classes, c)
		p.Versions = append(p.Versions, selection.Version{App: "app", Platform: linux, PlanClass: c.Name})
	}
	return p
}

func TestCardsAreJudgedThoughThePlatformIsUnknown(t *testing.T) {
	p := withClasses(func(c *selection.PlanClass) { c.MinGPURAMMB = 5000 })
	p.Versions[0].Platform = "windows_x86_64"
	e := explainOn(t, "gtx1660s-gtx1650", p, nil)
	if e.Supposed != "windows_x86_64" || len(e.Prediction.Tasks) > 0 || len(e.Columns) != 3 {
		t.Fatalf("%d columns on %q, and the reply has %v", len(e.Columns), e.Supposed, e.Prediction.Tasks)
	}
	if large, small := e.Columns[1].Cells[0].Answer, e.Columns[2].Cells[0].Answer; large != selection.Yes || small != selection.Never {
		t.Errorf("6 GB: %s, 4 GB: %s", large, small)
	}
}

func TestTheSmallestChangeIsChosen(t *testing.T) {
	type class = selection.PlanClass
	var (
		none    = func(*class) {}
		driver  = func(c *class) { c.MinDriver = 99999 }
		setting = func(c *class) { c.PreferenceTag, c.PreferencePattern = "fast", "1" }
		memory  = func(mb float64) func(*class) { return func(c *class) { c.MinGPURAMMB = mb } }
	)
	for name, c := range map[string]struct {
		project *selection.Project
		want    string
	}{
		"a driver before a card":     {withClasses(none, driver, memory(9000)), "cuda1"},
		"a setting before a driver":  {withClasses(none, setting, driver), "cuda1"},
		"the faster of equal effort": {withClasses(none, driver, driver), "cuda2"},
		"the nearer card":            {withClasses(none, memory(7000), memory(9000)), "cuda1"},
		"nothing slower":             {withClasses(setting, none), ""},
		"any, without a winner":      {withClasses(driver, memory(9000)), "cuda0"},
	} {
		got := ""
		if locked := explainOn(t, "gtx1660s-gtx1650", c.project, nil).Columns[1].Choices[0].Locked; locked != nil {
			got = locked.Version.PlanClass
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTheWinnersChance(t *testing.T) {
	p := withClasses(func(*selection.PlanClass) {}, func(*selection.PlanClass) {})
	// Twice the speed against noise of the square root of 5.
	if got := explainOn(t, "gtx460", p, nil).Columns[1].Choices[0].Chance; got < 0.65 || got > 0.76 {
		t.Errorf("with noise: %v", got)
	}
	p.Config.RandomFactor = 0
	if got := explainOn(t, "gtx460", p, nil).Columns[1].Choices[0].Chance; got != 1 {
		t.Errorf("without: %v", got)
	}
}

func TestNamesAreReadAsProjectsMeanThem(t *testing.T) {
	for name, want := range map[string]string{
		"cuda42":               "nvidia cuda 4020 opencl 0 ram 0 []",
		"cuda101":              "nvidia cuda 10010 opencl 0 ram 0 []",
		"cuda1121":             "nvidia cuda 11020 opencl 0 ram 0 []",
		"cuda_12gb":            "nvidia cuda 0 opencl 0 ram 12000 []",
		"opencl_ati_102":       "amd cuda 0 opencl 102 ram 0 []",
		"GW-opencl-ati":        "amd cuda 0 opencl 0 ram 0 []",
		"opencl_intel_gpu_sah": "intel cuda 0 opencl 0 ram 0 []",
		"native_avx2":          " cuda 0 opencl 0 ram 0 [avx2]",
		"amd64_sse3":           " cuda 0 opencl 0 ram 0 [pni]",
	} {
		c := classNamed(name)
		if got := fmt.Sprint(c.GPUType, " cuda ", c.MinCUDA, " opencl ", c.MinOpenCL, " ram ", c.MinGPURAMMB, " ", c.CPUFeatures); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestGuessesAreMarked(t *testing.T) {
	sent := wire.AppVersion{VersionID: wire.VersionID{App: "app", VersionNum: 1, Platform: linux, PlanClass: "big"}, GPURAM: 5000 << 20}
	sent.Coproc = &wire.CoprocUse{Type: "NVIDIA", Count: 1}
	config := new(wire.ProjectConfig)
	for _, class := range []string{"big", "cuda_fermi", "cuda55", "cuda130"} {
		config.Platforms = append(config.Platforms, wire.OfferedPlatform{Name: linux, PlanClass: class})
	}
	p, origins := Guess(Evidence{Config: config, Replies: []*wire.Reply{{AppVersions: []wire.AppVersion{sent}}}, Platform: linux})
	var got strings.Builder
	for _, column := range explainOn(t, "gtx1660s-gtx1650", p, origins).Columns {
		for _, c := range column.Cells {
			fmt.Fprintf(&got, "%s %s %s, ", c.Version.PlanClass, c.Origin, c.Answer)
		}
	}
	const rest = "cuda_fermi built-in yes, cuda55 name unknown, cuda130 name never, "
	if want := "big reply unknown, " + rest + "big reply never, " + rest; got.String() != want {
		t.Errorf("got  %s\nwant %s", &got, want)
	}
}

// What the real server sent is the winner in the table, and is never ruled out by a guess from its reply.
func TestAgainstRecordings(t *testing.T) {
	sharedtest.Each(t, "recordings/scheduler/named/*", func(t *testing.T, dir string) {
		req, badRequest := wire.ParseRequest(sharedtest.Read(t, dir, "request.xml"))
		reply, badReply := wire.ParseReply(sharedtest.Read(t, dir, "reply.xml"))
		folder, err := selection.LoadDir(filepath.Join(dir, "project"))
		if err := errors.Join(badReply, err); err != nil {
			t.Fatal(err)
		}
		if badRequest != nil {
			if len(reply.AppVersions) > 0 {
				t.Fatalf("the server answered a request that we cannot read: %v", badRequest)
			}
			return
		}
		guessed, origins := Guess(Evidence{Replies: []*wire.Reply{reply}, Request: req, Platform: req.Platform})
		for _, q := range []Question{{Project: folder, Request: req}, {Project: guessed, Origins: origins, Request: req}} {
			e, err := Explain(q)
			if err != nil {
				t.Fatal(err)
			}
			cells := describedCells(t, e.Columns)
			for _, v := range reply.AppVersions {
				if c := cells[v.VersionID]; c.Answer != selection.Yes || !c.Wins && !e.Guessed {
					t.Errorf("%v was sent, but is %+v", v.VersionID, c)
				}
			}
		}
	})
}

func describedCells(t *testing.T, columns []Column) map[wire.VersionID]Cell {
	t.Helper()
	cells := map[wire.VersionID]Cell{}
	for _, column := range columns {
		for _, c := range column.Cells {
			if !column.Undescribed {
				cells[c.Version] = c
			} else if c.Answer == selection.Yes {
				t.Errorf("a card that the request only counts is said to get %v", c.Version)
			}
		}
	}
	return cells
}
