// Package wire holds the request and reply of BOINC's scheduler RPC, and reads
// and writes them. Sizes are bytes, durations seconds and instants Unix
// seconds, as on the wire. Zero means that a value was absent.
package wire

// Resource is a kind of processor that work can be asked for.
type Resource string

// The resources.
const (
	CPU    Resource = "cpu"
	NVIDIA Resource = "nvidia"
	AMD    Resource = "amd"
	Intel  Resource = "intel"
	Apple  Resource = "apple"
)

// Resources lists every resource, the CPU first.
func Resources() [5]Resource { return [...]Resource{CPU, NVIDIA, AMD, Intel, Apple} }

// GPUs lists the GPU resources.
func GPUs() [4]Resource { return [...]Resource{NVIDIA, AMD, Intel, Apple} }

// ResourceOfType returns the resource that BOINC calls by a type name such as
// "ATI". Any other coprocessor keeps its own name, and ok is false.
func ResourceOfType(name string) (r Resource, ok bool) {
	switch name {
	case "CPU":
		return CPU, true
	case "NVIDIA", "CUDA":
		return NVIDIA, true
	case "ATI":
		return AMD, true
	case "intel_gpu":
		return Intel, true
	case "apple_gpu":
		return Apple, true
	}
	return Resource(name), false
}

// Type returns BOINC's name for the resource.
func (r Resource) Type() string {
	switch r {
	case CPU:
		return "CPU"
	case NVIDIA:
		return "NVIDIA"
	case AMD:
		return "ATI"
	case Intel:
		return "intel_gpu"
	case Apple:
		return "apple_gpu"
	}
	return string(r)
}

// Demand is how much work a request wants for one resource.
type Demand struct {
	Seconds   float64 `boinc:"req_secs"`      // device-seconds, over all instances
	Instances float64 `boinc:"req_instances"` // devices that should get a task at once
	// EstimatedDelay is how long a new task would wait. The server skips its
	// deadline test while this is 0.
	EstimatedDelay float64 `boinc:"estimated_delay"`
}

// Secret is an account key. It prints as a placeholder, so that it cannot
// reach a log by accident; string(s) is the key itself.
type Secret string

// String implements [fmt.Stringer].
func (Secret) String() string { return "[redacted]" }

// GoString implements [fmt.GoStringer].
func (s Secret) GoString() string { return s.String() }

// MarshalText hides the key from JSON and structured logs.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }
