package bundle

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
)

// Redaction works twice over. Markup keeps only numbers and the text of tags
// known to be harmless, so that a tag nobody foresaw loses its text. What is kept
// is then searched for every private value met anywhere, and for whatever looks
// like a key or an address.

var (
	// private tags lose even a number, and their values are searched for elsewhere.
	private = regexp.MustCompile(`(?i)auth(enticator)?$|passw|cpid|cross_project|email|hash|nonce|signature|_key$|token|` +
		`^(user|team|host|account)_?id$|user_?name|team_name|login|domain_name|device_name|ip_addr|mac_addr|server_name|no_proxy|serial|uuid|product_name`)
	// telling tags hold numbers by which an account or a host could be looked up.
	telling = regexp.MustCompile(`_credit$|_create_time$|^timezone$`)
	// dropped blocks lose all that is in them.
	dropped = regexp.MustCompile(`(?is)<stderr_out>.*?(</stderr_out>|\z)|<project_specific>.*?(</project_specific>|\z)|<gui_urls>.*?(</gui_urls>|\z)|` +
		`<rss_feeds>.*?(</rss_feeds>|\z)|<msg_from_host>.*?(</msg_from_host>|\z)|<trickle_down>.*?(</trickle_down>|\z)`)
	// piece is a comment, an element in which < is not markup, a tag, or text.
	piece = regexp.MustCompile(`(?s)<!--.*?(?:-->|\z)|<(message|user_name|team_name|command_line)(?:\s[^<>]*)?>(.*?)</(?:message|user_name|team_name|command_line)>|` +
		`<(/?)([A-Za-z_][\w.:-]*)([\s/][^<>]*)?>|<\?xml[^<>]*>|<?[^<]*`)
	harmless = strings.Fields(`name app app_name user_friendly_name project_name wu_name result_name file_name open_name
		master_url source_project plan_class platform platform_name alt_platform type api_version host_venue message client_brand
		no_rsc no_rsc_pref no_rsc_apps no_rsc_ams rsc_type p_vendor p_model p_features os_name os_version vendor extensions warning
		opencl_platform_version opencl_device_version opencl_driver_version platform_vendor calversion model`)
	numeric   = regexp.MustCompile(`(?i)^([-+\d.,:e%/ ]{0,32}|true|false|yes|no|on|off)$`)
	attribute = regexp.MustCompile(`\s(name|priority)\s*=\s*"[^"]*"`)

	urlExtras = regexp.MustCompile(`(://)[^/\s@]*@|(://[^\s?]*)\?\S*`)
	shapes    = regexp.MustCompile(`(?i)[\w.+-]+@[\w-]+(\.[\w-]+)+|(\d+_)?[[:xdigit:]]{32,}|[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|` +
		`\b[[:xdigit:]]{2}([:-][[:xdigit:]]{2}){5}\b|[a-z]:[/\\]Users[/\\][^/\\\n]{1,64}[/\\]|(/home/|/Users/|[a-z]:\\Users\\)[^/\\\s]+|` +
		`\b(computer|host|user|team)[ _]?id[:=]? ?\d+|\b(authenticator|auth|passw(or)?d|token|key)=\S+`)
	// byteEscape is how BOINC writes each byte of a character beyond ASCII.
	byteEscape = regexp.MustCompile(`&#\d{3};`)
	addresses  = regexp.MustCompile(`\b\d{1,3}(\.\d{1,3}){3}\b|[[:xdigit:]]{1,4}(:[[:xdigit:]]{0,4}){2,7}`)
	// common words are no secret even as somebody's name, and the bundle would be unreadable without them.
	common = strings.Fields("amd apple ati boinc cpu cuda gpu intel linux localhost nvidia opencl")
)

const removed = "removed"

type redactor struct {
	secrets map[string]bool
	pattern *regexp.Regexp
	// Each address and each key has one stand-in, wherever it occurs.
	standIns map[netip.Addr]string
	numbers  map[string]int
	// private remembers the answers of the pattern, as a state repeats a few tags a million times.
	private map[string]bool
}

func newRedactor() *redactor {
	return &redactor{secrets: map[string]bool{}, standIns: map[netip.Addr]string{}, numbers: map[string]int{}, private: map[string]bool{}}
}

func (r *redactor) isPrivate(tag string) bool {
	is, known := r.private[tag]
	if !known {
		is = private.MatchString(tag)
		r.private[tag] = is
	}
	return is
}

// collect notes the private values of a text.
func (r *redactor) collect(text string) {
	tag := ""
	for _, m := range piece.FindAllStringSubmatch(strings.NewReplacer("<!--", "", "-->", "").Replace(text), -1) {
		switch {
		case m[1] != "" && r.isPrivate(m[1]):
			r.secret(spellings(m[2])...)
		case m[4] == "" && m[1] == "" && tag != "" && r.isPrivate(tag):
			r.secret(spellings(m[0])...)
		}
		if tag = ""; m[3] == "" {
			tag = m[4]
		}
	}
}

// spellings returns a value as it is written, and as a message or the log may have it.
func spellings(written string) []string {
	raw := boincxml.Unescape(byteEscape.ReplaceAllStringFunc(written, func(escape string) string {
		if n, err := strconv.ParseUint(escape[2:5], 10, 8); err == nil {
			return string([]byte{byte(n)})
		}
		return escape
	}))
	return []string{written, boincxml.Unescape(written), raw}
}

func (r *redactor) secret(values ...string) {
	for _, v := range values {
		v = string([]rune(strings.TrimSpace(v))) // a pattern sees each byte that is not UTF-8 as U+FFFD
		_, notAddress := netip.ParseAddr(v)
		if len(v) >= 3 && len(v) <= 256 && notAddress != nil && !slices.Contains(common, strings.ToLower(v)) {
			r.secrets[v], r.pattern = true, nil
		}
	}
}

// text cleans text that is kept.
func (r *redactor) text(s string) string {
	s = shapes.ReplaceAllStringFunc(urlExtras.ReplaceAllString(s, "$1$2"), func(found string) string {
		// Task names often hold a hash, and must stay distinct.
		if r.numbers[found] == 0 {
			r.numbers[found] = len(r.numbers) + 1
		}
		return fmt.Sprint(removed, r.numbers[found])
	})
	s = addresses.ReplaceAllStringFunc(s, func(found string) string {
		addr, err := netip.ParseAddr(found)
		if err != nil || addr.IsLoopback() {
			return found
		}
		if r.standIns[addr] == "" {
			r.standIns[addr] = fmt.Sprintf("192.0.2.%d", len(r.standIns)%254+1)
		}
		return r.standIns[addr]
	})
	return r.withoutSecrets(s)
}

func (r *redactor) withoutSecrets(s string) string {
	if len(r.secrets) == 0 {
		return s
	}
	if r.pattern == nil {
		var quoted []string
		for _, secret := range slices.SortedFunc(maps.Keys(r.secrets), func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) }) {
			quoted = append(quoted, regexp.QuoteMeta(secret))
		}
		r.pattern = regexp.MustCompile(`(?i)` + strings.Join(quoted, "|"))
	}
	var splices []boincxml.Splice
	for _, at := range r.pattern.FindAllStringIndex(s, -1) {
		// A short name counts only as a whole word: "vol" is not in "volume".
		const distinctive = 8
		before, _ := utf8.DecodeLastRuneInString(s[:at[0]])
		after, _ := utf8.DecodeRuneInString(s[at[1]:])
		if inWord := func(c rune) bool { return unicode.IsLetter(c) || unicode.IsDigit(c) }; at[1]-at[0] >= distinctive || !inWord(before) && !inWord(after) {
			splices = append(splices, boincxml.Splice{Start: at[0], End: at[1], Text: removed})
		}
	}
	return boincxml.Apply(s, splices...)
}

// markup cleans a file. It keeps the lines, and the faults of a file written by hand.
func (r *redactor) markup(text string) string {
	text = dropped.ReplaceAllStringFunc(text, lineEnds)
	var out strings.Builder
	inExclusion := false
	tag := "" // the one that the next text is the value of
	for _, m := range piece.FindAllStringSubmatch(text, -1) {
		switch whole := m[0]; {
		case strings.HasPrefix(whole, "<!--"):
			out.WriteString("<!--" + lineEnds(whole))
			if strings.HasSuffix(whole, "-->") {
				out.WriteString(" -->")
			}
			continue
		case strings.HasPrefix(whole, "<?xml") && strings.HasSuffix(whole, ">"):
			out.WriteString(r.text(whole))
		case m[1] != "":
			head := whole[:strings.IndexByte(whole, '>')]
			out.WriteString("<" + m[1] + r.attributes(head) + ">" + r.value(false, m[1], m[2]) + "</" + m[1] + ">")
		case m[4] != "":
			out.WriteString("<" + m[3] + m[4] + r.attributes(m[5]) + ">")
		case strings.HasPrefix(whole, "<"):
			out.WriteString("<" + r.value(false, "", whole[1:]))
		default:
			out.WriteString(r.value(inExclusion, tag, whole))
		}
		if tag = ""; m[3] == "" && !strings.HasSuffix(m[5], "/") {
			tag = m[4]
		}
		if m[4] == "exclude_gpu" {
			inExclusion = tag != ""
		}
	}
	return out.String()
}

func (r *redactor) attributes(rest string) string {
	kept := r.text(strings.Join(attribute.FindAllString(rest, -1), ""))
	if strings.HasSuffix(rest, "/") {
		kept += "/"
	}
	return kept
}

// value cleans the text of a tag, or with tag "" text between tags.
func (r *redactor) value(inExclusion bool, tag, text string) string {
	value := strings.TrimFunc(text, func(c rune) bool { return unicode.IsSpace(c) || unicode.Is(unicode.Cf, c) })
	before, after, _ := strings.Cut(text, value)
	switch tag = strings.ToLower(tag); {
	case value == "":
		return text
	case r.isPrivate(tag) || telling.MatchString(tag):
		if !numeric.MatchString(value) {
			value = removed + lineEnds(value)
		} else if value != "0" {
			value = "1"
		}
	case tag != "" && numeric.MatchString(value) && !addresses.MatchString(value) && (len(value) < 8 || !r.secrets[value]):
	case slices.Contains(harmless, tag), tag == "url" && inExclusion:
		value = r.text(value)
	default:
		value = removed + lineEnds(value)
	}
	return before + value + after
}

func lineEnds(s string) string {
	return strings.Map(func(c rune) rune {
		if c != '\r' && c != '\n' {
			return -1
		}
		return c
	}, s)
}
