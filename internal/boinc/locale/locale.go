// Package locale recognises the messages that the Manager translates before it shows them.
package locale

import (
	_ "embed"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/unicode/norm"
)

// marks has a line for each translation: a few words of the English message, a tab, and the
// fingerprint of a few words that no other message has. The words themselves are BOINC's, and
// are not kept. TestMarks makes the file.
//
//go:embed marks.tsv
var marks string

// keyBytes is no more than the length of the shortest mark.
const keyBytes = 6

// markFormat is the sum of a mark's first keyBytes, its length in bytes, and the sum of them all.
const markFormat = "%08x %d %08x"

type mark struct {
	english string
	length  int
	sum     uint32
}

var byStart = sync.OnceValue(func() map[uint32][]mark {
	index := map[uint32][]mark{}
	for line := range strings.Lines(marks) {
		english, fingerprint, _ := strings.Cut(line, "\t")
		start, m := uint32(0), mark{english: english}
		if _, err := fmt.Sscanf(fingerprint, markFormat, &start, &m.length, &m.sum); err != nil {
			panic(err)
		}
		index[start] = append(index[start], m)
	}
	return index
})

// fold makes a text independent of letter case, spacing and the form of its accents, which mail and forums change.
func fold(text string) string {
	return strings.Join(strings.Fields(strings.ToLower(norm.NFC.String(text))), "")
}

// Gloss returns the telling English words of each translated message in a text, in order.
func Gloss(text string) (english []string) {
	index := byStart()
	for rest := []byte(fold(text)); len(rest) >= keyBytes; rest = rest[1:] {
		for _, m := range index[crc32.ChecksumIEEE(rest[:keyBytes])] {
			if m.length <= len(rest) && crc32.ChecksumIEEE(rest[:m.length]) == m.sum && !slices.Contains(english, m.english) {
				english = append(english, m.english)
			}
		}
	}
	return english
}

// FromServer is the gloss of the words that the client puts before a server's notice.
const FromServer = "Message from server"
