package words

import (
	"fmt"
	"strings"

	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/probe/coproc"
)

// Lacks words shortfalls as "4096 MB of memory, not 6144 MB".
func Lacks(shortfalls []coproc.Shortfall) string {
	nouns := map[coproc.Property]string{
		coproc.CUDA: "CUDA", coproc.CAL: "CAL", coproc.OpenCL: "OpenCL", coproc.FP64: "double precision",
		coproc.ComputeCapability: "compute capability", coproc.CUDAVersion: "CUDA", coproc.DriverVersion: "driver",
		coproc.OpenCLVersion: "OpenCL", coproc.OpenCLRevision: "OpenCL runtime", coproc.CALVersion: "CAL", coproc.CALTarget: "CAL target",
	}
	return strings.Join(output.List(shortfalls, func(s coproc.Shortfall) string {
		have, need := s.Property.Format(s.Have), s.Property.Format(s.Need)
		switch s.Property {
		case coproc.CUDA, coproc.CAL, coproc.OpenCL, coproc.FP64:
			return "no " + nouns[s.Property]
		case coproc.Memory, coproc.TaskMemory:
			return fmt.Sprintf("%s of memory, not %s", have, need)
		}
		return fmt.Sprintf("%s %s, not %s", nouns[s.Property], have, need)
	}), "; ")
}
