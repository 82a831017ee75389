package wire

import "github.com/fetchagent/fetchagent/internal/boinc/boincxml"

// ProjectConfig is what a project says of itself to anyone, at get_project_config.php.
type ProjectConfig struct {
	Name      string `boinc:"name"`
	MasterURL string `boinc:"master_url,omit"`
	// WebRPCBase is where account lookups go, if not to the master URL.
	WebRPCBase     string `boinc:"web_rpc_url_base,omit"`
	AccountManager bool   `boinc:"account_manager,flag"`
	// Platforms has an entry for each pair of platform and plan class.
	Platforms []OfferedPlatform `boinc:"platforms>platform"`
}

// OfferedPlatform says that a project has an app version of this kind.
type OfferedPlatform struct {
	Name      string `boinc:"platform_name"`
	Title     string `boinc:"user_friendly_name,omit"`
	PlanClass string `boinc:"plan_class,omit"`
}

// Encode returns the configuration as a project serves it.
func (c *ProjectConfig) Encode() []byte { return boincxml.Encode("project_config", c) }

// ParseProjectConfig reads a project's public configuration.
func ParseProjectConfig(text string) (*ProjectConfig, error) {
	root, err := parse(text, "project_config", nil)
	if err != nil {
		return nil, err
	}
	c := new(ProjectConfig)
	boincxml.Decode(root, c)
	return c, nil
}
