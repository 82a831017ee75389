package explain

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/boinc/schedlog"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Origin is where the needs of a version were taken from. All but [Known] are guesses.
type Origin string

// The origins.
const (
	Known       Origin = ""         // the project's own files
	FromReply   Origin = "reply"    // what the server said of it when it sent it
	FromBuiltIn Origin = "built-in" // the built-in class of its name, which the project may have changed
	FromName    Origin = "name"     // what the name of its class suggests
)

// Origins has an entry for each version of a guessed project.
type Origins map[wire.VersionID]Origin

// AnyApp stands in for the app of a version that is known only by its platform and class.
const AnyApp = "any app"

// Evidence is what can be known of a project from outside. Any of it may be missing.
type Evidence struct {
	Config  *wire.ProjectConfig
	Replies []*wire.Reply
	// Request adds the versions that its client holds.
	Request *wire.Request
	// Served holds requests of the scheduler's own log.
	Served []*schedlog.Request
	// Platform is the host's. With no other evidence, the built-in classes are offered for it.
	Platform string
}

// builtIn lists the server's own classes by the names that projects usually give them.
var builtIn = []string{
	"", "mt", "sse3", "nci", "vbox32", "vbox64", "vbox32_mt", "vbox64_mt", "cuda", "cuda23", "cuda_fermi",
	"ati", "ati13amd", "ati13ati", "ati14", "opencl_nvidia_101", "opencl_intel_gpu_101", "opencl_apple_gpu_101",
}

type guesser struct {
	*selection.Project
	origins Origins
	// classes holds the best origin that each class has had.
	classes map[string]Origin
}

// Guess makes up a project that fits the evidence, with jobs for every app.
func Guess(e Evidence) (*selection.Project, Origins) {
	g := guesser{selection.NewProject(selection.Catalog{}), Origins{}, map[string]Origin{}}
	g.KeepBuiltIn = true
	for _, reply := range e.Replies {
		for i := range reply.AppVersions {
			g.addSent(&reply.AppVersions[i], e.Platform)
		}
		g.Config.Name = cmp.Or(g.Config.Name, reply.ProjectName)
	}
	if e.Request != nil {
		for i := range e.Request.AppVersions {
			g.addSent(&e.Request.AppVersions[i], e.Platform)
		}
	}
	for _, r := range e.Served {
		for _, v := range r.Versions {
			g.addLogged(v, e.Platform)
		}
	}
	switch {
	case e.Config != nil:
		g.Config.Name = e.Config.Name
		for _, offered := range e.Config.Platforms {
			g.addOffered(offered.Name, offered.PlanClass)
		}
	case len(g.Versions) == 0:
		for _, class := range builtIn {
			g.addOffered(e.Platform, class)
		}
	}
	return g.Project, g.origins
}

func (g *guesser) add(id wire.VersionID, origin Origin) {
	if !slices.ContainsFunc(g.Apps, func(a selection.App) bool { return a.Name == id.App }) {
		g.Apps = append(g.Apps, selection.App{Name: id.App})
		g.Jobs = append(g.Jobs, selection.Jobs{App: id.App, Count: 1, Job: selection.Job{FLOP: 1, MemoryMB: 1, DiskMB: 1}})
	}
	v := selection.Version{App: id.App, VersionNum: id.VersionNum, Platform: id.Platform, PlanClass: id.PlanClass}
	known := id.VersionNum == 0 && slices.ContainsFunc(g.Versions, func(o selection.Version) bool {
		return o.App == v.App && o.Platform == v.Platform && o.PlanClass == v.PlanClass
	})
	if _, listed := g.origins[v.ID()]; !listed && !known {
		g.Versions, g.origins[v.ID()] = append(g.Versions, v), origin
	}
}

func (g *guesser) addSent(v *wire.AppVersion, platform string) {
	id := wire.VersionID{App: cmp.Or(v.App, AnyApp), VersionNum: max(v.VersionNum, 0), Platform: cmp.Or(v.Platform, platform), PlanClass: v.PlanClass}
	g.add(id, FromReply)
	if _, defined := g.classes[v.PlanClass]; defined || v.PlanClass == "" {
		return
	}
	c := classFor(v.PlanClass, v.Resource())
	c.CPUs = v.CPUs
	// gpu_ram is what a task uses. The minimum that was tested may be higher.
	if c.GPUs = v.GPUs(); c.OpenCL || v.Resource() == wire.NVIDIA {
		c.MinGPURAMMB = float64(v.GPURAM) / (1 << 20)
	}
	g.Classes, g.classes[c.Name] = append(g.Classes, c), FromReply
}

func (g *guesser) addOffered(platform, class string) {
	if platform == "" || slices.ContainsFunc(g.Versions, func(v selection.Version) bool { return v.Platform == platform && v.PlanClass == class }) {
		return
	}
	origin, defined := g.classes[class]
	switch {
	case defined:
	case slices.Contains(builtIn, class):
		origin = FromBuiltIn
	default:
		origin, g.Classes = FromName, append(g.Classes, classNamed(class))
	}
	g.classes[class] = origin
	g.add(wire.VersionID{App: AnyApp, Platform: platform, PlanClass: class}, origin)
}

func classFor(name string, r wire.Resource) selection.PlanClass {
	c := selection.NewPlanClass(name)
	c.GPUType = map[wire.Resource]string{wire.NVIDIA: "nvidia", wire.AMD: "amd", wire.Intel: "intel", wire.Apple: "apple_gpu"}[r]
	c.OpenCL = r != wire.CPU && strings.Contains(strings.ToLower(name), "opencl") || r == wire.Intel
	return c
}

// What projects put in the names of classes, between underscores and the like.
var (
	vendorWords = []struct {
		resource wire.Resource
		pattern  *regexp.Regexp
	}{
		{wire.NVIDIA, regexp.MustCompile(`cuda|nvidia`)},
		{wire.AMD, regexp.MustCompile(`(^|[^a-z])(ati|amd([^6]|$))`)},
		{wire.Intel, regexp.MustCompile(`intel_gpu`)},
		{wire.Apple, regexp.MustCompile(`apple_gpu|metal`)},
	}
	cudaVersion   = regexp.MustCompile(`cuda_?(1\d|\d)(\d)\d?($|[^\dg])`)
	openCLVersion = regexp.MustCompile(`opencl.*_([123]0[012])$`)
	gigabytes     = regexp.MustCompile(`(\d{1,3})gb`)
	cpuFeature    = regexp.MustCompile(`ssse3|sse[23]?|avx2?|fma|neon`)
	threads       = regexp.MustCompile(`(^|_)mt($|_)`)
)

// classNamed reads needs into a name: cuda42 wants CUDA 4.2, and opencl_ati_101 OpenCL 1.1.
func classNamed(name string) selection.PlanClass {
	words, r := strings.ToLower(name), wire.CPU
	for _, vendor := range slices.Backward(vendorWords) {
		if vendor.pattern.MatchString(words) {
			r = vendor.resource
		}
	}
	number := func(pattern *regexp.Regexp, group int) (n int) {
		if match := pattern.FindStringSubmatch(words); match != nil {
			n, _ = strconv.Atoi(match[group])
		}
		return n
	}
	c := classFor(name, r)
	c.MinCUDA = 1000*number(cudaVersion, 1) + 10*number(cudaVersion, 2)
	c.CUDA, c.MinOpenCL = c.MinCUDA > 0, number(openCLVersion, 1)
	if r != wire.CPU {
		c.MinGPURAMMB = 1000 * float64(number(gigabytes, 1))
	}
	if feature := cpuFeature.FindString(words); feature == "sse3" {
		c.CPUFeatures = []string{"pni"}
	} else if feature != "" {
		c.CPUFeatures = []string{feature}
	}
	if threads.MatchString(words) {
		c.MinCPUs, c.MaxThreads = 2, 64
	}
	c.VirtualBox, c.Is64Bit, c.Docker = strings.Contains(words, "vbox"), strings.Contains(words, "64"), strings.Contains(words, "docker")
	return c
}

// qualify takes back what a verdict cannot claim of a guessed class. Passing a
// guess proves nothing, unless the server has sent the version to this very description.
func (o Origins) qualify(v selection.Verdict, asReported bool) Cell {
	cell := Cell{Verdict: v, Origin: o[v.Version]}
	if cell.Origin == Known {
		return cell
	}
	if v.Version.App == AnyApp {
		cell.Version.VersionNum = 0
	}
	unproven := cell.Origin == FromName || cell.Origin == FromReply && (!asReported || v.Version.App == AnyApp)
	if unproven && v.Version.PlanClass != "" && cell.Answer != selection.Never {
		cell.Answer = selection.Unknown
	}
	return cell
}
