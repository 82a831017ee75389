package api

import (
	"context"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Machine is the host as projects are told of it, and the preferences that govern it.
type Machine struct {
	Info wire.HostInfo
	// Coprocs describes each vendor's cards as one kind that all of them meet.
	Coprocs   wire.Coprocs
	Platforms []string // the main one first
	Time      wire.TimeStats
	// Preferences are in force. SitePreferences are those of the projects' sites alone, and nil without any.
	Preferences     appconfig.Preferences
	SitePreferences *appconfig.Preferences
}

// Disk is the data directory's use of its disk, in bytes.
type Disk struct {
	Total, Free int64
	// Used is all of the directory, and Allowed what the preferences let it grow to.
	Used, Allowed int64
	Projects      map[string]int64 // by URL; slots included
}

// Reported is a task that its project has acknowledged.
type Reported struct {
	Project, Task, App  string
	ExitStatus          int
	Elapsed, CPUSeconds float64
	Ended, At           float64
}

// Probe has the host probed again, and with Benchmark its CPU timed again too.
type Probe struct{ Benchmark bool }

// Machine implements [Agent].
func (c *Client) Machine(ctx context.Context) (Machine, error) {
	return call[Machine](ctx, c, "machine", none{})
}

// Disk implements [Agent].
func (c *Client) Disk(ctx context.Context) (Disk, error) { return call[Disk](ctx, c, "disk", none{}) }

// Reported implements [Agent].
func (c *Client) Reported(ctx context.Context) ([]Reported, error) {
	return call[[]Reported](ctx, c, "reported", none{})
}

// Reprobe implements [Agent].
func (c *Client) Reprobe(ctx context.Context, o Probe) error { return command(ctx, c, "probe", o) }

// Quit implements [Agent].
func (c *Client) Quit(ctx context.Context) error { return command(ctx, c, "quit", none{}) }
