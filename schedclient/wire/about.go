package wire

// Link is a page of a project's site that it offers the volunteer.
type Link struct {
	Name        string `boinc:"name"`
	Description string `boinc:"description,omit"`
	URL         string `boinc:"url"`
}

// Feed is where a project has notices for the volunteer, as RSS. Its address holds a token.
type Feed struct {
	URL     string  `boinc:"url"`
	Seconds float64 `boinc:"poll_interval"`
}

// Links is the part of a reply that lists them. Projects put those of a team in a block of its own.
type Links struct {
	Own  []Link `boinc:"gui_url"`
	Team []Link `boinc:"ifteam>gui_url"`
}
