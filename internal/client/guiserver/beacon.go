package guiserver

import (
	"context"
	"os/exec"

	"github.com/fetchagent/fetchagent/probe/detect"
)

// beacon keeps a sleeping process with a stock client's name for as long as ctx and this process last.
// BOINC Manager looks for one at its start, and without it does not try to connect. It outlasts
// signals to our group, and ends with its pipe.
func beacon(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", "trap '' HUP INT TERM; printf boinc_client >/proc/self/comm && read -r _")
	cmd.Args[0], cmd.Dir, cmd.Env = detect.Beacon, "/", []string{}
	if _, err := cmd.StdinPipe(); err != nil {
		return err
	}
	return cmd.Run()
}
