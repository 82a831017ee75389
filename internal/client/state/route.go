package state

import "cmp"

// Route is how a project is reached. Its URL, which names its records and its folder, never changes.
type Route struct {
	// Address is its master URL, if it has moved.
	Address string `json:"address,omitempty"`
	// SecureHost is where it was last reached by https. From then on its key goes by nothing less.
	SecureHost string `json:"secure_host,omitempty"`
	// Trusted are hosts in other domains that the volunteer has said are the project's.
	Trusted []string `json:"trusted,omitempty"`
	// Offered is an address that it calls its own and has not been followed to, and Declined says why.
	Offered  string `json:"offered,omitempty"`
	Declined string `json:"declined,omitempty"`
}

// Master returns the project's present master URL.
func (p *Project) Master() string { return cmp.Or(p.Route.Address, p.URL) }
