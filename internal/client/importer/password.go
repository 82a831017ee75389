package importer

import (
	"bytes"
	"crypto/rand"
	"strings"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/boinc/codesign"
	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/sys/owned"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
)

// The agent always has a password. Where the stock client had none, the agent's is lent
// to its directory, as the Manager and boinccmd look there, and its own file waits beside it.
const emptyPasswordFile = guirpc.PasswordFile + ".empty"

func blank(password []byte) bool {
	text, _ := textfile.Decode(bytes.NewReader(password), appconfig.MaxBytes) // it has been read within that limit
	return strings.TrimSpace(text) == ""
}

func ensurePassword(own []byte) []byte {
	if blank(own) {
		return []byte(rand.Text() + "\n")
	}
	return own
}

// lendPassword can be repeated after a kill at any step.
func (s *session) lendPassword() error {
	ours, err := owned.Get(s.agent, guirpc.PasswordFile, appconfig.Content)
	if err != nil || blank(ours) {
		return err
	}
	theirs, err := owned.Get(s.stock, guirpc.PasswordFile, appconfig.Content)
	switch {
	case err != nil:
		return err
	case !blank(theirs) && !s.stock.Has(emptyPasswordFile):
		return nil
	case blank(theirs) && s.stock.Has(guirpc.PasswordFile):
		if err := s.stock.Rename(guirpc.PasswordFile, emptyPasswordFile); err != nil {
			return err
		}
	}
	if err := s.stock.Write(guirpc.PasswordFile, ours, 0o600); err != nil {
		return err
	}
	s.stock.Share(guirpc.PasswordFile, "boinc", s.Volunteer)
	return nil
}

// reclaimPassword puts the stock client's empty file back, unless the volunteer has since chosen a password there.
func (s *session) reclaimPassword() error {
	if !s.stock.Has(emptyPasswordFile) {
		return nil
	}
	theirs, err := owned.Get(s.stock, guirpc.PasswordFile, appconfig.Content)
	if err != nil {
		return err
	}
	if codesign.Sum(theirs) != s.kept.Settings[guirpc.PasswordFile] {
		return s.stock.Remove(emptyPasswordFile)
	}
	return s.stock.Rename(emptyPasswordFile, guirpc.PasswordFile)
}
