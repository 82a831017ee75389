//go:build unix

package procs

// MachineLoad returns [Load.Read] for the programs beside this one and its family.
func MachineLoad() func() (float64, error) { return (&Load{Family: Own()}).Read }

// MachineRuns is [Running] for this machine.
func MachineRuns(programs []string) ([]string, error) { return Running(Own().Proc, programs) }
