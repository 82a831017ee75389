package appconfig

import (
	"cmp"
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
)

// Preferences are a volunteer's computing preferences. Percentages run from 0
// to 100, and a limit of 0 is no limit. The Idle fields replace their
// namesakes while the computer is not in use.
type Preferences struct {
	SourceProject string  `boinc:"source_project"`
	ModTime       float64 `boinc:"mod_time"` // Unix seconds

	WorkBufMinDays        float64 `boinc:"work_buf_min_days"`
	WorkBufAdditionalDays float64 `boinc:"work_buf_additional_days"`
	SchedulingMinutes     float64 `boinc:"cpu_scheduling_period_minutes"`
	CheckpointSeconds     float64 `boinc:"disk_interval"`

	MaxCPUs             int     `boinc:"max_cpus"`
	MaxCPUsPct          float64 `boinc:"max_ncpus_pct"`
	CPUUsageLimitPct    float64 `boinc:"cpu_usage_limit"`
	SuspendCPUUsagePct  float64 `boinc:"suspend_cpu_usage"` // other programs' load at which to suspend
	IdleMaxCPUsPct      float64 `boinc:"niu_max_ncpus_pct"`
	IdleCPUUsagePct     float64 `boinc:"niu_cpu_usage_limit"`
	IdleSuspendUsagePct float64 `boinc:"niu_suspend_cpu_usage"`

	RunOnBatteries        bool    `boinc:"run_on_batteries"`
	BatteryChargeMinPct   float64 `boinc:"battery_charge_min_pct"`
	BatteryMaxCelsius     float64 `boinc:"battery_max_temperature"`
	RunIfUserActive       bool    `boinc:"run_if_user_active"`
	RunGPUIfUserActive    bool    `boinc:"run_gpu_if_user_active"`
	IdleMinutes           float64 `boinc:"idle_time_to_run"` // without input, after which the computer is not in use
	SuspendNoInputMinutes float64 `boinc:"suspend_if_no_recent_input"`
	LeaveAppsInMemory     bool    `boinc:"leave_apps_in_memory"`
	Computing, Network    Schedule
	DiskMaxUsedGB         float64 `boinc:"disk_max_used_gb"`
	DiskMaxUsedPct        float64 `boinc:"disk_max_used_pct"`
	DiskMinFreeGB         float64 `boinc:"disk_min_free_gb"`
	RAMMaxUsedBusyPct     float64 `boinc:"ram_max_used_busy_pct"`
	RAMMaxUsedIdlePct     float64 `boinc:"ram_max_used_idle_pct"`
	SwapMaxUsedPct        float64 `boinc:"vm_max_used_pct"`
	MaxBytesPerSecondUp   float64 `boinc:"max_bytes_sec_up"`
	MaxBytesPerSecondDown float64 `boinc:"max_bytes_sec_down"`
	TransferLimitMB       float64 `boinc:"daily_xfer_limit_mb"`
	TransferLimitDays     int     `boinc:"daily_xfer_period_days"`
}

// Hours is a part of the day, in hours from midnight. It may run past
// midnight; equal ends stand for the whole day, and 24 to 0 for none of it.
type Hours struct{ Start, End float64 }

// Schedule says when something may happen.
type Schedule struct {
	Daily Hours
	// Days, indexed by [time.Weekday], replace Daily where their ends differ.
	Days [7]Hours
}

// Allows reports whether t, in its own time zone, is within the schedule.
func (s Schedule) Allows(t time.Time) bool {
	h := s.Days[t.Weekday()]
	if h.Start == h.End {
		h = s.Daily
	}
	now := float64(t.Hour()) + float64(t.Minute())/60 + float64(t.Second())/3600
	if h.Start < h.End {
		return now >= h.Start && now <= h.End
	}
	return now >= h.Start || now < h.End
}

// DefaultPreferences returns those of a client that has been given none.
func DefaultPreferences() Preferences {
	return Preferences{
		WorkBufMinDays: 0.1, WorkBufAdditionalDays: 0.5, SchedulingMinutes: 60, CheckpointSeconds: 60,
		CPUUsageLimitPct: 100, SuspendCPUUsagePct: 25, IdleMaxCPUsPct: 100, IdleCPUUsagePct: 100, IdleSuspendUsagePct: 50,
		BatteryChargeMinPct: 90, BatteryMaxCelsius: 40, RunIfUserActive: true, IdleMinutes: 3,
		DiskMaxUsedPct: 90, DiskMinFreeGB: 0.1, RAMMaxUsedBusyPct: 50, RAMMaxUsedIdlePct: 90, SwapMaxUsedPct: 100,
	}
}

// ReadPreferences reads global_prefs.xml for a venue such as "home", and lays
// global_prefs_override.xml over it. The override may name another venue.
func ReadPreferences(global, override []byte, venue string) (Reading[Preferences], error) {
	web, err := Check(KindPreferences, global, Host{})
	if err != nil {
		return Reading[Preferences]{}, err
	}
	local, err := Check(KindPreferences, override, Host{})
	if err != nil {
		return Reading[Preferences]{}, err
	}
	if web.stock.cut { // the client falls back on its defaults, and deletes the file
		web.stock = &setting{}
	}
	return Reading[Preferences]{
		Meant:    preferences(web.meant, local.meant, venue),
		Stock:    preferences(web.stock, local.stock, venue),
		Findings: slices.Concat(web.Findings, local.Findings),
		Values:   slices.Concat(web.Values(), local.Values()),
	}, nil
}

func preferences(web, local *setting, venue string) Preferences {
	p := DefaultPreferences()
	if len(web.children) > 0 {
		p.RunIfUserActive = false // projects write this flag only when it is on
		chosen := web
		for v := range web.all("venue") {
			if v.value == cmp.Or(local.get("host_venue"), venue) {
				chosen = v
			}
		}
		p.overlay(chosen)
		p.SourceProject, p.ModTime = web.get("source_project"), web.child("mod_time").number()
	}
	if len(local.children) > 0 {
		p.overlay(local)
	}
	return p
}

func (p *Preferences) overlay(s *setting) {
	before := *p
	fill(s, p)
	if p.CPUUsageLimitPct <= 0 || p.CPUUsageLimitPct > 100 {
		p.CPUUsageLimitPct = before.CPUUsageLimitPct
	}
	if p.SchedulingMinutes < 0.0001 {
		p.SchedulingMinutes = 60
	}
	p.WorkBufMinDays, p.WorkBufAdditionalDays = max(p.WorkBufMinDays, 0), max(p.WorkBufAdditionalDays, 0)
	p.MaxCPUs, p.MaxCPUsPct = max(p.MaxCPUs, 0), min(max(p.MaxCPUsPct, 0), 100)
	for _, pct := range []*float64{&p.IdleMaxCPUsPct, &p.IdleCPUUsagePct, &p.RAMMaxUsedBusyPct, &p.RAMMaxUsedIdlePct} {
		if *pct <= 0 || *pct > 100 {
			*pct = 100
		}
	}
	inherit := func(tag string, idle *float64, busy float64) {
		if s.child(tag) == nil {
			*idle = busy
		}
	}
	inherit("niu_max_ncpus_pct", &p.IdleMaxCPUsPct, p.MaxCPUsPct)
	inherit("niu_cpu_usage_limit", &p.IdleCPUUsagePct, p.CPUUsageLimitPct)
	inherit("niu_suspend_cpu_usage", &p.IdleSuspendUsagePct, p.SuspendCPUUsagePct)
	p.Computing.overlay(s, "")
	p.Network.overlay(s, "net_")
}

func (s *Schedule) overlay(prefs *setting, prefix string) {
	hours := func(from *setting, h Hours) Hours {
		if start := from.child(prefix + "start_hour"); start != nil {
			h.Start = start.number()
		}
		if end := from.child(prefix + "end_hour"); end != nil {
			h.End = end.number()
		}
		return h
	}
	s.Daily = hours(prefs, s.Daily)
	for day := range prefs.all("day_prefs") {
		n, h := day.child("day_of_week"), hours(day, Hours{})
		if n != nil && n.number() >= 0 && n.number() < 7 && h.Start != h.End {
			s.Days[int(n.number())] = h
		}
	}
}

// UsableCPUs returns how many of a host's CPUs may be used: at least one.
func (p Preferences) UsableCPUs(cpus int, inUse bool) int {
	pct := p.IdleMaxCPUsPct
	if inUse {
		pct = p.MaxCPUsPct
	}
	if pct > 0 {
		cpus = int(float64(cpus) * pct / 100)
	}
	return max(cpus, 1)
}

// UsableRAM returns how many bytes of a host's memory tasks may take.
func (p Preferences) UsableRAM(totalBytes float64, inUse bool) float64 {
	if inUse {
		return totalBytes * p.RAMMaxUsedBusyPct / 100
	}
	return totalBytes * p.RAMMaxUsedIdlePct / 100
}

// UsableDisk returns how many bytes BOINC may hold, given those it holds now.
func (p Preferences) UsableDisk(totalBytes, freeBytes, heldBytes float64) float64 {
	const gb = 1 << 30
	limit := heldBytes + freeBytes - p.DiskMinFreeGB*gb
	if p.DiskMaxUsedGB > 0 {
		limit = min(limit, p.DiskMaxUsedGB*gb)
	}
	if p.DiskMaxUsedPct > 0 {
		limit = min(limit, totalBytes*p.DiskMaxUsedPct/100)
	}
	return max(limit, 0)
}

// ProjectPreferences are a volunteer's preferences for one project.
type ProjectPreferences struct {
	// MasterURL and ProjectName are set when an account file was read.
	MasterURL, ProjectName string
	ResourceShare          *float64 // nil when not stated; a new project's share is 100
	Forbidden              []string // processor types that the project may not use
}

// ReadProjectPreferences reads, for a venue, an account file, a
// <project_preferences> element or the content of one. Projects write these,
// so there is one reading. The account key is not read.
func ReadProjectPreferences(text, venue string) (ProjectPreferences, error) {
	doc, err := boincxml.Parse(text, "")
	if err != nil {
		return ProjectPreferences{}, err
	}
	account := cmp.Or(doc.Root.Child("account"), doc.Root)
	p := ProjectPreferences{MasterURL: account.Child("master_url").Text(), ProjectName: account.Child("project_name").Text()}
	prefs := cmp.Or(account.Child("project_preferences"), account)
	p.overlay(account)
	p.overlay(prefs)
	for v := range prefs.All("venue") {
		if venue != "" && v.Attr("name") == venue {
			p.Forbidden = nil
			p.overlay(v)
		}
	}
	slices.Sort(p.Forbidden)
	p.Forbidden = slices.Compact(p.Forbidden)
	return p, nil
}

var forbidTags = map[string]string{"no_cpu": "CPU", "no_cuda": "NVIDIA", "no_ati": "ATI", "no_intel_gpu": "intel_gpu", "no_apple_gpu": "apple_gpu"}

func (p *ProjectPreferences) overlay(prefs *boincxml.Element) {
	for e := range prefs.Children() {
		switch e.Name {
		case "resource_share":
			if share, ok := e.Float(); ok {
				p.ResourceShare = &share
			}
		case "no_rsc":
			p.Forbidden = append(p.Forbidden, e.Text())
		case "project_preferences": // some clients nest a second one
			p.overlay(e)
		default:
			if on, _ := e.Bool(); on && forbidTags[e.Name] != "" {
				p.Forbidden = append(p.Forbidden, forbidTags[e.Name])
			}
		}
	}
}
