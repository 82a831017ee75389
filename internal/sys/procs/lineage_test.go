//go:build !windows

package procs

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"
)

func TestLineage(t *testing.T) {
	proc := fstest.MapFS{}
	start := func(pid, parent int) {
		proc[fmt.Sprint(pid, "/stat")] = &fstest.MapFile{Data: fmt.Appendf(nil, "%d (a) b) S %d%s", pid, parent, strings.Repeat(" 0", 30))}
	}
	l := Lineage{Proc: proc}
	family := func() []int { return slices.Sorted(slices.Values(l.Families([]int{10})[10])) }
	for pid, parent := range map[int]int{1: 0, 10: 1, 11: 10, 5: 11, 20: 1, 30: 31, 31: 30} {
		start(pid, parent)
	}
	if got := family(); !slices.Equal(got, []int{5, 10, 11}) {
		t.Errorf("the family is %v", got)
	}
	delete(proc, "11/stat")
	start(5, 10) // its supervisor takes the orphan
	if got := family(); !slices.Equal(got, []int{5, 10}) {
		t.Errorf("without the wrapper it is %v", got)
	}

	now := time.Unix(1e9, 0)
	shares := func(first, second string) map[int]Share {
		proc["5/task/5/schedstat"], proc["5/task/6/schedstat"] = &fstest.MapFile{Data: []byte(first)}, &fstest.MapFile{Data: []byte(second)}
		now = now.Add(8 * time.Second)
		return l.Shares(l.Families([]int{10}), now)
	}
	if got := shares("1000000000 9000000000 5", "1000000000 0 5"); len(got) > 0 {
		t.Errorf("one reading gave %v", got)
	}
	if got := shares("3000000000 13000000000 9", "2000000000 2000000000 9"); got[10] != (Share{Running: 0.375, Waiting: 0.5}) {
		t.Errorf("got %v", got)
	}
	if got := shares("0 0 0", ""); len(got) > 0 {
		t.Errorf("a kernel that keeps no count gave %v", got)
	}
}
