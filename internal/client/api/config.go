package api

import (
	"context"

	"github.com/fetchagent/fetchagent/appconfig"
)

// ConfigFile names one of the volunteer's files: cc_config.xml, the preferences'
// override or, with a Project, its app_config.xml.
type ConfigFile struct {
	Kind    appconfig.Kind
	Project string
}

// WriteConfig replaces a file, or without Text deletes it, and puts the change in force.
// Text whose meaning is in doubt is refused, and nothing changes.
type WriteConfig struct {
	ConfigFile
	Text string
}

// Access is what cc_config.xml says of BOINC's own front ends.
type Access struct {
	AnyHost, NoAttach, SimpleViewOnly bool
	// LogLines is how many events they are to keep; 0 is all.
	LogLines int
}

// ReadConfig implements [Agent].
func (c *Client) ReadConfig(ctx context.Context, o ConfigFile) (string, error) {
	return call[string](ctx, c, "config/read", o)
}

// WriteConfig implements [Agent].
func (c *Client) WriteConfig(ctx context.Context, o WriteConfig) error {
	return command(ctx, c, "config/write", o)
}

// Reread implements [Agent].
func (c *Client) Reread(ctx context.Context) error { return command(ctx, c, "config/reread", none{}) }
