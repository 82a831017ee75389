package explain

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/boinc/schedlog"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// addLogged adds a version that the scheduler's log names, with the minimum that it shows.
func (g *guesser) addLogged(v *schedlog.Version, platform string) {
	g.add(wire.VersionID{App: cmp.Or(v.App, AnyApp), Platform: platform, PlanClass: v.PlanClass}, FromName)
	if v.PlanClass == "" {
		return
	}
	i := slices.IndexFunc(g.Classes, func(c selection.PlanClass) bool { return c.Name == v.PlanClass })
	if i < 0 {
		i, g.Classes, g.classes[v.PlanClass] = len(g.Classes), append(g.Classes, classNamed(v.PlanClass)), FromName
	}
	if v.Bar == nil || v.Bar.Need == 0 {
		return
	}
	switch c, need := &g.Classes[i], int(v.Bar.Need); {
	case v.Bar.OfMemory():
		c.MinGPURAMMB = v.Bar.Need / (1 << 20)
	case strings.Contains(v.Bar.Text, "CUDA version"):
		c.CUDA, c.MinCUDA = true, need
	case strings.Contains(v.Bar.Text, "compute capability"):
		c.MinCapability = need
	case strings.Contains(v.Bar.Text, "OpenCL device version"):
		c.OpenCL, c.MinOpenCL = true, need
	case strings.HasPrefix(v.Bar.Text, "driver version"):
		c.MinDriver = need
	}
}

// Settle makes a guessed project one that a server could be, and that gives the host the speeds that it was told.
func Settle(p *selection.Project, e Evidence, h probe.Host) {
	const plainName = "app"
	for i := range p.Apps {
		if p.Apps[i].Name == AnyApp {
			p.Apps[i].Name = plainName
		}
	}
	for i := range p.Versions {
		v := &p.Versions[i]
		if v.App == AnyApp {
			v.App = plainName
		}
		// A server has either the built-in classes or its own.
		if p.Classes != nil && v.PlanClass != "" && !slices.ContainsFunc(p.Classes, func(c selection.PlanClass) bool { return c.Name == v.PlanClass }) {
			p.Classes = append(p.Classes, classNamed(v.PlanClass))
		}
	}
	p.KeepBuiltIn = false
	for _, reply := range e.Replies {
		for _, v := range reply.AppVersions {
			i := slices.IndexFunc(p.Classes, func(c selection.PlanClass) bool { return c.Name == v.PlanClass })
			if cards := h.Usable(probe.Vendor(v.Resource())); i >= 0 && v.FLOPS > 0 && len(cards) > 0 && cards[0].PeakFLOPS.Known() {
				p.Classes[i].PeakScale = min(v.FLOPS/cards[0].PeakFLOPS.Value, 1)
			}
		}
	}
}
