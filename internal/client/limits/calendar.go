package limits

import (
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/client/state"
)

// instant converts a time of the volunteer's clock.
func (f *Facts) instant(t time.Time) float64 { return f.Now + t.Sub(f.Local).Seconds() }

// on returns a time of day, some days from today.
func (f *Facts) on(days, seconds int) time.Time {
	y, m, d := f.Local.Date()
	return time.Date(y, m, d+days, 0, 0, seconds, 0, f.Local.Location())
}

func (f *Facts) hours(s appconfig.Schedule, tag string) Hold {
	if s.Allows(f.Local) {
		return Hold{}
	}
	if day := s.Days[f.Local.Weekday()]; day.Start != day.End {
		tag = "day_prefs"
	}
	return Hold{Reason: Hours, Setting: tag, Until: f.turn(s)}
}

// turn returns when a schedule next opens or closes, or 0 if it never does.
func (f *Facts) turn(s appconfig.Schedule) float64 {
	if s == (appconfig.Schedule{}) {
		return 0
	}
	open := s.Allows(f.Local)
	for days := range 8 {
		var first time.Time
		day := s.Days[f.on(days, 12*3600).Weekday()]
		for _, hour := range [...]float64{0, s.Daily.Start, s.Daily.End, day.Start, day.End} {
			for late := range 2 { // an end belongs to its hours, and a fraction may round down
				t := f.on(days, int(min(max(hour, 0), 24)*3600)+late)
				if t.After(f.Local) && s.Allows(t) != open && (first.IsZero() || t.Before(first)) {
					first = t
				}
			}
		}
		if !first.IsZero() {
			return f.instant(first)
		}
	}
	return 0
}

// volume holds the network until enough days' traffic has left the period.
func (f *Facts) volume() Hold {
	left, period := f.Prefs.TransferLimitMB*(1<<20), f.Prefs.TransferLimitDays
	if left <= 0 || period <= 0 {
		return Hold{}
	}
	today := state.DayOf(f.Local)
	for _, t := range slices.Backward(f.Traffic) {
		if t.Day > today || t.Day <= today-period {
			continue
		}
		if left -= float64(t.Up + t.Down); left < 0 {
			return Hold{Reason: Volume, Setting: "daily_xfer_limit_mb", Until: f.instant(f.on(t.Day+period-today, 0))}
		}
	}
	return Hold{}
}
