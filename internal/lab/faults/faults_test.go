package faults

import (
	"reflect"
	"slices"
	"testing"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/diagnose/rules"
)

func reproduce(t *testing.T, name Name) *Reproduction {
	t.Helper()
	f, ok := Find(string(name))
	if !ok {
		t.Fatalf("no fault %s", name)
	}
	r, err := f.Reproduce(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestEachFaultHappensAndIsDetected(t *testing.T) {
	// These lie with the server or the project, and have tests of their own.
	unavoidable := []Name{WrongResource, CALTargets}
	for _, f := range All() {
		t.Run(string(f.Name), func(t *testing.T) {
			r := reproduce(t, f.Name)
			if r.Stock.Harms[f.Harm] <= 0 {
				t.Error("the stock client comes to no harm")
			}
			if !r.Stock.found(f.Code) {
				t.Errorf("no %s among %+v", f.Code, r.Stock.Findings)
			}
			if slices.Contains(unavoidable, f.Name) {
				return
			}
			// A quota that is used up leaves nothing to finish.
			if r.Ours.Finished == 0 && f.Name != NoReason {
				t.Error("no task was finished")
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

func (r Run) found(code finding.Code) bool {
	return slices.ContainsFunc(r.Findings, func(s Sighting) bool { return s.Code == code })
}

func TestUnrequestedTasksAreNoticedAndCostNoWork(t *testing.T) {
	r := reproduce(t, WrongResource)
	if !r.Ours.found(r.Code) || r.Ours.Harms[Unrequested] > r.Stock.Harms[Unrequested] {
		t.Errorf("%g tasks were not asked for, against %g; found %+v", r.Ours.Harms[Unrequested], r.Stock.Harms[Unrequested], r.Ours.Findings)
	}
	for _, run := range []Run{r.Ours, r.Today[1]} {
		if h := run.Harms; run.Lost == 0 || run.Finished < max(r.Stock.Finished, 1) || h[Expired]+h[Late]+h[Failed] > 0 {
			t.Errorf("of %d lost tasks and the rest, %d finished against %d; harms %v", run.Lost, run.Finished, r.Stock.Finished, h)
		}
	}
	if today := r.Today[1]; today.Harms[Unrequested] > 0 || len(today.Findings) > 0 {
		t.Errorf("against today's server: %+v", today)
	}
}

func TestCrashingVersionIsNamedAndAnotherFound(t *testing.T) {
	r := reproduce(t, CALTargets)
	if !r.Ours.found(r.Code) || r.Ours.Harms[Failed] != 3 || r.Ours.Requests >= r.Stock.Requests {
		t.Errorf("%g failed in %d requests, against %g in %d; found %+v", r.Ours.Harms[Failed], r.Ours.Requests, r.Stock.Harms[Failed], r.Stock.Requests, r.Ours.Findings)
	}
	// Failures use up the bad version's quota, and the stock client then gets the good one.
	if r.Stock.Finished == 0 || r.Ours.Finished < r.Stock.Finished || r.Verdict() != Lessened {
		t.Errorf("%s, with %d finished against %d", r.Verdict(), r.Ours.Finished, r.Stock.Finished)
	}
}

func TestQuotaIsGivenAsTheReason(t *testing.T) {
	if r := reproduce(t, NoReason); r.Ours.Requests == 0 || !r.Ours.found(rules.Refused) {
		t.Errorf("%d requests; found %+v", r.Ours.Requests, r.Ours.Findings)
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
