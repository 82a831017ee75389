package selection_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// The rules in this file are those that the named and random recordings leave out.

func TestRulesOfTheRequest(t *testing.T) {
	lost := func(p *selection.Project, deadline float64) {
		p.Config.ResendLost = true
		p.InProgress = []selection.InProgress{{VersionRef: selection.VersionRef{App: "app"}, Names: []string{"a_0"}, DeadlineInSeconds: &deadline}}
	}
	for want, setup := range map[string]func(*selection.Project, *wire.Request){
		"|86400|Not accepting requests from this host": func(p *selection.Project, _ *wire.Request) { p.Host.Blocked = true },
		"|0|":                  func(p *selection.Project, _ *wire.Request) { p.Config.SendNothing = true },
		"|0|No work available": func(p *selection.Project, _ *wire.Request) { p.Config.SkipWhenEmpty, p.Jobs = true, nil },
		`|86400|_("This project doesn't support CPU type") GenuineIntel Core`: func(p *selection.Project, _ *wire.Request) {
			p.Config.BannedCPUs = []string{"Intel\tCore"}
		},
		"|86400|Your BOINC client software is too old.  Please install the current version.": func(p *selection.Project, req *wire.Request) {
			p.Config.MinClient, req.ClientMajor = 700, 6
		},
		"1 cpu|0|Missing OS name in request": func(_ *selection.Project, req *wire.Request) { req.Host.OSName = "" },
		// With no version at all, the server blames a limit.
		"|0|No tasks sent; This computer has reached a limit on tasks in progress": func(p *selection.Project, _ *wire.Request) { p.Apps[0].MinVersion = 101 },
		"|0|No tasks sent; The App needs 9000.00 MB RAM but only 8192.00 MB is available for use.": func(p *selection.Project, _ *wire.Request) {
			p.Apps[0].Title, p.Jobs[0].MemoryMB = "The App", 9000
		},
		"1 cpu|0|": func(p *selection.Project, _ *wire.Request) {
			// A minimum keeps older versions in use, here beside one that the client is too old for.
			p.Apps[0].MinVersion = 100
			p.Versions = append(p.Versions, selection.Version{App: "app", Platform: linux, VersionNum: 200, MinClient: 90000})
		},
		"|0|Project has no tasks available":             func(p *selection.Project, _ *wire.Request) { p.Apps[0].Deprecated = true },
		"1 cpu resent|0|Resent lost task a_0":           func(p *selection.Project, _ *wire.Request) { lost(p, 3601) },
		"1 cpu|0|Didn't resend lost task a_0 (expired)": func(p *selection.Project, _ *wire.Request) { lost(p, 3600) },
		"1 cpu|0|Result gone is no longer usable": func(p *selection.Project, req *wire.Request) {
			p.Config.SendAborts, req.Held.Tasks = true, []wire.HeldTask{{Name: "gone"}}
		},
	} {
		p, req := project(), request(seconds{wire.CPU: 1})
		setup(p, req)
		out := predict(t, p, req)
		expect(t, "tasks, delay and messages", fmt.Sprintf("%s|%g|%s", sent(req, out.Reply), out.RequestDelay, strings.Join(out.Messages, "; ")), want)
	}
}

func TestRulesOfPlanClasses(t *testing.T) {
	type class = selection.PlanClass
	windows := func(distro wire.WSLDistro) func(*wire.Request) {
		return func(req *wire.Request) {
			req.Host.OSName, req.Host.WSLDistros = "Microsoft Windows 11", []wire.WSLDistro{distro}
		}
	}
	for _, c := range []struct {
		class func(*class)
		host  func(*wire.Request)
		want  string // each failure's check, need and have
	}{
		{func(c *class) { c.UserID = 2 }, nil, "user 2 1;"},
		{func(c *class) { c.MinBatch = 5 }, nil, "job-range 5 0;"},
		{func(c *class) { c.RefuseChance = 0.25 }, nil, "chance 0.25 0;"},
		{func(c *class) { c.MinAndroid = 40100 }, nil, "os 0 0;"},
		{
			func(c *class) { c.MinAndroid = 90000 },
			func(req *wire.Request) { req.Host.OSName, req.Host.OSVersion = "Android", "4.9.1 (Android 8.1)" }, "android 90000 80100;",
		},
		{func(c *class) { c.WSL = true }, nil, "wsl 0 0;"},
		{func(c *class) { c.Docker = true }, windows(wire.WSLDistro{DockerVersion: "4.3"}), ""},
		{func(c *class) { c.Docker = true }, windows(wire.WSLDistro{DockerVersion: "4.3", Disallowed: true}), "wsl 0 0;"},
		{func(c *class) { c.Docker, c.GPUType, c.CUDA = true, "nvidia", true }, windows(wire.WSLDistro{DockerVersion: "4.3"}), "wsl 0 0;"},
		{func(c *class) { c.GPUTypePattern = "^NV" }, nil, ""},
		{func(c *class) { c.GPUType = "fpga" }, nil, "gpu 0 0;"},
		{
			func(c *class) { c.GPUType, c.MinPeakFLOPS = "nvidia", 1e12 },
			func(req *wire.Request) {
				req.Coprocs.NVIDIA.PeakFLOPS = 0
				req.Coprocs.NVIDIA.CUDA = wire.CUDA{Major: 2, Minor: 1, Multiprocessors: 7, ClockRateKHz: 1350000}
			},
			"gpu-speed 1e+12 9.072e+11;",
		},
		{
			func(c *class) { c.GPUType, c.MinCPUs, c.MinCapability, c.MinGPURAMMB = "nvidia", 8, 300, 1 }, nil,
			"cpus 8 4;capability 300 0;gpu-ram 1.048576e+06 0;",
		},
	} {
		p, req := project(), request(seconds{wire.CPU: 1, wire.NVIDIA: 1})
		p.Classes[0] = selection.NewPlanClass("nvidia")
		if c.class(&p.Classes[0]); c.host != nil {
			c.host(req)
		}
		var got strings.Builder
		for _, f := range predict(t, p, req).Verdicts[1].Failed {
			fmt.Fprintf(&got, "%s %g %g;", f.Check, f.Need, f.Have)
		}
		expect(t, "failures", got.String(), c.want)
	}
}

func TestASigningKeyMayHaveAnyLineEnds(t *testing.T) {
	for end, want := range map[string]string{"\n": "1 cpu", "\r\n": "1 cpu", "&#xA;": ""} {
		req := request(seconds{wire.CPU: 1})
		req.CodeSignKey = strings.Join([]string{"1024", "28f9ce50", "."}, end)
		expect(t, fmt.Sprintf("%q", end), sent(req, predict(t, project(), req).Reply), want)
	}
}

func TestARedactedKeyCounts(t *testing.T) {
	p, req := project(), request(seconds{wire.CPU: 1})
	p.User.Key = "another"
	expect(t, "a wrong key", predict(t, p, req).Refusals[0].Check, selection.CheckAccountKey)
	req.Authenticator = wire.Secret(req.Authenticator.String())
	expect(t, "a redacted one", sent(req, predict(t, p, req).Reply), "1 cpu")
}
