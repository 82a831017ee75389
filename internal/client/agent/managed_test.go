//go:build linux || windows

package agent

import (
	"slices"
	"testing"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// As Science United does: it attaches a project, hears what was done, and has it left without a signature.
func TestDynamicManagerIsFollowedWhileRunning(t *testing.T) {
	r := newManagedRig(t, 2, lasting(0.2))
	r.write("cc_config.xml", "<cc_config><options><report_results_immediately>1</report_results_immediately></options></cc_config>")
	r.start()
	r.join(wire.ManagerReply{Dynamic: true, RepeatSeconds: 1, Accounts: []wire.Account{{Tally: wire.Tally{Succeeded: new(10), CPUSeconds: new(1000.0)}}}})
	r.eventually("its tasks are done", func() bool { return r.site.Count(selection.Valid) == 2 })

	r.orders.Store(&wire.ManagerReply{Dynamic: true, Accounts: []wire.Account{{Signature: "none", DetachWhenDone: new(true)}}})
	r.eventually("the project is left", func() bool { return r.attached(r.site.URL).URL == "" })
	x := r.lastRequest()
	told := x.Request.Projects[slices.IndexFunc(x.Request.Projects, func(p wire.ProjectState) bool { return p.Managed })]
	if *told.Succeeded != 12 || *told.Failed != 0 || *told.CPUSeconds < 1000.3 || *told.CPUCredit <= 0 || *told.GPUSeconds != 0 {
		t.Errorf("the manager was last told %s", x.Text)
	}
	if !slices.ContainsFunc(x.Request.Projects, func(p wire.ProjectState) bool { return !p.Managed && slices.Contains(p.Unserved, "CPU") }) {
		t.Errorf("the manager was not told of the project without work: %s", x.Text)
	}
}

func TestManagersDetachGivesTasksBack(t *testing.T) {
	r := newManagedRig(t, 2, lasting(600))
	r.start()
	r.join(wire.ManagerReply{Accounts: []wire.Account{{}}})
	r.eventually("tasks run", func() bool { return r.states()["running"] > 0 })
	r.sync(wire.Account{Detach: true}, wire.Account{URL: r.url, Detach: true})
	r.eventually("the project is left", func() bool { return r.attached(r.site.URL).URL == "" })
	if r.site.Count(selection.Sent) > 0 || r.attached(r.url).URL == "" {
		t.Errorf("tasks %+v, projects %+v", r.site.Tasks(), r.status().Projects)
	}
}

func TestTestProjectGrantsCreditAndSendsNotices(t *testing.T) {
	source := jobs(2, 0)
	source.User = selection.User{Name: "Ada", Team: "Looms", Venue: "work", Credit: 100, CreditPerTask: 7, Notices: []string{"Maintenance <today>"}}
	r := newRig(t, source, lasting(0.1))
	r.write("cc_config.xml", "<cc_config><options><report_results_immediately>1</report_results_immediately></options></cc_config>")
	r.start()
	r.eventually("credit comes", func() bool { return r.status().Projects[0].Account.HostCredit.Total == 14 })
	p := r.status().Projects[0]
	if a := p.Account; a.UserCredit.Total != 114 || a.UserName != "Ada" || a.TeamName != "Looms" || a.Venue != "work" || !slices.Contains(p.Last.Messages, "Maintenance <today>") {
		t.Errorf("%+v, %q", a, p.Last.Messages)
	}
}
