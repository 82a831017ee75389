package detect

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
	"github.com/fetchagent/fetchagent/probe"
)

// maxFileBytes leaves room for the client_state.xml of a host with 100,000 tasks.
const maxFileBytes = 512 * textfile.MB

// Load returns the host that a file describes, or the built-in one of that
// name. A file with a built-in host's name is reached as ./NAME. The GPU line of a host's page may stand for itself.
func Load(nameOrPath string) (probe.Host, error) {
	if slices.Contains(probe.BuiltinNames(), nameOrPath) {
		return probe.Builtin(nameOrPath)
	}
	text, err := textfile.ReadLarge(nameOrPath, "<client_state>", maxFileBytes)
	if err != nil && strings.Contains(nameOrPath, "MB)") && pageCard.MatchString(nameOrPath) {
		return Parse(nameOrPath)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return probe.Host{}, fmt.Errorf("%q is neither a file nor a built-in host; 'fetchagent hosts' lists those", nameOrPath)
	} else if err != nil {
		return probe.Host{}, err
	}
	h, err := Parse(text)
	if err != nil {
		return h, fmt.Errorf("%s: %w", nameOrPath, err)
	}
	return h, nil
}

// Read returns the host that a stream describes.
func Read(r io.Reader) (probe.Host, error) {
	text, err := textfile.DecodeLarge(r, "<client_state>", maxFileBytes)
	if err != nil {
		return probe.Host{}, err
	}
	return Parse(text)
}

// unpaste undoes what a forum or a bug tracker does to a text.
var unpaste = strings.NewReplacer("\u00a0", " ", "\r\n", "\n", "\r", "\n", "```yaml", "", "```yml", "", "```", "")

var profileKey = regexp.MustCompile(`(?m)^\{?\s*"?(profile|cards|observations|system)"?:`)

// Parse returns the host that a text describes: a profile, the stock client's
// coproc_info.xml, client_state.xml, scheduler request or event log, a host's page at
// a project, or the output of clinfo or nvidia-smi. What it does not tell stays unknown.
func Parse(text string) (probe.Host, error) { return parse(text, false) }

// ParseCounted is [Parse] as BOINC itself sees a host: cards that a file only counts are like the one that it describes.
func ParseCounted(text string) (probe.Host, error) { return parse(text, true) }

func parse(text string, twins bool) (probe.Host, error) {
	has := func(marks ...string) bool {
		return slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(text, mark) })
	}
	isXML := strings.HasPrefix(strings.TrimSpace(text), "<")
	if !isXML {
		text = unpaste.Replace(text)
	}
	switch {
	case strings.TrimSpace(text) == "":
		return probe.Host{}, errors.New("it is empty")
	case !isXML && profileKey.MatchString(text[:min(len(text), 16<<10)]):
		return probe.ParseProfile(text)
	case has("<host_info>", "<coprocs>", "<coprocs/>", "<scheduler_request>", "<client_state>"):
		return parseStock(text, twins)
	case has("<nvidia_smi_log"):
		return parseSMI(text)
	case has("Number of platforms", "Number of devices"):
		return parseClinfo(text)
	case has("Starting BOINC client", "(driver version", "(CAL version"):
		return OfLog(eventlog.Parse(text, time.UTC).Lines)
	case has("NVSMI LOG", "Attached GPUs", "FB Memory Usage"):
		return parseSMIQuery(text)
	case has("| NVIDIA-SMI ", "(UUID: GPU-"), has("NVIDIA-SMI", "Bus-Id") && has("MiB"):
		return parseSMITable(text)
	case has("name", "memory.total") && smiRows(text) != nil:
		return parseSMIRows(smiRows(text))
	case has(smiErrors...):
		return smiFailure(text), nil
	case has("MB)") && pageCard.MatchString(text[:min(len(text), maxPageBytes)]):
		return parseHostPage(text[:min(len(text), maxPageBytes)])
	case has("No usable GPUs found", "CUDA: ", "CAL: ", "OpenCL: ", "NVIDIA GPU ", "ATI GPU "):
		return OfLog(eventlog.Parse(text, time.UTC).Lines)
	case smiBareRow.MatchString(text[:min(len(text), maxPageBytes)]):
		return probe.Host{}, errors.New("nothing names the columns of these rows; post nvidia-smi's header or its command too, with name or memory.total among them")
	}
	return probe.Host{}, errors.New("not a kind of file that describes a host: give a profile (which starts with \"profile: 1\"), " +
		"coproc_info.xml, client_state.xml, a scheduler request, an event log, the GPU line of a host's page, or the output of clinfo or nvidia-smi")
}

// sightings collects what a file says, by the source that first said it.
type sightings map[probe.Source][]probe.Sighting

func (all sightings) add(source probe.Source, s probe.Sighting) { all[source] = append(all[source], s) }

func (all sightings) merge(about string) (probe.Host, error) {
	var observations []probe.Observation
	for _, source := range []probe.Source{probe.NVML, probe.CUDA, probe.CAL, probe.OpenCL} {
		if n := len(all[source]); n > probe.MaxCards {
			return probe.Host{}, errTooManyCards
		} else if n > 0 {
			observations = append(observations, probe.Observation{Source: source, Cards: all[source]})
		}
	}
	h := probe.Merge(observations)
	h.About = about
	return h, nil
}

var errTooManyCards = fmt.Errorf("it has more than the limit of %d cards", probe.MaxCards)
