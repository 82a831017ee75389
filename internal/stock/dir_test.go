package stock

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

const (
	url     = "https://example.org/a b/"
	account = "account_example.org_a_b.xml"
	ownDir  = "projects/example.org_a_b/"
	key     = "5ec2e7"
)

// state is a state file with one GPU task of an hour. extra goes into its project.
func state(extra string) string {
	return `<client_state><host_info><p_ncpus>8</p_ncpus><p_fpops>1e9</p_fpops></host_info>
<project><master_url>` + url + `</master_url><host_venue>home</host_venue><resource_share>7</resource_share>` + extra + `</project>
<app><name>app</name></app>
<file><name>in</name><persistent_file_xfer><next_request_time>500</next_request_time><is_upload>0</is_upload></persistent_file_xfer></file>
<file><name>out</name><persistent_file_xfer><next_request_time>900</next_request_time><is_upload>1</is_upload></persistent_file_xfer></file>
<app_version><app_name>app</app_name><version_num>1</version_num><plan_class>cuda</plan_class><avg_ncpus>0.2</avg_ncpus><flops>1e10</flops>
  <coproc><type>CUDA</type><count>1</count></coproc><gpu_ram>268435456.000000</gpu_ram></app_version>
<workunit><name>w</name><app_name>app</app_name><rsc_fpops_est>3.6e13</rsc_fpops_est><file_ref><file_name>in</file_name></file_ref></workunit>
<result><name>r</name><wu_name>w</wu_name><version_num>1</version_num><plan_class>cuda</plan_class><state>2</state>
  <stderr_out><![CDATA[a <b> & </result>]]></stderr_out></result>
<core_client_major_version>7</core_client_major_version></client_state>`
}

func accountWith(prefs string) string {
	return "<account><master_url>" + url + "</master_url><authenticator>" + key + "</authenticator><project_preferences>" + prefs + "</project_preferences></account>"
}

// write makes a directory of the usual files with changes. An empty text leaves a file out.
func write(t *testing.T, changes map[string]string) string {
	t.Helper()
	dir, files := t.TempDir(), map[string]string{boinc.StateFile: state(""), account: accountWith("<resource_share>50</resource_share>")}
	maps.Copy(files, changes)
	for name, text := range files {
		if path := filepath.Join(dir, name); text != "" {
			if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
				t.Fatal(err)
			}
		}
	}
	return dir
}

func read(t *testing.T, changes map[string]string) *Dir {
	t.Helper()
	d, err := Read(write(t, changes))
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestTaskIsJoinedWithWhatItNeeds(t *testing.T) {
	d := read(t, map[string]string{boinc.StateFile: state("<duration_correction_factor>2</duration_correction_factor>")})
	p := d.Projects[0]
	task := &p.Tasks[0]
	if u := task.Usage(); u.Resource() != wire.NVIDIA || task.Version.GPURAM != 256<<20 || p.Remaining(task) != 7200 {
		t.Errorf("%+v, %g s left", task.Version, p.Remaining(task))
	}
	if task.DownloadRetry != 500 || p.DownloadRetry != 500 || !strings.Contains(task.Stderr, "a <b> & </result>") {
		t.Errorf("%+v", task)
	}
	if strings.Contains(fmt.Sprintf("%#v %#v", d, p), key) {
		t.Error("the account key is kept")
	}
}

func TestSharesAndForbiddenResources(t *testing.T) {
	const home = `<resource_share>50</resource_share><no_ati>1</no_ati><venue name="home"><resource_share>20</resource_share><no_cuda>1</no_cuda></venue>`
	for _, c := range []struct {
		name, state, prefs string
		share              float64
		forbidden          []wire.Resource
	}{
		{"the account's share, the state's list", "<no_rsc_pref>CPU</no_rsc_pref>", "<resource_share>50</resource_share><no_ati/>", 50, []wire.Resource{wire.CPU}},
		{"a venue replaces both", "<no_rsc_pref>CPU</no_rsc_pref>", home, 20, []wire.Resource{wire.NVIDIA}},
		{"an account manager beats it", "<ams_resource_share_new>5</ams_resource_share_new>", home, 5, []wire.Resource{wire.NVIDIA}},
		{"all shares are 0", "", "<resource_share>0</resource_share>", 100, nil},
	} {
		p := read(t, map[string]string{boinc.StateFile: state(c.state), account: accountWith(c.prefs)}).Projects[0]
		if p.Share != c.share || !slices.Equal(p.Forbidden, c.forbidden) {
			t.Errorf("%s: share %g, forbidden %v", c.name, p.Share, p.Forbidden)
		}
	}
}

func TestOldAndNewSpellingsAgree(t *testing.T) {
	for _, settings := range []string{
		"<cuda_backoff_time>9</cuda_backoff_time><cuda_backoff_interval>3</cuda_backoff_interval><no_ati_apps>1</no_ati_apps><no_cpu_apps>0</no_cpu_apps><no_cpu_ams/>",
		"<rsc_backoff_time><name>NVIDIA</name><value>9</value></rsc_backoff_time><rsc_backoff_interval><name>NVIDIA</name><value>3</value></rsc_backoff_interval>" +
			"<no_rsc_apps>ATI</no_rsc_apps><no_rsc_ams>CPU</no_rsc_ams>",
	} {
		p := read(t, map[string]string{boinc.StateFile: state(settings)}).Projects[0]
		if got := fmt.Sprint(p.Backoffs, p.NoApps, p.ForbiddenByManager); got != "map[nvidia:{9 3}] [amd] [cpu]" {
			t.Errorf("%s from %s", got, settings)
		}
	}
}

func TestUsageInForce(t *testing.T) {
	const config = "<app_config><app><name>app</name><gpu_versions><gpu_usage>0.5</gpu_usage><cpu_usage>1</cpu_usage></gpu_versions></app></app_config>"
	const info = "<app_info><app><name>app</name></app><app_version><app_name>app</app_name><version_num>1</version_num><plan_class>cuda</plan_class>" +
		"<avg_ncpus>2</avg_ncpus><coproc><type>NVIDIA</type><count>1</count></coproc></app_version></app_info>"
	own := strings.Replace(state(""), "</workunit>", "<avg_ncpus>3</avg_ncpus><flops>2e10</flops></workunit>", 1)
	for _, c := range []struct {
		files map[string]string
		want  string // CPUs, GPUs, FLOPS
	}{
		{nil, "0.2 1 1e+10"},
		{map[string]string{ownDir + "app_config.xml": config}, "1 0.5 1e+10"},
		{map[string]string{ownDir + "app_info.xml": info}, "2 1 1.2e+10"},
		{map[string]string{ownDir + "app_info.xml": info, ownDir + "app_config.xml": config}, "1 0.5 6e+09"},
		{map[string]string{boinc.StateFile: own}, "3 0 2e+10"},
	} {
		if u := read(t, c.files).Projects[0].Tasks[0].Usage(); fmt.Sprint(u.CPUs, u.GPUs(), u.FLOPS) != c.want {
			t.Errorf("%+v, want %s, with %v", u, c.want, slices.Sorted(maps.Keys(c.files)))
		}
	}
}

func TestWhichStateFileIsRead(t *testing.T) {
	const next, prev = "client_state_next.xml", "client_state_prev.xml"
	whole, cut := state(""), state("")[:300]
	for want, files := range map[string]map[string]string{
		next:            {next: whole},
		boinc.StateFile: {next: cut, prev: whole},
		prev:            {boinc.StateFile: cut, prev: whole},
	} {
		if got := filepath.Base(read(t, files).StatePath); got != want {
			t.Errorf("read %s, want %s", got, want)
		}
	}
	if _, err := Read(write(t, map[string]string{boinc.StateFile: cut})); !errors.Is(err, ErrCutOff) {
		t.Errorf("a cut-off state gives %v", err)
	}
}

func TestAccountFilesSayWhichProjectsExist(t *testing.T) {
	if d := read(t, map[string]string{account: ""}); len(d.Projects) != 1 || !d.WithoutAccounts {
		t.Errorf("a copy without any account has %d projects", len(d.Projects))
	}
	other := "<account><master_url>http://new.org/</master_url></account>"
	if d := read(t, map[string]string{account: "", "account_new.org.xml": other}); len(d.Projects) != 1 || len(d.Orphans) != 1 {
		t.Errorf("without one account: %d projects, %d orphans", len(d.Projects), len(d.Orphans))
	}
	d := read(t, map[string]string{
		"account_new.org.xml":      other,
		"account_a copy of it.xml": accountWith("<resource_share>1</resource_share>"),
	})
	if len(d.Projects) != 2 || d.Projects[0].Share != 50 || d.Projects[1].Pending != FirstContact {
		t.Errorf("%d projects: %+v", len(d.Projects), d.Projects[0])
	}
}

func TestAURLCannotLeadOutOfTheDirectory(t *testing.T) {
	for _, url := range []string{"http://../", "..", "http://x/../../etc", ""} {
		if dir := FilesOf("data", url).Dir; filepath.Dir(dir) != filepath.Join("data", "projects") {
			t.Errorf("%q is kept in %s", url, dir)
		}
	}
}

func TestFind(t *testing.T) {
	dir := write(t, nil)
	if got, err := Find([]string{t.TempDir(), dir}); got != dir || err != nil {
		t.Errorf("found %q, %v", got, err)
	}
	if _, err := Find([]string{t.TempDir()}); err == nil {
		t.Error("found a data directory in an empty one")
	}
}

func TestARefusalNamesTheGroup(t *testing.T) {
	path := filepath.Join(write(t, nil), boinc.StateFile)
	refusal := func() error { return Explain(&fs.PathError{Op: "open", Path: path, Err: fs.ErrPermission}) }
	if err := refusal(); !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), "join the group ") {
		t.Error(err)
	}
	if err := os.Chmod(path, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := refusal(); runtime.GOOS != "windows" && !strings.Contains(err.Error(), "with sudo") {
		t.Errorf("joining a group that may not read would not help: %v", err)
	}
}
