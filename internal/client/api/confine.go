package api

// Confinement is what one project's applications may reach beyond their own files and the system.
type Confinement struct {
	// Lifted lets them reach all that the account can.
	Lifted bool     `json:"lifted"`
	Read   []string `json:"read"`
	Write  []string `json:"write"`
}

// Confine adds absolute paths to a project's [Confinement], or lifts it. With
// nothing set it only asks. Tasks that are running meet it at their next start.
type Confine struct {
	Project string
	// Default first takes back all that was set before.
	Default bool
	Confinement
}

// Confined is the result of [Confine].
type Confined struct {
	URL string
	Confinement
	Unconfined *Unconfined
}

// Unconfined is why no project's applications are confined.
type Unconfined struct {
	// Chosen is set when that is the volunteer's wish.
	Chosen bool
	// Impossible is set on a system where nothing can be done about it.
	Impossible bool
	Why        string
}
