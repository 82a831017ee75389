package api

// Transfer is a file that is still to be downloaded or uploaded.
type Transfer struct {
	Project, Name  string
	Upload, Sticky bool
	// Size, which is 0 if unknown, and Done are bytes.
	Size, Done int64
	// Active is set while it moves, at Speed bytes a second.
	Active bool
	Speed  float64
	// Tasks counts those that wait for it.
	Tasks int
	// Failures counts those in a row. NextTry is the earliest, and may be past.
	Failures int
	NextTry  float64
	Setback  *Setback
}

// Setback is what keeps a task or a file from advancing.
type Setback struct {
	Why    string  // the last time
	Since  float64 // the first time
	OfHost bool    // the fault is this computer's
}

// Fault is something wrong in the data directory, which the agent works around.
type Fault struct {
	Kind FaultKind
	Text string // one or more sentences
}

// FaultKind says what a [Fault] is found in.
type FaultKind string

// The kinds.
const (
	BadConfiguration FaultKind = "configuration"
	DamagedRecord    FaultKind = "record"
	UnwritableState  FaultKind = "state"
)
