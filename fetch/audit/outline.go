package audit

import (
	"maps"
	"slices"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Outline is as much of an exchange as an event log can show too, so that one
// set of rules judges both.
type Outline struct {
	WantsWork bool
	// Wanted is empty when the request names no resource, as those of old clients do not.
	Wanted []wire.Resource
	// Flows has an entry for each resource that asked for work or got some. It is nil when a log has no figures.
	Flows    []Flow
	Received int // tasks
	Messages []string
	// WorkSecondsZero is set when work is wanted and work_req_seconds is 0 all the same.
	WorkSecondsZero bool
	// Moved holds, for each resent task, the resources that it had and has.
	Moved map[string][2]wire.Resource
	// Names holds the tasks that came, which a log does not name.
	Names map[wire.Resource][]string
	// Expiries are the model's tests that lost tasks failed.
	Expiries []selection.Failure
	// Served holds the resources for which the project is known to have sent tasks before.
	Served map[wire.Resource]bool
	// Refusal has the causes for which nothing came, the likeliest first. It is nil if that needs no explaining.
	Refusal []Cause

	// The rest is evidence for causes.
	statements         []wire.Statement // of the Messages
	modelled           map[wire.Resource][]Cause
	noApp, switchedOff map[wire.Resource]bool
	seenSent           map[wire.Resource]bool // those of Served that an earlier reply shows
	ours               bool                   // Served holds for the very cards that are described
	appsSelected       int
	maxJobs            int
	held               map[wire.Resource]int // nil when unknown; "" for tasks of unknown resource
	failures           int                   // tasks that failed lately
	bufferSeconds      float64
	serverVersion      int
}

// sketch outlines an exchange of which all is known.
func (c *Result) sketch() Outline {
	req, reply := c.Request, c.Reply
	o := &Outline{
		WantsWork: req.WantsWork() && !req.DontSendWork, Received: len(c.Tasks),
		WorkSecondsZero: req.WantsWork() && req.WorkSeconds == 0, serverVersion: reply.SchedulerVersion,
		Moved: map[string][2]wire.Resource{}, Names: map[wire.Resource][]string{},
		noApp: map[wire.Resource]bool{}, Served: map[wire.Resource]bool{},
	}
	for _, m := range reply.Messages {
		o.Messages, o.statements = append(o.Messages, m.Text()), append(o.statements, m.Statement())
	}
	for _, name := range reply.NoAppsFor {
		r, _ := wire.ResourceOfType(name)
		o.noApp[r] = true
	}
	for _, r := range wire.Resources() {
		c.sketchFlow(o, r)
	}
	o.readPreferences(reply.ProjectPreferences)
	maps.Copy(o.Served, c.History.Served)
	o.seenSent = c.History.Served
	// Our requests list the versions of all cards, whichever they describe.
	if o.readHoldings(req); c.Ours && c.History.Served != nil {
		o.Served, o.ours = c.History.Served, true
	}
	if c.Agrees() {
		o.modelled = c.modelCauses()
		for _, lost := range c.Model.Lost {
			if lost.ResentTo == "" && !slices.ContainsFunc(o.Expiries, func(f selection.Failure) bool { return f.Check == lost.Why.Check }) {
				o.Expiries = append(o.Expiries, lost.Why)
			}
		}
	}
	o.Refusal = o.refusal()
	return *o
}

func (c *Result) sketchFlow(o *Outline, r wire.Resource) {
	flow := Flow{Resource: r, Asked: c.Request.Demand(r)}
	for _, b := range c.Batches {
		if b.Resource != r {
			continue
		}
		for _, t := range b.Tasks {
			u := t.Usage()
			flow.Tasks++
			flow.Seconds += c.Duration(t, u.FLOPS) * u.Instances()
			o.Names[r] = append(o.Names[r], t.Result.Name)
			if from := c.firstResource(t.Result.Name); t.Resent && from != "" && from != r {
				o.Moved[t.Result.Name] = [2]wire.Resource{from, r}
			}
		}
	}
	if flow.Asked.Seconds > 0 {
		o.Wanted = append(o.Wanted, r)
	}
	if flow.Asked.Seconds > 0 || flow.Served() {
		o.Flows = append(o.Flows, flow)
	}
}

// firstResource returns the resource for which a lost task was first sent, or "".
func (c *Result) firstResource(task string) wire.Resource {
	if c.Model != nil {
		if i := slices.IndexFunc(c.Model.Lost, func(t selection.LostTask) bool { return t.Name == task }); i >= 0 {
			return c.Model.Lost[i].WasResource
		}
	}
	return c.History.Lost[task]
}

// readPreferences reads the account's project preferences, which a reply carries.
func (o *Outline) readPreferences(markup string) {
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

func (o *Outline) readHoldings(req *wire.Request) {
	for _, report := range req.Reports {
		if !report.Succeeded() {
			o.failures++
		}
	}
	if p := req.Preferences; p != nil {
		o.bufferSeconds = 86400 * (p.BufferMinDays + p.BufferExtraDays)
	}
	for _, v := range req.AppVersions {
		o.Served[v.Resource()] = true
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
func (o *Outline) heldFor(resources ...wire.Resource) (n int) {
	for r, count := range o.held {
		if r == "" || len(resources) == 0 || slices.Contains(resources, r) {
			n += count
		}
	}
	return n
}
