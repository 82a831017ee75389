package input

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"time"

	"github.com/godbus/dbus/v5"
)

// A source has patience to answer, and after a failure is left alone for retry.
const patience, retry = 2 * time.Second, time.Minute

// Logind lists desktops through the system bus, which any user may. A host without either has none.
type Logind struct {
	bus     *dbus.Conn
	failed  time.Time
	failure error
}

const logind = "org.freedesktop.login1"

// Desktops implements [Sessions].
func (l *Logind) Desktops(ctx context.Context) ([]Desktop, error) {
	if time.Since(l.failed) < retry {
		return nil, l.failure
	}
	desktops, err := l.ask(ctx)
	if err == nil {
		return desktops, nil
	}
	if l.bus != nil {
		l.bus.Close()
	}
	l.bus, l.failed, l.failure = nil, time.Now(), err
	refusal, _ := errors.AsType[dbus.Error](err)
	if errors.Is(err, fs.ErrNotExist) || refusal.Name == "org.freedesktop.DBus.Error.NameHasNoOwner" || refusal.Name == "org.freedesktop.DBus.Error.ServiceUnknown" {
		l.failure = nil
	}
	return nil, l.failure
}

func (l *Logind) connect(ctx context.Context) (err error) {
	if l.bus, err = dbus.SystemBusPrivate(); err != nil {
		if !errors.As(err, new(*net.OpError)) {
			return fs.ErrNotExist // the library found no socket to try
		}
		return err
	}
	bus := l.bus
	defer context.AfterFunc(ctx, func() { bus.Close() })()
	if err := bus.Auth(nil); err != nil {
		return err
	}
	return bus.Hello()
}

func (l *Logind) ask(ctx context.Context) (desktops []Desktop, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if l.bus == nil {
		if err := l.connect(ctx); err != nil {
			return nil, err
		}
	}
	var sessions []struct {
		ID         string
		UID        uint32
		User, Seat string
		Path       dbus.ObjectPath
	}
	err = l.bus.Object(logind, "/org/freedesktop/login1").CallWithContext(ctx, logind+".Manager.ListSessions", dbus.FlagNoAutoStart).Store(&sessions)
	for _, s := range sessions {
		var all map[string]dbus.Variant
		if s.Seat == "" || l.bus.Object(logind, s.Path).CallWithContext(ctx, "org.freedesktop.DBus.Properties.GetAll", 0, logind+".Session").Store(&all) != nil {
			continue // it is remote, or has just ended
		}
		kind := property[string](all, "Type")
		if kind != "x11" && kind != "wayland" || !property[bool](all, "Active") || property[string](all, "Class") != "user" {
			continue // terminals are read directly, and a login screen is nobody's
		}
		desktops = append(desktops, Desktop{
			Display: property[string](all, "Display"), X11: kind == "x11", Began: instant(all, "Timestamp"),
			Locked: property[bool](all, "LockedHint"), Idle: property[bool](all, "IdleHint"), Changed: instant(all, "IdleSinceHint"),
		})
	}
	return desktops, err
}

func property[T any](all map[string]dbus.Variant, name string) T {
	value, _ := all[name].Value().(T)
	return value
}

func instant(all map[string]dbus.Variant, name string) time.Time {
	if micros := property[uint64](all, name); micros > 0 {
		return time.UnixMicro(int64(micros))
	}
	return time.Time{}
}
