package finding

import (
	"fmt"
	"slices"
	"testing"
)

func TestTable(t *testing.T) {
	var table Table[[]Subject]
	each := func(subjects []Subject, report func(Finding)) {
		for _, s := range subjects {
			report(Finding{Subject: s})
		}
	}
	symptom := table.Add(Rule[[]Subject]{Code: "symptom", Topic: Requests, Severity: Warning, Check: each})
	table.Add(Rule[[]Subject]{Code: "cause", Topic: Cards, Severity: Warning, Hides: []Code{symptom}, Check: func(_ []Subject, report func(Finding)) {
		report(Finding{Subject: Subject{Project: "a", Device: "0"}})
	}})
	table.Add(Rule[[]Subject]{Code: "grave", Topic: Sources, Severity: Info, Check: func(_ []Subject, report func(Finding)) {
		report(Finding{Severity: Error})
	}})
	var got []string
	for _, f := range table.Check([]Subject{{Project: "a"}, {Project: "b"}, {Project: "a", Device: "1"}, {Device: "0", App: "x"}}) {
		got = append(got, fmt.Sprint(f.Code, ":", f.Subject.Project, f.Subject.Device))
	}
	if want := []string{"grave:", "cause:a0", "symptom:b", "symptom:a1"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestACodeHasOneRule(t *testing.T) {
	var table Table[int]
	table.Add(Rule[int]{Code: "once"})
	defer func() {
		if recover() == nil {
			t.Error("a second rule was accepted")
		}
	}()
	table.Add(Rule[int]{Code: "once"})
}
