package coproc

import (
	"fmt"

	"github.com/fetchagent/fetchagent/probe"
)

// Property names something that a card can fall short in.
type Property string

// The properties. Their units are those of the fields of [Description]; what a
// card simply has or lacks is 1 or 0.
const (
	Vendor            Property = "vendor"
	CUDA              Property = "cuda"
	CAL               Property = "cal"
	OpenCL            Property = "opencl"
	Memory            Property = "memory"
	ComputeCapability Property = "compute-capability"
	CUDAVersion       Property = "cuda-version"
	DriverVersion     Property = "driver-version"
	OpenCLVersion     Property = "opencl-version"
	OpenCLRevision    Property = "opencl-revision"
	CALVersion        Property = "cal-version"
	CALTarget         Property = "cal-target"
	FP64              Property = "fp64"
	// TaskMemory is a task's gpu_ram, held against the memory on the board.
	TaskMemory Property = "task-memory"
)

// Format writes one of the property's numbers as people do: 705 is "7.5".
func (p Property) Format(n int64) string {
	switch p {
	case Memory, TaskMemory:
		return fmt.Sprintf("%d MB", (n+mib/2)/mib)
	case ComputeCapability, OpenCLVersion:
		return fmt.Sprintf("%d.%d", n/100, n%100)
	case DriverVersion, OpenCLRevision:
		return fmt.Sprintf("%d.%02d", n/100, n%100)
	case CUDAVersion:
		return fmt.Sprintf("%d.%d", n/1000, n%1000/10)
	case CALVersion:
		return fmt.Sprintf("%d.%d.%d", n/10_000_000, n/10_000%1000, n%10_000)
	default:
		return fmt.Sprint(n)
	}
}

// Shortfall is one way in which a card is less than what is needed.
type Shortfall struct {
	Property Property `json:"property"`
	Need     int64    `json:"need"`
	Have     int64    `json:"have"`
}

const (
	// memorySlack lets a card meet the description of its twin, or its own from
	// before a driver update: usable memory moves by a few MB.
	memorySlack = 0.02
	// driverShare is the most that a driver is taken to keep of a board whose
	// size is unknown (24 MB of 384).
	driverShare = 0.07
)

// Shortfalls returns each way in which a card is known to be less than the
// description. What is unknown of the card is no shortfall.
func (d Description) Shortfalls(card *probe.Device) []Shortfall {
	var all []Shortfall
	d.compare(card, memorySlack, func(s Shortfall, known bool) {
		if known {
			all = append(all, s)
		}
	})
	return all
}

// MetBy reports whether a card is usable and known to be all that the
// description promises, but for the memory that a driver update may take. It does not allocate.
func (d Description) MetBy(card *probe.Device) bool { return d.met(card, memorySlack) }

// TrueOf is [Description.MetBy] to the byte, as a plan class compares.
func (d Description) TrueOf(card *probe.Device) bool { return d.met(card, 0) }

func (d Description) met(card *probe.Device, slack float64) bool {
	met := card.Usable()
	d.compare(card, slack, func(Shortfall, bool) { met = false })
	return met
}

// compare calls short for each promise that the card does not keep, or is not known to.
func (d Description) compare(c *probe.Device, slack float64, short func(s Shortfall, known bool)) {
	atLeast := func(p Property, need, have int, known bool) {
		if have < need {
			short(Shortfall{p, int64(need), int64(have)}, known)
		}
	}
	offers := func(p Property, need, have, known bool) bool {
		if need && !have {
			short(Shortfall{p, 1, 0}, known)
		}
		return need && have
	}
	if !offers(Vendor, true, string(c.Vendor) == string(d.Resource), true) {
		return
	}
	d.compareMemory(c, slack, short)
	atLeast(ComputeCapability, d.ComputeCapability, hundreds(c.ComputeCapability.Value), c.ComputeCapability.Known())
	// As on the server, an unknown driver version passes.
	if have := driverNumber(c); have > 0 {
		atLeast(DriverVersion, d.DriverVersion, have, true)
	}
	if offers(CUDA, d.CUDA, c.CUDA != nil, true) {
		atLeast(CUDAVersion, d.CUDAVersion, cudaNumber(c.CUDAVersion.Value), c.CUDAVersion.Known())
	}
	if offers(CAL, d.CAL, c.CAL != nil, true) {
		atLeast(CALVersion, d.CALVersion, calNumber(c.CAL.CALVersion), c.CALVersion.Known())
		atLeast(CALTarget, d.CALTarget, c.CALTarget.Value, c.CALTarget.Known())
	}
	fp64 := c.FP64.Value || hundreds(c.ComputeCapability.Value) >= firstWithFP64
	if offers(OpenCL, d.OpenCL, c.OpenCL != nil, true) {
		atLeast(OpenCLVersion, d.OpenCLVersion, hundreds(c.OpenCLVersion.Value), c.OpenCLVersion.Known())
		atLeast(OpenCLRevision, d.OpenCLRevision, revision(c.OpenCL.DeviceVersion), true)
		fp64 = c.OpenCL.DoubleFPConfig != 0
	}
	offers(FP64, d.FP64, fp64, c.FP64.Known())
}

// compareMemory gives one shortfall at most, for the first of the three figures that falls short.
func (d Description) compareMemory(c *probe.Device, slack float64, short func(s Shortfall, known bool)) {
	less := func(need, have int64, slack float64) bool {
		isLess := float64(have) < float64(need)*(1-slack)
		if isLess {
			short(Shortfall{Memory, need, have}, have > 0)
		}
		return isLess
	}
	boardSlack := slack
	if slack > 0 && !c.BoardMemory.Known() {
		boardSlack = driverShare
	}
	if less(d.Memory, c.Memory().Value, boardSlack) || less(d.UsableMemory, usableMemory(c), slack) {
		return
	}
	if c.OpenCL != nil {
		less(d.OpenCLMemory, c.OpenCL.GlobalMemSize, slack)
	}
}

// Room says how a task's gpu_ram fits a card.
type Room int

// The fits, from best to worst.
const (
	Roomy       Room = iota // within usable memory
	RoomUnknown             // the card's memory is unknown
	Tight                   // above usable memory and within the board's: it may fail
	TooSmall                // above the memory on the board
)

// RoomFor holds a task's gpu_ram, in bytes, against a card. With Tight the
// shortfall has the usable memory, and with TooSmall the board's.
func RoomFor(gpuRAM int64, card *probe.Device) (Room, Shortfall) {
	usable, board := usableMemory(card), card.Memory().Value
	switch {
	case gpuRAM <= usable:
		return Roomy, Shortfall{}
	case !card.Memory().Known():
		return RoomUnknown, Shortfall{}
	case gpuRAM <= board, !card.BoardMemory.Known() && float64(gpuRAM)*(1-driverShare) <= float64(usable):
		return Tight, Shortfall{TaskMemory, gpuRAM, usable}
	default:
		return TooSmall, Shortfall{TaskMemory, gpuRAM, board}
	}
}

// CanRun reports whether a task fetched with the description may run on a card.
func (d Description) CanRun(gpuRAM int64, card *probe.Device) bool {
	room, _ := RoomFor(gpuRAM, card)
	return room != TooSmall && d.MetBy(card)
}

func usableMemory(c *probe.Device) int64 { return c.UsableMemory.Or(c.BoardMemory).Value }

func driverNumber(c *probe.Device) int {
	if c.Vendor != probe.NVIDIA {
		return 0
	}
	return hundreds(probe.ParseVersion(c.DriverVersion.Value))
}
