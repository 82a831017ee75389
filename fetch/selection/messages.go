package selection

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// The texts in this package are the server's, to the letter.

const (
	low    = "low"
	notice = "notice"
)

// Clients at which the server's behaviour changes.
const (
	lastClient4         = 41900
	minClientForMacCUDA = 61028
)

// reasons is what the server gathers towards explaining an empty reply.
type reasons struct {
	texts            []string
	withWork         []*app
	atLimit, tooSlow bool
	advice           [kinds]advice
}

func (x *exchange) say(priority, text string) {
	x.reply.Messages = append(x.reply.Messages, wire.Message{Priority: priority, Raw: text})
}

func (r *reasons) addReason(text string) {
	if text != "" && !slices.Contains(r.texts, text) {
		r.texts = append(r.texts, text)
	}
}

func (x *exchange) outOfQuota(o *offer) bool {
	f, reached := x.quotaReached(o)
	if reached {
		o.record.exhaustedIn = x.requests
		x.addReason(fmt.Sprintf("Daily job limit (%.0f) has been reached", f.Need))
	}
	return reached
}

func (r *reasons) noteUnfit(a *app, f Failure) {
	need, have := f.Need/mb, f.Have/mb
	switch f.Check {
	case CheckMemory:
		r.addReason(fmt.Sprintf("%s needs %.2f MB RAM but only %.2f MB is available for use.", a.Title, need, have))
	case CheckDisk:
		r.addReason(fmt.Sprintf("%s needs %.2fMB more disk space.  You currently have %.2f MB available and it needs %.2f MB.",
			a.Title, need-have, have, need))
	case CheckDeadline:
		r.tooSlow = true
	}
}

func (x *exchange) giveReasons() {
	x.say(low, "No tasks sent")
	for _, name := range x.User.Preferences.Apps {
		if a := x.liveApp(name); a != nil && !slices.Contains(x.withWork, a) {
			x.say(low, "No tasks are available for "+a.Title)
		}
	}
	for _, text := range x.texts {
		x.say(notice, text)
	}
	if stats := &x.request.TimeStats; x.tooSlow && x.machine.client > lastClient4 {
		x.say(low, fmt.Sprintf("Tasks won't finish in time: BOINC runs %.1f%% of the time; computation is enabled %.1f%% of that",
			100*stats.OnFraction, 100*stats.ActiveFraction))
	} else if x.tooSlow {
		x.say(low, fmt.Sprintf("Tasks won't finish in time: Computer available %.1f%% of the time", 100*stats.OnFraction))
	}
	for k := range kinds {
		if x.hasApps[k] && x.User.Preferences.refuses(k) {
			x.say(low, `_("Tasks for `+k.String()+` are available, but your preferences are set to not accept them")`)
		}
	}
	if r := x.firstExhausted(); r != nil {
		x.say(low, fmt.Sprintf("This computer has finished a daily quota of %d tasks", r.Quota))
	}
	if x.atLimit {
		x.say(low, "This computer has reached a limit on tasks in progress")
	}
}

func (x *exchange) firstExhausted() (first *record) {
	for _, r := range x.host.records {
		if r.exhaustedIn == x.requests && (first == nil || r.age < first.age) {
			first = r
		}
	}
	return first
}

// minimum is what one plan class wants of a vendor's driver and memory.
type minimum struct {
	kind   kind
	driver int
	ram    float64
}

// advice is the range of the minimums of the classes that were tried.
type advice struct {
	leastDriver, mostDriver int
	leastRAM, mostRAM       float64
}

// add takes a 0 as the lowest minimum and then as none yet, so the order of classes matters.
func (a *advice) add(m minimum) {
	if a.leastDriver == 0 || m.driver < a.leastDriver {
		a.leastDriver = m.driver
	}
	if a.leastRAM == 0 || m.ram < a.leastRAM {
		a.leastRAM = m.ram
	}
	a.mostDriver, a.mostRAM = max(a.mostDriver, m.driver), max(a.mostRAM, m.ram)
}

func (x *exchange) adviseOnGPUs() {
	if x.anonymous() {
		return
	}
	m := &x.machine
	if m.count[nvidia] > 0 && x.hasApps[nvidia] && m.runs("Darwin") && m.client < minClientForMacCUDA {
		x.say(notice, `_("A newer version of BOINC is needed to use your NVIDIA GPU; please upgrade to the current version")`)
	}
	var offered []string
	for k := nvidia; k < kinds; k++ {
		if x.hasApps[k] {
			offered = append(offered, k.String())
			if m.count[k] > 0 {
				x.adviseOn(k, m.cards[k])
			}
		}
	}
	if len(offered) > 0 && !x.hasAppsForHost() {
		x.say(notice, `_("An `+strings.Join(offered, " or ")+` GPU is required to run tasks for this project")`)
	}
}

func (x *exchange) hasAppsForHost() bool {
	for k := range kinds {
		if x.hasApps[k] && x.machine.count[k] > 0 {
			return true
		}
	}
	return false
}

// adviseOn goes by total memory, whichever figure the classes tested.
func (x *exchange) adviseOn(k kind, card *wire.Coproc) {
	ram, driver := float64(openCL(card).GlobalMemSize), 0
	switch k {
	case nvidia:
		ram, driver = float64(card.TotalGlobalMem), card.DriverVersion
	case amd:
		ram, driver = float64(card.LocalRAMMB)*mb, calVersion(card)
	}
	switch a := &x.advice[k]; {
	case ram < a.leastRAM:
		x.say(low, fmt.Sprintf("A minimum of %d MB (preferably %d MB) of video RAM is needed to process tasks using your computer's %s",
			int(a.leastRAM/mb), int(a.mostRAM/mb), k))
	case driver == 0:
	case driver < a.leastDriver:
		x.say(notice, k.String()+`: _("Upgrade to the latest driver to process tasks using your computer's GPU")`)
	case driver < a.mostDriver:
		x.say(low, k.String()+`: _("Upgrade to the latest driver to use all of this project's GPU applications")`)
	}
}

func (x *exchange) noteUnknownApps() {
	if x.request.Platform != wire.AnonymousPlatform {
		return
	}
	for i := range x.request.AppVersions {
		if name := x.request.AppVersions[i].App; x.liveApp(name) == nil {
			x.say(notice, "Unknown app name "+name+" in app_info.xml")
		}
	}
}

func (x *exchange) announceMinClient() {
	need, req := fullClientVersion(x.Config.NextMinClient), x.request
	hours := int((x.Config.NextMinClientAt - x.now) / 3600)
	if x.machine.client >= need || hours <= 0 {
		return
	}
	priority := low
	if hours < 3*24 {
		priority = notice
	}
	x.say(priority, fmt.Sprintf("In %d days and %d hours, this project will require a minimum BOINC version of %d.%d.%d.  "+
		"You are currently using version %d.%d.%d; please upgrade before this time.",
		hours/24, hours%24, need/10000, need/100%100, need%100, req.ClientMajor, req.ClientMinor, req.ClientRelease))
}
