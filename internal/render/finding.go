package render

import (
	"fmt"
	"io"

	"github.com/fetchagent/fetchagent/finding"
)

// Finding is any check's finding, in words.
type Finding struct {
	Code     finding.Code     `json:"code"`
	Severity finding.Severity `json:"severity"`
	Message  string           `json:"message"`
	Fix      string           `json:"fix"`
}

func writeFindings(w io.Writer, indent string, findings []Finding) {
	for _, f := range findings {
		writeWrapped(w, fmt.Sprintf("%s%s: ", indent, f.Severity), fmt.Sprintf("%s [%s]", f.Message, f.Code))
		if f.Fix != "" {
			writeWrapped(w, indent+"  fix: ", f.Fix)
		}
	}
}
