//go:build !linux || !cgo || nodrivers

package nvml

var newAPI = newDirect
