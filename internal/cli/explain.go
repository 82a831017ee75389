package cli

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/lab/explain"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

type explainFlags struct {
	project, request, config, url, policy string
	replies                               []string
	seed                                  uint64
	host                                  hostFlags
	older                                 olderFlags
}

func newExplain(g *globals) *cobra.Command {
	var f explainFlags
	cmd := &cobra.Command{
		Use:   "explain [--project DIR] [--request FILE] [--host FILE]",
		Short: "Show which app versions each card can get, and why not the others",
		Long: `Explain holds each card against each of a project's app versions: yes, not now,
never or unknown. It lists every failed test with its numbers, says which version wins
and why, and names the smallest change that would bring a faster one.

The cards are those of a scheduler request, of --host, or of both; with neither, this
computer's. With a project folder, explain also predicts the reply. Without one it works
from the project's public list of plan classes, earlier replies and the server's
built-in classes, and marks its guesses. It contacts nobody unless given --url.`,
		Example: `  fetchagent explain --project ./project --request sched_request_example.org.xml
  fetchagent explain --project ./project --host gtx1660s-gtx1650 --policy stock
  fetchagent explain --url https://example.org/project/ --reply sched_reply_example.org.xml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			e, err := f.explain(g, cmd)
			if err != nil {
				return err
			}
			return g.print(cmd, NewExplanation(e, g.verbose))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.project, "project", "", "the project folder, `DIR`, or demo")
	flags.StringVar(&f.request, "request", "", "a scheduler request, in `FILE`")
	flags.StringVar(&f.config, "project-config", "", "what the project's get_project_config.php gave, in `FILE`")
	flags.StringVar(&f.url, "url", "", "fetch that from the project at `URL`")
	flags.StringArrayVar(&f.replies, "reply", nil, "an earlier reply to this host, in `FILE`; may be repeated")
	flags.StringVar(&f.policy, "policy", string(coproc.ByClass), "describe the host's cards by `POLICY`: class, floor or stock")
	flags.Uint64Var(&f.seed, "seed", 0, "draw the server's random choices from this seed (default: the likeliest reply)")
	f.host.addFlags(cmd)
	f.older.add(cmd)
	cmd.MarkFlagsMutuallyExclusive("project", "project-config", "url")
	cmd.MarkFlagsMutuallyExclusive("project", "reply")
	return cmd
}

func (f *explainFlags) explain(g *globals, cmd *cobra.Command) (_ *explain.Explanation, err error) {
	var q explain.Question
	if q.Report.Policy, err = coproc.ParsePolicy(f.policy); err != nil {
		return nil, usageError{err}
	}
	if cmd.Flags().Changed("seed") {
		q.Random = rand.New(rand.NewPCG(f.seed, 0))
	}
	if f.project != "" {
		if q.Project, err = loadProject(cmd, f.project); err != nil {
			return nil, err
		}
	}
	if f.request != "" {
		q.Request, err = readAs(f.request, "a scheduler request", wire.ParseRequest)
		if errors.Is(err, wire.ErrCutOff) && q.Project != nil {
			// The server has an answer to that too.
			return &explain.Explanation{Request: q.Request, Prediction: selection.PredictUnreadable(q.Project, wire.ErrCutOff)}, nil
		}
		if err != nil {
			return nil, err
		}
	}
	if q.Request == nil || f.host.replayed() {
		h, err := f.host.describe(cmd.Context())
		if err != nil {
			return nil, err
		}
		q.Host = new(completeHost(cmd.Context(), g, h))
	}
	if q.Project == nil {
		if err := f.guess(cmd, &q); err != nil {
			return nil, err
		}
	}
	if err := f.older.apply(&q.Project.Config.Older); err != nil {
		return nil, err
	}
	return explain.Explain(q)
}

func (f *explainFlags) guess(cmd *cobra.Command, q *explain.Question) (err error) {
	evidence := explain.Evidence{Request: q.Request}
	if q.Request != nil {
		evidence.Platform = q.Request.Platform
	} else {
		evidence.Platform = q.Host.System.Platform
	}
	for _, path := range f.replies {
		reply, err := readAs(path, "a scheduler reply", wire.ParseReply)
		if err != nil {
			return err
		}
		evidence.Replies = append(evidence.Replies, reply)
	}
	if f.config != "" {
		evidence.Config, err = readAs(f.config, "a project's configuration", wire.ParseProjectConfig)
	} else if f.url != "" {
		evidence.Config, err = f.fetchConfig(cmd)
	}
	q.Project, q.Origins = explain.Guess(evidence)
	return err
}

func (f *explainFlags) fetchConfig(cmd *cobra.Command) (*wire.ProjectConfig, error) {
	master, err := schedclient.MasterURL(f.url)
	if err != nil {
		return nil, usageError{err}
	}
	var client schedclient.Client
	if f.host.replayed() {
		if !schedclient.IsLoopback(master) {
			return nil, usagef("a replayed host talks only to loopback; save %sget_project_config.php and name it with --project-config", master)
		}
		client.Transport = schedclient.LoopbackOnly(http.DefaultTransport)
	}
	return client.Config(cmd.Context(), master)
}

// readAs parses a file of the scheduler's protocol. With an error, it returns what parse did.
func readAs[T any](path, what string, parse func(string) (*T, error)) (*T, error) {
	text, err := textfile.Read(path, wire.MaxBytes)
	if err != nil {
		return nil, err
	}
	v, err := parse(text)
	if err != nil {
		err = fmt.Errorf("%s is not %s: %w", path, what, err)
	}
	return v, err
}
