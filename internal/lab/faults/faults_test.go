package faults

import (
	"reflect"
	"slices"
	"testing"

	"github.com/fetchagent/fetchagent/finding"
)

func reproduce(t *testing.T, name Name) *Reproduction {
	t.Helper()
	f, ok := Find(string(name))
	if !ok {
		t.Fatalf("no fault %s", name)
	}
	r, err := f.Reproduce()
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestEachFaultHappensAndIsDetected(t *testing.T) {
	// These lie with the server or the project.
	unavoidable := []Name{WrongResource, CALTargets}
	for _, f := range All() {
		t.Run(string(f.Name), func(t *testing.T) {
			r := reproduce(t, f.Name)
			if r.Stock.Harms[f.Harm] <= 0 {
				t.Error("the stock client comes to no harm")
			}
			if !slices.ContainsFunc(r.Stock.Findings, func(s Sighting) bool { return s.Code == f.Code }) {
				t.Errorf("no %s among %+v", f.Code, r.Stock.Findings)
			}
			if slices.Contains(unavoidable, f.Name) {
				return
			}
			if r.Verdict() != Avoided {
				t.Errorf("%s: harm %g against %g, %d finished against %d", r.Verdict(), r.Ours.Harms[f.Harm], r.Stock.Harms[f.Harm], r.Ours.Finished, r.Stock.Finished)
			}
			if slices.ContainsFunc(r.Ours.Findings, func(s Sighting) bool { return s.Severity == finding.Error }) {
				t.Errorf("our own exchanges have errors: %+v", r.Ours.Findings)
			}
		})
	}
}

func TestScarceWorkTakesAnHourNotEightyMinutes(t *testing.T) {
	r := reproduce(t, ScarceWork)
	if stock, ours := r.Stock.BatchSeconds/60, r.Ours.BatchSeconds/60; stock < 79 || stock > 81 || ours < 59 || ours > 62 {
		t.Errorf("%g minutes against %g", ours, stock)
	}
}

func TestTodaysServerLacksTheOldFaults(t *testing.T) {
	for _, name := range []Name{WrongResource, SharedLimit, GPUOnlyRequest} {
		if r := reproduce(t, name); r.Today[0].Harms[r.Harm] > 0.05*r.Stock.Harms[r.Harm] {
			t.Errorf("%s: the stock client's harm is %g today, and was %g", name, r.Today[0].Harms[r.Harm], r.Stock.Harms[r.Harm])
		}
	}
}

func TestSameResultEachTime(t *testing.T) {
	if a, b := reproduce(t, LostExpire), reproduce(t, LostExpire); !reflect.DeepEqual([]Run{a.Stock, a.Ours}, []Run{b.Stock, b.Ours}) {
		t.Error("two reproductions differ")
	}
}

func TestDoingNoWorkAvoidsNothing(t *testing.T) {
	r := Reproduction{Fault: Fault{Harm: Failed}, Stock: Run{Finished: 10}}
	r.Stock.Harms[Failed] = 50
	if r.Verdict() != NotAvoided {
		t.Error(r.Verdict())
	}
}
