package session

import (
	"os"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

var (
	user32   = windows.NewLazySystemDLL("user32.dll")
	wtsapi32 = windows.NewLazySystemDLL("wtsapi32.dll")
)

// The messages, and the events of the first.
const (
	wmPowerBroadcast, wmSessionChange, wmEndSession, wmClose, wmQuit = 0x218, 0x2B1, 0x16, 0x10, 0x12

	suspending, resumed, resumedByUser = 0x4, 0x12, 0x7
)

const (
	// Windows waits two seconds before it sleeps. Applications read their orders once a second.
	sleepGrace = 1500 * time.Millisecond
	// A sleep that has not come by then has been called off, or its end went unheard.
	sleepDue = time.Minute
)

// window is never shown. Only a program that has one is told of sleep and log-off.
type window struct {
	handle          uintptr
	end             func()
	changed, closed chan struct{}
	sleepAt         atomic.Pointer[time.Time]
}

// Watch calls end when the user logs off, Windows shuts down, or another program asks this one to close.
func Watch(end func()) (*Watcher, error) {
	w, err := open(end)
	if err != nil {
		return nil, err
	}
	return &Watcher{Read: w.read, Changed: w.changed, Close: w.close}, nil
}

func open(end func()) (*window, error) {
	w := &window{end: end, changed: make(chan struct{}, 1), closed: make(chan struct{})}
	made := make(chan error)
	go func() {
		runtime.LockOSThread() // the window is this thread's, and ends with it
		err := w.create()
		if made <- err; err != nil {
			return
		}
		var message [8]uintptr // room for a MSG
		for {
			if more, _, _ := user32.NewProc("GetMessageW").Call(uintptr(unsafe.Pointer(&message)), 0, 0, 0); int32(more) <= 0 {
				return
			}
			_, _, _ = user32.NewProc("DispatchMessageW").Call(uintptr(unsafe.Pointer(&message)))
		}
	}()
	return w, <-made
}

func (w *window) create() error {
	// One of Windows' own classes serves, once its procedure is replaced.
	class, title := windows.StringToUTF16Ptr("STATIC"), windows.StringToUTF16Ptr("fetchagent")
	handle, _, err := user32.NewProc("CreateWindowExW").Call(0, uintptr(unsafe.Pointer(class)), uintptr(unsafe.Pointer(title)), 0, 0, 0, 0, 0, 0, 0, 0, 0)
	if w.handle = handle; handle == 0 {
		return os.NewSyscallError("CreateWindowEx", err)
	}
	const procedure = ^uintptr(3) // GWLP_WNDPROC, -4
	if old, _, err := user32.NewProc("SetWindowLongPtrW").Call(handle, procedure, windows.NewCallback(w.receive)); old == 0 {
		return os.NewSyscallError("SetWindowLongPtr", err)
	}
	// Without these, a change is seen at the next reading, and modern standby only afterwards.
	for _, subscribe := range []*windows.LazyProc{wtsapi32.NewProc("WTSRegisterSessionNotification"), user32.NewProc("RegisterSuspendResumeNotification")} {
		if subscribe.Find() == nil {
			_, _, _ = subscribe.Call(handle, 0)
		}
	}
	// We are to hear of a shutdown before the applications are ended for it.
	const first = 0x3FF
	return os.NewSyscallError("SetProcessShutdownParameters", windows.SetProcessShutdownParameters(first, 0))
}

func (w *window) receive(handle, message, event, detail uintptr) uintptr {
	switch message = uintptr(uint32(message)); {
	case message == wmPowerBroadcast && event == suspending:
		w.sleepAt.Store(new(time.Now()))
		w.tell()
		time.Sleep(sleepGrace)
	case message == wmPowerBroadcast && (event == resumed || event == resumedByUser):
		w.sleepAt.Store(nil)
		w.tell()
	case message == wmSessionChange:
		w.tell()
	case message == wmClose, message == wmEndSession && event != 0:
		// Once this returns, Windows may end the process.
		if w.end(); message == wmEndSession {
			<-w.closed
		}
		return 0
	}
	result, _, _ := user32.NewProc("DefWindowProcW").Call(handle, message, event, detail)
	return result
}

func (w *window) tell() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

func (w *window) read() State {
	at := w.sleepAt.Load()
	return State{Remote: Place() == Away, Sleeping: at != nil && time.Since(*at) < sleepDue}
}

func (w *window) close() {
	close(w.closed)
	_, _, _ = user32.NewProc("PostMessageW").Call(w.handle, wmQuit, 0, 0)
}

// Seat is where a session is shown.
type Seat int

// The seats.
const (
	Screen  Seat = iota // the machine's own
	Away                // on another computer, or nowhere
	Service             // it has no desktop, as for a service or under SSH
)

// Place returns this process's.
func Place() Seat {
	var own uint32
	_ = windows.ProcessIdToSessionId(windows.GetCurrentProcessId(), &own) // its own cannot be refused
	switch own {
	case 0:
		return Service
	case windows.WTSGetActiveConsoleSessionId():
		return Screen
	}
	return Away
}
