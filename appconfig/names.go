package appconfig

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
)

// The passes in this file mend tags that are misspelt, misplaced or repeated.

var (
	misspeltTag = define("config-misspelt-tag", finding.Warning,
		"One known tag is plainly meant; an error below the root. Repaired")
	unknownTag = define("config-unknown-tag", finding.Warning,
		"The client has no such tag here; an error in an exclusion, in `app_config.xml` or outside the root. A tag of another file is named as such")
	misplacedTag = define("config-misplaced-tag", finding.Warning,
		"A known tag in the wrong block. Repaired if there is one place for it, and otherwise an error")
	repeatedTag = define("config-repeated-tag", finding.Warning,
		"A second block, a second value, or several devices or apps in one exclusion. The repair merges blocks and splits exclusions")
)

// pathTo returns the tags from just below t to the shallowest of that name, or nil.
func (t *tag) pathTo(name string) []*tag {
	if child := t.children[name]; child != nil {
		return []*tag{child}
	}
	var best []*tag
	for _, child := range t.children {
		if len(child.children) == 0 {
			continue
		}
		path := child.pathTo(name)
		if path != nil && (best == nil || len(path)+1 < len(best) || len(path)+1 == len(best) && child.name < best[0].name) {
			best = append([]*tag{child}, path...)
		}
	}
	return best
}

// find returns the tag of that name at or below t, or nil.
func (t *tag) find(name string) *tag {
	if t.name == name {
		return t
	}
	if path := t.pathTo(name); path != nil {
		return path[len(path)-1]
	}
	return nil
}

func (t *tag) names() []string { return slices.Sorted(maps.Keys(t.children)) }

// nearest returns the one choice that typed is plainly a slip for, or "".
func nearest(typed string, choices []string) string {
	fold := strings.NewReplacer("_", "", "-", "", " ", "")
	a := fold.Replace(strings.ToLower(typed))
	best, bestCost, tie := "", 0, false
	for _, choice := range choices {
		b := fold.Replace(strings.ToLower(choice))
		if len(a) > 2*len(b)+4 {
			continue
		}
		cost, limit := distance(a, b), min(2, len(b)/4)
		if cost > limit && min(len(a), len(b)) >= 6 && max(len(a), len(b))-min(len(a), len(b)) <= 3 && (strings.HasPrefix(a, b) || strings.HasPrefix(b, a)) {
			cost, limit = 3, 3 // device_number, or device, for device_num
		}
		switch {
		case cost > limit:
		case best == "" || cost < bestCost:
			best, bestCost, tie = choice, cost, false
		case cost == bestCost:
			tie = true
		}
	}
	if tie {
		return ""
	}
	return best
}

// distance counts the insertions, deletions, changes and swaps between a and b.
func distance(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range len(b) {
			row[j+1] = min(old[j+1], row[j], old[j]) + 1
			switch {
			case a[i] == b[j]:
				row[j+1] = old[j]
			case i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j]:
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}

// confusions are tags that people carry over from one block to another.
var confusions = map[[2]string]string{
	{"app", "app_name"}: "name", {"app_version", "name"}: "app_name",
	{"app_version", "gpu_usage"}: "ngpus", {"app_version", "cpu_usage"}: "avg_ncpus",
	{"gpu_versions", "ngpus"}: "gpu_usage", {"gpu_versions", "avg_ncpus"}: "cpu_usage",
	{"exclude_gpu", "app_name"}: "app", {"exclude_gpu", "name"}: "app",
	{"exclude_gpu", "project_url"}: "url", {"exclude_gpu", "master_url"}: "url",
	{"options", "ignore_amd_dev"}: "ignore_ati_dev",
}

func (c *checker) checkNames() {
	var down func(e *boincxml.Element, t *tag)
	down = func(e *boincxml.Element, t *tag) {
		for child := range e.Children() {
			inner := t.children[child.Name]
			if want := c.meantName(child.Name, t); inner == nil && want != "" {
				c.rename(child, want, true)
				inner = t.find(want)
			}
			if inner == nil {
				inner = c.schema.find(child.Name)
			}
			if inner != nil && inner.typ == block {
				down(child, inner)
			}
		}
	}
	down(c.root(), c.schema)
}

func (c *checker) rename(e *boincxml.Element, want string, grave bool) {
	c.report(e.Start, misspeltTag.fault(e.Name, fmt.Sprintf("There is no tag <%s> here; <%s> must be meant.", e.Name, want),
		fmt.Sprintf("Write <%s> and </%[1]s>.", want)).meaning(want).errorIf(grave), e.Rename(want)...)
}

// meantName returns the tag that a name inside t is a slip for, or "".
func (c *checker) meantName(name string, t *tag) string {
	if t.children[name] != nil {
		return ""
	}
	if c.guesses++; c.guesses > maxFaults {
		return ""
	}
	if want := confusions[[2]string{t.name, name}]; t.children[want] != nil {
		return want
	}
	if c.schema.find(name) != nil || otherKind(name, c.kind) != "" {
		return ""
	}
	if want := nearest(name, t.names()); want != "" {
		return want
	}
	var below []string
	for _, child := range t.children {
		if !child.repeats {
			below = append(below, child.names()...)
		}
	}
	return nearest(name, below)
}

// otherKind returns another kind of file that has such a tag near its top, or "".
func otherKind(name string, not Kind) Kind {
	for _, kind := range []Kind{KindPreferences, KindClientConfig, KindAppConfig} {
		if path := schemas[kind].pathTo(name); kind != not && path != nil && len(path) <= 2 {
			return kind
		}
	}
	return ""
}

// foreign is the fault of a tag that this kind of file has nowhere. in is its block, or "" outside the root.
func (c *checker) foreign(name, in string) Fault {
	message, fix := fmt.Sprintf("The stock client knows no <%s> here, and ignores it.", name), "Remove it, unless another version of the client reads it."
	switch other := otherKind(name, c.kind); {
	case in == "exclude_gpu":
		message += " The exclusion then covers more than was meant: without <device_num> every card, and without <app> every app."
		fix = "Use only <url>, <device_num>, <type> and <app> in an exclusion."
	case other == KindPreferences:
		fix = "It is a preference: move it to " + PreferencesOverrideFile + "."
	case other != "":
		fix = "Move it to " + string(other) + ".xml."
	}
	return unknownTag.fault(name, message, fix).errorIf(in == "" || in == "exclude_gpu" || c.kind == KindAppConfig)
}

func outside(name, home string) Fault {
	return misplacedTag.fault(name, fmt.Sprintf("<%s> is outside <%s>, where it belongs.", name, home),
		fmt.Sprintf("Move it between <%s> and </%[1]s>, unless it is there too.", home)).meaning(home)
}

// merge moves a second block's content into the first.
func (c *checker) merge(second, first *boincxml.Element) {
	c.report(second.Start, repeatedTag.fault(second.Name, "This is a second <"+second.Name+"> block.", "Move its content into the first."),
		second.Remove(), first.Append(innerLines(second)...))
}

// checkOutside finds settings that were pasted before or after the root.
func (c *checker) checkOutside() {
	root := c.root()
	for e := range c.doc.Root.Children() {
		switch {
		case root == nil || e == root:
		case e.Name == root.Name:
			c.merge(e, root)
		case c.schema.find(e.Name) != nil:
			c.report(e.Start, outside(e.Name, root.Name), e.Remove(), root.Append(e.Outer()))
		default:
			c.report(e.Start, c.foreign(e.Name, ""))
		}
	}
}

func innerLines(e *boincxml.Element) []string {
	if content := strings.Trim(e.Raw(), asciiBlanks); content != "" {
		return []string{content}
	}
	return nil
}

func (c *checker) checkPlaces() {
	c.walk(func(e *boincxml.Element, t *tag) {
		var homeless []*boincxml.Element // for a block that is not there yet
		for child := range e.Children() {
			if t.children[child.Name] != nil || len(c.pending)+len(homeless) > maxFaults {
				continue
			}
			switch path := t.pathTo(child.Name); {
			case len(path) == 2 && !path[0].repeats && e.Child(path[0].name) == nil &&
				(homeless == nil || path[0].children[homeless[0].Name] != nil):
				homeless = append(homeless, child)
			case len(path) == 2 && !path[0].repeats && e.Child(path[0].name) != nil:
				c.move(child, e.Child(path[0].name), path[1])
			default:
				c.moveOutwards(child, t)
			}
		}
		if homeless != nil {
			c.wrap(homeless, t.pathTo(homeless[0].Name)[0].name)
		}
	})
}

func (c *checker) move(e, to *boincxml.Element, t *tag) {
	f := outside(e.Name, to.Name)
	switch there := to.Child(e.Name); {
	case there == nil || t.repeats:
		c.report(e.Start, f, e.Remove(), to.Append(e.Outer()))
	case there.Text() == e.Text():
		c.report(e.Start, f, e.Remove())
	default: // two values, and no telling which is wanted
		f.Severity = finding.Error
		c.report(e.Start, f)
	}
}

func (c *checker) wrap(elements []*boincxml.Element, name string) {
	first := elements[0]
	lines := []string{"<" + name + ">"}
	var repair []boincxml.Splice
	for _, e := range elements {
		lines, repair = append(lines, "\t"+e.Outer()), append(repair, e.Remove())
	}
	repair = append(repair, first.Parent.Append(append(lines, "</"+name+">")...))
	c.report(first.Start, outside(first.Name, name), repair...)
}

// moveOutwards handles a tag that does not belong at or just below its block.
func (c *checker) moveOutwards(e *boincxml.Element, t *tag) {
	for outer := e.Parent.Parent; outer != c.doc.Root; outer = outer.Parent {
		// An app's own report_results_immediately, say, is not the project's.
		if home := c.schema.find(outer.Name); home != nil && home.children[e.Name] != nil && e.Name != t.name {
			c.move(e, outer, home.children[e.Name])
			return
		}
	}
	path := c.schema.pathTo(e.Name)
	if len(path) == 2 && !path[0].repeats && c.root().Child(path[0].name) != nil && e.Name != t.name {
		c.move(e, c.root().Child(path[0].name), path[1])
		return
	}
	f := c.foreign(e.Name, t.name)
	if len(path) > 1 {
		f = outside(e.Name, path[len(path)-2].name).errorIf(true)
	}
	c.report(e.Start, f)
}

func (c *checker) checkRepeats() {
	c.walk(func(e *boincxml.Element, t *tag) {
		if t.name == "exclude_gpu" && c.splitExclusion(e) {
			return
		}
		seen := map[string]*boincxml.Element{}
		for child := range e.Children() {
			inner, key := t.children[child.Name], child.Name
			if c.kind == KindAppConfig && key == "app" {
				key += " " + child.Child("name").Text()
			} else if inner == nil || inner.repeats {
				continue
			}
			switch earlier := seen[key]; {
			case earlier == nil:
				seen[key] = child
			case inner.typ == block && !inner.repeats && !inner.atomic:
				c.merge(child, earlier)
			case inner.typ == block:
				c.report(child.Start, repeatedTag.fault(child.Name, fmt.Sprintf("This is a second <%s> block for %s. The stock client lets it reset the first one's limit.",
					child.Name, quoted(child.Child(inner.key).Text())), "Merge the two."))
			case earlier.Text() != child.Text():
				c.report(child.Start, repeatedTag.fault(child.Name, fmt.Sprintf("<%s> is set to %s and then to %s. The stock client takes the last.",
					child.Name, quoted(earlier.Text()), quoted(child.Text())), "Remove the one that you do not want."))
			}
		}
	})
}

// splitExclusion mends an exclusion that lists several devices or several
// apps, of which the client keeps the last.
func (c *checker) splitExclusion(e *boincxml.Element) bool {
	devices, apps := slices.Collect(e.All("device_num")), slices.Collect(e.All("app"))
	listed := devices
	if len(apps) > 1 {
		listed = apps
	}
	if len(listed) < 2 || len(listed) > 64 || len(devices) > 1 && len(apps) > 1 {
		return false
	}
	indent, _ := e.Indent()
	var copies []string
	for _, kept := range listed {
		var cuts []boincxml.Splice
		for _, other := range listed {
			if cut := other.Remove(); other != kept {
				cuts = append(cuts, boincxml.Splice{Start: cut.Start - e.Start, End: cut.End - e.Start})
			}
		}
		copies = append(copies, boincxml.Apply(e.Outer(), cuts...))
	}
	last := listed[len(listed)-1]
	c.report(last.Start, repeatedTag.fault(last.Name, "An exclusion takes one <"+last.Name+">, and this has several.", "Write one <exclude_gpu> for each."),
		boincxml.Splice{Start: e.Start, End: e.End, Text: strings.Join(copies, c.doc.Newline()+indent)})
	return true
}
