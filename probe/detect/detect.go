// Package detect finds out what a host has: by probing this machine, or from a
// file that describes another.
//
// Each driver is asked in a child process, which is the running program started
// again. Importing this package is all that it takes: in a child, the package
// answers and exits while it is being initialised.
package detect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/internal/opencl"
	"github.com/fetchagent/fetchagent/probe/internal/sysfs"
	"github.com/fetchagent/fetchagent/probe/internal/system"
)

// DefaultTimeout is how long a source has to answer, as under the stock client.
const DefaultTimeout = 10 * time.Second

// Options says how to probe. The zero value probes this machine.
type Options struct {
	// Sysroot is where sys/, proc/driver/ and dev/ are looked for.
	Sysroot string
	Timeout time.Duration
}

// Probe asks every source at once and merges the answers. A source that fails
// costs only its own facts, and is told of in the host's Observations. The
// host has no benchmark yet: see [Complete].
func Probe(ctx context.Context, o Options) (probe.Host, error) {
	if o.Sysroot != "" {
		if _, err := os.ReadDir(o.Sysroot); err != nil {
			return probe.Host{}, fmt.Errorf("the sysroot: %w", err)
		}
	}
	timeout := cmp.Or(o.Timeout, DefaultTimeout)
	deadline, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	sources := o.sources()
	observations := make([]probe.Observation, len(sources))
	var wg sync.WaitGroup
	for i, s := range sources {
		wg.Go(func() { observations[i] = s.observe(deadline, timeout) })
	}
	facts := system.Facts(ctx)
	if wg.Wait(); ctx.Err() != nil {
		return probe.Host{}, ctx.Err()
	}
	numberPlatforms(observations)
	h := probe.Merge(observations)
	if slices.ContainsFunc(h.Devices, func(d probe.Device) bool { return d.Name.Source == probe.Derived && d.PCIID.Known() }) {
		sysfs.Name(observations[0].Cards)
		h = probe.Merge(observations)
	}
	h.System = facts
	return h, nil
}

type source struct {
	name   probe.Source
	driver string
	ask    func(context.Context) probe.Observation
}

// sources has PCI first.
func (o Options) sources() []source {
	file := func(name probe.Source, read func(root string) probe.Observation) source {
		return source{name, "", func(context.Context) probe.Observation { return read(cmp.Or(o.Sysroot, "/")) }}
	}
	child := func(name probe.Source, driver opencl.Driver) source {
		return source{name, driver.Name, func(ctx context.Context) probe.Observation {
			return askChild(ctx, name, driver.Env)
		}}
	}
	all := []source{
		file(probe.Sysfs, sysfs.PCI), file(probe.KFD, sysfs.KFD), file(probe.ProcNVIDIA, sysfs.ProcNVIDIA),
		child(probe.NVML, opencl.Driver{}), child(probe.CUDA, opencl.Driver{}), child(probe.CAL, opencl.Driver{}),
	}
	for _, driver := range opencl.Drivers() {
		all = append(all, child(probe.OpenCL, driver))
	}
	return all
}

// observe does not wait past the deadline even for a killed child: one stuck
// in a kernel driver cannot die, and a read of /proc can stick likewise.
func (s source) observe(ctx context.Context, timeout time.Duration) (o probe.Observation) {
	const timeToDie = 30 * time.Millisecond
	start, answer := time.Now(), make(chan probe.Observation, 1)
	go func() { answer <- s.ask(ctx) }()
	select {
	case o = <-answer:
	case <-ctx.Done():
		select {
		case o = <-answer:
		case <-time.After(timeToDie):
			o.Outcome = probe.TimedOut
		}
	}
	if o.Outcome == probe.TimedOut {
		o.Detail = fmt.Sprintf("no answer within %v", timeout)
	}
	o.Source, o.Driver, o.Seconds = s.name, s.driver, time.Since(start).Seconds()
	return o
}

// numberPlatforms numbers OpenCL's platforms across its drivers, and drops the
// answer of a driver that is registered twice.
func numberPlatforms(observations []probe.Observation) {
	var seen [][]probe.Sighting
	next := 0
	for i := range observations {
		o := &observations[i]
		if o.Source != probe.OpenCL || len(o.Cards) == 0 {
			continue
		}
		if slices.ContainsFunc(seen, func(cards []probe.Sighting) bool { return reflect.DeepEqual(cards, o.Cards) }) {
			o.Cards, o.Evidence = nil, "the same devices as another driver"
			continue
		}
		seen, o.Cards = append(seen, o.Cards), slices.Clone(o.Cards)
		for j := range o.Cards {
			o.Cards[j].PlatformNumber += next
		}
		next = o.Cards[len(o.Cards)-1].PlatformNumber + 1
	}
}

// Disk returns the size of the file system that holds dir, and what this user
// may still write to it, in bytes. dir need not exist yet.
func Disk(dir string) (total, free int64, err error) {
	for {
		total, free, err = system.Disk(dir)
		if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
			dir = parent
			continue
		}
		return total, free, err
	}
}

// Beacon begins the command line of a process of ours that only bears a stock client's name.
const Beacon = "fetchagent-beacon"

// StockClients returns the process ids of the stock BOINC clients that are running.
func StockClients(ctx context.Context) ([]int, error) {
	return system.Processes(ctx, Beacon, "boinc", "boinc.exe", "boinc_client", "boinc-client")
}
