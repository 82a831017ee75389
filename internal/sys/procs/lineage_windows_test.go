package procs

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"
)

func TestThisProgramIsInItsOwnFamily(t *testing.T) {
	l, own := Lineage{Proc: fstest.MapFS{}}, os.Getpid()
	self, _ := os.Executable()
	if family := l.Families([]int{own})[own]; !slices.Contains(family, own) || l.Name(own) != filepath.Base(self) {
		t.Errorf("the family of %q is %v", l.Name(own), family)
	}
}

func TestATaskDoesNotAdoptTheOrphansOfItsNumber(t *testing.T) {
	const task, worker, desktop, game = 8, 12, 16, 20
	var l Lineage
	l.take(map[int]listed{
		desktop: {born: 1, parent: task}, game: {born: 7, parent: desktop},
		task: {born: 5, parent: 4}, worker: {born: 6, parent: task},
	})
	if want := (map[int]int{desktop: 0, game: desktop, task: 0, worker: task}); !maps.Equal(l.parents, want) {
		t.Errorf("the parents are %v", l.parents)
	}
}
