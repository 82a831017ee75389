package state

import "github.com/fetchagent/fetchagent/schedclient/wire"

// Confinement is the volunteer's setting of what one project's applications may
// reach. It is not kept in the project's folder, which they can write.
type Confinement struct {
	Lifted bool     `json:"lifted,omitempty"`
	Read   []string `json:"read,omitempty"`
	Write  []string `json:"write,omitempty"`
}

// Denial is what a confined application last said of being refused access.
type Denial struct {
	Version wire.VersionID `json:"version"`
	Said    string         `json:"said"`
}
