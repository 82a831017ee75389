package cli

import (
	"fmt"
	"io"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/text/output"
)

func writeFindings(w io.Writer, indent string, findings []finding.Finding) {
	for _, f := range findings {
		output.Wrapped(w, fmt.Sprintf("%s%s: ", indent, f.Severity), fmt.Sprintf("%s [%s]", f.Message, f.Code))
		if f.Fix != "" {
			output.Wrapped(w, indent+"  fix: ", f.Fix)
		}
	}
}
