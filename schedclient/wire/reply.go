package wire

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
)

// MaxBytes is the most that fetchagent reads of a request or reply. A thousand
// tasks take about 2 MB.
const MaxBytes = 64 << 20

// maxParts bounds the children of a reply's root, of which a task has about four.
const maxParts = 500_000

// MaxDelaySeconds caps every wait that a server asks for.
const MaxDelaySeconds = 2 * 86400

// Why a text is not a request or reply.
var (
	ErrEmpty   = errors.New("it is empty")
	ErrWebPage = errors.New("it is a web page, such as a sign-in or error page")
	ErrCutOff  = errors.New("it is cut off before its closing tag")
)

// Reply is a scheduler reply. Refusals are ordinary replies with a message.
type Reply struct {
	SchedulerVersion int    `boinc:"scheduler_version,omit"`
	DontUseDCF       bool   `boinc:"dont_use_dcf,flag"`
	MasterURL        string `boinc:"master_url,omit"`
	// RequestDelay is the least wait before the next request, and NextRPCDelay the most.
	RequestDelay float64   `boinc:"request_delay,omit"`
	NextRPCDelay float64   `boinc:"next_rpc_delay,omit"`
	Messages     []Message `boinc:"message"`
	ProjectName  string    `boinc:"project_name,omit"`
	ProjectDown  bool      `boinc:"project_is_down,flag"`
	Ended        bool      `boinc:"ended,omit"`

	// UserID is 0 when the server did not get as far as the account, and from 6.x servers.
	UserID   int64  `boinc:"userid,omit"`
	UserName string `boinc:"user_name,omit"`
	TeamID   int64  `boinc:"teamid,omit"`
	TeamName string `boinc:"team_name,omit"`
	// CPID joins the volunteer's accounts that have one EmailHash. It dates from CPIDTime, or else UserCreatedAt.
	CPID          string  `boinc:"cross_project_id,omit"`
	CPIDTime      float64 `boinc:"cpid_time,omit"`
	UserCreatedAt float64 `boinc:"user_create_time,omit"`
	EmailHash     string  `boinc:"email_hash,omit"`
	// Credit is nil where the server states none. Averages are a day's, of late.
	UserCredit        *float64 `boinc:"user_total_credit"`
	UserAverageCredit float64  `boinc:"user_expavg_credit,omit"`
	HostCredit        *float64 `boinc:"host_total_credit"`
	HostAverageCredit float64  `boinc:"host_expavg_credit,omit"`
	// Both kinds of preferences are markup, without their outer element.
	GlobalPreferences  string `boinc:"global_preferences,raw,omit"`
	ProjectPreferences string `boinc:"project_preferences,raw,omit"`
	// HostID is sent when the server made or found the host record anew. The
	// sequence number then starts again.
	HostID int64   `boinc:"hostid,omit"`
	Venue  *string `boinc:"host_venue"`

	Acks              []Named `boinc:"result_ack"`
	Aborts            []Named `boinc:"result_abort"`
	AbortsIfUnstarted []Named `boinc:"result_abort_if_not_started"`

	Apps        []App        `boinc:"app"`
	Files       []File       `boinc:"file_info"`
	AppVersions []AppVersion `boinc:"app_version"`
	Workunits   []Workunit   `boinc:"workunit"`
	Results     []Result     `boinc:"result"`

	// ProjectFiles belong to no task. It is nil where the server names none.
	ProjectFiles *FileRefs `boinc:"project_files"`
	// WantsWorkload asks for [Request.Workload] from now on.
	WantsWorkload bool `boinc:"send_full_workload,flag"`

	CodeSignKey string `boinc:"code_sign_key,omit"`
	// CodeSignKeySignature is the old key's signature of a new CodeSignKey.
	CodeSignKeySignature string `boinc:"code_sign_key_signature,omit"`

	TricklesAcked   bool      `boinc:"message_ack,flag"`
	Trickles        []Trickle `boinc:"trickle_down,raw"`
	DeleteFiles     []string  `boinc:"delete_file_info"`
	NonCPUIntensive bool      `boinc:"non_cpu_intensive,flag"`
	// NoAppsFor holds the type names of resources that the project has no app for.
	NoAppsFor []string `boinc:"no_rsc_apps"`

	// SentAt is the Date of the HTTP response, if the caller has set it.
	SentAt float64

	// PublicID is the id by which statistics sites know the volunteer.
	PublicID string `boinc:"external_cpid,omit"`
	Links    *Links `boinc:"gui_urls"`
	Feeds    []Feed `boinc:"rss_feeds>rss_feed,omit"`

	// unreadable holds the first bad value of each part of the reply.
	unreadable map[part]error
}

// FileRefs is a list of files.
type FileRefs struct {
	Refs []FileRef `boinc:"file_ref"`
}

// Named refers to a task.
type Named struct {
	Name string `boinc:"name"`
}

// Message is a notice to the volunteer.
type Message struct {
	Priority string `boinc:"priority,attr"` // "low", "high" or "notice"
	// Raw is as sent: unescaped, and with parts marked _("...") for translation.
	Raw string `boinc:",text,raw"`
}

// Text returns the message without its translation marks. It may hold control codes.
func (m Message) Text() string {
	var out strings.Builder
	rest := boincxml.Unescape(m.Raw)
	for {
		before, marked, _ := strings.Cut(rest, `_("`)
		inner, after, ok := strings.Cut(marked, `")`)
		if !ok {
			return out.String() + rest
		}
		out.WriteString(before + inner)
		rest = after
	}
}

// ResentPrefix starts the message that is the only mark of a resent task.
const ResentPrefix = "Resent lost task "

// Encode returns the reply as a server sends it.
func (r *Reply) Encode() []byte { return boincxml.Encode("scheduler_reply", r) }

// ParseReply reads a reply. A bad value spoils only the task that it belongs
// to, as [Reply.Tasks] tells.
func ParseReply(text string) (*Reply, error) {
	r := new(Reply)
	var noApps []string
	// Servers tell clients before 7.0.40 the same in other words.
	oldWords := map[string]string{"no_cpu_apps": "CPU", "no_cuda_apps": "NVIDIA", "no_ati_apps": "ATI"}
	elements := 0
	_, err := parse(text, "scheduler_reply", func(part *boincxml.Element) {
		if elements++; elements > maxParts {
			return
		}
		for _, bad := range boincxml.DecodeChild(part, r) {
			r.noteUnreadable(part, bad)
		}
		if name := oldWords[part.Name]; name != "" {
			if none, _ := part.Bool(); none {
				noApps = append(noApps, name)
			}
		}
	})
	if elements > maxParts {
		err = fmt.Errorf("it has more than %d parts", maxParts)
	}
	if err != nil {
		return nil, err
	}
	r.RequestDelay = min(max(r.RequestDelay, 0), MaxDelaySeconds)
	r.NextRPCDelay = min(max(r.NextRPCDelay, 0), MaxDelaySeconds)
	for _, name := range noApps {
		if !slices.Contains(r.NoAppsFor, name) {
			r.NoAppsFor = append(r.NoAppsFor, name)
		}
	}
	return r, nil
}

// parse hands each child of the root to visit, if that is set, and then keeps none.
func parse(text, rootName string, visit func(*boincxml.Element)) (*boincxml.Element, error) {
	doc, err := boincxml.Stream(text, rootName, visit)
	switch {
	case err == nil && doc.Complete:
		return doc.Root, nil
	case err == nil:
		return doc.Root, ErrCutOff
	case !errors.Is(err, boincxml.ErrNoRoot):
		return nil, err
	case strings.TrimSpace(text) == "":
		return nil, ErrEmpty
	case strings.Contains(strings.ToLower(text), "<html"):
		return nil, ErrWebPage
	}
	return nil, fmt.Errorf("it has no <%s> element", rootName)
}
