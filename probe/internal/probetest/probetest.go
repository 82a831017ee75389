// Package probetest helps tests to state what a host's cards should be.
package probetest

import (
	"fmt"
	"strings"

	"github.com/fetchagent/fetchagent/probe"
)

// Summaries gives a line for each card, with memory in whole MiB.
func Summaries(h probe.Host) []string {
	var lines []string
	for _, d := range h.Devices {
		parts := []string{d.ID, d.Name.Value}
		add := func(present bool, text string) {
			if present {
				parts = append(parts, text)
			}
		}
		add(d.StockNumber.Known(), fmt.Sprint("#", d.StockNumber.Value))
		add(true, "board "+mebibytes(d.BoardMemory)+" usable "+mebibytes(d.UsableMemory))
		add(d.ComputeCapability.Known(), "cc "+d.ComputeCapability.Value.String())
		add(d.CUDA != nil, "cuda "+d.CUDAVersion.Value.String())
		add(d.CAL != nil, fmt.Sprint("cal ", d.CALTarget.Value))
		add(d.OpenCL != nil, "cl "+d.OpenCLVersion.Value.String())
		add(d.FP64.Value, "fp64")
		add(d.Integrated.Value, "integrated")
		add(!d.Usable(), string(d.Unusable))
		lines = append(lines, strings.Join(parts, " "))
	}
	return lines
}

func mebibytes(f probe.Fact[int64]) string {
	if !f.Known() {
		return "?"
	}
	return fmt.Sprint(f.Value >> 20)
}
