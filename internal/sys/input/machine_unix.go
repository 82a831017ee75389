//go:build unix

package input

import "os"

// Machine returns this machine's sources. It connects to nothing until they are read.
func Machine() *Sources {
	return &Sources{Dev: os.DirFS("/dev"), Sessions: &Logind{}, Screens: &X11{}, Display: os.Getenv("DISPLAY")}
}
