//go:build !nodrivers

package dynlib

import (
	"github.com/ebitengine/purego"
	"golang.org/x/sys/windows"
)

// open looks in the system folder only, so that a file in the current one cannot pose as a driver.
func open(name string) (uintptr, error) {
	handle, err := windows.LoadLibraryEx(name, 0, windows.LOAD_LIBRARY_SEARCH_SYSTEM32)
	return uintptr(handle), err
}

func symbol(handle uintptr, name string) uintptr {
	address, _ := windows.GetProcAddress(windows.Handle(handle), name)
	return address
}

var register = purego.RegisterFunc
