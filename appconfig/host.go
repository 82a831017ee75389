package appconfig

// Host is what a file's names are checked against. What is left nil is not checked.
type Host struct {
	Projects []Project
	// Project is the URL of the one in whose directory the file lies.
	Project string
	// Devices lists the device numbers of each GPU type.
	Devices map[string][]int
	// HasFile reports whether the project's directory has a file.
	HasFile func(name string) bool
}

// Project is an attached project, with the app versions that the client has seen.
type Project struct {
	URL      string
	Apps     []string
	Versions []AppVersion
}
