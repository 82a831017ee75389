package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/schedclient"
)

const keyVariable = "FETCHAGENT_KEY"

func newAttach(g *globals) *cobra.Command {
	var f agentFlags
	var o api.Attach
	var keyFile string
	cmd := &cobra.Command{
		Use:   "attach [URL]",
		Short: "Join a project or an account manager",
		Long: `Attach joins a project with your account key, or looks the key up by e-mail address
and password. The key is on the project's site, under your account; the weak key
will do. It can also come from $` + keyVariable + `, which other users cannot see as they
can a command line.

An account manager, such as Science United, is joined in the same way, with your
login name there as --email. It then chooses the projects; detach leaves it.

The project sees fetchagent as a computer of its own, apart from the stock client.`,
		Example: `  fetchagent attach https://project.example/ --email me@example.org
  fetchagent attach https://project.example/ --key-file key.txt
  fetchagent attach --key-file account_project.example.xml`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) == 1 {
				if o.URL, err = schedclient.MasterURL(args[0]); err != nil {
					return usageError{err}
				}
			} else if keyFile == "" {
				return errNoURL
			}
			if o.Email != "" {
				o.Password, err = askPassword(cmd, o.Email)
			} else {
				err = takeKey(cmd, &o, keyFile)
			}
			if err != nil {
				return err
			}
			return attachSite(&f, g, cmd, o)
		},
	}
	f.acceptHost(cmd)
	f.addTimeout(cmd)
	flags := cmd.Flags()
	flags.StringVar(&o.Key, "key", "", "the account `KEY`")
	flags.StringVar(&keyFile, "key-file", "", "read the key from `FILE`, which may be the stock client's account file, or - for standard input")
	flags.StringVar(&o.Email, "email", "", "look the key up for this `ADDRESS`; the password is asked for, or read from standard input")
	flags.StringArrayVar(&o.Trust, "trust", nil, "let the project move or redirect to `HOST`, in another domain; an attached project then needs no key")
	cmd.MarkFlagsMutuallyExclusive("key", "key-file", "email")
	return cmd
}

func askPassword(cmd *cobra.Command, email string) (string, error) {
	fd := int(os.Stdin.Fd())
	if !term.IsTerminal(fd) {
		line, err := bufio.NewReader(io.LimitReader(cmd.InOrStdin(), 4096)).ReadString('\n')
		if errors.Is(err, errInterrupted) {
			return "", err
		}
		if line = strings.TrimRight(line, "\r\n"); line == "" {
			return "", errors.New("no password came on standard input")
		}
		return line, nil
	}
	// Raw mode, so that Ctrl-C ends the prompt and the terminal is always restored.
	before, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(fd, before) }()
	password, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{cmd.InOrStdin(), cmd.ErrOrStderr()}, "").ReadPassword(fmt.Sprintf("Password of %q: ", email))
	if err != nil {
		return "", errors.New("no password was given")
	}
	return password, nil
}

func newDetach(g *globals) *cobra.Command {
	var f agentFlags
	var o api.Detach
	var whenDone bool
	cmd := &cobra.Command{
		Use:   "detach URL",
		Short: "Give a project its tasks back, and leave it",
		Long: `Detach reports each task that is held as aborted, so that the project can send it to
someone else at once. When the project has acknowledged them, its key and the files
that it sent are deleted; your own stay. On a terminal it asks before it gives up started work.`,
		Example: "  fetchagent detach https://project.example/",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.Project = args[0]; whenDone {
				return order(&f, g, cmd, api.Agent.DetachWhenDone, api.DetachWhenDone{Project: o.Project}, func(c api.Changed) output.View { return leavingWhenDone(c) })
			}
			if namesManager(f, g, cmd, o.Project) {
				return leaveManager(&f, g, cmd)
			}
			return askFirst(&f, g, cmd, api.Agent.Detach, &o, &o.Careful, func(r api.Detached) output.View {
				r.Kept = append([]string{}, r.Kept...)
				return detached(r)
			})
		},
	}
	f.addRequests(cmd)
	addYes(cmd)
	cmd.Flags().BoolVar(&o.Abandon, "abandon", false, "leave without telling the project, as when it no longer answers")
	cmd.Flags().DurationVar(&o.Wait, "wait", 2*time.Minute, "wait up to this long for the project to allow a request")
	cmd.Flags().BoolVar(&whenDone, "when-done", false, "finish the tasks that are held, take no more, and then leave")
	cmd.MarkFlagsMutuallyExclusive("when-done", "abandon")
	return cmd
}
