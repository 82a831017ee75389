package output

import (
	"fmt"
	"io"
	"strings"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"

	"github.com/fetchagent/fetchagent/internal/text/plain"
)

// width is the column at which prose wraps.
const width = 100

// Table writes aligned columns without rules. The header may be nil.
func Table(w io.Writer, indent string, header []string, rows [][]string) {
	row := func(cells []string) table.Row {
		out := make(table.Row, len(cells))
		for i, cell := range cells {
			out[i] = plain.Line(cell)
		}
		return out
	}
	t := table.NewWriter()
	t.Style().Options = table.OptionsNoBordersAndSeparators
	t.Style().Box.PaddingLeft, t.Style().Box.PaddingRight = "", "  "
	if header != nil {
		t.AppendHeader(row(header))
	}
	for _, cells := range rows {
		t.AppendRow(row(cells))
	}
	for line := range strings.Lines(t.Render()) {
		fmt.Fprintln(w, indent+strings.TrimRight(line, " \n"))
	}
}

// Wrapped writes a paragraph after a lead, with later lines hanging under its first word.
func Wrapped(w io.Writer, lead, paragraph string) {
	hang := text.StringWidthWithoutEscSequences(lead)
	line, used := lead, hang
	for i, word := range strings.Fields(plain.Line(paragraph)) {
		// Words stay whole, unlike with the library's wrappers, so that paths and URLs can be copied.
		n := text.StringWidthWithoutEscSequences(word)
		switch {
		case i == 0:
		case used+1+n > width:
			fmt.Fprintln(w, line)
			line, used = strings.Repeat(" ", hang), hang
		default:
			line, used = line+" ", used+1
		}
		line, used = line+word, used+n
	}
	fmt.Fprintln(w, line)
}
