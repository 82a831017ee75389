package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/internal/diagnose/bundle"
	"github.com/fetchagent/fetchagent/internal/stock"
)

// boincDirFlag is --boinc-dir, for the commands that look at the stock client.
type boincDirFlag struct {
	// named is empty unless the flag was given.
	named string
	// packed is set once named has turned out to be a bundle.
	packed bool
}

func (b *boincDirFlag) add(cmd *cobra.Command) {
	cmd.PersistentFlags().StringVar(&b.named, "boinc-dir", "", "the stock client's or fetchagent's data `DIR`, a copy or a bundle (default: the stock client's, unless only fetchagent has projects)")
	_ = cmd.MarkPersistentFlagDirname("boinc-dir") // fails only for a flag that does not exist
}

func (b *boincDirFlag) path() (string, error) {
	if b.packed = bundle.Is(b.named); b.packed {
		return unpackBundle(b.named)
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

func (b *boincDirFlag) read() (*stock.Dir, error) {
	dir, err := b.path()
	if err != nil {
		return nil, err
	}
	return stock.Read(dir)
}
