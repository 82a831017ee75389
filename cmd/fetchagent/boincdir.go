package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/internal/stock"
)

// boincDirFlag is --boinc-dir, for the commands that look at the stock client.
type boincDirFlag struct {
	// named is empty unless the flag was given.
	named string
}

func (b *boincDirFlag) add(cmd *cobra.Command) {
	cmd.PersistentFlags().StringVar(&b.named, "boinc-dir", "", "the stock client's data `DIR` (default: where this platform keeps it)")
	_ = cmd.MarkPersistentFlagDirname("boinc-dir") // fails only for a flag that does not exist
}

func (b *boincDirFlag) path() (string, error) {
	if b.named != "" {
		return b.named, nil
	}
	dir, err := stock.Find(stock.Places())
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
