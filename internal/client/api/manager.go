package api

import "context"

// JoinManager hands the choice of projects to an account manager, and obeys its first reply.
// With the one in use it replaces the login; any other must be left first.
type JoinManager struct {
	URL string
	// Login goes with Password or PasswordHash. Authenticator takes the place of all three.
	Login, Password, PasswordHash, Authenticator string
}

// Synced is what came of contacting the account manager, or of leaving it.
type Synced struct {
	URL  string `json:"url"`
	Name string `json:"name"`
	// These hold projects' URLs. Projects are all that it manages or, on leaving, did.
	Projects []string `json:"projects"`
	Attached []string `json:"attached"`
	Detached []string `json:"detached"`
	Messages []string `json:"messages"`
	// Refused says which of its orders were not obeyed, and why.
	Refused []string `json:"refused"`
	// ErrorNum is BOINC's number for the error that comes with this result.
	ErrorNum int  `json:"error_num,omitempty"`
	Running  bool `json:"running"`
}

// Manager is the account manager in use. It holds no secret.
type Manager struct {
	URL, Name, UserName, TeamName string
	Dynamic, NoProjectNotices     bool
	LastContact, NextContact      float64
	// Error says why the last contact failed, if it did. The rest is as in [Synced].
	Error             string
	Messages, Refused []string
}

// JoinManager implements [Agent].
func (c *Client) JoinManager(ctx context.Context, o JoinManager) (Synced, error) {
	return call[Synced](ctx, c, "manager/join", o)
}

// SyncManager implements [Agent].
func (c *Client) SyncManager(ctx context.Context) (Synced, error) {
	return call[Synced](ctx, c, "manager/sync", struct{}{})
}

// LeaveManager implements [Agent].
func (c *Client) LeaveManager(ctx context.Context) (Synced, error) {
	return call[Synced](ctx, c, "manager/leave", struct{}{})
}
