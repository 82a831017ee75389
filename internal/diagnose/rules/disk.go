package rules

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

const gigabyte = 1 << 30

// lastCappingServer is the last version of which some builds take a disk_max_used_gb of 0 for 100.
const lastCappingServer = 721

var diskNeeded = regexp.MustCompile(`it needs ([\d.]+) MB`)

// diskLimits adds to a refusal for disk space the preferences that bind. It reports whether the evidence tells them.
func diskLimits(d *diagnose.Diagnosis, x reply, said string, f *finding.Finding) bool {
	prefs, host, used, version := d.Dir.Preferences.Stock, d.Dir.Host, 0.0, 0
	if x.Whole != nil {
		req := x.Whole.Request
		host, used, version = req.Host, float64(req.DiskUsage.UsedTotal), x.Whole.Reply.SchedulerVersion
		// The files have the preferences as they are now, and the request as they were.
		if sent := req.Preferences; sent != nil {
			prefs.DiskMaxUsedGB, prefs.DiskMaxUsedPct, prefs.DiskMinFreeGB = sent.DiskMaxUsedGB, sent.DiskMaxUsedPct, sent.DiskMinFreeGB
		} else if !d.HasState() {
			return false
		}
	}
	need, total, free := 1.0, float64(host.DiskTotal), float64(host.DiskFree)
	if m := diskNeeded.FindStringSubmatch(said); m != nil {
		need, _ = strconv.ParseFloat(m[1], 64)
	}
	var causes, cures []string
	binds := func(applies bool, room float64, cause, cure string) bool {
		if applies = applies && total > 0 && room < need*(1<<20); applies {
			causes, cures = append(causes, cause), append(cures, cure)
		}
		return applies
	}
	binds(true, free-prefs.DiskMinFreeGB*gigabyte, fmt.Sprintf("disk_min_free_gb keeps %g GB free", prefs.DiskMinFreeGB), "free some space or lower disk_min_free_gb")
	binds(prefs.DiskMaxUsedPct > 0, total*prefs.DiskMaxUsedPct/100-used, fmt.Sprintf("disk_max_used_pct allows %g%% of %s", prefs.DiskMaxUsedPct, words.Size(total)), "raise disk_max_used_pct")
	binds(prefs.DiskMaxUsedGB > 0, prefs.DiskMaxUsedGB*gigabyte-used, fmt.Sprintf("disk_max_used_gb allows %g GB", prefs.DiskMaxUsedGB), "raise disk_max_used_gb")
	whole := strconv.Itoa(int(math.Ceil(total / gigabyte)))
	capped := binds(prefs.DiskMaxUsedGB == 0 && version <= lastCappingServer, 100*gigabyte-used,
		"disk_max_used_gb is 0, which servers built before September 2022 take for 100 GB", "set disk_max_used_gb to the disk's size, "+whole+",")
	if causes == nil {
		return false
	}
	if f.Message += " " + words.Size(free) + " is free"; used > 0 {
		f.Message += " and BOINC uses " + words.Size(used)
	}
	f.Message += ", but " + words.And(causes) + "."
	fix := "With `fetchagent config set`, " + strings.TrimSuffix(words.And(cures), ",") + "; then update the project."
	// That says in other words what 0 means, so it changes nothing that the volunteer chose.
	if capped && d.HasState() && d.Dir.Preferences.Stock.DiskMaxUsedGB == 0 {
		fix += " " + doctorFix + " sets disk_max_used_gb."
		f.Cure = func() error {
			return d.Edit(appconfig.KindPreferences, "", func(ed *appconfig.Editor) { ed.Set("disk_max_used_gb", whole) })
		}
	}
	f.Fix = strings.TrimSpace(strings.Replace(f.Fix, causeWording[audit.Disk].cure, "", 1) + " " + fix)
	return true
}
