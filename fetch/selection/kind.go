package selection

import (
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

const (
	day = 86400
	mb  = 1 << 20
	gb  = 1 << 30
)

// kind is a resource as an index, in the order of [wire.Resources].
type kind int

const (
	cpu kind = iota
	nvidia
	amd
	intel
	apple
	kinds
	anyKind = kinds
)

func (k kind) resource() wire.Resource { return wire.Resources()[k] }

// String returns the name that the server's messages use.
func (k kind) String() string {
	return [kinds]string{"CPU", "NVIDIA GPU", "AMD/ATI GPU", "Intel GPU", "Apple GPU"}[k]
}

// kindOf takes a coprocessor that the server does not know for the CPU, as the server does.
func kindOf(r wire.Resource) kind {
	all := wire.Resources()
	return kind(max(slices.Index(all[:], r), 0))
}

// kindNamedBy is how the server tells a class's resource without running its tests.
func kindNamedBy(class string) kind {
	has := func(word string) bool { return strings.Contains(class, word) }
	switch {
	case has("cuda") || has("nvidia"):
		return nvidia
	case has("ati") || has("amd"):
		return amd
	case has("intel_gpu"):
		return intel
	case has("apple_gpu"):
		return apple
	}
	return cpu
}

func is64Bit(platform string) bool { return strings.Contains(platform, "64") }
