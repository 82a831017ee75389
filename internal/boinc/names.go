package boinc

import (
	"regexp"
	"strings"
)

// StateFile marks a directory as the stock client's.
const StateFile = "client_state.xml"

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9._-]`)

// ProjectDirName escapes a URL as the stock client does. Two URLs that differ
// only in scheme or punctuation have the same name, and must not both be attached.
func ProjectDirName(url string) string {
	if _, rest, ok := strings.Cut(url, "://"); ok {
		url = rest
	}
	name := strings.TrimSuffix(unsafeInName.ReplaceAllString(url, "_"), "_")
	if strings.Trim(name, ".") == "" {
		return "_" + name
	}
	return name
}
