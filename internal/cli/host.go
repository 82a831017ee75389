package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/diagnose/bundle"
	"github.com/fetchagent/fetchagent/internal/diagnose/posted"
	"github.com/fetchagent/fetchagent/internal/lab/emulate"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/detect"
)

// hostFlags are the flags of every command that needs to know the host.
type hostFlags struct {
	// replay is a file or a built-in host's name; "" means this machine.
	replay  string
	options detect.Options
	prober  detect.Prober
	// piped is the host of standard input, which can be read only once.
	piped *probe.Host
}

func (f *hostFlags) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.replay, "host", "", "replay the host that `FILE` describes, or a built-in one by name, instead of probing; - is standard input")
	flags.StringVar(&f.options.Sysroot, "sysroot", "", "look for the GPUs' sys/ and proc/driver/ under `DIR`")
	flags.Var(durationIn(&f.options.Timeout, detect.DefaultTimeout, time.Millisecond, time.Hour), "probe-timeout", "give each GPU driver this long to answer")
	cmd.MarkFlagsMutuallyExclusive("host", "sysroot")
	completeHosts(cmd)
}

func completeHosts(cmd *cobra.Command) {
	_ = cmd.RegisterFlagCompletionFunc("host", cobra.FixedCompletions(probe.BuiltinNames(), cobra.ShellCompDirectiveDefault))
}

// replayed reports whether the host is not this machine, or has emulated cards.
func (f *hostFlags) replayed() bool { return f.replay != "" || os.Getenv(emulate.SysrootVar) != "" }

func (f *hostFlags) sysroot() string { return cmp.Or(f.options.Sysroot, os.Getenv(emulate.SysrootVar)) }

// describe probes or replays the host, as it is told of and no more.
func (f *hostFlags) describe(ctx context.Context) (probe.Host, error) {
	switch info, err := os.Stat(f.replay); {
	case f.piped != nil:
		return *f.piped, nil
	case f.replay == "-":
		h, err := detect.Read(interruptible{ctx.Done(), os.Stdin})
		if err != nil {
			return h, fmt.Errorf("standard input: %w", err)
		}
		f.piped = &h
		return h, nil
	case bundle.Is(f.replay) && bundle.Made(f.replay):
		return bundledHost(f.replay)
	case bundle.Is(f.replay), err == nil && info.IsDir() && !slices.Contains(probe.BuiltinNames(), f.replay):
		set, err := posted.Read([]string{f.replay}, nil)
		if err != nil {
			return probe.Host{}, err
		}
		return set.Host()
	case f.replay != "":
		return detect.Load(f.replay)
	}
	options := f.options
	options.Sysroot = f.sysroot()
	return f.prober.Probe(ctx, options)
}

// load is describe with all that a request needs: what a replayed host does not
// tell of its processor and memory is this machine's. Each call probes afresh.
func (f *hostFlags) load(ctx context.Context, g *globals) (probe.Host, error) {
	h, err := f.describe(ctx)
	if err != nil {
		return h, err
	}
	return completeHost(ctx, g, describedOnly(h)), nil
}

// describedOnly leaves out the cards of which nothing is known, since no request can describe them.
func describedOnly(h probe.Host) probe.Host {
	if n := len(h.Devices) - len(h.Described().Devices); n > 0 {
		fmt.Fprintf(os.Stderr, "warning: leaving out %s that the file counts and does not describe; coproc_info.xml does\n", words.Count(n, "card"))
	}
	return h.Described()
}

func completeHost(ctx context.Context, g *globals, h probe.Host) probe.Host {
	dir, _ := g.dataDir() // without one, the benchmark is not kept
	return completeIn(ctx, h, dir)
}

// completeIn is [detect.Complete] as the cc_config.xml of a data directory would have it.
func completeIn(ctx context.Context, h probe.Host, dir string) probe.Host {
	config, _, _ := appconfig.ReadFile(filepath.Join(dir, appconfig.ClientConfigFile), appconfig.ReadClientConfig) // the agent tells of its faults
	if dir != "" && config.Meant.SkipBenchmarks && h.Benchmark.FLOPS <= 0 {
		h.Benchmark = detect.LastBenchmark(dir)
	}
	return detect.Complete(ctx, h, dir)
}
