package detect

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/probe"
)

func postedCards(t *testing.T, parse func(string) (probe.Host, error), text string) string {
	t.Helper()
	h, err := parse(text)
	if err != nil {
		t.Fatal(err)
	}
	var cards []string
	for _, d := range h.Devices {
		cards = append(cards, strings.TrimSpace(fmt.Sprintln(d.Name.Value, d.Memory().Value>>20, d.DriverVersion.Value)))
	}
	return strings.Join(cards, "; ")
}

func TestSMIAsPosted(t *testing.T) {
	for name, want := range map[string]string{
		"smi-table.txt":     "NVIDIA GeForce RTX 4070 12282 570.86.16; NVIDIA GeForce GTX 1650 4096 570.86.16",
		"smi-table-610.txt": "NVIDIA GeForce RTX 5070 12227 610.57.04",
		"smi-query.txt":     "NVIDIA GeForce RTX 4080 SUPER 16376 595.71.05",
	} {
		text := sharedtest.Read(t, sharedtest.Sample(t, "field-cases/hardware/"+name))
		squeezed := "See:\r\n> " + strings.ReplaceAll(regexp.MustCompile(` +`).ReplaceAllString(text, " "), "\n", "\r\n> ")
		for _, form := range []string{text, squeezed, strings.ReplaceAll(text, "595.71.05", "595.71.05 [Deprecated; use KMD Version]")} {
			if got := postedCards(t, Parse, form); got != want {
				t.Errorf("%s, want %s, from\n%s", got, want, form)
			}
		}
	}
}

func TestCardsThatAreOnlyCountedStayUnknown(t *testing.T) {
	const state = "<host_info><coprocs><coproc_cuda><count>2</count><name>GTX 1660</name><totalGlobalMem>6442450944</totalGlobalMem></coproc_cuda></coprocs></host_info>"
	for text, want := range map[string]string{
		state: "GTX 1660 6144; NVIDIA GPU 0",
		"Coprocessors\t[2] NVIDIA NVIDIA GeForce GTX 1660 SUPER (6143MB) driver: 535.98 OpenCL: 3.0, INTEL Intel(R) UHD Graphics 630 (6515MB) OpenCL: 2.1": "NVIDIA GeForce GTX 1660 SUPER 6143 535.98; NVIDIA GPU 0 535.98; Intel(R) UHD Graphics 630 6515",
		"AMD AMD Radeon RX 6600 (8176MB) OpenCL: 2.0": "AMD Radeon RX 6600 8176",
	} {
		if got := postedCards(t, Parse, text); got != want {
			t.Errorf("%s, want %s", got, want)
		}
	}
	if got := postedCards(t, ParseCounted, state); got != "GTX 1660 6144; GTX 1660 6144" {
		t.Errorf("as counted: %s", got)
	}
}
