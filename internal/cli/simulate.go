package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync/atomic"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/lab/sim"
	"github.com/fetchagent/fetchagent/internal/sys/atomicfile"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/plain"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

const (
	secondsPerDay     = 86400
	maxSimulatedHosts = 100_000
	maxSimulatedDays  = 366
)

type simulateFlags struct {
	hosts, only int
	days        float64
	recipe      sim.Recipe
	page        string

	host                  hostFlags
	projects              []string
	older                 olderFlags
	bufferDays, extraDays float64
}

func newSimulate(g *globals) *cobra.Command {
	var f simulateFlags
	cmd := &cobra.Command{
		Use:   "simulate",
		Short: "Compare work fetch with the stock client's over days of virtual time",
		Long: `Runs fetchagent's own engine against the server model on a virtual clock, three
times in the same world: with the device policy, as the stock client, and as the
stock client with use_all_gpus. It contacts nobody, and a seed always gives the
same result.

It simulates one host with the projects that you name, or --hosts generated ones.
A project is a folder as for explain and serve, or "demo", followed by settings:

` + projectSettingsHelp,
		Example: `  fetchagent simulate --html week.html
  fetchagent simulate --host rtx4090-rtx3060 --project ./project --project demo,share=50,refill=6h
  fetchagent simulate --hosts 200 --days 7 --seed 3
  fetchagent simulate --only 17 --seed 3 --html host17.html`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.check(cmd); err != nil {
				return err
			}
			fleet, err := f.compare(cmd)
			if err != nil {
				return err
			}
			view := newSimulationView(fleet, f.recipe.Seed)
			if f.page != "" {
				if err := f.writePage(cmd.Context(), view, fleet); err != nil {
					return err
				}
				view.Page = &f.page
			}
			return g.print(cmd, view)
		},
	}
	f.add(cmd)
	return cmd
}

func (f *simulateFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Float64Var(&f.days, "days", 7, "simulate `D` days")
	flags.Uint64Var(&f.recipe.Seed, "seed", 1, "draw all that is left to chance from seed `S`")
	flags.StringVar(&f.page, "html", "", "write a page with a timeline for each device to `FILE`")
	flags.IntVar(&f.hosts, "hosts", 0, "generate `N` hosts, each with its own projects")
	flags.IntVar(&f.only, "only", 0, "simulate only the generated host with `NUMBER`")
	flags.BoolVar(&f.recipe.VariedVersions, "varied-versions", true, "give generated projects slower versions for small cards, and minimums above their real needs")
	flags.StringVar(&f.host.replay, "host", "demo", "simulate the host that `FILE` describes, or a built-in one by name")
	flags.StringArrayVar(&f.projects, "project", []string{"demo,outages=5%,lost-replies=3%"}, "attach to `DIR[,KEY=VALUE...]`; may be repeated")
	flags.Float64Var(&f.bufferDays, "buffer", 0.1, "ask for work when less than `DAYS` of it is queued")
	flags.Float64Var(&f.extraDays, "extra-buffer", 0.5, "then ask for `DAYS` more than that")
	f.older.add(cmd)
	completeHosts(cmd)
}

func (f *simulateFlags) check(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	generated := given("hosts") || given("only")
	for _, name := range []string{"host", "project", "buffer", "extra-buffer", "older", "feeder-slots", "dispatch"} {
		if generated && given(name) {
			return usagef("--%s is for a scenario of your own; generated hosts come with their projects and settings", name)
		}
	}
	inRange := func(n int) bool { return n >= 1 && n <= maxSimulatedHosts }
	switch {
	case given("hosts") && !inRange(f.hosts), given("only") && !inRange(f.only):
		return usagef("--hosts and --only take a number from 1 to %d", maxSimulatedHosts)
	case !(f.days >= 0.01 && f.days <= maxSimulatedDays):
		return usagef("--days must be from 0.01 to %d", maxSimulatedDays)
	case !(min(f.bufferDays, f.extraDays) >= 0 && max(f.bufferDays, f.extraDays) <= 10):
		return usagef("--buffer and --extra-buffer must be from 0 to 10 days")
	case given("varied-versions") && !generated:
		return usagef("--varied-versions needs --hosts or --only")
	}
	f.recipe.Seconds = f.days * secondsPerDay
	// Better now than after minutes of work.
	if _, err := os.Stat(filepath.Dir(f.page)); err != nil {
		return fmt.Errorf("--html: %w", err)
	}
	return nil
}

func (f *simulateFlags) compare(cmd *cobra.Command) (sim.Fleet, error) {
	if f.hosts > 1 && f.only == 0 {
		// A host leaves much garbage and little that lives, so memory buys time cheaply.
		debug.SetGCPercent(400)
		var done atomic.Int64
		progress := func() {}
		if term.IsTerminal(int(os.Stderr.Fd())) {
			progress = func() { fmt.Fprintf(os.Stderr, "\r%d of %d hosts", done.Add(1), f.hosts) }
			defer fmt.Fprintf(os.Stderr, "\r%24s\r", "")
		}
		return sim.CompareFleet(cmd.Context(), f.recipe, f.hosts, progress)
	}
	scenario, err := f.scenario(cmd)
	if err != nil {
		return nil, err
	}
	c, err := sim.Compare(cmd.Context(), scenario)
	return sim.Fleet{c}, err
}

func (f *simulateFlags) scenario(cmd *cobra.Command) (*sim.Scenario, error) {
	if f.hosts > 0 || f.only > 0 {
		return f.recipe.Host(max(f.only, 1))
	}
	s := &sim.Scenario{
		Name: filepath.Base(f.host.replay), Seconds: f.recipe.Seconds, Seed: f.recipe.Seed,
		Buffer: fetch.Buffer{Min: f.bufferDays * secondsPerDay, Extra: f.extraDays * secondsPerDay},
	}
	for _, spec := range f.projects {
		p, err := loadSimulatedProject(cmd, spec)
		if err == nil {
			err = f.older.apply(&p.Model.Config.Older)
		}
		if err != nil {
			return nil, err
		}
		s.Projects = append(s.Projects, p)
	}
	if f.host.replay == "" {
		return nil, usagef("--host needs a file or a built-in host's name; probe --save FILE describes this machine")
	}
	var err error
	if s.Host, err = f.host.describe(cmd.Context()); err != nil {
		return nil, err
	}
	if s.Host, err = sim.Complete(describedOnly(s.Host)); err != nil {
		return nil, err
	}
	return s, checkPlatforms(cmd, s)
}

// checkPlatforms tells of each project that can send the host nothing. If none can, there is nothing to compare.
func checkPlatforms(cmd *cobra.Command, s *sim.Scenario) error {
	own := append([]string{s.Host.System.Platform}, s.Host.System.AltPlatforms...)
	var misfits []error
	for _, p := range s.Projects {
		offered := slices.Compact(slices.Sorted(slices.Values(output.List(p.Model.Versions, func(v selection.Version) string { return v.Platform }))))
		if !slices.ContainsFunc(offered, func(name string) bool { return slices.Contains(own, name) }) {
			misfits = append(misfits, fmt.Errorf("%s has no version for the host's platform, %s, but only for %s", p.Name, own[0], cmp.Or(words.And(offered), "none")))
		}
	}
	if len(misfits) == len(s.Projects) {
		return errors.Join(misfits...)
	}
	for _, err := range misfits {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", plain.Line(err.Error()))
	}
	return nil
}

// writePage shows the one host or, of many, those on which the device policy does best and worst.
func (f *simulateFlags) writePage(ctx context.Context, view *simulationView, fleet sim.Fleet) error {
	shown := fleet
	if len(fleet) > 1 {
		shown = nil
		for _, host := range fleet.Extremes() {
			again, err := sim.Compare(ctx, host.Scenario)
			if err != nil {
				return err
			}
			shown = append(shown, again)
		}
	}
	var page bytes.Buffer
	if err := view.page(shown).Write(&page); err != nil {
		return err
	}
	return atomicfile.Write(f.page, page.Bytes(), 0o644)
}
