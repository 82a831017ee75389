package audit

import (
	"maps"
	"slices"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// outline is as much of an exchange as an event log can show too, so that one
// set of rules judges both.
type outline struct {
	ours      bool
	wantsWork bool
	// wanted is empty when the request names no resource, as those of old clients do not.
	wanted []wire.Resource
	// flows is nil when a log has no figures.
	flows    []Flow
	tasks    int
	messages []string
	// workSecondsZero is set when work is wanted and work_req_seconds is 0 all the same.
	workSecondsZero bool
	// moved holds, for each resent task, the resources that it had and has.
	moved map[string][2]wire.Resource
	names map[wire.Resource][]string

	// modelled holds the causes that a model gives, and expiries the tests that lost tasks failed.
	modelled map[wire.Resource][]Cause
	expiries []selection.Failure

	// The rest is evidence for causes.
	noApp, switchedOff, served map[wire.Resource]bool
	appsSelected               int
	maxJobs                    int
	held                       map[wire.Resource]int // nil when unknown; "" for tasks of unknown resource
	failures                   int                   // tasks that failed lately
	bufferSeconds              float64
	serverVersion              int
}

// sketch outlines an exchange of which all is known.
func (c *checker) sketch() *outline {
	req, reply := c.Request, c.Reply
	o := &outline{
		ours: c.Ours, wantsWork: req.WantsWork() && !req.DontSendWork, tasks: len(c.tasks),
		workSecondsZero: req.WantsWork() && req.WorkSeconds == 0, serverVersion: reply.SchedulerVersion,
		moved: map[string][2]wire.Resource{}, names: map[wire.Resource][]string{},
		noApp: map[wire.Resource]bool{}, served: map[wire.Resource]bool{},
	}
	for _, m := range reply.Messages {
		o.messages = append(o.messages, m.Text())
	}
	for _, name := range reply.NoAppsFor {
		r, _ := wire.ResourceOfType(name)
		o.noApp[r] = true
	}
	for _, r := range wire.Resources() {
		c.sketchFlow(o, r)
	}
	o.readPreferences(reply.ProjectPreferences)
	maps.Copy(o.served, c.History.Served)
	o.readHoldings(req)
	if c.agrees {
		o.modelled = c.modelCauses()
		for _, lost := range c.model.Lost {
			if lost.ResentTo == "" && !slices.ContainsFunc(o.expiries, func(f selection.Failure) bool { return f.Check == lost.Why.Check }) {
				o.expiries = append(o.expiries, lost.Why)
			}
		}
	}
	return o
}

func (c *checker) sketchFlow(o *outline, r wire.Resource) {
	flow := Flow{Resource: r, Asked: c.Request.Demand(r)}
	for _, b := range c.batches {
		if b.resource != r {
			continue
		}
		for _, t := range b.tasks {
			u := t.Usage()
			flow.Tasks++
			flow.Seconds += c.duration(t, u.FLOPS) * u.Instances()
			o.names[r] = append(o.names[r], t.Result.Name)
			if from := c.firstResource(t.Result.Name); t.Resent && from != "" && from != r {
				o.moved[t.Result.Name] = [2]wire.Resource{from, r}
			}
		}
	}
	if flow.Asked.Seconds > 0 {
		o.wanted = append(o.wanted, r)
	}
	if flow.Asked.Seconds > 0 || flow.served() {
		o.flows = append(o.flows, flow)
	}
}

// firstResource returns the resource for which a lost task was first sent, or "".
func (c *checker) firstResource(task string) wire.Resource {
	if c.model != nil {
		if i := slices.IndexFunc(c.model.Lost, func(t selection.LostTask) bool { return t.Name == task }); i >= 0 {
			return c.model.Lost[i].WasResource
		}
	}
	return c.History.Lost[task]
}

// readPreferences reads the account's project preferences, which a reply carries.
func (o *outline) readPreferences(markup string) {
	doc, err := boincxml.Parse(markup, "")
	if err != nil {
		return
	}
	prefs := doc.Root
	o.switchedOff = map[wire.Resource]bool{}
	for r, tag := range map[wire.Resource]string{
		wire.CPU: "no_cpu", wire.NVIDIA: "no_cuda", wire.AMD: "no_ati", wire.Intel: "no_intel_gpu", wire.Apple: "no_apple_gpu",
	} {
		o.switchedOff[r], _ = prefs.Child(tag).Bool()
	}
	specific := prefs.Child("project_specific")
	if others, _ := specific.Child("allow_non_preferred_apps").Bool(); !others {
		o.appsSelected = len(slices.Collect(specific.All("app_id"))) + len(slices.Collect(specific.Child("apps_selected").All("app_id")))
	}
	maxJobs, _ := specific.Child("max_jobs").Float()
	o.maxJobs = int(maxJobs)
}

func (o *outline) readHoldings(req *wire.Request) {
	for _, report := range req.Reports {
		if !report.Succeeded() {
			o.failures++
		}
	}
	if p := req.Preferences; p != nil {
		o.bufferSeconds = 86400 * (p.BufferMinDays + p.BufferExtraDays)
	}
	for _, v := range req.AppVersions {
		o.served[v.Resource()] = true
	}
	if req.Held == nil {
		return
	}
	o.held = map[wire.Resource]int{}
	for _, t := range req.Held.Tasks {
		var r wire.Resource
		if t.Version != nil && *t.Version >= 0 && *t.Version < len(req.AppVersions) {
			r = req.AppVersions[*t.Version].Resource()
		}
		o.held[r]++
	}
}

// heldFor counts the tasks held for some resources, or with none given, for all.
func (o *outline) heldFor(resources ...wire.Resource) (n int) {
	for r, count := range o.held {
		if r == "" || len(resources) == 0 || slices.Contains(resources, r) {
			n += count
		}
	}
	return n
}
