package agent

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/testproject"
)

// warns reports whether status has a warning, with a fix, that holds some text.
func (r *rig) warns(code finding.Code, text string) bool {
	return slices.ContainsFunc(r.status().Findings, func(f finding.Finding) bool {
		return f.Code == code && f.Severity == finding.Warning && strings.Contains(f.Message, text) && f.Fix != ""
	})
}

func TestAFaultInAConfigurationFileStopsNoCommand(t *testing.T) {
	for _, c := range []struct {
		file, content, named string
		asks                 bool
	}{
		{"P/app_config.xml", "<app_config><app><name>sieve</name><max_concurrent>two</max_concurrent></app></app_config>", "app_config.xml:1", true},
		{"P/app_config.xml/folder", "", "app_config.xml", true},
		{"P/app_info.xml", "<app_info><app_version><version_num>x</version_num>", "asked for no work", false},
		{"cc_config.xml", "<cc_config><options><use_all_gpus></use_all_gpus></options></cc_config>", "use_all_gpus", true},
		{"cc_config.xml", strings.Repeat("<a>", 1<<20), "cc_config.xml", true},
		{"global_prefs_override.xml", "<global_preferences><run_on_batteries/><max_ncpus_pct>half</max_ncpus_pct></global_preferences>", "max_ncpus_pct", true},
	} {
		r := newRig(t, jobs(2, 0), testproject.Options{})
		r.write(strings.Replace(c.file, "P/", filepath.Join("projects", boinc.ProjectDirName(r.url))+"/", 1), c.content)
		if r.must(forceOrder); !r.warns("config-unread", c.named) || len(r.status().Tasks) > 0 != c.asks {
			t.Errorf("%s: %v, with findings %+v", c.file, r.states(), r.status().Findings)
		}
		for _, order := range []any{api.History{}, api.Pause{Paused: true}, api.Detach{Project: r.url, Abandon: true}} {
			r.must(order)
		}
	}
}

func TestAFileWithAByteOrderMarkIsReadAsMeant(t *testing.T) {
	r := newRig(t, jobs(0, 0), testproject.Options{})
	r.write("cc_config.xml", "\xef\xbb\xbf<cc_config><options><ncpus>3</ncpus></options></cc_config>")
	if r.must(forceOrder); r.project.Exchanges()[0].Request.Host.CPUs != 3 || r.warns("config-unread", "") {
		t.Errorf("findings: %+v", r.status().Findings)
	}
}
