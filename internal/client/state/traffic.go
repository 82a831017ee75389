package state

import (
	"cmp"
	"slices"
	"time"
)

// Traffic is the bytes that were sent and received on one day.
type Traffic struct {
	Day  int   `json:"day"` // see [DayOf]
	Up   int64 `json:"up"`
	Down int64 `json:"down"`
}

// DayOf numbers the days since 1970, in t's own time zone.
func DayOf(t time.Time) int {
	_, offset := t.Zone()
	return int((t.Unix() + int64(offset)) / 86400)
}

// AddTraffic returns a new list, oldest first, of at most so many days.
func AddTraffic(days []Traffic, more Traffic, keep int) []Traffic {
	days = slices.Clone(days)
	i, found := slices.BinarySearchFunc(days, more.Day, func(t Traffic, day int) int { return cmp.Compare(t.Day, day) })
	if !found {
		days = slices.Insert(days, i, Traffic{Day: more.Day})
	}
	days[i].Up += more.Up
	days[i].Down += more.Down
	return days[max(len(days)-keep, 0):]
}
