package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

type auditFlags struct {
	request, reply, project, log string
	host                         hostFlags
}

func newAudit(g *globals) *cobra.Command {
	var f auditFlags
	cmd := &cobra.Command{
		Use:   "audit (--request FILE --reply FILE | --log FILE)",
		Short: "Check an exchange with a project, or an event log",
		Long: `Audit checks that what a project sent is what was asked for and can be run, and
if nothing came, says why or ranks the likely causes. It contacts nobody.

The stock client keeps its last exchange with each project in its data directory,
as sched_request_*.xml and sched_reply_*.xml. A request describes one card of each
vendor. The others are taken from --host, or from this computer if the request is its own.

An event log may be the client's stdoutdae.txt, or text copied from the Manager,
journalctl, boinccmd or a forum, with dates in any of the usual spellings. It
may also be a scheduler's own log of its choice of versions.

The exit status is 3 if there is a finding of severity error.`,
		Example: `  fetchagent audit --request sched_request_example.org.xml --reply sched_reply_example.org.xml
  fetchagent audit --request request.xml --reply reply.xml --host coproc_info.xml --project ./project
  journalctl -u boinc-client | fetchagent audit --log -`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("log") {
				return f.auditLog(g, cmd)
			}
			return f.auditExchange(g, cmd)
		},
	}
	cmd.Flags().StringVar(&f.request, "request", "", "the scheduler request, in `FILE`")
	cmd.Flags().StringVar(&f.reply, "reply", "", "its reply, in `FILE`")
	cmd.Flags().StringVar(&f.log, "log", "", "the stock client's event log, or a scheduler's log, in `FILE`; - is standard input")
	cmd.Flags().StringVar(&f.project, "project", "", "compare with the model of the project described in `DIR`")
	f.host.addFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("host", "log")
	cmd.MarkFlagsMutuallyExclusive("project", "log")
	cmd.MarkFlagsRequiredTogether("request", "reply")
	cmd.MarkFlagsOneRequired("request", "log")
	cmd.MarkFlagsMutuallyExclusive("request", "log")
	return cmd
}

func (f *auditFlags) auditLog(g *globals, cmd *cobra.Command) (err error) {
	var text string
	if f.log == "-" {
		f.log = "standard input"
		text, err = textfile.Decode(cmd.InOrStdin(), eventlog.MaxBytes)
	} else {
		text, err = textfile.Read(f.log, eventlog.MaxBytes)
	}
	if err != nil {
		return err
	}
	e := diagnose.OfLog(text)
	if len(e.Served) == 0 && !(&eventlog.Log{Lines: e.Log.Lines}).Recognised() {
		return fmt.Errorf("%s: no line was recognised; is it a BOINC event log?", f.log)
	}
	view := newLogAuditView(e)
	return g.printCheck(cmd, view, view.Findings)
}

func (f *auditFlags) auditExchange(g *globals, cmd *cobra.Command) (err error) {
	var x audit.Exchange
	if x.Reply, err = readAs(f.reply, "a scheduler reply", wire.ParseReply); err != nil {
		return err
	}
	// A request that was cut off on its way is audited with the reply that says so.
	x.Request, err = readAs(f.request, "a scheduler request", wire.ParseRequest)
	if err != nil && (!errors.Is(err, wire.ErrCutOff) || x.Reply.UserID != 0) {
		return err
	}
	x.Ours = strings.HasPrefix(x.Request.ClientBrand, "fetchagent")
	if f.project != "" {
		if x.Project, err = loadProject(cmd, f.project); err != nil {
			return err
		}
	}
	if x.Request.Coprocs != (wire.Coprocs{}) || f.host.replayed() {
		host, err := f.host.describe(cmd.Context())
		if err != nil {
			return err
		}
		if f.host.replayed() || audit.Describes(x.Request, host) {
			x.Host = &host
		}
	}
	view := newAuditView(audit.Check(x))
	return g.printCheck(cmd, view, view.Findings)
}
