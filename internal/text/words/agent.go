package words

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Cards names cards by their IDs, even those that have gone. Without any it names the resource.
func Cards(host probe.Host, r wire.Resource, ids ...string) string {
	names := slices.Clone(ids)
	for i, id := range ids {
		if d := host.Device(id); d != nil {
			names[i] = Card(d)
		}
	}
	return cmp.Or(strings.Join(names, ", "), Resource(r))
}

// Telling drops a server's messages about lost tasks. They come one a task, and tables and findings cover them.
func Telling(messages []string) []string {
	return slices.Compact(slices.DeleteFunc(slices.Clone(messages), func(m string) bool { return strings.Contains(m, " lost task ") }))
}

// Redacted hides account keys in a text.
func Redacted(text string, keys []wire.Secret) string {
	for _, key := range keys {
		// A key that is only a few characters long is no secret, and would be found in every word.
		if len(key) >= 8 {
			text = wire.Redact(text, key)
		}
	}
	return text
}
