package appconfig

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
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
			c.report(e.Start, Finding{Code: MissingTag, Severity: finding.Error, Tag: t.key, Found: t.name})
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
			for _, gpuType := range slices.Sorted(maps.Keys(ignoreTags)) {
				for device := range e.All(ignoreTags[gpuType]) {
					c.checkDevice(device, gpuType)
				}
			}
		}
	})
}

// checkAttributes finds a value typed into a tag, as in <exclude_gpu device_num="1">.
func (c *checker) checkAttributes(e *boincxml.Element) {
	typed := strings.Trim(strings.TrimPrefix(c.doc.Source[e.Start:e.InnerStart], "<"+e.Name), asciiBlanks+"/>")
	if typed != "" && e.Name != "venue" {
		c.report(e.Start, Finding{Code: Attribute, Severity: finding.Error, Tag: e.Name, Found: typed})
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
func (c *checker) unknown(code finding.Code, e *boincxml.Element, choices []string) {
	f := Finding{Code: code, Tag: e.Name, Found: e.Text(), Want: nearest(e.Text(), choices), Choices: choices}
	if f.Want != "" {
		f.Severity = finding.Error
	}
	c.report(e.Start, f)
}

// checkApp reports whether the app is known to exist.
func (c *checker) checkApp(name *boincxml.Element, p *Project) bool {
	if p == nil || len(p.Apps) == 0 || name.Text() == "" {
		if strings.ContainsAny(name.Text(), " ,;") { // a title or a list, as no short name has these
			c.report(name.Start, Finding{Code: UnknownApp, Tag: name.Name, Found: name.Text()})
		}
		return false
	}
	known := slices.Contains(p.Apps, name.Text())
	if !known {
		c.unknown(UnknownApp, name, p.Apps)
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
		c.report(e.Start, Finding{Code: MissingTag, Tag: name, Found: e.Name, Want: formatNumber(x)}, e.Append(leaf(name, formatNumber(x))))
	}
	switch x, ok := cpus.Float(); {
	case gpus != nil && cpus == nil:
		add("cpu_usage", usual.CPUs)
	case gpus == nil && cpus != nil:
		add("gpu_usage", usual.GPUs)
	case ok && x == 0: // which the client takes for "not set"
		const least = "0.01"
		c.report(cpus.Start, Finding{Code: BadValue, Tag: cpus.Name, Found: cpus.Text(), Want: least, Expects: ExpectsNumber}, cpus.SetText(least))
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
		c.report(e.Child("ngpus").Start, Finding{Code: NoEffect, Tag: "ngpus", Found: strings.TrimSpace(app.Text() + " " + class.Text())})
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
	switch {
	case classes == nil || slices.Contains(classes, class.Text()):
	case class == nil:
		c.report(e.Start, Finding{Code: UnknownClass, Tag: "plan_class", Choices: classes})
	default:
		c.unknown(UnknownClass, class, classes)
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
		c.unknown(UnknownProject, url, urls)
	}
	c.checkApp(e.Child("app"), p)
	switch types := slices.Sorted(maps.Keys(c.host.Devices)); {
	case gpuType.Text() == "" || c.host.Devices[gpuType.Text()] != nil:
		c.checkDevice(e.Child("device_num"), gpuType.Text())
	case c.host.Devices != nil:
		c.unknown(UnknownDevice, gpuType, types)
	case ignoreTags[gpuType.Text()] == "":
		c.unknown(UnknownDevice, gpuType, slices.Sorted(maps.Keys(ignoreTags)))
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
	c.report(e.Start, Finding{Code: UnknownDevice, Tag: e.Name, Found: e.Text(), Choices: choices})
}

func (c *checker) checkInfo(e *boincxml.Element, t *tag, declared map[string][]string) {
	key := e.Child(t.key)
	refers := func(to string) {
		if !slices.Contains(declared[to], key.Text()) {
			c.report(key.Start, Finding{Code: Undeclared, Severity: finding.Error, Tag: to, Found: key.Text(), Want: nearest(key.Text(), declared[to])})
		}
	}
	switch t.name {
	case "app":
		declared["app"] = append(declared["app"], key.Text())
	case "file", "file_info":
		declared["file_info"] = append(declared["file_info"], key.Text())
		if url := cmp.Or(e.Child("url"), e.Child("download_url")); url != nil {
			c.report(url.Start, Finding{Code: URLInAppInfo, Severity: finding.Error, Tag: url.Name, Found: key.Text()})
		}
		if c.host.HasFile != nil && !c.host.HasFile(key.Text()) {
			c.report(key.Start, Finding{Code: MissingFile, Severity: finding.Error, Tag: t.name, Found: key.Text()})
		}
	case "file_ref":
		refers("file_info")
	case "app_version":
		refers("app")
		if !slices.ContainsFunc(slices.Collect(e.All("file_ref")), func(ref *boincxml.Element) bool { return ref.Child("main_program") != nil }) {
			c.report(e.Start, Finding{Code: MissingTag, Severity: finding.Error, Tag: "main_program", Found: t.name})
		}
	}
}
