package store

import (
	"path/filepath"

	"github.com/fetchagent/fetchagent/internal/boinc"
)

// UsageOf returns the bytes of a project's files and slots. It walks all of them.
func (s *Store) UsageOf(url string) int64 {
	name := boinc.ProjectDirName(url)
	total := s.top.Usage(filepath.Join(projectsDir, name)) + s.top.Usage(filepath.Join(partialDir, name))
	for _, owner := range s.Slots() {
		if slot := s.FindSlot(owner); owner.Project == url && slot != nil {
			total += slot.Usage(".")
		}
	}
	return total
}
