package cli

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/internal/lab/sim"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

// simulationView is the view of the policies compared on one host or on many.
type simulationView struct {
	Hosts      int                        `json:"hosts"`
	MixedHosts int                        `json:"mixed_hosts"`
	Days       float64                    `json:"days"`
	Seed       uint64                     `json:"seed"`
	Policies   map[string]simulatedPolicy `json:"policies"`
	// Behind lists the hosts on which the device policy did over 2% less useful work, the worst first.
	Behind []hostBehind `json:"hosts_behind"`
	// Page is the file that the timelines were written to.
	Page *string `json:"page"`

	fleet   sim.Fleet
	totals  [sim.Policies]sim.Totals
	summary sim.Summary
}

// rounded is a figure without its last digits, in which processors that fuse a multiplication and an addition differ.
type rounded = float32

// simulatedPolicy holds one policy's measures, added up over the hosts.
type simulatedPolicy struct {
	UnfitStarts    int     `json:"unfit_starts"`
	Requests       int     `json:"requests"`
	RequestsPerDay float64 `json:"requests_per_host_day"`
	UsefulFLOP     rounded `json:"useful_flop"`
	MixedLost      rounded `json:"mixed_lost_device_seconds"`
	Lost           rounded `json:"lost_device_seconds"`
	Idle           rounded `json:"idle_device_seconds"`
	Finished       int     `json:"finished_tasks"`
	Failed         int     `json:"failed_tasks"`
	Late           int     `json:"late_tasks"`
	Expired        int     `json:"expired_tasks"`
	ShareDistance  rounded `json:"share_distance"`
	// Devices is empty unless there is one host.
	Devices []simulatedDevice `json:"devices"`
}

// simulatedDevice is the time of a card, or of all the CPUs, in device-seconds.
type simulatedDevice struct {
	Name       string  `json:"name"`
	PCIAddress *string `json:"pci_address"`
	Count      int     `json:"count"`
	Idle       rounded `json:"idle_seconds"`
	Lost       rounded `json:"lost_seconds"`
}

// hostBehind is a host on which the device policy lost.
type hostBehind struct {
	Name string `json:"name"`
	// Ratio is its useful work over that of the better stock setting.
	Ratio rounded `json:"useful_work_ratio"`
}

// newSimulationView returns the view of at least one comparison.
func newSimulationView(fleet sim.Fleet, seed uint64) *simulationView {
	v := &simulationView{
		Hosts: len(fleet), Days: fleet[0].Seconds / secondsPerDay, Seed: seed, Policies: map[string]simulatedPolicy{},
		fleet: fleet, summary: fleet.Summary(),
	}
	for _, c := range fleet {
		if c.Mixed() {
			v.MixedHosts++
		}
	}
	v.Behind = output.List(v.summary.Behind, func(c *sim.Comparison) hostBehind { return hostBehind{c.Name, rounded(1 + c.Gain())} })
	for p := range sim.Policies {
		t := fleet.Totals(p)
		var tracks []sim.Track
		if v.Hosts == 1 {
			tracks = fleet[0].Results[p].Devices
		}
		v.totals[p], v.Policies[p.String()] = t, simulatedPolicy{
			UnfitStarts: t.UnfitStarts, Requests: t.Requests, RequestsPerDay: v.perHostDay(t.Requests), UsefulFLOP: rounded(t.UsefulFLOP),
			MixedLost: rounded(t.MixedLost), Lost: rounded(t.CPU.Lost + t.GPU.Lost), Idle: rounded(t.CPU.Idle + t.GPU.Idle),
			Finished: t.Finished, Failed: t.Failed, Late: t.Late, Expired: t.Expired, ShareDistance: rounded(t.ShareDistance),
			Devices: output.List(tracks, newSimulatedDevice),
		}
	}
	return v
}

func newSimulatedDevice(t sim.Track) simulatedDevice {
	d := simulatedDevice{Name: "CPU", Count: t.Count, Idle: rounded(t.Idle + t.Starved), Lost: rounded(t.Lost())}
	if t.Card != nil {
		d.Name, d.PCIAddress = t.Card.Name.Value, t.Card.PCIAddress.Ptr()
	}
	return d
}

func (v *simulationView) perHostDay(n int) float64 { return float64(n) / float64(v.Hosts) / v.Days }

var policyTitles = [sim.Policies]string{"device", "stock", "stock, all GPUs"}

// WriteText writes the view for a terminal.
func (v *simulationView) WriteText(w io.Writer) {
	output.Wrapped(w, "", v.heading())
	if v.Hosts == 1 {
		for i := range v.fleet[0].Projects {
			p := &v.fleet[0].Projects[i]
			output.Wrapped(w, "  "+p.Name+": ", simulatedProjectWords(p))
		}
	}
	fmt.Fprintln(w)
	output.Table(w, "", append([]string{""}, policyTitles[:]...), v.measures())
	fmt.Fprintln(w)
	output.Wrapped(w, "", lostTimeWords)
	if v.Hosts > 1 {
		fmt.Fprintln(w, "\nThe device policy against the better stock setting:")
		output.Table(w, "  ", nil, v.verdicts())
		if len(v.Behind) > 0 {
			fmt.Fprintln(w)
			output.Wrapped(w, "", v.behindWords())
		}
	}
	if v.Page != nil {
		fmt.Fprintf(w, "\nThe timelines are in %s.\n", *v.Page)
	} else {
		fmt.Fprintln(w, "\nAdd --html FILE for a timeline of each device.")
	}
}

const lostTimeWords = "Time is lost when a device is idle while some project has work that it could run, is running a task that fails, or could be running a faster version."

func (v *simulationView) heading() string {
	if v.Hosts == 1 {
		return fmt.Sprintf("Simulated %s for %s, seed %d: %s.", v.fleet[0].Name, words.Span(v.fleet[0].Seconds), v.Seed, simulatedHostWords(v.fleet[0]))
	}
	return fmt.Sprintf("Simulated %d generated hosts for %s, seed %d: %d are mixed, with unlike cards or several vendors.",
		v.Hosts, words.Span(v.fleet[0].Seconds), v.Seed, v.MixedHosts)
}

func simulatedHostWords(c *sim.Comparison) string {
	tracks := c.Results[sim.Device].Devices
	return fmt.Sprintf("%s, %s and a buffer of %s plus %s", words.Count(tracks[0].Count, "CPU"), words.Count(len(tracks)-1, "GPU"), words.Span(c.Buffer.Min), words.Span(c.Buffer.Extra))
}

func simulatedProjectWords(p *sim.Project) string {
	traits := []string{"share " + words.Decimal(p.Share, 2)}
	add := func(has bool, format string, args ...any) {
		if has {
			traits = append(traits, fmt.Sprintf(format, args...))
		}
	}
	add(math.IsInf(p.Refill, 1), "its jobs are queued once")
	add(p.Refill > 0 && !math.IsInf(p.Refill, 1), "a batch of jobs about every %s", words.Span(p.Refill))
	add(p.Overrun != 0 && p.Overrun != 1, "jobs take %s times their estimate", words.Decimal(p.Overrun, 2))
	limits := p.Model.Config.Limits
	add(limits.Total.Tasks+limits.CPU.Tasks+limits.GPU.Tasks+len(p.Model.Config.AppLimits) > 0, "a limit on tasks in progress")
	add(p.AppConfig.ProjectMaxConcurrent > 0, "at most %d running", p.AppConfig.ProjectMaxConcurrent)
	for _, a := range p.AppConfig.Apps {
		add(a.MaxConcurrent > 0, "at most %d of %s running", a.MaxConcurrent, a.Name)
	}
	add(p.Outages > 0, "down %s of the time", percentOf(p.Outages, 1))
	add(p.LostReplies > 0, "%s of replies lost", percentOf(p.LostReplies, 1))
	return strings.Join(traits, ", ")
}

func percentOf(part, whole float64) string {
	if whole == 0 {
		return "-"
	}
	return words.Decimal(100*part/whole, 1) + "%"
}

// operations words a number of floating-point operations.
func operations(flop float64) string {
	if flop >= 1e18 {
		return words.Decimal(flop/1e18, 2) + " EFLOP"
	}
	return words.Decimal(flop/1e15, 2) + " PFLOP"
}

func deviceDays(seconds float64) string {
	return words.Decimal(seconds/secondsPerDay, 1) + " device-days"
}

// measures returns a row for each measure, with a cell for each policy after its name.
func (v *simulationView) measures() (rows [][]string) {
	add := func(name string, cell func(sim.Policy, sim.Totals) string) {
		row := []string{name}
		for p := range sim.Policies {
			row = append(row, cell(p, v.totals[p]))
		}
		rows = append(rows, row)
	}
	addCount := func(name string, n func(sim.Totals) int) {
		add(name, func(_ sim.Policy, t sim.Totals) string { return strconv.Itoa(n(t)) })
	}
	add("Useful work", func(_ sim.Policy, t sim.Totals) string { return operations(t.UsefulFLOP) })
	if first := v.fleet[0]; v.Hosts == 1 {
		for d := range first.Results[sim.Device].Devices {
			add(trackName(first.Results[sim.Device].Devices, d), func(p sim.Policy, _ sim.Totals) string {
				return spentWords(first.Spent(&first.Results[p].Devices[d]))
			})
		}
	} else {
		add("CPUs", func(_ sim.Policy, t sim.Totals) string { return spentWords(t.CPU) })
		add("GPUs", func(_ sim.Policy, t sim.Totals) string { return spentWords(t.GPU) })
		add("Lost on mixed hosts", func(_ sim.Policy, t sim.Totals) string { return deviceDays(t.MixedLost) })
	}
	addCount("Starts on an unfit card", func(t sim.Totals) int { return t.UnfitStarts })
	addCount("Tasks finished", func(t sim.Totals) int { return t.Finished })
	addCount("Tasks failed", func(t sim.Totals) int { return t.Failed })
	addCount("Tasks late", func(t sim.Totals) int { return t.Late })
	addCount("Tasks expired", func(t sim.Totals) int { return t.Expired })
	add("Distance from shares", func(_ sim.Policy, t sim.Totals) string { return percentOf(t.ShareDistance, 1) })
	add("Requests a host a day", func(_ sim.Policy, t sim.Totals) string { return words.Decimal(v.perHostDay(t.Requests), 1) })
	return rows
}

func spentWords(s sim.Spent) string {
	return percentOf(s.Idle, s.All) + " idle, " + percentOf(s.Lost, s.All) + " lost"
}

// trackName gives a card's address only where another has its name, as the table is wide enough.
func trackName(tracks []sim.Track, i int) string {
	card := tracks[i].Card
	if card == nil {
		return words.Count(tracks[i].Count, "CPU")
	}
	name := words.ShortName(card.Name.Value)
	if slices.ContainsFunc(tracks, func(o sim.Track) bool { return o.Card != nil && o.Card != card && o.Card.Name.Value == card.Name.Value }) {
		name += " (" + strings.TrimPrefix(card.ID, "0000:") + ")"
	}
	if card.Memory().Known() {
		name += ", " + words.Size(card.Memory().Value)
	}
	return name
}

func (v *simulationView) verdicts() [][]string {
	s := &v.summary
	return [][]string{
		{"Device time lost on mixed hosts", changeWords(s.MixedLost)},
		{"Useful work on the other hosts", changeWords(s.OtherFLOP)},
		{"Late tasks on the other hosts", fmt.Sprintf("%.0f against %.0f", s.OtherLate.Device, s.OtherLate.Stock)},
		{"Hosts within 2% in useful work, or better", fmt.Sprintf("%d of %d", v.Hosts-len(s.Behind), v.Hosts)},
		{"Requests", changeWords(s.Requests)},
	}
}

func changeWords(p sim.Pair) string {
	switch {
	case p.Device == p.Stock:
		return "the same"
	case p.Stock == 0:
		return "some, against none"
	case p.Device < p.Stock:
		return percentOf(p.Stock-p.Device, p.Stock) + " less"
	}
	return percentOf(p.Device-p.Stock, p.Stock) + " more"
}

func (v *simulationView) behindWords() string {
	const most = 10
	hosts := output.List(v.Behind[:min(len(v.Behind), most)], func(h hostBehind) string {
		return fmt.Sprintf("%s (by %s)", h.Name, percentOf(float64(1-h.Ratio), 1))
	})
	if rest := len(v.Behind) - most; rest > 0 {
		hosts = append(hosts, fmt.Sprint(rest, " more"))
	}
	return "It does less useful work on " + words.And(hosts) + ". To look at one, replace --hosts by --only and its number."
}
