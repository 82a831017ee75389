package appipc

import "strings"

const linkOpen, linkClose = "<soft_link>", "</soft_link>"

// Link returns the content of a file that stands for another one. The API
// takes the path as it is, without unescaping.
func Link(path string) []byte { return []byte(linkOpen + path + linkClose + "\n") }

// Target returns the path that a file made by [Link] stands for.
func Target(content []byte) (path string, ok bool) {
	path, ok = strings.CutPrefix(string(content), linkOpen)
	path, _, _ = strings.Cut(path, linkClose)
	return path, ok
}
