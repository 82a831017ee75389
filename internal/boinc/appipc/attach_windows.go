package appipc

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Attach opens the memory of [InitData.MemoryName], which whoever comes first
// creates. It lies in the log-on session, and is open to its creator's account.
func (d *InitData) Attach() (Memory, error) {
	name, err := windows.UTF16PtrFromString("shm_" + d.MemoryName)
	if err != nil {
		return nil, err
	}
	mapping, err := windows.CreateFileMapping(windows.InvalidHandle, nil, windows.PAGE_READWRITE, 0, MemoryBytes, name)
	if mapping == 0 {
		return nil, os.NewSyscallError("CreateFileMapping", err)
	}
	view, err := windows.MapViewOfFile(mapping, windows.FILE_MAP_WRITE, 0, 0, MemoryBytes)
	if err != nil {
		return nil, errors.Join(os.NewSyscallError("MapViewOfFile", err), windows.CloseHandle(mapping))
	}
	return &Mapped{
		Bytes:   unsafe.Slice((*byte)(unsafe.Add(nil, view)), MemoryBytes),
		Release: func() error { return errors.Join(windows.UnmapViewOfFile(view), windows.CloseHandle(mapping)) },
	}, nil
}
