package appconfig

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/text/output"
)

var (
	attribute = define("config-attribute", finding.Error,
		"A value inside a tag, as in `<exclude_gpu device_num=\"1\">`")
	missingTag = define("config-missing-tag", finding.Warning,
		"A block lacks its name or URL, which is an error, or one of `gpu_usage` and `cpu_usage`, which the repair adds")
	noEffect = define("config-no-effect", finding.Warning,
		"`ngpus` for a version that uses no GPU")
	unknownProject = define("config-unknown-project", finding.Warning,
		"The client has no such URL; an error if a known name is close")
	unknownApp = define("config-unknown-app", finding.Warning,
		"The client has no such app; an error if a known name is close. With no client known, a name with a space or a comma")
	unknownClass = define("config-unknown-plan-class", finding.Warning,
		"The app has no such plan class; an error if a known name is close")
	unknownDevice = define("config-unknown-device", finding.Warning,
		"The client has no such GPU type or device number; an error if a known name is close")
	undeclared = define("config-undeclared", finding.Error,
		"A version in `app_info.xml` uses an app or file that is not declared above it")
	urlInAppInfo = define("config-url-in-app-info", finding.Error,
		"A file in `app_info.xml` has a URL")
	missingFile = define("config-missing-file", finding.Error,
		"A file in `app_info.xml` is not in the project's directory")
)

// checkSense finds settings that are well written but incomplete, or that name
// something which the host does not have.
func (c *checker) checkSense() {
	declared := map[string][]string{} // app_info.xml's apps and files, so far
	c.walk(func(e *boincxml.Element, t *tag) {
		for child := range e.Children() {
			if inner := t.children[child.Name]; inner != nil {
				c.checkRange(child, inner)
				c.checkAttributes(child)
			}
		}
		switch {
		case t.key != "" && e.Child(t.key).Text() == "":
			c.lacks(e, t.key)
		case c.kind == KindAppInfo:
			c.checkInfo(e, t, declared)
		case t.name == "app":
			c.checkApp(e.Child("name"), c.project(c.host.Project))
		case t.name == "gpu_versions":
			c.checkUsage(e)
		case t.name == "app_version":
			c.checkVersion(e)
		case t.name == "exclude_gpu":
			c.checkExclusion(e)
		case t.name == "options":
			c.checkHarm(e)
			for _, gpuType := range slices.Sorted(maps.Keys(ignoreTags)) {
				for device := range e.All(ignoreTags[gpuType]) {
					c.checkDevice(device, gpuType)
				}
			}
		}
	})
}

func (c *checker) lacks(e *boincxml.Element, name string) {
	c.report(e.Start, missingTag.fault(name, fmt.Sprintf("<%s> has no <%s>, so the stock client cannot use it.", e.Name, name), "Add <"+name+">.").errorIf(true))
}

// checkAttributes finds a value typed into a tag, as in <exclude_gpu device_num="1">.
func (c *checker) checkAttributes(e *boincxml.Element) {
	typed := strings.Trim(strings.TrimPrefix(c.doc.Source[e.Start:e.InnerStart], "<"+e.Name), asciiBlanks+"/>")
	if typed != "" && e.Name != "venue" {
		c.report(e.Start, attribute.fault(e.Name, fmt.Sprintf("The tag <%s> has %s after its name, which the stock client ignores.", e.Name, typed),
			"Put each value between tags of its own."))
	}
}

func (c *checker) project(url string) *Project {
	for i, p := range c.host.Projects {
		if SameProject(p.URL, url) {
			return &c.host.Projects[i]
		}
	}
	return nil
}

// unknown reports a name that is not among the choices. It is never repaired:
// the client learns of an app only with its first task, so the name may be right.
func (c *checker) unknown(r rule, what string, e *boincxml.Element, choices []string) {
	near := nearest(e.Text(), choices)
	c.report(e.Start, r.notAmong(e.Name, what, e.Text(), choices).perhaps(near).errorIf(near != ""))
}

func (r rule) notAmong(tag, what, typed string, choices []string) Fault {
	return r.fault(tag, fmt.Sprintf("The client knows no %s %s, so this has no effect.", what, quoted(typed)),
		"It knows: "+cmp.Or(strings.Join(output.List(choices, quoted), ", "), "none")+".")
}

// perhaps puts a near name, if there is one, in place of the fix.
func (f Fault) perhaps(near string) Fault {
	if f.Suggestion = near; near != "" {
		f.Fix = "Write " + near + ", if that is what you meant."
	}
	return f
}

// checkApp reports whether the app is known to exist.
func (c *checker) checkApp(name *boincxml.Element, p *Project) bool {
	if p == nil || len(p.Apps) == 0 || name.Text() == "" {
		if strings.ContainsAny(name.Text(), " ,;") { // a title or a list, as no short name has these
			c.report(name.Start, unknownApp.fault(name.Name,
				quoted(name.Text())+" looks like a title or a list. The stock client takes it for one short name, so it would have no effect.",
				"Write one app's short name, as the project's tasks have it in client_state.xml."))
		}
		return false
	}
	known := slices.Contains(p.Apps, name.Text())
	if !known {
		c.unknown(unknownApp, "app named", name, p.Apps)
	}
	return known
}

func (c *checker) checkUsage(e *boincxml.Element) {
	gpus, cpus := e.Child("gpu_usage"), e.Child("cpu_usage")
	usual := Usage{GPUs: 1, CPUs: 1}
	if p := c.project(c.host.Project); p != nil {
		for _, v := range p.Versions {
			if v.App == e.Parent.Child("name").Text() && v.GPUs > 0 && v.CPUs > 0 {
				usual = Usage{GPUs: v.GPUs, CPUs: v.CPUs}
			}
		}
	}
	add := func(name string, x float64) {
		line := leaf(name, formatNumber(x))
		c.report(e.Start, missingTag.fault(name, fmt.Sprintf("<%s> has no <%s>, and counts only with both of its numbers.", e.Name, name),
			"Add "+line+".").meaning(formatNumber(x)), e.Append(line))
	}
	switch x, ok := cpus.Float(); {
	case gpus != nil && cpus == nil:
		add("cpu_usage", usual.CPUs)
	case gpus == nil && cpus != nil:
		add("gpu_usage", usual.GPUs)
	case ok && x == 0:
		const least = "0.01"
		c.report(cpus.Start, badValue.fault(cpus.Name, "<cpu_usage> is 0, which the stock client takes for not set.", "").meaning(least), cpus.SetText(least))
	}
}

// onlyCPU reports whether some versions match, and none of them uses a GPU.
func (p *Project) onlyCPU(match func(AppVersion) bool) bool {
	return p != nil && slices.ContainsFunc(p.Versions, match) &&
		!slices.ContainsFunc(p.Versions, func(v AppVersion) bool { return match(v) && v.GPUs > 0 })
}

func (c *checker) checkVersion(e *boincxml.Element) {
	p, app, class := c.project(c.host.Project), e.Child("app_name"), e.Child("plan_class")
	if gpus, _ := e.Child("ngpus").Float(); gpus > 0 && (class.Text() == "mt" || p.onlyCPU(func(v AppVersion) bool { return v.App == app.Text() && v.PlanClass == class.Text() })) {
		c.report(e.Child("ngpus").Start, noEffect.fault("ngpus",
			"<ngpus> has no effect, as "+quoted(strings.TrimSpace(app.Text()+" "+class.Text()))+" is not a GPU version.", "Remove it, or name a GPU version."))
	}
	if !c.checkApp(app, p) {
		return
	}
	var classes []string
	for _, v := range p.Versions {
		if v.App == app.Text() && !slices.Contains(classes, v.PlanClass) {
			classes = append(classes, v.PlanClass)
		}
	}
	const what = "version with the plan class"
	switch {
	case classes == nil || slices.Contains(classes, class.Text()):
	case class == nil:
		c.report(e.Start, unknownClass.notAmong("plan_class", what, "", classes))
	default:
		c.unknown(unknownClass, what, class, classes)
	}
}

func (c *checker) checkExclusion(e *boincxml.Element) {
	url, gpuType := e.Child("url"), e.Child("type")
	p := c.project(url.Text())
	if p == nil && c.host.Projects != nil {
		var urls []string
		for _, p := range c.host.Projects {
			urls = append(urls, p.URL)
		}
		c.unknown(unknownProject, "attached project", url, urls)
	}
	c.checkApp(e.Child("app"), p)
	switch types := slices.Sorted(maps.Keys(c.host.Devices)); {
	case gpuType.Text() == "" || c.host.Devices[gpuType.Text()] != nil:
		c.checkDevice(e.Child("device_num"), gpuType.Text())
	case c.host.Devices != nil:
		c.unknown(unknownDevice, "GPU type", gpuType, types)
	case ignoreTags[gpuType.Text()] == "":
		c.unknown(unknownDevice, "GPU type", gpuType, slices.Sorted(maps.Keys(ignoreTags)))
	}
}

func (c *checker) checkDevice(e *boincxml.Element, gpuType string) {
	n, err := strconv.Atoi(e.Text())
	if err != nil || n < 0 || c.host.Devices == nil {
		return
	}
	var choices []string
	for _, t := range slices.Sorted(maps.Keys(c.host.Devices)) {
		if t != gpuType && gpuType != "" {
			continue
		}
		if slices.Contains(c.host.Devices[t], n) {
			return
		}
		for _, device := range c.host.Devices[t] {
			choices = append(choices, t+" "+strconv.Itoa(device))
		}
	}
	c.report(e.Start, unknownDevice.notAmong(e.Name, "device numbered", e.Text(), choices))
}

func (c *checker) checkInfo(e *boincxml.Element, t *tag, declared map[string][]string) {
	key := e.Child(t.key)
	refers := func(to string) {
		if !slices.Contains(declared[to], key.Text()) {
			c.report(key.Start, undeclared.fault(to, fmt.Sprintf("No <%s> above declares %s, so the stock client drops this version and its tasks.", to, quoted(key.Text())),
				fmt.Sprintf("Add <%s><name>%s</name></%[1]s> before the version.", to, key.Text())).perhaps(nearest(key.Text(), declared[to])))
		}
	}
	switch t.name {
	case "app":
		declared["app"] = append(declared["app"], key.Text())
	case "file", "file_info":
		declared["file_info"] = append(declared["file_info"], key.Text())
		if url := cmp.Or(e.Child("url"), e.Child("download_url")); url != nil {
			c.report(url.Start, urlInAppInfo.fault(url.Name, quoted(key.Text())+" has a URL, so the stock client drops it and every version that uses it.",
				"Remove the URLs, and put the file in the project's directory."))
		}
		if c.host.HasFile != nil && !c.host.HasFile(key.Text()) {
			c.report(key.Start, missingFile.fault(t.name, quoted(key.Text())+" is not in the project's directory, so the stock client drops every version that uses it.",
				"Put the file there, or correct the name."))
		}
	case "file_ref":
		refers("file_info")
	case "app_version":
		refers("app")
		if !slices.ContainsFunc(slices.Collect(e.All("file_ref")), func(ref *boincxml.Element) bool { return ref.Child("main_program") != nil }) {
			c.lacks(e, "main_program")
		}
	}
}
