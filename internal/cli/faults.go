package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/internal/lab/faults"
	"github.com/fetchagent/fetchagent/internal/text/output"
)

func newFaults(g *globals) *cobra.Command {
	var names []string
	for _, f := range faults.All() {
		names = append(names, string(f.Name))
	}
	return &cobra.Command{
		Use:   "faults [NAME]",
		Short: "List the known faults of work fetch, or reproduce one",
		Long: `Faults lists the faults that volunteers have reported of BOINC's work fetch.

With a name it reproduces one: a built-in host fetches from a modelled project,
on a virtual clock, once by the stock client's rules and once by fetchagent's.
It shows what each got, and what the audit found. No GPU or network is needed.`,
		Example:   "  fetchagent faults\n  fetchagent faults unlike-cards",
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: names,
		RunE: func(cmd *cobra.Command, args []string) error {
			chosen := faults.All()
			if len(args) == 1 {
				f, ok := faults.Find(args[0])
				if !ok {
					return usagef("no fault is called %q; the names are %s", args[0], strings.Join(names, ", "))
				}
				chosen = []faults.Fault{f}
			}
			var played []*faults.Reproduction
			for _, f := range chosen {
				r, err := f.Reproduce(cmd.Context())
				if err != nil {
					return err
				}
				played = append(played, r)
			}
			if len(args) == 1 {
				return g.print(cmd, newFaultView(played[0]))
			}
			return g.print(cmd, faultsView{output.List(played, newFaultView)})
		},
	}
}
