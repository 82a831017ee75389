package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/diagnose/rules"
	"github.com/fetchagent/fetchagent/internal/telemetry"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
)

// Probe is the view of the probe command.
type Probe struct {
	Host     ProbedHost        `json:"host"`
	GPUs     []ProbedGPU       `json:"gpus"`
	Sources  []ProbedSource    `json:"sources"`
	Findings []finding.Finding `json:"findings"`
	SavedTo  *string           `json:"saved_to"`

	host          probe.Host
	verbose, live bool
}

// ProbedGPU is a card and, with --live, its reading.
type ProbedGPU struct {
	GPU
	*telemetry.Live
}

// ProbedHost is the machine apart from its GPUs.
type ProbedHost struct {
	About        *string     `json:"about"`
	Platform     *string     `json:"platform"`
	AltPlatforms []string    `json:"alt_platforms"`
	OSName       *string     `json:"os_name"`
	OSVersion    *string     `json:"os_version"`
	CPUs         *int        `json:"cpus"`
	CPUVendor    *string     `json:"cpu_vendor"`
	CPUModel     *string     `json:"cpu_model"`
	CPUFeatures  []string    `json:"cpu_features"`
	Memory       *int64      `json:"memory_bytes"`
	Swap         *int64      `json:"swap_bytes"`
	FLOPS        *float64    `json:"p_fpops"`
	IOPS         *float64    `json:"p_iops"`
	OpenCLCPUs   []OpenCLCPU `json:"opencl_cpus"`
}

// OpenCLCPU is the processor as an OpenCL platform offers it.
type OpenCLCPU struct {
	Name           string `json:"name"`
	PlatformVendor string `json:"platform_vendor"`
	Version        string `json:"device_version"`
}

// ProbedSource is how asking one source went.
type ProbedSource struct {
	Source   probe.Source  `json:"source"`
	Driver   *string       `json:"driver"`
	Outcome  probe.Outcome `json:"outcome"`
	Detail   *string       `json:"detail"`
	Evidence *string       `json:"evidence"`
	Devices  int           `json:"devices"`
	Seconds  *float64      `json:"seconds"`
}

// NewProbe makes the view. savedTo is the profile that was written, or "".
func NewProbe(h probe.Host, savedTo string, verbose bool) Probe {
	s := h.System
	return Probe{
		Host: ProbedHost{
			About: output.OrNull(h.About), Platform: output.OrNull(s.Platform), AltPlatforms: append([]string{}, s.AltPlatforms...),
			OSName: output.OrNull(s.OSName), OSVersion: output.OrNull(s.OSVersion), CPUs: output.OrNull(s.CPUs), CPUVendor: output.OrNull(s.CPUVendor),
			CPUModel: output.OrNull(s.CPUModel), CPUFeatures: strings.Fields(s.CPUFeatures), Memory: output.OrNull(int64(s.Memory)),
			Swap: output.OrNull(int64(s.Swap)), FLOPS: output.OrNull(h.Benchmark.FLOPS), IOPS: output.OrNull(h.Benchmark.IOPS),
			OpenCLCPUs: output.List(h.OpenCLCPUs, func(c probe.OpenCLCPU) OpenCLCPU {
				return OpenCLCPU{c.Info.Name, c.PlatformVendor, c.Info.DeviceVersion}
			}),
		},
		GPUs: output.List(h.Devices, func(d probe.Device) ProbedGPU { return ProbedGPU{GPU: newGPU(&d)} }),
		Sources: output.List(h.Observations, func(o probe.Observation) ProbedSource {
			return ProbedSource{o.Source, output.OrNull(o.Driver), o.Outcome, output.OrNull(o.Detail), output.OrNull(o.Evidence), len(o.Cards), output.OrNull(o.Seconds)}
		}),
		Findings: probe.Rules.Check(h), SavedTo: output.OrNull(savedTo), host: h, verbose: verbose,
	}
}

// with adds readings, if there are any.
func (v Probe) with(e *telemetry.Evidence) Probe {
	if v.live = e != nil; v.live {
		for i := range v.GPUs {
			v.GPUs[i].Live = new(e.Live(v.GPUs[i].ID))
		}
		v.Findings = append(v.Findings, rules.OfTelemetry(e, true)...)
	}
	return v
}

// WriteText implements the terminal's form.
func (v Probe) WriteText(w io.Writer) {
	if v.host.About != "" {
		output.Wrapped(w, "", v.host.About)
		fmt.Fprintln(w)
	}
	if rows := systemRows(v.host); len(rows) > 0 {
		output.Table(w, "", nil, rows)
		fmt.Fprintln(w)
	}
	writeGPUs(w, "", v.host)
	if v.live && len(v.GPUs) > 0 && !writeLive(w, output.List(v.GPUs, func(g ProbedGPU) cardLive { return cardLive{g.ID, *g.Live} })) {
		fmt.Fprintln(w, "\nNothing is known of what these cards are doing.")
	}
	if v.verbose {
		for i := range v.host.Devices {
			d := &v.host.Devices[i]
			fmt.Fprintf(w, "\n%s\n", d.ID)
			output.Table(w, "  ", []string{"Fact", "Value", "Source", "Others say"}, output.List(factsOf(d), func(f gpuFact) []string {
				return []string{f.label, cmp.Or(f.value, "unknown"), string(f.source), strings.Join(f.others, "; ")}
			}))
		}
		fmt.Fprintln(w)
		output.Table(w, "", []string{"Source", "Outcome", "Devices", "Time", "Detail"}, output.List(v.host.Observations, sourceRow))
	}
	if len(v.Findings) > 0 {
		fmt.Fprintln(w)
		writeFindings(w, "", v.Findings)
	}
	if v.SavedTo != nil {
		fmt.Fprintf(w, "\nSaved the profile to %s. Replay it with --host.\n", *v.SavedTo)
	}
}

func systemRows(h probe.Host) (rows [][]string) {
	add := func(known bool, label, value string) {
		if known {
			rows = append(rows, []string{label, strings.TrimSpace(value)})
		}
	}
	s, b := h.System, h.Benchmark
	add(s.Platform != "", "Platform", strings.Join(append([]string{s.Platform}, s.AltPlatforms...), ", "))
	add(s.OSName != "", "System", s.OSName+": "+s.OSVersion)
	add(s.CPUs > 0, "Processor", fmt.Sprintf("%d x %s", s.CPUs, cmp.Or(s.CPUModel, "unknown")))
	add(b.FLOPS > 0, "Benchmark", fmt.Sprintf("%s and %s billion integer operations a second, each CPU", words.Speed(b.FLOPS), words.Decimal(b.IOPS/1e9, 1)))
	add(s.Memory > 0, "Memory", words.Size(s.Memory))
	for _, c := range h.OpenCLCPUs {
		add(true, "OpenCL CPU", fmt.Sprintf("%s (OpenCL %v)", c.Info.Name, probe.ParseVersion(c.Info.DeviceVersion)))
	}
	return rows
}

func sourceRow(o probe.Observation) []string {
	took := ""
	if o.Seconds > 0 {
		took = words.Decimal(1000*o.Seconds, 0) + " ms"
	}
	return []string{strings.TrimSpace(string(o.Source) + " " + o.Driver), string(o.Outcome), fmt.Sprint(len(o.Cards)), took, cmp.Or(o.Detail, o.Evidence)}
}

// Hosts is the view of the hosts command.
type Hosts struct {
	Hosts []BuiltinHost `json:"hosts"`
}

// BuiltinHost is a host that --host takes by name.
type BuiltinHost struct {
	Name  string   `json:"name"`
	About string   `json:"about"`
	GPUs  []string `json:"gpus"`
}

// NewHosts lists the built-in hosts.
func NewHosts() (Hosts, error) {
	var v Hosts
	for _, name := range probe.BuiltinNames() {
		h, err := probe.Builtin(name)
		if err != nil {
			return v, err
		}
		v.Hosts = append(v.Hosts, BuiltinHost{name, h.About, output.List(h.Devices, func(d probe.Device) string { return d.Name.Value })})
	}
	return v, nil
}

// WriteText implements the terminal's form.
func (v Hosts) WriteText(w io.Writer) {
	output.Table(w, "", []string{"Name", "Host"}, output.List(v.Hosts, func(h BuiltinHost) []string { return []string{h.Name, h.About} }))
}
