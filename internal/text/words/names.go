package words

import (
	"fmt"
	"regexp"
	"runtime"
	"strings"

	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

var brandless = strings.NewReplacer("NVIDIA GeForce ", "", "GeForce ", "", "(R)", "", "(TM)", "")

// ShortName drops the words of a card's name that tell nothing.
func ShortName(name string) string { return brandless.Replace(name) }

// Card names a card so that it can be told from its twin.
func Card(d *probe.Device) string {
	name := ShortName(d.Name.Value)
	switch {
	case name == "":
		return d.ID
	case d.PCIAddress.Known():
		return fmt.Sprintf("%s (%s)", name, strings.TrimPrefix(d.ID, "0000:"))
	case d.StockNumber.Known():
		return fmt.Sprintf("%s (device %d)", name, d.StockNumber.Value)
	}
	return name
}

// Version words a version as the Manager does: "multibeam 7.00 (cuda32)".
func Version(v wire.VersionID) string {
	name := v.App
	if v.VersionNum > 0 {
		name += fmt.Sprintf(" %d.%02d", v.VersionNum/100, v.VersionNum%100)
	}
	if v.PlanClass != "" {
		name += " (" + v.PlanClass + ")"
	}
	return name
}

// Place names cards, or the CPU if there are none.
func Place(cards []*probe.Device) string {
	if len(cards) == 0 {
		return "CPU"
	}
	return strings.Join(output.List(cards, Card), ", ")
}

// Resource names a kind of processor.
func Resource(r wire.Resource) string {
	switch r {
	case wire.CPU, wire.NVIDIA, wire.AMD:
		return strings.ToUpper(string(r))
	case wire.Intel:
		return "Intel GPU"
	case wire.Apple:
		return "Apple GPU"
	}
	return string(r)
}

// Sudo returns a command as it is typed to reach a service's files. On Windows the agent is the user's own.
func Sudo(command string) string {
	if runtime.GOOS == "windows" {
		return command
	}
	return "sudo " + command
}

var safeWord = regexp.MustCompile(`^[\w@%+=:,./\\-]+$`)

// Shell quotes a word of a command that the reader may paste.
func Shell(s string) string {
	if safeWord.MatchString(s) {
		return s
	}
	if runtime.GOOS == "windows" { // for PowerShell, which takes curly quotes for straight ones
		return "'" + strings.NewReplacer("'", "''", "‘", "‘‘", "’", "’’", "‚", "‚‚", "‛", "‛‛").Replace(s) + "'"
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
