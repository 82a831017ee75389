package api

import (
	"context"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Examine asks for what a diagnosis needs beyond a [Snapshot]. It changes nothing.
type Examine struct {
	// PlanAt is the instant to plan for; 0 is now.
	PlanAt float64
}

// Examined is the result of [Examine]. It holds no account key.
type Examined struct {
	// Plan is what would be asked for, of all projects. Its instants are ahead of the wall clock by Skew.
	Plan     Plan
	Skew     float64
	Projects []Dossier
}

// Dossier is what has passed between a project and the agent.
type Dossier struct {
	URL string
	// Versions are those that it has sent, or else the volunteer's own, before any app_config.xml.
	Versions []wire.AppVersion
	// Request and Reply are the last, as markup, and may be empty.
	Request, Reply string
}

// Examine implements [Agent].
func (c *Client) Examine(ctx context.Context, o Examine) (Examined, error) {
	return call[Examined](ctx, c, "examine", o)
}
