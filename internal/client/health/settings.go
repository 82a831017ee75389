package health

import (
	"fmt"
	"runtime"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/limits"
	"github.com/fetchagent/fetchagent/internal/sys/procs"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

// Settings tells where the agent does not do as the volunteer has set.
var Settings finding.Table[*api.Limits]

var _ = Settings.Add(finding.Rule[*api.Limits]{
	Code: "setting-not-obeyed", Topic: finding.Files, Severity: finding.Warning,
	Meaning: "A tag is set that `run` does not act on. It is only a note where nothing unwanted follows",
	Check: func(l *api.Limits, report report) {
		for _, u := range l.Unobeyed {
			f := finding.Finding{
				Subject: finding.Subject{File: u.File},
				Message: fmt.Sprintf("%s: fetchagent does not obey %s: %s.", u.File, words.And(u.Tags), u.Why),
				Fix:     "Take it out if you can do without it.",
			}
			if u.Harmless {
				f.Severity, f.Fix = finding.Info, ""
			}
			report(f)
		}
	},
})

var _ = Settings.Add(finding.Rule[*api.Limits]{
	Code: "use-not-sensed", Topic: finding.Client, Severity: finding.Warning,
	Meaning: "A preference depends on the keyboard and mouse or on other programs, which cannot be seen",
	Check: func(l *api.Limits, report report) {
		for _, u := range l.Unsensed {
			f := finding.Finding{
				Message: fmt.Sprintf("Work goes on whatever %s, since %s.", u.What, u.Why),
				Fix:     "Let fetchagent's account read all of /proc; under hidepid, add it to that mount's group.",
			}
			if u.What == api.SensedInput {
				f.Fix = "Have the desktop report idleness to logind, as `swayidle idlehint 180` and xss-lock do, or set DISPLAY to an X server that admits fetchagent's account."
			}
			if runtime.GOOS == "windows" {
				f.Fix = "Start `fetchagent run` from your own desktop, or have `fetchagent service install --run` start it at log-on."
			}
			report(f)
		}
	},
})

// Unobeyed returns what a file sets and the agent does not act on.
func Unobeyed(file string, kind appconfig.Kind, values []appconfig.Value) (all []api.Unobeyed) {
	for _, l := range limits.Unobeyed(kind, values, procs.MayRaisePriority()) {
		all = append(all, api.Unobeyed{File: file, Tags: l.Tags, Why: l.Why, Harmless: l.Harmless})
	}
	return all
}
