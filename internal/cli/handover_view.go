package cli

import (
	"cmp"
	"fmt"
	"io"
	"runtime"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/importer"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

// handoverView is the view of import and export.
type handoverView struct {
	Outcome  importer.Outcome  `json:"outcome"`
	DataDir  string            `json:"data_dir"`
	BoincDir string            `json:"boinc_dir"`
	HostName *string           `json:"host_name"`
	Manager  *string           `json:"account_manager"`
	Projects []handedProject   `json:"projects"`
	Tasks    []handedTask      `json:"tasks"`
	Settings []string          `json:"settings"`
	Findings []finding.Finding `json:"findings"`

	command            string
	verbose, planShown bool
}

type handedProject struct {
	URL    string  `json:"url"`
	Name   *string `json:"name"`
	HostID *int64  `json:"host_id"`
}

type handedTask struct {
	Name    string        `json:"name"`
	Project string        `json:"project"`
	State   api.TaskState `json:"state"`
	Started bool          `json:"started"`
}

func newHandoverView(command string, r *importer.Report, verbose bool) *handoverView {
	return &handoverView{
		Outcome: r.Outcome, DataDir: r.AgentDir, BoincDir: r.StockDir, HostName: output.OrNull(r.HostName), Manager: output.OrNull(r.Manager),
		Projects: output.List(r.Projects, func(p importer.Project) handedProject {
			return handedProject{p.URL, output.OrNull(p.Name), output.OrNull(p.HostID)}
		}),
		Tasks:    output.List(r.Tasks, func(t importer.Task) handedTask { return handedTask{t.Name, t.Project, t.State, t.Started} }),
		Settings: append([]string{}, r.Settings...), Findings: append([]finding.Finding{}, r.Findings...),
		command: command, verbose: verbose,
	}
}

// taskColumns are in the order of a task's life.
var taskColumns = []string{"QUEUED", "STARTED", "TO UPLOAD", "TO REPORT"}

func (t handedTask) column() int {
	switch {
	case t.Started:
		return 1
	case t.State == api.TaskUploading:
		return 2
	case t.State == api.TaskFinished, t.State == api.TaskFailed, t.State == api.TaskAborted:
		return 3
	}
	return 0
}

func (v *handoverView) writePlan(w io.Writer) {
	from, to := "the stock client, in "+v.BoincDir, "fetchagent, in "+v.DataDir
	if v.command == "export" {
		from, to = to, from
	}
	fmt.Fprintf(w, "From %s\nTo   %s\n\n", from, to)
	output.Table(w, "", append([]string{"PROJECT", "HOST ID"}, taskColumns...), output.List(v.Projects, func(p handedProject) []string {
		counts := make([]int, len(taskColumns))
		for _, t := range v.Tasks {
			if t.Project == p.URL {
				counts[t.column()]++
			}
		}
		id := "none yet"
		if p.HostID != nil {
			id = strconv.FormatInt(*p.HostID, 10)
		}
		return append([]string{*cmp.Or(p.Name, &p.URL), id}, output.List(counts, strconv.Itoa)...)
	}))
	if v.verbose && len(v.Tasks) > 0 {
		fmt.Fprintln(w)
		output.Table(w, "", []string{"TASK", "STATE"}, output.List(v.Tasks, func(t handedTask) []string { return []string{t.Name, string(t.State)} }))
	}
	also := []string{"the account keys"}
	if v.HostName != nil {
		also = append(also, "this computer's identity as "+*v.HostName)
	}
	if v.Manager != nil {
		also = append(also, "the account manager "+*v.Manager)
	}
	fmt.Fprintln(w)
	output.Wrapped(w, "", "With them go "+words.And(append(also, v.Settings...))+".")
	if len(v.Findings) > 0 {
		fmt.Fprintln(w)
		writeFindings(w, "", v.Findings)
	}
}

func (v *handoverView) WriteText(w io.Writer) {
	if v.Outcome == importer.Planned && !v.planShown {
		v.writePlan(w)
		fmt.Fprintln(w)
	}
	owner, next := v.newOwner()
	switch v.Outcome {
	case importer.Planned:
		fmt.Fprintln(w, "Nothing was changed.")
	case importer.Declined:
		if fmt.Fprintln(w, "Nothing was changed."); v.DataDir == installed.Runner {
			unit := map[string]string{"import": "boinc-client", "export": "fetchagent-run"}[v.command]
			fmt.Fprintf(w, "To go on as before:\n  sudo systemctl enable --now %s\n", unit)
		}
	case importer.Unfinished:
		fmt.Fprintln(w, "An import or export was cut short. Without --dry-run, either command first finishes or undoes it.")
	case importer.Done:
		fmt.Fprintf(w, "%s now has %s and %s. To go on with them:\n  %s\n", owner, words.Count(len(v.Projects), "project"), words.Count(len(v.Tasks), "task"), next)
	case importer.DoneBefore:
		fmt.Fprintf(w, "The %s has been made, and nothing is left to do. To go on:\n  %s\n", v.command, next)
	}
}

// newOwner also returns the command that starts it.
func (v *handoverView) newOwner() (name, start string) {
	usual, _ := new(globals).dataPath() // without one, the directory is named
	switch {
	case runtime.GOOS == "windows" && v.command == "export":
		return "The stock client", "open BOINC Manager"
	case v.command == "export" && strings.HasPrefix(v.BoincDir, "/var/lib/boinc"):
		return "The stock client", "sudo systemctl enable --now boinc-client"
	case v.command == "export":
		return "The stock client", "boinc --dir " + words.Shell(v.BoincDir)
	case v.DataDir == installed.Runner:
		return "fetchagent", "sudo systemctl disable boinc-client; sudo systemctl enable --now fetchagent-run"
	case v.DataDir == usual:
		return "fetchagent", "fetchagent run"
	}
	return "fetchagent", "fetchagent run --data-dir " + words.Shell(v.DataDir)
}
