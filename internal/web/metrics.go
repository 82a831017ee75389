package web

import (
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/sys/activity"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/version"
	"github.com/fetchagent/fetchagent/probe"
)

func serveMetrics(w http.ResponseWriter, r *http.Request, v *Overview) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) { collect(out, v) }))
	// Compression would cost a megabyte of memory, to save nothing on loopback.
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true, ErrorHandling: promhttp.ContinueOnError}).ServeHTTP(w, r)
}

// known gives a series only if there is a reading.
func known[N int64 | float64](series func(float64, ...string), value *N, scale float64, device string) {
	if value != nil {
		series(float64(*value)*scale, device)
	}
}

// collect labels by device, attached project and our own codes. No task, app or
// other name that a server chooses is a label, so the series are bounded.
func collect(out chan<- prometheus.Metric, v *Overview) {
	family := func(kind prometheus.ValueType, name, help string, labels ...string) func(float64, ...string) {
		desc := prometheus.NewDesc("fetchagent_"+name, help, labels, nil)
		return func(value float64, labels ...string) {
			out <- prometheus.MustNewConstMetric(desc, kind, value, labels...)
		}
	}
	const counter, gauge = prometheus.CounterValue, prometheus.GaugeValue
	var (
		build    = family(gauge, "build_info", "The version, and the command that serves this.", "version", "command")
		info     = family(gauge, "device_info", "The name and kind of a card, or of the CPU.", "device", "name", "resource")
		memory   = family(gauge, "device_memory_bytes", "The memory that a device has.", "device")
		idle     = family(counter, "device_idle_seconds_total", "Time in which a device had no task.", "device")
		busy     = family(counter, "device_busy_seconds_total", "Time in which a device had a task.", "device")
		state    = family(gauge, "device_state", "1 for the state that a device is in, and 0 for the others.", "device", "state")
		cause    = family(gauge, "device_idle_cause", "1 for each cause that keeps a device, or some of the CPUs, from work.", "device", "cause")
		running  = family(gauge, "device_running_tasks", "Tasks that run on a device.", "device")
		queued   = family(gauge, "device_queued_tasks", "Waiting tasks that a device is likely to run. Each counts for one device.", "device")
		queue    = family(gauge, "device_queued_seconds", "The estimated running time of those tasks.", "device")
		load     = family(gauge, "device_utilization_ratio", "The part of the time in which a card computes.", "device")
		used     = family(gauge, "device_memory_used_bytes", "The memory in use on a card.", "device")
		heat     = family(gauge, "device_temperature_celsius", "A card's temperature.", "device")
		power    = family(gauge, "device_power_watts", "What a card draws.", "device")
		limit    = family(gauge, "device_power_limit_watts", "What a card may draw.", "device")
		clock    = family(gauge, "device_clock_hertz", "The clock of a card's chip.", "device")
		slowed   = family(gauge, "device_throttled", "1 for the gravest reason for which a card's clock is held down, and 0 for the others.", "device", "reason")
		requests = family(counter, "requests_total", "Scheduler requests, by outcome.", "project", "outcome")
		received = family(counter, "tasks_received_total", "Tasks that a project has sent.", "project")
		ended    = family(counter, "tasks_ended_total", "Tasks that have run to their end, by outcome.", "project", "outcome")
		held     = family(gauge, "tasks_held", "Tasks that are not yet reported.", "project")
		last     = family(gauge, "last_request_timestamp_seconds", "When a project was last asked.", "project")
		graded   = family(gauge, "findings", "Findings that stand, by severity.", "severity")
		coded    = family(gauge, "findings_by_code", "Findings that stand, by code.", "code")
	)
	build(1, version.String(), v.Command)
	for _, d := range v.Devices {
		info(1, d.ID, d.Name, string(d.Resource))
		if d.Memory != nil {
			memory(float64(*d.Memory), d.ID)
		}
		if r := d.Live; r != nil {
			known(load, r.Utilization, 1, d.ID)
			known(used, r.UsedMemory, 1, d.ID)
			known(heat, r.Celsius, 1, d.ID)
			known(power, r.Watts, 1, d.ID)
			known(limit, r.WattLimit, 1, d.ID)
			known(clock, r.ClockMHz, 1e6, d.ID)
			for _, why := range []probe.Throttle{probe.PowerCap, probe.Brake, probe.Heat} {
				if r.Throttle != nil {
					slowed(map[bool]float64{true: 1}[why == *r.Throttle], d.ID, string(why))
				}
			}
		}
		idle(d.Totals.Idle, d.ID)
		busy(d.Totals.Busy, d.ID)
		for _, s := range activity.States() {
			state(map[bool]float64{true: 1}[s == d.State], d.ID, string(s))
		}
		for _, code := range slices.Compact(slices.Sorted(slices.Values(output.List(d.Causes, func(c activity.Cause) string { return c.Code })))) {
			cause(1, d.ID, code)
		}
		// Without the client's word, a task that runs cannot be told from one that waits.
		if !v.Blind() {
			running(float64(len(d.Running)), d.ID)
			queued(float64(d.Tasks), d.ID)
			queue(d.Seconds, d.ID)
		}
	}
	for _, p := range v.Projects {
		for outcome, n := range map[string]int{"served": p.Totals.Served, "empty": p.Totals.Empty, "report": p.Totals.Reports, "failed": p.Totals.Lost} {
			requests(float64(n), p.URL, outcome)
		}
		received(float64(p.Totals.Received), p.URL)
		ended(float64(p.Totals.Finished), p.URL, "finished")
		ended(float64(p.Totals.Failed), p.URL, "failed")
		held(float64(p.Tasks), p.URL)
		if p.Last != nil {
			last(float64(p.Last.Time), p.URL)
		}
	}
	severities, codes := map[finding.Severity]float64{finding.Error: 0, finding.Warning: 0, finding.Info: 0}, map[finding.Code]float64{}
	for _, f := range v.Findings {
		severities[f.Severity]++
		codes[f.Code]++
	}
	for severity, n := range severities {
		graded(n, string(severity))
	}
	for code, n := range codes {
		coded(n, string(code))
	}
}
