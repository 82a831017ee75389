package agent

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func TestChecksAreRelaxedOnlyOnRequest(t *testing.T) {
	t.Parallel()
	for option, spoil := range map[string][2]string{
		"unsigned_apps_ok":      {`(?s)<file_signature>.*?</file_signature>`, ""},
		"dont_check_file_sizes": {`<nbytes>`, "<nbytes>1"},
	} {
		for set, outcome := range map[string]string{"0": "transfer failed", "1": "finished"} {
			t.Run(option+set, func(t *testing.T) {
				r := newRig(t, jobs(1, 0), lasting(0))
				r.rewrite(func(reply string) string { return regexp.MustCompile(spoil[0]).ReplaceAllString(reply, spoil[1]) })
				r.setOptions("<" + option + ">" + set + "</" + option + ">")
				r.start()
				r.eventually(outcome, func() bool { return strings.Contains(r.shown.String(), outcome) })
				if set == "0" && strings.Contains(r.shown.String(), "msg=started") {
					t.Error("it was run")
				}
			})
		}
	}
}

func TestLogFlagsChooseWhatIsTold(t *testing.T) {
	t.Parallel()
	usual, extra := []string{"started", "finished", "request"}, []string{"downloaded", "uploaded", "asked", "received", "http"}
	for flags, c := range map[string]struct{ told, untold []string }{
		"": {usual, extra},
		"<task>0</task><sched_ops>0</sched_ops><file_xfer/><sched_op_debug>1</sched_op_debug><http_debug>1</http_debug>": {extra, usual},
	} {
		r := newRig(t, jobs(1, 0), lasting(0))
		r.write("cc_config.xml", "<cc_config><log_flags>"+flags+"</log_flags><options><report_results_immediately/></options></cc_config>")
		r.start()
		r.eventually("its report", func() bool { return r.project.Count(selection.Valid) == 1 })
		logged := func(msg string) bool { return strings.Contains(r.shown.String(), "msg="+msg+" ") }
		for _, msg := range c.told {
			r.eventually(msg, func() bool { return logged(msg) })
		}
		for _, msg := range c.untold {
			if logged(msg) {
				t.Errorf("with %q, %s was logged", flags, msg)
			}
		}
	}
}

func TestCreditIsKeptForAsManyDaysAsSet(t *testing.T) {
	for set, want := range map[int]int{0: 31, 7: 8, 365: 100} {
		var p state.Project
		for day := range 100 {
			takeAbout(&p, &wire.Reply{UserCredit: new(1.0)}, time.Unix(1e9, 0).AddDate(0, 0, day), set)
		}
		if len(p.About.Days) != want {
			t.Errorf("set to %d, %d days are kept, want %d", set, len(p.About.Days), want)
		}
	}
}
