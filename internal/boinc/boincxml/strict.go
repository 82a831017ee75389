package boincxml

import (
	"encoding/xml"
	"strings"
)

// WellFormed returns an element's content as strict XML. Content that is so
// already stays as it is; any other is written anew, as this package reads it.
func WellFormed(content string) string {
	var whole struct{}
	wrapped := "<content>" + content + "</content>"
	strict := xml.NewDecoder(strings.NewReader(wrapped))
	// Go's reader lets a declaration stand anywhere, and no other does.
	if strict.Decode(&whole) == nil && strict.InputOffset() == int64(len(wrapped)) && !strings.Contains(content, "<?") {
		return content
	}
	doc, err := Parse(content, "")
	if err != nil {
		return Escape(content)
	}
	var out strings.Builder
	rewrite(&out, doc.Root)
	return strings.TrimSpace(out.String())
}

// rewrite keeps of the attributes only a venue's name, as the dialect has no others that matter.
func rewrite(out *strings.Builder, e *Element) {
	if e.first == nil {
		out.WriteString(Escape(e.Text()))
	}
	for c := range e.Children() {
		tag := c.Name
		if name := c.Attr("name"); name != "" {
			tag += ` name="` + strings.ReplaceAll(Escape(name), `"`, "&quot;") + `"`
		}
		switch {
		case xml.Unmarshal([]byte("<"+tag+"/>"), new(struct{})) != nil:
		case c.SelfClosed():
			out.WriteString("\n<" + tag + "/>")
		default:
			out.WriteString("\n<" + tag + ">")
			rewrite(out, c)
			out.WriteString("</" + c.Name + ">")
		}
	}
}
