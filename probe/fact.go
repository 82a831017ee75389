// Package probe describes a host and each of its GPUs. It loads no driver: it
// merges what the sources observed into one [Device] a card, and reads and
// writes those observations as a profile. Sizes are bytes.
package probe

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Source names where a fact came from.
type Source string

// The sources.
const (
	NVML       Source = "nvml"
	CUDA       Source = "cuda"
	OpenCL     Source = "opencl"
	CAL        Source = "cal"
	Sysfs      Source = "sysfs" // PCI and DRM
	KFD        Source = "kfd"
	ProcNVIDIA Source = "proc-nvidia"
	// Derived marks a fact that was worked out from others.
	Derived Source = "derived"
)

// Fact is a value with its source. The zero Fact is unknown.
type Fact[T comparable] struct {
	Value  T      `json:",omitzero"` // a zero Version has no text that can be read again
	Source Source `json:",omitzero"`
}

// Known reports whether any source gave the value.
func (f Fact[T]) Known() bool { return f.Source != "" }

// Or returns f if it is known, and otherwise other.
func (f Fact[T]) Or(other Fact[T]) Fact[T] {
	if f.Known() {
		return f
	}
	return other
}

// Ptr returns the value, or nil if it is unknown, as JSON wants it.
func (f Fact[T]) Ptr() *T {
	if !f.Known() {
		return nil
	}
	return &f.Value
}

// Version is a two-part version: a compute capability, or a release of CUDA or OpenCL.
type Version struct{ Major, Minor int }

// ParseVersion reads the first two numbers of a text such as "12.4",
// "550.54.14" or "OpenCL 3.0 CUDA". It returns the zero Version if there are none.
func ParseVersion(s string) Version {
	before, after, _ := strings.Cut(strings.TrimPrefix(s, "OpenCL "), ".")
	after = after[:len(after)-len(strings.TrimLeft(after, "0123456789"))]
	if before == "" || after == "" {
		return Version{}
	}
	major, err1 := strconv.ParseUint(before, 10, 16)
	minor, err2 := strconv.ParseUint(after, 10, 16)
	if err1 != nil || err2 != nil {
		return Version{}
	}
	return Version{int(major), int(minor)}
}

func (v Version) String() string { return fmt.Sprintf("%d.%d", v.Major, v.Minor) }

// Compare orders versions, the older first.
func (v Version) Compare(w Version) int {
	return cmp.Or(cmp.Compare(v.Major, w.Major), cmp.Compare(v.Minor, w.Minor))
}

// MarshalText implements [encoding.TextMarshaler].
func (v Version) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (v *Version) UnmarshalText(text []byte) error {
	s := string(text)
	if !strings.Contains(s, ".") {
		s += ".0"
	}
	if *v = ParseVersion(s); *v == (Version{}) {
		return fmt.Errorf("%q is not a version such as 7.5", text)
	}
	return nil
}

// Size is a number of bytes. As text it may have a unit: "6 GiB", "384 MB".
// As in BOINC, MB and GB mean MiB and GiB.
type Size int64

const (
	mib = 1 << 20
	gib = 1 << 30
)

// MarshalText implements [encoding.TextMarshaler].
func (s Size) MarshalText() ([]byte, error) {
	if s%mib == 0 {
		return fmt.Appendf(nil, "%d MiB", s/mib), nil
	}
	return fmt.Appendf(nil, "%d B", s), nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Size) UnmarshalText(text []byte) error {
	lower := strings.ToLower(strings.TrimSpace(string(text)))
	number := strings.TrimRight(lower, "kmgtib")
	unit := strings.TrimSuffix(strings.TrimSuffix(lower[len(number):], "b"), "i")
	shift, known := map[string]int{"": 0, "k": 10, "m": 20, "g": 30, "t": 40}[unit]
	x, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if x = math.Ldexp(x, shift); err != nil || !known || !(x >= 0 && x < 1<<53) {
		return fmt.Errorf("%q is not a size such as 6 GiB or 384 MiB", text)
	}
	*s = Size(x)
	return nil
}
