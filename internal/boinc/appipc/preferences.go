package appipc

import (
	"cmp"
	"strings"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
)

// Preferences are the computing preferences as an application is told them.
type Preferences struct {
	appconfig.Preferences
	hours
	Days []day `boinc:"day_prefs"`
}

type hours struct {
	Start        float64 `boinc:"start_hour"`
	End          float64 `boinc:"end_hour"`
	NetworkStart float64 `boinc:"net_start_hour"`
	NetworkEnd   float64 `boinc:"net_end_hour"`
}

type day struct {
	Weekday int `boinc:"day_of_week"`
	hours
}

// NewPreferences spells out the schedules.
func NewPreferences(p appconfig.Preferences) *Preferences {
	both := func(computing, network appconfig.Hours) hours {
		return hours{computing.Start, computing.End, network.Start, network.End}
	}
	told := &Preferences{Preferences: p, hours: both(p.Computing.Daily, p.Network.Daily)}
	for i := range p.Computing.Days {
		if h := both(p.Computing.Days[i], p.Network.Days[i]); h != (hours{}) {
			told.Days = append(told.Days, day{i, h})
		}
	}
	return told
}

// ProjectSpecific returns the part of an account's project preferences that is
// meant for applications: its venue's if that has one, and else the default.
func ProjectSpecific(preferences, venue string) string {
	doc, err := boincxml.Parse(preferences, "")
	if err != nil {
		return ""
	}
	all := cmp.Or(doc.Root.Child("project_preferences"), doc.Root)
	chosen := all.Child("project_specific")
	for v := range all.All("venue") {
		if venue != "" && v.Attr("name") == venue {
			chosen = cmp.Or(v.Child("project_specific"), chosen)
		}
	}
	return strings.TrimSpace(chosen.Raw())
}
