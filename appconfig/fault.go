package appconfig

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

// A rule is declared beside the pass that checks for it, which words each
// fault and makes its repair. The passes are not rows of a [finding.Table]
// because each reads a text that those before it have mended.
type rule finding.Entry

var rules []finding.Entry

func define(code finding.Code, severity finding.Severity, meaning string) rule {
	rules = append(rules, finding.Entry{Code: code, Topic: finding.Files, Severity: severity, Meaning: meaning})
	return rule(rules[len(rules)-1])
}

// Rules lists what a check can find. A fault that the stock client suffers from is always an error.
func Rules() []finding.Entry { return slices.Clone(rules) }

// Fault is a finding at a place in a file. Its message names no file; see [Fault.In].
type Fault struct {
	finding.Finding
	Line int    // from 1; 0 when it is about the whole file
	Tag  string // the element concerned
	// Suggestion is what was probably meant in place of what was typed.
	Suggestion string
	// Repairable says that [Report.Repaired] mends it.
	Repairable bool
	// Effect says what this fault alone makes the stock client do.
	Effect string
}

// In returns the finding with its file, line and effect in the message.
func (f Fault) In(path string) finding.Finding {
	if f.Subject.File = path; f.Line > 0 {
		path = fmt.Sprintf("%s:%d", path, f.Line)
	}
	f.Message = strings.TrimSpace(path + ": " + f.Message + " " + f.Effect)
	return f.Finding
}

var onTheStockClient = regexp.MustCompile(`(, (so|which) the|\. The) stock client.*`)

// For words a fault for another client, which mends what it can as it reads, and takes no file that it is unsure of.
func (f Fault) For(client string) Fault {
	if f.Effect = ""; f.Repairable || f.Severity == finding.Error {
		f.Message = onTheStockClient.ReplaceAllLiteralString(f.Message, ".")
	}
	f.Message = strings.NewReplacer("The stock client", client, "the stock client", client).Replace(f.Message)
	return f
}

func (r rule) fault(tag, message, fix string) Fault {
	return Fault{Finding: finding.Finding{Code: r.Code, Severity: r.Severity, Message: message, Fix: fix}, Tag: tag}
}

// meaning gives the suggestion, if there is one, and the fix of typing it where there is no other.
func (f Fault) meaning(suggestion string) Fault {
	f.Suggestion, f.Fix = suggestion, cmp.Or(f.Fix, "Write "+suggestion+".")
	return f
}

func (f Fault) errorIf(grave bool) Fault {
	if grave {
		f.Severity = finding.Error
	}
	return f
}

func (f Fault) discarding() Fault {
	f.Severity, f.Effect = finding.Error, "The stock client discards the whole file."
	return f
}

// weigh records what the stock client loses by a fault.
func (f *Fault) weigh(mended, faulty *setting) {
	if faulty.discarded() {
		*f = f.discarding()
	} else if effect := differences(mended, faulty); effect != nil {
		f.Severity, f.Effect = finding.Error, effectInWords(effect)
	}
}

// quoted quotes what someone typed, cut to a readable length.
func quoted(s string) string {
	if runes := []rune(s); len(runes) > 80 {
		s = string(runes[:77]) + "..."
	}
	return `"` + s + `"`
}

// settingInWords turns "app pulsar: gpu_usage" into "pulsar's gpu_usage".
func settingInWords(name string) string {
	if strings.HasPrefix(name, "exclude_gpu ") {
		return "an exclusion"
	}
	if owner, tag, ok := strings.Cut(name, ": "); ok {
		return strings.TrimPrefix(owner, "app ") + "'s " + tag
	}
	return name
}

// effectInWords words what the stock client reads differently because of one fault.
func effectInWords(effect []Difference) string {
	const shown = 3
	var dropped, misread []string
	everyCard := false
	for _, d := range effect {
		switch {
		case d.Stock == "":
			dropped = append(dropped, settingInWords(d.Setting))
		case d.Stock == EveryDevice && d.Meant != "":
			everyCard = true
		case d.Meant != "":
			misread = append(misread, fmt.Sprintf("reads %s as %s", settingInWords(d.Setting), d.Stock))
		}
	}
	if len(dropped) > shown {
		dropped = append(dropped[:shown], words.Count(len(dropped)-shown, "more setting"))
	}
	misread = misread[:min(len(misread), shown)]
	if everyCard {
		misread = append(misread, "excludes every card, not only the one meant")
	}
	if dropped != nil {
		misread = append(misread, "drops "+words.And(dropped))
	}
	if misread == nil {
		return "The stock client misreads it."
	}
	return "The stock client " + words.And(misread) + "."
}
