package importer

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/internal/stock/datadir"
	"github.com/fetchagent/fetchagent/internal/sys/owned"
)

// carriage is a directory to be copied.
type carriage struct {
	from, to string
	skip     func(name string) bool
	// more holds further files by their names in to, and moved those that are copied from elsewhere in the old directory.
	more  map[string][]byte
	moved map[string]string
}

func (c *carriage) carry(ctx context.Context, by *owned.Copier, to string) error {
	if c.from == "" {
		if err := by.To.Mkdir(to, by.DirMode); err != nil {
			return err
		}
	} else if err := by.Tree(ctx, c.from, to, c.skip); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(c.moved)) {
		if err := cmp.Or(by.To.Mkdir(filepath.Dir(filepath.Join(to, name)), by.DirMode), by.File(c.moved[name], filepath.Join(to, name))); err != nil {
			return err
		}
	}
	return writeAll(by.To, to, c.more, store.FileMode|by.FileMode)
}

// clientsOwn accepts the files of a slot that each client makes for itself.
func clientsOwn(name string) bool {
	return strings.HasPrefix(name, store.PrivatePrefix) || slices.Contains([]string{appipc.InitDataFile, appipc.MemoryFile, datadir.TaskStateFile}, name)
}
