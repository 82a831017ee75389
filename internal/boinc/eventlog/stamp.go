package eventlog

import (
	"regexp"
	"strconv"
	"strings"
	"time"
)

// The Manager writes dates as the user's locale does. These are the beginnings
// of the months' names in English, German, Dutch, the Nordic and Romance
// languages, Polish, Russian, Czech, Finnish, Turkish, Hungarian, Greek and Ukrainian.
var monthNames = [12]string{
	"jan jän ene gen sty янв led tammi oca ιαν січ",
	"feb fév fev lut фев úno helmi şub φεβ лют",
	"mar mär mrz mrt maa мар bře márc μαρ μάρ бер",
	"apr avr abr kwi апр dub huhti nis ápr απρ кві",
	"may mai mei mag maj мая май kvě touko máj μαι μάι μαΐ μαϊ тра",
	"jun juin giu cze июн čer čen čvn kesä haz jún ιουν ιούν чер",
	"jul juil lug lip июл červenc červenec čec čvc heinä tem júl ιουλ ιούλ лип",
	"aug aoû aou ago sie авг srp elo ağu αυγ αύγ сер",
	"sep set wrz сен zář syys eyl szep σεπ вер",
	"oct okt ott out paź окт říj loka eki οκτ жов",
	"nov lis ноя marras kas νοε νοέ лис",
	"dec dez déc dic des gru дек pro joulu ara δεκ гру",
}

var (
	clockParts = regexp.MustCompile(`(\d{1,2})(?:[:时時]|시 )(\d\d)(?:(?:[:分]|분 )(\d\d))?|\s(\d{1,2})\.(\d\d)\.(\d\d)\s*$`)
	dateTokens = regexp.MustCompile(`\d+|\pL+`)
	afternoon  = regexp.MustCompile(`(?i)(?:^|\PL)p\.? ?m\b|下午|午後|오후|μ\.?μ`)
	morning    = regexp.MustCompile(`(?i)(?:^|\PL)a\.? ?m\b|上午|午前|오전|π\.?μ`)
	lateYear   = regexp.MustCompile(`\s(\d{4})\s*$`)
)

// stamp is a date and time as written. With either set, month and day may be the other way round.
type stamp struct {
	year, month, day, seconds int
	either                    bool
}

func stampOf(t time.Time) stamp {
	return stamp{year: t.Year(), month: int(t.Month()), day: t.Day(), seconds: 3600*t.Hour() + 60*t.Minute() + t.Second()}
}

func atoi(s string) int {
	n, _ := strconv.Atoi(s)
	return n
}

func parseStamp(text string) (s stamp, ok bool) {
	at := clockParts.FindStringIndex(text)
	if at == nil {
		return s, false
	}
	m := clockParts.FindStringSubmatch(text)
	hour, minute, second := atoi(m[1]+m[4]), atoi(m[2]+m[5]), atoi(m[3]+m[6])
	if afternoon.MatchString(text) {
		hour = hour%12 + 12
	} else if morning.MatchString(text) {
		hour %= 12
	}
	s = parseDate(text[:at[0]] + lateYear.FindString(text[at[1]:]))
	s.seconds = 3600*hour + 60*minute + second
	if s.year > 0 && s.year < 100 {
		s.year += 2000
	}
	return s, s.year > 0 && hour < 24 && minute < 60
}

func parseDate(text string) stamp {
	var n []int
	named := 0
	for _, token := range dateTokens.FindAllString(strings.ToLower(text), -1) {
		if token[0] <= '9' {
			n = append(n, atoi(token))
		} else if month := monthNamed(token); month > 0 {
			named = month // the last, since "mar" is also a Tuesday
		}
	}
	switch {
	case len(n) == 3 && n[0] > 31:
		return stamp{year: n[0], month: n[1], day: n[2]}
	case len(n) == 3:
		// Nobody who writes dots puts the month first.
		return stamp{year: n[2], month: n[1], day: n[0], either: !strings.Contains(text, ".")}
	case len(n) == 2 && n[0] > 31:
		return stamp{year: n[0], month: named, day: n[1]}
	case len(n) == 2:
		return stamp{year: n[1], month: named, day: n[0]}
	}
	return stamp{}
}

// monthNamed goes by the longest beginning that fits.
func monthNamed(word string) (month int) {
	longest := 0
	for i, names := range monthNames {
		for name := range strings.FieldsSeq(names) {
			if len(name) > longest && strings.HasPrefix(word, name) {
				month, longest = i+1, len(name)
			}
		}
	}
	return month
}

func (s stamp) time(monthFirst bool, zone *time.Location) time.Time {
	if s.either && monthFirst {
		s.month, s.day = s.day, s.month
	}
	t := time.Date(s.year, time.Month(s.month), s.day, s.seconds/3600, s.seconds/60%60, s.seconds%60, 0, zone)
	if int(t.Month()) != s.month || t.Day() != s.day {
		return time.Time{}
	}
	return t
}

// setTimes settles the order of month and day for the log as a whole.
func (l *Log) setTimes(texts []string, zone *time.Location) {
	stamps := make([]stamp, len(texts))
	for i, text := range texts {
		if i > 0 && text == texts[i-1] {
			stamps[i] = stamps[i-1]
		} else if t, err := time.Parse("02-Jan-2006 15:04:05", text); err == nil {
			stamps[i] = stampOf(t)
		} else if seconds, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil && seconds >= 1e9 {
			stamps[i] = stampOf(time.Unix(int64(seconds), 0).In(zone))
		} else if s, ok := parseStamp(text); ok {
			stamps[i] = s
		}
	}
	dayFirst, monthFirst := tryOrder(stamps, false), tryOrder(stamps, true)
	swap := monthFirst.impossible < dayFirst.impossible
	if monthFirst.impossible == dayFirst.impossible && !monthFirst.first.Equal(dayFirst.first) {
		swap = monthFirst.length < dayFirst.length
	}
	for i, s := range stamps {
		if i > 0 && s == stamps[i-1] {
			l.Lines[i].Time = l.Lines[i-1].Time
		} else {
			l.Lines[i].Time = s.time(swap, zone)
		}
	}
}

// reading is what one order of month and day makes of the dates that allow both.
type reading struct {
	impossible int
	first      time.Time
	length     time.Duration
}

func tryOrder(stamps []stamp, monthFirst bool) (r reading) {
	for _, s := range stamps {
		if !s.either || s.month == s.day {
			continue
		}
		switch t := s.time(monthFirst, time.UTC); {
		case t.IsZero():
			r.impossible++
		case r.first.IsZero():
			r.first = t
		default:
			r.length = max(r.length, t.Sub(r.first).Abs())
		}
	}
	return r
}
