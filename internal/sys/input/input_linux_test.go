package input

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

type desktops []Desktop

func (d desktops) Desktops(context.Context) ([]Desktop, error) { return d, nil }

type screens map[string]time.Duration

func (s screens) Idle(display string) (time.Duration, error) {
	if idle, ok := s[display]; ok {
		return idle, nil
	}
	return 0, errors.New("refused")
}

func TestRead(t *testing.T) {
	now := time.Unix(1.8e9, 0)
	ago := func(minutes int) time.Time { return now.Add(-time.Duration(minutes) * time.Minute) }
	const none = -1
	for name, c := range map[string]struct {
		terminals map[string]int
		desktop   desktops
		display   string
		minutes   int
		doubt     bool
	}{
		"nothing":                  {minutes: none},
		"the latest terminal":      {terminals: map[string]int{"tty1": 9, "pts/3": 4}, minutes: 4},
		"no person's terminal":     {terminals: map[string]int{"tty": 1, "ttyS0": 1, "pts/ptmx": 1, "pts/70": 1}, minutes: none},
		"our own screen":           {terminals: map[string]int{"tty1": 9}, display: ":0", minutes: 7},
		"a forwarded screen":       {display: "localhost:10", minutes: none},
		"a screen that refuses":    {display: ":1", minutes: none, doubt: true},
		"X knows better":           {desktop: desktops{{X11: true, Display: ":0", Began: ago(20)}}, minutes: 7},
		"X is not named":           {desktop: desktops{{X11: true, Began: ago(20)}}, minutes: 7},
		"X refuses":                {desktop: desktops{{X11: true, Display: ":1", Idle: true, Changed: ago(12)}}, minutes: 12},
		"Xwayland sees only some":  {desktop: desktops{{Changed: ago(900), Began: ago(999)}}, display: ":0"},
		"just logged in":           {desktop: desktops{{Began: ago(20)}}},
		"locked":                   {desktop: desktops{{Began: ago(20), Locked: true}}, minutes: none},
		"a desktop that is silent": {desktop: desktops{{Began: ago(999)}}, minutes: none, doubt: true},
	} {
		dev := t.TempDir()
		for terminal, minutes := range c.terminals {
			path := filepath.Join(dev, terminal)
			if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600), os.Chtimes(path, ago(minutes), now)); err != nil {
				t.Fatal(err)
			}
		}
		s := Sources{Dev: os.DirFS(dev), Sessions: c.desktop, Screens: screens{":0": 7 * time.Minute, "localhost:10": 0}, Display: c.display}
		r := s.Read(t.Context(), now, []string{"/dev/pts/7", ""})
		if r.Known != (c.minutes != none) || r.Idle != time.Duration(max(c.minutes, 0))*time.Minute || (r.Doubt != "") != c.doubt {
			t.Errorf("%s: %+v", name, r)
		}
	}
}

func TestAHostWithoutABusIsIdleBeyondDoubt(t *testing.T) {
	if _, err := os.Stat("/run/dbus/system_bus_socket"); err == nil {
		t.Skip("this host has one")
	}
	t.Setenv("DBUS_SYSTEM_BUS_ADDRESS", "")
	s := Sources{Dev: os.DirFS(t.TempDir()), Sessions: &Logind{}}
	if r := s.Read(t.Context(), time.Now(), nil); r != (Reading{}) {
		t.Errorf("got %+v", r)
	}
}
