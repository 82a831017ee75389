package stock

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/windows"
)

// installedClient returns the directory of a client that has a mutex of its own, as other tests take the real one.
func installedClient(t *testing.T) string {
	usual := mutexName
	mutexName += rand.Text()
	t.Cleanup(func() { mutexName = usual })
	t.Setenv("ProgramData", t.TempDir())
	dir := filepath.Join(os.Getenv("ProgramData"), "BOINC")
	if err := os.Mkdir(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	return dir
}

func running(dir string) bool {
	_, is := Locate(dir)
	return is
}

func TestTheMutexIsTheInstalledClients(t *testing.T) {
	dir, aCopy := installedClient(t), t.TempDir()
	start := func() (windows.Handle, error) {
		return windows.CreateMutex(nil, false, windows.StringToUTF16Ptr(mutexName))
	}
	client, err := start()
	if _, holdErr := Hold(dir); err != nil || !running(dir+`\..\boinc\`) || running(aCopy) || !errors.Is(holdErr, ErrRunning) || !errors.Is(Stopped(dir, false), ErrRunning) {
		t.Errorf("beside a client: %v, %v; it runs: %v; in a copy: %v", err, holdErr, running(dir), running(aCopy))
	}
	if err := windows.CloseHandle(client); err != nil || running(dir) {
		t.Errorf("it outlives its mutex: %v", err)
	}

	lock, err := Hold(dir)
	if err != nil {
		t.Fatal(err)
	}
	client, err = start()
	if !errors.Is(err, windows.ERROR_ALREADY_EXISTS) || Stopped(dir, true) != nil {
		t.Errorf("under our lock, a client got %v, and we %v", err, Stopped(dir, true))
	}
	if err := errors.Join(windows.CloseHandle(client), lock.Close()); err != nil || running(dir) {
		t.Errorf("our lock stays: %v", err)
	}
}

func TestAnyOtherClientShowsByItsOpenLog(t *testing.T) {
	for _, name := range []string{"time_stats_log", "stdoutdae.txt"} {
		dir := t.TempDir()
		log, err := os.Create(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		during := running(dir) && errors.Is(Stopped(dir, true), ErrRunning)
		if log.Close(); !during || running(dir) {
			t.Errorf("%s: running while it is open: %v; after: %v", name, during, running(dir))
		}
	}
}
