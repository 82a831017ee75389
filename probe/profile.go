package probe

import (
	"bytes"
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// profileVersion is the version of the format that this package writes.
	profileVersion = 1
	// maxProfileBytes limits a profile. One of 16 cards takes about 40 KB.
	maxProfileBytes = 2 << 20
	// maxSightings bounds the work of merging a file.
	maxSightings = 6 * MaxCards
)

// profile is the file. A probe writes Observations; people write Cards.
type profile struct {
	Version      int           `yaml:"profile"`
	About        string        `yaml:"about,omitempty"`
	System       System        `yaml:"system,omitempty"`
	Benchmark    Benchmark     `yaml:"benchmark,omitempty"`
	Cards        []cardSpec    `yaml:"cards,omitempty"`
	Observations []Observation `yaml:"observations,omitempty"`
	Readings     []Reading     `yaml:"readings,omitempty"`
}

// Profile returns the host's raw observations as YAML, fit to publish: each
// UUID is replaced by a made-up one, and no name of a user or a host is in it.
func (h Host) Profile() ([]byte, error) {
	p := profile{Version: profileVersion, About: h.About, System: h.System, Benchmark: h.Benchmark}
	numbers := map[string]int{}
	for _, o := range h.Observations {
		o.Cards = slices.Clone(o.Cards)
		for i := range o.Cards {
			if s := &o.Cards[i]; s.UUID != "" {
				bare := bareUUID(s.UUID)
				if numbers[bare] == 0 {
					numbers[bare] = len(numbers) + 1
				}
				prefix := ""
				if strings.HasPrefix(s.UUID, "GPU-") || strings.HasPrefix(s.UUID, "MIG-") {
					prefix = s.UUID[:4]
				}
				s.UUID = fmt.Sprintf("%s00000000-0000-0000-0000-%012x", prefix, numbers[bare])
			}
		}
		p.Observations = append(p.Observations, o)
	}
	for _, r := range h.Readings {
		r.Users = nil // what someone runs is their own business
		p.Readings = append(p.Readings, r)
	}
	out := bytes.NewBufferString("# A host as fetchagent saw it. Replay it with --host FILE. The UUIDs are made up.\n")
	enc := yaml.NewEncoder(out)
	enc.SetIndent(2)
	err := errors.Join(enc.Encode(p), enc.Close())
	return out.Bytes(), err
}

// ParseProfile reads a profile and merges it. An error gives the line and the cause.
func ParseProfile(text string) (Host, error) {
	if len(text) > maxProfileBytes {
		return Host{}, fmt.Errorf("a profile may have at most %d MB", maxProfileBytes/mib)
	}
	root, err := document(text)
	if err != nil {
		return Host{}, err
	}
	if v := valueOf(root, "profile"); v != nil && v.Value != fmt.Sprint(profileVersion) {
		return Host{}, at(v, "this is a profile of version %q, and this fetchagent reads version %d", v.Value, profileVersion)
	}
	if err := check(root, "a profile", reflect.TypeFor[profile]()); err != nil {
		return Host{}, err
	}
	var p profile
	if err := root.Decode(&p); err != nil {
		return Host{}, syntaxError(text, err)
	}
	observations, err := p.observations(root)
	if err != nil {
		return Host{}, err
	}
	h := Merge(observations)
	h.About, h.System, h.Benchmark = p.About, p.System, p.Benchmark
	h.Readings = p.Readings
	for i, r := range h.Readings {
		if h.Readings[i].Card = cmp.Or(NormalAddress("0000:"+r.Card), NormalAddress(r.Card), r.Card); h.Device(h.Readings[i].Card) == nil {
			return Host{}, at(itemOf(root, "readings", i), "no card has the id %q; `fetchagent probe` shows the ids", r.Card)
		}
		if r.Utilization != nil && *r.Utilization > 1 {
			return Host{}, at(itemOf(root, "readings", i), "utilization is from 0 to 1")
		}
		if slices.ContainsFunc(r.Users, func(u User) bool { return u.PID <= 0 }) {
			return Host{}, at(itemOf(root, "readings", i), "a process needs a pid")
		}
	}
	return h, nil
}

func document(text string) (*yaml.Node, error) {
	var doc, second yaml.Node
	dec := yaml.NewDecoder(strings.NewReader(text))
	if err := dec.Decode(&doc); errors.Is(err, io.EOF) {
		return nil, errors.New("the profile is empty")
	} else if err != nil {
		return nil, syntaxError(text, err)
	}
	if dec.Decode(&second) == nil && second.Content[0].Tag != "!!null" {
		return nil, at(&second, "a second profile starts here, and a file holds one")
	}
	return doc.Content[0], nil
}

func (p *profile) observations(root *yaml.Node) ([]Observation, error) {
	var e expansion
	for i, spec := range p.Cards {
		if err := e.add(spec); err != nil {
			return nil, at(itemOf(root, "cards", i), "%v", err)
		}
	}
	total := 0
	for i, o := range p.Observations {
		if total += len(o.Cards); o.Source == "" {
			return nil, at(itemOf(root, "observations", i), "an observation needs a source")
		}
		if len(o.Cards) > MaxCards || total > maxSightings {
			return nil, at(itemOf(root, "observations", i), "more than %d cards from one source, or %d from all", MaxCards, maxSightings)
		}
	}
	return append(e.observations(), p.Observations...), nil
}

func at(n *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", n.Line, fmt.Sprintf(format, args...))
}

// syntaxError names the commonest slip, of which YAML's own message says nothing.
func syntaxError(text string, err error) error {
	for i, line := range strings.Split(text, "\n") {
		if strings.HasPrefix(strings.TrimLeft(line, " "), "\t") && strings.TrimSpace(line) != "" {
			return fmt.Errorf("line %d: indented with a tab; use spaces", i+1)
		}
	}
	return errors.New(strings.TrimPrefix(strings.TrimPrefix(err.Error(), "yaml: "), "unmarshal errors:\n  "))
}

func valueOf(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	return nil
}

func itemOf(root *yaml.Node, key string, i int) *yaml.Node {
	if list := valueOf(root, key); list != nil && i < len(list.Content) {
		return list.Content[i]
	}
	return root
}

// check holds a node against the type that it will be decoded into, so that a
// mistake is told in the file's terms rather than in Go's.
func check(n *yaml.Node, key string, t reflect.Type) error {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	text, isText := reflect.TypeAssert[encoding.TextUnmarshaler](reflect.New(t))
	switch isList := t.Kind() == reflect.Slice || t.Kind() == reflect.Array; {
	case n.Kind == yaml.AliasNode, n.Tag == "!!null":
		return nil
	case isList && n.Kind != yaml.SequenceNode:
		return at(n, "%s must be a list, each item starting with \"- \"", key)
	case isList:
		for _, item := range n.Content {
			if err := check(item, "an item of "+key, t.Elem()); err != nil {
				return err
			}
		}
		return nil
	case t.Kind() == reflect.Struct && !isText:
		return checkFields(n, key, t)
	case n.Kind != yaml.ScalarNode:
		return at(n, "%s must be a single value", key)
	case isText:
		if err := text.UnmarshalText([]byte(n.Value)); err != nil {
			return at(n, "%s: %v", key, err)
		}
		return nil
	default:
		return checkScalar(n, key, t)
	}
}

func checkFields(n *yaml.Node, key string, t reflect.Type) error {
	if n.Kind != yaml.MappingNode {
		return at(n, "%s must be lines of the form \"key: value\"", key)
	}
	fields := map[string]reflect.Type{}
	for f := range t.Fields() {
		if name, _, _ := strings.Cut(f.Tag.Get("yaml"), ","); name != "-" {
			fields[name] = f.Type
		}
	}
	for pair := range slices.Chunk(n.Content, 2) {
		name := pair[0].Value
		if field, known := fields[name]; known {
			if err := check(pair[1], name, field); err != nil {
				return err
			}
		} else if name != "<<" {
			return at(pair[0], "unknown key %q in %s; the keys are %s", name, key, strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		}
	}
	return nil
}

// choices lists the values of the types that have few.
var choices = map[reflect.Type][]string{
	reflect.TypeFor[Vendor]():   {string(NVIDIA), string(AMD), string(Intel), string(Apple), string(Other)},
	reflect.TypeFor[Outcome]():  {string(Answered), string(Absent), string(Failed), string(Crashed), string(TimedOut)},
	reflect.TypeFor[Throttle](): {string(Unthrottled), string(PowerCap), string(Brake), string(Heat)},
	reflect.TypeFor[Source]():   {string(NVML), string(CUDA), string(OpenCL), string(CAL), string(Sysfs), string(KFD), string(ProcNVIDIA)},
}

func checkScalar(n *yaml.Node, key string, t reflect.Type) error {
	if allowed := choices[t]; allowed != nil {
		if n.Value = strings.ToLower(n.Value); !slices.Contains(allowed, n.Value) {
			return at(n, "%s: %q is not one of %s", key, n.Value, strings.Join(allowed, ", "))
		}
	}
	if t.Kind() != reflect.String {
		n.Tag, n.Style = "", 0 // a number in quotes is still that number
	}
	value := reflect.New(t)
	err := n.Decode(value.Interface())
	switch v := value.Elem(); {
	case key == "pci_address" && NormalAddress(n.Value) == "":
		return at(n, "%s: %q is not an address such as 0000:01:00.0", key, n.Value)
	case t.Kind() == reflect.Bool && err != nil:
		return at(n, "%s: %q is not true or false", key, n.Value)
	case v.CanInt() && (err != nil || n.ShortTag() != "!!int"):
		return at(n, "%s: %q is not a whole number", key, n.Value)
	case v.CanFloat() && (err != nil || !(v.Float() >= 0 && v.Float() < 1e30)):
		return at(n, "%s: %q is not a number such as 4.5e9", key, n.Value)
	case v.CanInt() && v.Int() < 0 && slices.Contains([]string{"count", "cpus", "index", "stock_number", "cal_target", "compute_units", "clock_mhz"}, key):
		return at(n, "%s cannot be negative", key)
	}
	return nil
}
