package cli

import (
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/internal/client/agent"
	"github.com/fetchagent/fetchagent/internal/sys/loopback"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/internal/web"
)

// statusPage is --status-listen. Without the flag its methods do nothing.
type statusPage struct {
	address string
	server  *web.Server
}

func (p *statusPage) addFlag(cmd *cobra.Command) {
	address := checked[string]{&p.address, func(text string) (string, error) {
		if text == "" {
			return "", nil
		}
		return text, loopback.Check(text)
	}, "string"}
	cmd.Flags().Var(address, "status-listen", "serve a status page and Prometheus metrics at this loopback `ADDR`, such as 127.0.0.1:31420")
}

func (p *statusPage) listen() (err error) {
	if p.address == "" {
		return nil
	}
	if p.server, err = web.Listen(p.address); err != nil {
		return fmt.Errorf("--status-listen: %w; choose another port, or 0 for a free one", err)
	}
	return nil
}

func (p *statusPage) serve(log *slog.Logger, source web.Source) {
	if p.server != nil {
		p.server.Serve(source)
		log.Info("serving the status page", "url", p.server.URL)
	}
}

// serveAgent returns the hook for [agent.Options.OnRun]. The commands on
// the page name the agent's directory, where a bare one would look elsewhere.
func (p *statusPage) serveAgent(log *slog.Logger) func(*agent.Agent) {
	return func(a *agent.Agent) {
		flags := ""
		if usual, _ := new(globals).dataPath(); a.Dir != usual && a.Dir != installed.Runner {
			flags = " --data-dir " + words.Shell(a.Dir)
		}
		p.serve(log, web.OfAgent(a, flags))
	}
}

func (p *statusPage) close() {
	if p.server != nil {
		p.server.Close()
	}
}
