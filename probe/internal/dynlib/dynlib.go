// Package dynlib calls C libraries without cgo. The build tag "nodrivers"
// leaves that out, for a static binary that reads sysfs alone.
package dynlib

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/probe"
)

// NoSymbol is the status that a function gives when the library lacks it.
const NoSymbol = -9999

// Names lists a library's names on each operating system, the best first.
type Names map[string][]string

// Library is an open library. It is never closed, since drivers do not survive that.
type Library struct {
	Name   string
	handle uintptr
	// lacking names the functions that were called and are not there.
	lacking []string
}

// Open loads the first of a library's names that can be.
func Open(names Names) (*Library, error) {
	err := fmt.Errorf("there is none for %s", runtime.GOOS)
	for i, name := range names[runtime.GOOS] {
		handle, openErr := open(name)
		if openErr == nil {
			return &Library{Name: name, handle: handle}, nil
		}
		if openErr = classify(name, openErr); i == 0 || errors.As(openErr, new(brokenError)) {
			err = openErr
		}
	}
	return nil, err
}

// brokenError is a library that is there and cannot be loaded.
type brokenError struct{ error }

func classify(name string, err error) error {
	// glibc starts with the name of the file that it missed, which may be one that the library needs.
	if text := err.Error(); runtime.GOOS == "linux" && !errors.Is(err, errors.ErrUnsupported) &&
		!strings.HasPrefix(text, name+": cannot open shared object file: No such file") {
		return brokenError{err}
	}
	return err
}

// Unopened is the observation for an error of [Open].
func Unopened(err error) probe.Observation {
	if errors.As(err, new(brokenError)) {
		return probe.Observation{Outcome: probe.Failed, Detail: "its library cannot be loaded", Evidence: err.Error()}
	}
	return probe.Observation{Outcome: probe.Absent, Evidence: err.Error()}
}

// Has reports whether the library has a function.
func (l *Library) Has(name string) bool { return symbol(l.handle, name) != 0 }

// Bind points fn, a function that returns an int32 status, at the first of the
// symbols that the library has. With none, it returns [NoSymbol].
func Bind[F any](l *Library, fn *F, symbols ...string) {
	for _, name := range symbols {
		if address := symbol(l.handle, name); address != 0 {
			register(fn, address)
			return
		}
	}
	stub := reflect.MakeFunc(reflect.TypeFor[F](), func([]reflect.Value) []reflect.Value {
		if name := symbols[len(symbols)-1]; !slices.Contains(l.lacking, name) {
			l.lacking = append(l.lacking, name)
		}
		return []reflect.Value{reflect.ValueOf(int32(NoSymbol))}
	})
	reflect.ValueOf(fn).Elem().Set(stub)
}

// Answer is the observation of a library that listed its cards.
func (l *Library) Answer(cards []probe.Sighting) probe.Observation { return Answer(cards, l.lacking) }

// Answer is an observation that tells which functions were wanted and not there.
func Answer(cards []probe.Sighting, lacking []string) probe.Observation {
	o := probe.Observation{Outcome: probe.Answered, Cards: cards}
	if len(lacking) > 0 {
		o.Detail = "the library lacks " + strings.Join(lacking, ", ")
	}
	return o
}

// Failure is the observation of a call that nothing can be done without.
// meanings words the statuses that are common.
func Failure(call string, status int32, meanings map[int32]string) probe.Observation {
	detail := fmt.Sprintf("%s gave error %d", call, status)
	if status == NoSymbol {
		detail = "the library lacks " + call
	} else if meaning := meanings[status]; meaning != "" {
		detail += ": " + meaning
	}
	return probe.Observation{Outcome: probe.Failed, Detail: detail}
}

// Miscount is the observation of a library that counts n cards, if no host has that many.
func Miscount(n int64) (o probe.Observation, absurd bool) {
	return probe.Observation{Outcome: probe.Failed, Detail: fmt.Sprintf("it counts %d cards", n)}, n < 0 || n > probe.MaxCards
}

// Text returns what a call writes into a buffer, or "" if it fails. The buffer
// is larger than the call is told, in case a driver overruns it.
func Text(size int, call func(buffer *byte, size uint32) int32) string {
	buffer := make([]byte, 2*size)
	if call(&buffer[0], uint32(size)) != 0 {
		return ""
	}
	text, _, _ := bytes.Cut(buffer[:size], []byte{0})
	return string(text)
}

// UUID formats 16 bytes, or returns "" if all are zero.
func UUID(b [16]byte) string {
	if b == [16]byte{} {
		return ""
	}
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
