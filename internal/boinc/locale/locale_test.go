package locale

import (
	"flag"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/text/unicode/norm"
)

var update = flag.Bool("update", false, "rewrite marks.tsv from the catalogues in $FETCHAGENT_BOINC_SOURCE")

// wanted has the telling words of each translated message that a diagnosis needs.
var wanted = []string{
	FromServer, "Message from account manager",
	"missing account key", "changed its security key", "code signing key", "support CPU type", "support computers of type", "support operating system",
	"computer type is not supported", "software is too old", "Newer BOINC version required", "newer version of BOINC is needed",
	"GPU is required to run tasks", "applications you have selected", "set to not accept them", "driver to process tasks", "driver to use all",
	"doesn't have a usable version", "Syntax error in app_info.xml", "File referenced in app_info.xml",
	"Couldn't write state file", "Error in cc_config.xml", "Missing end tag in cc_config.xml", "Missing start tag in cc_config.xml",
	"Unexpected text in cc_config.xml", "Unrecognized tag in cc_config.xml", "Some tasks need more memory", "Master URL changed from",
	"using an old URL", "used the wrong URL", "A new version of", "HTTP_PROXY environment variable", "cannot be used for CUDA",
}

func TestGloss(t *testing.T) {
	for text, want := range map[string][]string{
		"Nachricht vom Server: Dieses Projekt unterstützt keine Computer vom Typ arm": {FromServer, "support computers of type"},
		"Dieses Projekt unterstu\u0308tzt keine Computer vom Typ":                     {"support computers of type"},
		"NACHRICHT  VOM\nSERVER":            {FromServer},
		"Scheduler request completed":       nil,
		"Der Server ist heute sehr langsam": nil,
		"":                                  nil,
	} {
		if got := Gloss(text); !slices.Equal(got, want) {
			t.Errorf("Gloss(%q) = %q, want %q", text, got, want)
		}
	}
}

// TestMarks holds every translation of every message against the marks.
func TestMarks(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(os.Getenv("FETCHAGENT_BOINC_SOURCE"), "locale", "*", "BOINC-Client.po"))
	if len(files) == 0 {
		t.Skip("FETCHAGENT_BOINC_SOURCE does not name BOINC's source")
	}
	var all []translation
	lines := map[string]bool{}
	for _, file := range files {
		all = append(all, catalogue(t, file)...)
	}
	if *update {
		for _, file := range files {
			own := catalogue(t, file)
			usage := ""
			for _, tr := range slices.Concat(own, catalogue(t, strings.Replace(file, "Client", "Manager", 1))) {
				usage += strings.ToLower(tr.text) + "\n"
			}
			for _, tr := range own {
				if words := []byte(markOf(tr, all, usage)); tr.gloss != "" && len(words) > 0 {
					lines[tr.gloss+"\t"+fmt.Sprintf(markFormat, crc32.ChecksumIEEE(words[:keyBytes]), len(words), crc32.ChecksumIEEE(words))+"\n"] = true
				}
			}
		}
		marks = strings.Join(slices.Sorted(maps.Keys(lines)), "")
		if err := os.WriteFile("marks.tsv", []byte(marks), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for _, tr := range all {
		// Where translators gave two messages the same words, either may be meant.
		same := slices.ContainsFunc(all, func(o translation) bool { return o.gloss != tr.gloss && strings.Contains(o.folded, tr.folded) })
		if got := strings.Join(Gloss(strings.ReplaceAll(tr.text, "%s", "X")), "; "); got != tr.gloss && !same {
			t.Errorf("%q is glossed %q, want %q", tr.text, got, tr.gloss)
		}
	}
}

type translation struct{ gloss, text, folded string }

var (
	entry = regexp.MustCompile(`(?m)^msgid ((?:".*"\n)+)msgstr ((?:".*"\n)+)`)
	token = regexp.MustCompile(`[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[^\s\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]+`)
	wide  = regexp.MustCompile(`[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]`)
)

func catalogue(t *testing.T, file string) (all []translation) {
	data, err := os.ReadFile(file)
	if err != nil && !os.IsNotExist(err) {
		t.Fatal(err)
	}
	join := func(quoted string) (text string) {
		for line := range strings.Lines(quoted) {
			part, _ := strconv.Unquote(strings.TrimSpace(line))
			text += part
		}
		return text
	}
	for _, m := range entry.FindAllStringSubmatch(strings.ReplaceAll(string(data), "\r", "")+"\n", -1) {
		if english, text := join(m[1]), join(m[2]); english != "" && text != "" && text != english {
			tr := translation{text: text, folded: fold(text)}
			if i := slices.IndexFunc(wanted, func(w string) bool { return strings.Contains(english, w) }); i >= 0 {
				tr.gloss = wanted[i]
			}
			all = append(all, tr)
		}
	}
	return all
}

// markOf picks a short run of a translation's words that no other message has, and whose words are the rarest in its language.
func markOf(tr translation, all []translation, usage string) (best string) {
	const enough = 16 // letters, of which an ideograph is worth two
	least := math.Inf(1)
	for part := range strings.SplitSeq(strings.ToLower(norm.NFC.String(tr.text)), "%s") {
		tokens := token.FindAllString(part, -1)
		for from := range tokens {
			cost := 0.0
			for to := from + 1; to <= len(tokens) && tr.gloss != ""; to++ {
				cost += math.Log(float64(1 + strings.Count(usage, tokens[to-1])))
				words := strings.Trim(strings.Join(tokens[from:to], ""), ".:,;。")
				size := len([]rune(words)) + len(wide.FindAllString(words, -1))
				if len(words) < keyBytes || size < enough && (from > 0 || to < len(tokens)) ||
					slices.ContainsFunc(all, func(o translation) bool { return o.gloss != tr.gloss && strings.Contains(o.folded, words) }) {
					continue
				}
				if cost += 100 * float64(max(enough-size, 0)); cost < least {
					best, least = words, cost
				}
				break
			}
		}
	}
	return best
}
