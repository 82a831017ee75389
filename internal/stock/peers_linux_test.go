//go:build peers

package stock

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/lab/emulate"
	"github.com/fetchagent/fetchagent/internal/testkit/peertest"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/probe"
)

const alpha = "https://127.0.0.1/alpha/"

// The network is off in the state, as a damaged cc_config.xml loses dont_contact_ref_site.
const alphaState = `<client_state>
<project>
<master_url>` + alpha + `</master_url>
<project_name>alpha</project_name>
<dont_request_more_work/>
</project>
<app><name>pulsar</name></app>
<file><name>program</name><status>1</status><executable/><nbytes>1</nbytes></file>
<app_version><app_name>pulsar</app_name><version_num>1</version_num><platform>x86_64-pc-linux-gnu</platform><avg_ncpus>1</avg_ncpus><flops>1e9</flops>
<file_ref><file_name>program</file_name><main_program/></file_ref><coproc><type>NVIDIA</type><count>1</count></coproc></app_version>
<workunit><name>w</name><app_name>pulsar</app_name><version_num>1</version_num><rsc_fpops_est>1e9</rsc_fpops_est></workunit>
<result><name>w_0</name><wu_name>w</wu_name><platform>x86_64-pc-linux-gnu</platform><version_num>1</version_num><state>2</state><report_deadline>4e9</report_deadline></result>
<user_run_request>3</user_run_request>
<user_network_request>3</user_network_request>
</client_state>
`

// reader is a stock client that is given one file after another.
type reader struct {
	*testing.T
	conn  *guirpc.Conn
	dir   string
	files Files
}

func (r reader) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r reader) put(path, content string) {
	r.must(os.MkdirAll(filepath.Dir(path), 0o755))
	r.must(os.WriteFile(path, []byte(content), 0o755))
}

func (r reader) give(path, content string) []guirpc.Message {
	r.put(path, content)
	messages, err := r.conn.Reread(r.Context())
	r.must(err)
	return messages
}

func startReader(t *testing.T) reader {
	r := reader{T: t, dir: t.TempDir()}
	r.files = FilesOf(r.dir, alpha)
	r.put(filepath.Join(r.dir, boinc.StateFile), alphaState)
	r.put(r.files.Account, "<account>\n<master_url>"+alpha+"</master_url>\n<authenticator>0</authenticator>\n</account>\n")
	r.put(filepath.Join(r.files.Dir, "program"), "\n")
	host, err := probe.Builtin("gtx1660s-gtx1650")
	r.must(err)
	env, err := emulate.Install(t.TempDir(), host, emulate.Faults{})
	r.must(err)
	peertest.Start(t, r.dir, peertest.Options{Args: []string{"--skip_cpu_benchmarks"}, Env: env}).WaitFor("Initialization completed", time.Minute)
	process, running := Locate(r.dir)
	if _, other := Locate(t.TempDir()); !running || other {
		t.Fatalf("found running: %v; in another directory: %v", running, other)
	}
	r.conn, err = process.Connect(t.Context())
	r.must(err)
	password, err := Password(r.dir)
	r.must(err)
	r.must(r.conn.Authorize(t.Context(), password))
	return r
}

// clientConfig returns what the client says of a cc_config.xml, and what we predict that it says.
func (r reader) clientConfig(content string) (got, want []string) {
	for _, m := range r.give(filepath.Join(r.dir, appconfig.ClientConfigFile), content) {
		if strings.HasPrefix(m.Text, "Config: use all") || strings.HasPrefix(m.Text, "Config: excluded") || strings.HasPrefix(m.Text, "Config: ignoring") {
			got = append(got, m.Text)
		}
	}
	reading, err := appconfig.ReadClientConfig([]byte(content))
	r.must(err)
	if reading.Stock.UseAllGPUs {
		want = append(want, "Config: use all coprocessors")
	}
	for _, device := range reading.Stock.Ignored["NVIDIA"] {
		want = append(want, fmt.Sprint("Config: ignoring NVIDIA GPU ", device))
	}
	for _, x := range reading.Stock.Exclusions {
		if device := "all"; appconfig.SameProject(x.URL, alpha) {
			if x.Device != nil {
				device = fmt.Sprint(*x.Device)
			}
			want = append(want, fmt.Sprintf("Config: excluded GPU.  Type: %s.  App: %s.  Device: %s", cmp.Or(x.Type, "all"), cmp.Or(x.App, "all"), device))
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	return got, want
}

// appConfig does the same for an app_config.xml, by the usage that it puts into effect.
func (r reader) appConfig(content string) (got, want []string) {
	r.give(r.files.AppConfig, "<app_config><app><name>pulsar</name><gpu_versions><gpu_usage>1</gpu_usage><cpu_usage>1</cpu_usage></gpu_versions></app></app_config>")
	r.give(r.files.AppConfig, "<app_config></app_config>")
	r.give(r.files.AppConfig, content)
	text, err := r.conn.State(r.Context())
	r.must(err)
	state, err := ParseState(text)
	r.must(err)
	reading, err := appconfig.ReadAppConfig([]byte(content))
	r.must(err)
	version := state.Projects[0].Versions[0]
	usage, _ := reading.Stock.Apply("pulsar", "", appconfig.Usage{GPUs: 1, CPUs: 1})
	return []string{fmt.Sprint(version.GPUs(), version.CPUs)}, []string{fmt.Sprint(usage.GPUs, usage.CPUs)}
}

// slips returns a plain file, and that file with each of many slips in each place.
func slips(plain string) []string {
	files := []string{plain, strings.Replace(plain, "</options>", "<ignore_cuda_dev>5</ignore_cuda_dev></options><options></options>", 1)}
	for _, slip := range [][2]string{
		{"</", "<"}, {"</", "</z"}, {">", ""}, {"<", "< "}, {">\n", "> note\n"}, {"\n", "\n<unknown>1</unknown>"}, {"\n", "\n<unknown>"},
		{">1<", "><"}, {">1<", ">1.0<"}, {">1<", ">01<"}, {">1<", ">1<!-- one --><"}, {"0.", "0,"}, {"0.25", "0"}, {"\n", "\n<!-- "},
	} {
		for at := 0; strings.Contains(plain[at:], slip[0]); at += len(slip[0]) {
			at += strings.Index(plain[at:], slip[0])
			files = append(files, plain[:at]+slip[1]+plain[at+len(slip[0]):])
		}
	}
	return files
}

// TestPeerReadsFilesAsPredicted holds appconfig's stock reading against the real client.
func TestPeerReadsFilesAsPredicted(t *testing.T) {
	if !peertest.InNamespace(t) {
		return
	}
	r := startReader(t)
	source := sharedtest.Sample(t, "hand-edited")
	if full := filepath.Join(sharedtest.Root(t), "..", "shared", "hand-edited"); len(matches(full, "*")) > 0 {
		source = full
	}
	checked := 0
	for _, kind := range []struct {
		name, plain string
		read        func(string) (got, want []string)
	}{{"app_config.xml", "app-plain", r.appConfig}, {"cc_config.xml", "cc-plain", r.clientConfig}} {
		files := slips(sharedtest.Read(t, source, kind.plain, kind.name))
		for _, path := range matches(source, kind.name) {
			files = append(files, sharedtest.Read(t, path))
		}
		for _, content := range files {
			if got, want := kind.read(content); !slices.Equal(got, want) {
				t.Errorf("the client has %q, we predict %q, for\n%s", got, want, content)
			}
			checked++
		}
	}
	t.Logf("%d files", checked)
}

func matches(folder, name string) []string {
	paths, _ := filepath.Glob(filepath.Join(folder, "*", name))
	return paths
}

// TestPeerExclusionIgnoresTheScheme: the log shows an exclusion that was read, and only a task shows one in force.
func TestPeerExclusionIgnoresTheScheme(t *testing.T) {
	if !peertest.InNamespace(t) {
		return
	}
	r := startReader(t)
	for _, url := range []string{"https://127.0.0.1/other/", "http://127.0.0.1/alpha"} {
		r.give(filepath.Join(r.dir, appconfig.ClientConfigFile), peertest.Config("<exclude_gpu><url>"+url+"</url></exclude_gpu>"))
		tasks, err := r.conn.Tasks(t.Context(), false)
		if err != nil || len(tasks) != 1 || tasks[0].GPUMissing != appconfig.SameProject(url, alpha) {
			t.Errorf("%s: %+v, %v", url, tasks, err)
		}
	}
}
