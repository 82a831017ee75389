package power

import "unsafe"

var getSystemPowerStatus = kernel32.NewProc("GetSystemPowerStatus")

// OnBattery reports whether the machine is running on a battery. It says no where it cannot tell.
func OnBattery() bool {
	const offline = 0
	var status struct {
		mains byte
		_     [2]uint32
	}
	ok, _, _ := getSystemPowerStatus.Call(uintptr(unsafe.Pointer(&status)))
	return ok != 0 && status.mains == offline
}
