package runner

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
	"github.com/fetchagent/fetchagent/internal/sys/confine"
)

func needLandlock(t *testing.T) {
	t.Helper()
	if err := confine.Available(); err != nil {
		t.Skip(err)
	}
}

func plant(path string) string {
	check(os.MkdirAll(filepath.Dir(path), 0o700))
	check(os.WriteFile(path, []byte("secret\n"), 0o600))
	return path
}

// Each command is also run unconfined, so that none can be refused for another cause.
func TestWhatAConfinedApplicationReaches(t *testing.T) {
	needLandlock(t)
	elsewhere, opened, libraries := t.TempDir(), t.TempDir(), t.TempDir()
	t.Setenv("HOME", filepath.Join(elsewhere, "home"))
	t.Setenv("LD_LIBRARY_PATH", libraries+":"+elsewhere)
	letter := plant(filepath.Join(elsewhere, "home", "letter"))
	for command, allowed := range map[string]bool{
		"cat " + letter:                                                   false,
		"ls " + filepath.Dir(letter):                                      false,
		"cat ../../state.db":                                              false,
		"echo >>../../state.db":                                           false,
		"ln ../../state.db mine":                                          false,
		"ln -s ../../state.db mine && cat mine":                           false,
		"cat ../../projects/other/input":                                  false,
		"cat ../7/init_data.xml":                                          false,
		"ls ../../control":                                                false,
		"echo >../../cc_config.xml":                                       false,
		"echo >" + libraries + "/new.so":                                  false,
		"echo >" + opened + "/read/new":                                   false,
		"cat /proc/$AGENT/environ":                                        false,
		"cat /proc/$AGENT/root" + letter:                                  false,
		"cat /etc/passwd /proc/cpuinfo; ls /sys":                          true,
		"head -c1 /dev/urandom >/dev/null":                                true,
		"echo >/dev/stderr":                                               true,
		`echo >"$HOME/cache" && mktemp`:                                   true,
		"mkdir -p a/b && echo >a/b/c && mv a ../../projects/127.0.0.1_p/": true,
		"cat " + plant(filepath.Join(libraries, "libcuda.so")):            true,
		"cat ../../libcudart.so.3":                                        true,
		"cat " + plant(filepath.Join(opened, "read", "model")):            true,
		"echo >>" + plant(filepath.Join(opened, "write", "log")):          true,
	} {
		for _, c := range []*Confinement{nil, {Read: []string{opened + "/read", "/not/there"}, Write: []string{opened + "/write"}}} {
			r := scriptRig(t, command+" || exit 1\n"+finish)
			for _, name := range []string{"state.db", "projects/other/input", "slots/7/init_data.xml", "control/socket", "libcudart.so.3"} {
				plant(filepath.Join(r.store.Path(), name))
			}
			r.spec.Confine, r.spec.Env = c, []string{fmt.Sprint("AGENT=", os.Getpid())}
			end := r.run(nil)
			if want := allowed || c == nil; (end.Outcome == Finished) != want {
				t.Errorf("%s, confined %v: %+v", command, c != nil, end)
			} else if !want && end.Denial == "" && !strings.HasPrefix(command, "ln ../") { // that is told as another device
				t.Errorf("%s is not taken for a denial: %q", command, end.Stderr)
			}
		}
	}
}

func TestOpeningAFolderLeavesTheStateClosed(t *testing.T) {
	needLandlock(t)
	r := scriptRig(t, "cat ../../../beside/file && ! cat ../../state.db && "+finish)
	above := filepath.Dir(r.store.Path())
	plant(filepath.Join(above, "beside", "file"))
	plant(filepath.Join(r.store.Path(), "state.db"))
	check(os.Symlink(r.store.Path(), filepath.Join(above, "link")))
	r.spec.Confine.Write = []string{above}
	r.expect(r.run(nil), Finished, 0, "state.db: Permission denied")
}

func TestOnlyADenialIsTakenForOne(t *testing.T) {
	needLandlock(t)
	for script, denial := range map[string]bool{
		"echo 'out of memory' >&2; exit 1":                            false,
		"echo 'Permission denied' >&2; " + finish:                     false,
		"echo \"can't open /tmp/scratch\" >&2; exit 1":                true,
		"echo 'PermissionError: [Errno 13] /srv' >&2; exit 1":         true,
		"printf '60\\nx: Permission denied\\n' >boinc_temporary_exit": true,
	} {
		if end := scriptRig(t, script).run(nil); (end.Denial != "") != denial {
			t.Errorf("%s: the denial is %q", script, end.Denial)
		}
	}
}

func TestAnInterpreterOutOfReachIsADenial(t *testing.T) {
	needLandlock(t)
	shell := filepath.Join(t.TempDir(), "sh")
	check(os.WriteFile(shell, must(os.ReadFile("/bin/sh")), 0o700))
	if end := newRig(t, []byte("#!"+shell+"\n"+finish)).run(nil); end.Denial == "" {
		t.Errorf("got %+v", end)
	}
}

func TestARunningApplicationIsToldOfNewPreferences(t *testing.T) {
	r := scriptRig(t, "until grep -q '<colour>blue' init_data.xml && grep -aq reread_app_info boinc_mmap_file; do sleep 0.01; done; "+finish)
	r.spec.Account = Account{Key: "0123456789", ProjectPreferences: "<colour>red</colour>"}
	p := must(r.Start(t.Context(), r.spec))
	prefs := appconfig.DefaultPreferences()
	prefs.CPUUsageLimitPct, prefs.Network.Days[2] = 40, appconfig.Hours{Start: 1, End: 5}
	p.Inform(Account{UserCredit: 12.5, ProjectPreferences: "<colour>blue</colour>"}, appipc.NewPreferences(prefs))
	r.expect(p.Wait(t.Context(), func(Event) {}), Finished, 0, "")
	for _, want := range []string{"0123456789", "<user_total_credit>12.5<", "<cpu_usage_limit>40<", "<day_of_week>2<", "<net_end_hour>5<"} {
		if told := r.inSlot(appipc.InitDataFile); !strings.Contains(told, want) {
			t.Errorf("no %s in %s", want, told)
		}
	}
}

func TestNewCreditDoesNotInterruptAnApplication(t *testing.T) {
	r := scriptRig(t, "until [ -e informed ]; do sleep 0.01; done; grep -aq reread_app_info boinc_mmap_file && exit 1; "+finish)
	r.spec.Preferences = appipc.NewPreferences(appconfig.DefaultPreferences())
	p := must(r.Start(t.Context(), r.spec))
	p.Inform(Account{UserCredit: 12.5}, appipc.NewPreferences(appconfig.DefaultPreferences()))
	check(p.slot.Replace("informed", nil))
	r.expect(p.Wait(t.Context(), func(Event) {}), Finished, 0, "")
	if told := r.inSlot(appipc.InitDataFile); !strings.Contains(told, "<user_total_credit>12.5<") {
		t.Errorf("no credit in %s", told)
	}
}
