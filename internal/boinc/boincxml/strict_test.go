package boincxml

import "testing"

func TestWellFormed(t *testing.T) {
	for in, want := range map[string]string{
		"":                                "",
		"<id>7</id>\n <a k='v'>&amp;</a>": "<id>7</id>\n <a k='v'>&amp;</a>",
		"R&D":                             "R&amp;D",
		"<url>http://x/?a=1&b=2</url>":    "<url>http://x/?a=1&amp;b=2</url>",
		"<id>7":                           "<id>7</id>",
		"<id>7</id></content><content>":   "<id>7</id>\n<content></content>",
		"<id>\x03\uffff7</id>":            "<id>7</id>",
		"<?xml version='1.0'?><on/>":      "<on/>",
		`<venue name="a&b"><on/></venue>`: "<venue name=\"a&amp;b\">\n<on/></venue>",
	} {
		if got := WellFormed(in); got != want {
			t.Errorf("%q: got %q, want %q", in, got, want)
		}
	}
}
