package service

import (
	"errors"
	"slices"
	"testing"
)

func TestTheWatcherIsInstalledWithoutPrivilege(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	windows, err := definition("windows", []string{"--config", "f"})
	if err != nil || windows.UserName == "" || !slices.Equal(windows.Arguments, []string{"watch", "--config", "f"}) {
		t.Errorf("windows: %+v, %v", windows, err)
	}
	if mac, err := definition("darwin", nil); err != nil || mac.Option["UserService"] != true {
		t.Errorf("darwin: %+v, %v", mac, err)
	}
	if _, err := definition("linux", nil); !errors.Is(err, errUseUnits) {
		t.Errorf("linux: %v", err)
	}
}
