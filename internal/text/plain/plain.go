// Package plain turns text from servers, drivers and files into text that a
// terminal only displays.
package plain

import (
	"strings"
	"unicode"
)

// Line returns s on one line, with each control code, and each code that
// reorders text, replaced by U+FFFD.
func Line(s string) string { return clean(s, ' ') }

// Block is [Line] for text whose line breaks and tabs matter.
func Block(s string) string { return clean(s, 0) }

func clean(s string, blank rune) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\r':
			return -1
		case r == '\n' || r == '\t':
			if blank != 0 {
				return blank
			}
		case unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			return unicode.ReplacementChar
		}
		return r
	}, s)
}
