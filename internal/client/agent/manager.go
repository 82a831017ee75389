package agent

import (
	"context"
	"errors"

	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/state"
)

// JoinManager implements [api.Agent].
func (a *Agent) JoinManager(context.Context, api.JoinManager) (api.Synced, error) {
	return api.Synced{}, errors.ErrUnsupported
}

// SyncManager implements [api.Agent].
func (a *Agent) SyncManager(context.Context) (api.Synced, error) {
	return api.Synced{}, errors.ErrUnsupported
}

// LeaveManager implements [api.Agent].
func (a *Agent) LeaveManager(context.Context) (api.Synced, error) {
	return api.Synced{}, errors.ErrUnsupported
}

func describeManager(m *state.Manager) *api.Manager {
	if m == nil {
		return nil
	}
	return &api.Manager{
		URL: m.URL, Name: m.Name, UserName: m.UserName, TeamName: m.TeamName, Dynamic: m.Dynamic, NoProjectNotices: m.NoProjectNotices,
		LastContact: m.LastContact, NextContact: m.NextContact, Error: m.Error, Messages: m.Messages, Refused: m.Refused,
	}
}
