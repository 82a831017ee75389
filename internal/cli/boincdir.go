package cli

import (
	"fmt"
	"io"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/internal/diagnose/bundle"
	"github.com/fetchagent/fetchagent/internal/diagnose/posted"
	"github.com/fetchagent/fetchagent/internal/stock"
)

// boincDirFlag is --boinc-dir, for the commands that look at the stock client.
type boincDirFlag struct {
	// named is empty unless the flag was given.
	named string
	// packed is set once named has turned out to be a bundle or posted files, which are laid out in a temporary directory.
	packed bool
	// takesPosts is set for a command that can do with any of the client's files. Posts has them where named stands for several.
	takesPosts bool
	posts      []string
	stdin      io.Reader
	// unused names the posted files that were of no use.
	unused []string
}

func (b *boincDirFlag) add(cmd *cobra.Command) {
	cmd.PersistentFlags().StringVar(&b.named, "boinc-dir", "", "the stock client's or fetchagent's data `DIR`, a copy or a bundle (default: the stock client's, unless only fetchagent has projects)")
	_ = cmd.MarkPersistentFlagDirname("boinc-dir") // fails only for a flag that does not exist
}

func (b *boincDirFlag) path() (string, error) {
	info, err := os.Stat(b.named)
	switch {
	case b.posts != nil:
		return b.layOut(b.posts)
	case bundle.Is(b.named) && (!b.takesPosts || bundle.Made(b.named)):
		b.packed = true
		return unpackBundle(b.named)
	case !b.takesPosts:
	case b.named == "-", err == nil && (!info.IsDir() || posted.Loose(b.named)):
		return b.layOut([]string{b.named})
	}
	if b.named != "" {
		return b.named, nil
	}
	dir, err := stock.Find(stockPlaces())
	if err != nil {
		return "", fmt.Errorf("%w; name it with --boinc-dir", err)
	}
	return dir, nil
}

func (b *boincDirFlag) layOut(paths []string) (string, error) {
	set, err := posted.Read(paths, b.stdin)
	if err != nil {
		return "", err
	}
	files := set.Directory()
	b.packed, b.unused = true, set.Unused
	return unpack(files)
}

// collectRarely is for a command that reads a client's files and ends: nearly all that it allocates is needed until then.
func collectRarely() { debug.SetGCPercent(1600) }

func (b *boincDirFlag) read() (*stock.Dir, error) {
	dir, err := b.path()
	if err != nil {
		return nil, err
	}
	return stock.Read(dir)
}
