package procs

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

func (l *Lineage) refresh() {
	l.parents, l.names = map[int]int{}, map[int]string{}
	list, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPPROCESS, 0)
	if err != nil {
		return
	}
	defer func() { _ = windows.CloseHandle(list) }()
	p := windows.ProcessEntry32{Size: uint32(unsafe.Sizeof(windows.ProcessEntry32{}))}
	for err := windows.Process32First(list, &p); err == nil; err = windows.Process32Next(list, &p) {
		l.parents[int(p.ProcessID)], l.names[int(p.ProcessID)] = int(p.ParentProcessID), windows.UTF16ToString(p.ExeFile[:])
	}
}

// HostPIDs reports whether process IDs here are those that drivers give.
func HostPIDs() bool { return true }
