package state

// About is what a project has said for the volunteer to read. No decision rests on it,
// and its instants are those of the wall clock.
type About struct {
	Links     []Link     `json:"links,omitempty"`
	AppTitles []AppTitle `json:"app_titles,omitempty"`
	PublicID  string     `json:"public_id,omitempty"`
	Days      []Day      `json:"days,omitempty"` // the oldest first
	Feeds     []Feed     `json:"feeds,omitempty"`
}

// Link is a page of a project's site.
type Link struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	URL         string `json:"url"`
}

// AppTitle is an app's name for people.
type AppTitle struct {
	App   string `json:"app"`
	Title string `json:"title"`
}

// Day is the credit as it last stood on a day.
type Day struct {
	Start float64 `json:"start"` // in UTC
	User  Credit  `json:"user"`
	Host  Credit  `json:"host"`
}

// Feed is a source of notices. Its address holds a token, and is never shown.
type Feed struct {
	URL     string   `json:"url"`
	Seconds float64  `json:"seconds"` // between readings
	ReadAt  float64  `json:"read_at,omitempty"`
	Notices []Notice `json:"notices,omitempty"` // the oldest first
}

// Notice is an item of a feed, in plain text.
type Notice struct {
	ID        string  `json:"id"`
	Title     string  `json:"title"`
	Text      string  `json:"text,omitempty"`
	Link      string  `json:"link,omitempty"`
	Published float64 `json:"published"`
	Arrived   float64 `json:"arrived"`
}
