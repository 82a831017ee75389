// Package inuse waits for a file that another program has open. Windows then refuses to rename
// or delete it, and antivirus scanners, indexers and backups open each new file for a moment.
package inuse

import "time"

// Wait repeats an operation for as long as it fails for that reason, up to some two seconds.
func Wait(operation func() error) error {
	err := operation()
	for pause := time.Millisecond; pause <= 64*time.Millisecond && held(err); pause += time.Millisecond {
		time.Sleep(pause)
		err = operation()
	}
	return err
}
