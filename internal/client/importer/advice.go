package importer

import (
	"runtime"

	"github.com/fetchagent/fetchagent/internal/text/words"
)

func howToStopAgent() string {
	if runtime.GOOS == "windows" {
		return "with Ctrl-C or, if it starts at log-on, with `fetchagent service uninstall --run`"
	}
	return "with Ctrl-C or, if it is the service, with `sudo systemctl stop fetchagent-run`"
}

func howToStopStock(dir string) string {
	if runtime.GOOS == "windows" {
		return "with Exit in BOINC Manager, stopping its tasks too, or, if it is the service, with `net stop BOINC` as an administrator"
	}
	return "with `sudo systemctl stop boinc-client` or, if it is not the service, with `cd " + words.Shell(dir) + " && boinccmd --quit`"
}
