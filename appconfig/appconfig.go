// Package appconfig reads, checks and edits the files with which volunteers
// configure BOINC: app_config.xml, cc_config.xml, app_info.xml and preferences.
//
// People write these files by hand, and the stock client drops or misreads
// much of what they get wrong without a word. Every file therefore has two
// readings: what its author meant, and what the stock client does with it.
//
// Functions take a file's bytes as they are on disk, because a byte order mark
// changes the second reading. Empty content stands for a file that is not there.
// Processor types are spelt as BOINC spells them: CPU, NVIDIA, ATI, intel_gpu
// and apple_gpu.
package appconfig

import (
	"path/filepath"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
)

// MaxBytes is the size of the largest file that is read. Real ones have a few kilobytes.
const MaxBytes = textfile.MB

// maxTags counts opening and closing ones. Real files have a few hundred.
const maxTags = 20_000

// Kind is a kind of configuration file, named for its root element.
type Kind string

// The kinds.
const (
	KindAppConfig    Kind = "app_config"
	KindClientConfig Kind = "cc_config"
	KindAppInfo      Kind = "app_info"
	KindPreferences  Kind = "global_preferences"
)

// KindOf tells a file's kind. A name that the stock client looks for decides, as
// it does for the client; then the root element; then how the name begins.
func KindOf(path string, content []byte) (kind Kind, ok bool) {
	name := strings.ToLower(filepath.Base(path))
	if kind := Kind(strings.TrimSuffix(name, ".xml")); schemas[kind] != nil {
		return kind, true
	} else if name == PreferencesFile || name == PreferencesOverrideFile {
		return KindPreferences, true
	}
	text, _, _ := decodeText(content[:min(len(content), maxTags)])
	doc, _ := boincxml.Parse(text, "") // past a limit, what was read so far will do
	for e := range doc.Root.Children() {
		if kind := Kind(strings.ToLower(e.Name)); schemas[kind] != nil {
			return kind, true
		}
	}
	for _, kind := range []Kind{KindAppConfig, KindClientConfig, KindAppInfo} {
		if strings.HasPrefix(name, string(kind)) {
			return kind, true
		}
	}
	return KindPreferences, strings.HasPrefix(name, "global_prefs")
}

// Reading is a file read both ways.
type Reading[T any] struct {
	// Meant is what the author meant. What is too ambiguous to tell is left out.
	Meant T
	// Stock is what the stock client puts into effect.
	Stock T
	// Findings is what [Check] finds without knowing the host.
	Findings []Fault
	// Values lists all that the author meant, whether or not Meant has a field for it.
	Values []Value
}

func read[T any](kind Kind, content []byte, decode func(*setting) T) (Reading[T], error) {
	r, err := Check(kind, content, Host{})
	if err != nil {
		return Reading[T]{}, err
	}
	return Reading[T]{Meant: decode(r.meant), Stock: decode(r.stock), Findings: r.Findings, Values: r.Values()}, nil
}
