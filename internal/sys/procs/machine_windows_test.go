package procs

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestThisProgramIsSeenToRun(t *testing.T) {
	self, _ := os.Executable()
	running := []string{self, strings.ToUpper(filepath.Base(self)), strings.TrimSuffix(filepath.Base(self), ".exe")}
	if got, err := MachineRuns(slices.Concat(running, []string{"no such game.exe", ".exe", ""})); err != nil || !slices.Equal(got, running) {
		t.Errorf("%q, %v", got, err)
	}
	all, err := list()
	if own := all[os.Getpid()]; err != nil || own.parent != os.Getppid() || own.born == 0 {
		t.Errorf("listed as %+v, %v", own, err)
	}
}

func TestOthersTime(t *testing.T) {
	const head = 8
	before := map[int]listed{4: {born: 1, cpu: 100}, head: {born: 5}, 20: {born: 2, cpu: 900}, 24: {born: 2, cpu: 50}}
	now := map[int]listed{
		4:    {born: 1, cpu: 101},
		head: {born: 5, cpu: 1000},
		12:   {born: 6, cpu: 1000, parent: head},
		16:   {born: 7, cpu: 1000, parent: 12},
		20:   {born: 9, cpu: 20},                // a new one with an old number
		24:   {born: 2, cpu: 350, parent: head}, // its parent's number has passed to us
		28:   {born: 9, cpu: 1000, lowered: true},
	}
	if got := othersTime(before, now, head); got != 321*time.Nanosecond {
		t.Errorf("got %v", got)
	}
}
