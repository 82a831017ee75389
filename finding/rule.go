package finding

import (
	"cmp"
	"slices"
)

// Topic is a section of the manual. Topics run from causes to effects, and so
// do findings of equal severity.
type Topic int

// The topics.
const (
	Files Topic = iota
	Client
	Cards
	Tasks
	Versions
	Requests
	Sources
)

func (t Topic) String() string {
	return [...]string{
		"Configuration files", "The client", "Cards", "Tasks", "Versions and estimates", "Requests and replies", "Sources of evidence",
	}[t]
}

// Rule is all that is known of one code, given evidence of type E.
type Rule[E any] struct {
	Code  Code
	Topic Topic
	// Severity is that of its findings, unless Check gives one another.
	Severity Severity
	// Meaning is the code's line in the manual.
	Meaning string
	// Hides lists its symptoms: they are not told of a subject that it is found of.
	Hides []Code
	// Check reports each finding, in words. Evidence that lacks what it needs gives none.
	Check func(e E, report func(Finding))
}

// Entry is what the manual says of a rule.
type Entry struct {
	Code     Code
	Topic    Topic
	Severity Severity
	Meaning  string
	Hides    []Code
}

// Table holds the rules for one kind of evidence.
type Table[E any] struct{ rules []Rule[E] }

// Add returns the rule's code, so that one declaration both names and enters it.
func (t *Table[E]) Add(r Rule[E]) Code {
	if slices.ContainsFunc(t.rules, func(old Rule[E]) bool { return old.Code == r.Code }) {
		panic("two rules for " + r.Code)
	}
	t.rules = append(t.rules, r)
	slices.SortStableFunc(t.rules, func(a, b Rule[E]) int { return cmp.Compare(a.Topic, b.Topic) })
	return r.Code
}

// Entries lists the rules by topic, and then in the order in which they were added.
func (t *Table[E]) Entries() (entries []Entry) {
	for _, r := range t.rules {
		entries = append(entries, Entry{r.Code, r.Topic, r.Severity, r.Meaning, r.Hides})
	}
	return entries
}

// Check applies every rule. The gravest finding comes first, and none that another explains.
func (t *Table[E]) Check(e E) []Finding {
	all := []Finding{} // never null in JSON
	causes := map[Code][]Subject{}
	for _, r := range t.rules {
		r.Check(e, func(f Finding) {
			f.Code, f.Severity = r.Code, cmp.Or(f.Severity, r.Severity)
			all = append(all, f)
			for _, symptom := range r.Hides {
				causes[symptom] = append(causes[symptom], f.Subject)
			}
		})
	}
	all = slices.DeleteFunc(all, func(f Finding) bool { return slices.ContainsFunc(causes[f.Code], f.Subject.overlaps) })
	Sort(all)
	return all
}

// Sort puts the gravest first, and keeps the order of equals.
func Sort(all []Finding) {
	slices.SortStableFunc(all, func(a, b Finding) int { return cmp.Compare(a.Severity.Rank(), b.Severity.Rank()) })
}
