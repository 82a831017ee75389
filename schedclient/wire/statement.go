package wire

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/locale"
)

// Topic is what a server's message is about. Only its wording tells.
type Topic string

// Topics that are reasons for sending no work.
const (
	TopicAccount      Topic = "account"       // the key is wrong, or the host is barred
	TopicPlatform     Topic = "platform"      // the system or processor is not supported
	TopicBadRequest   Topic = "bad-request"   // the server could not read the request
	TopicDown         Topic = "down"          // maintenance, or a fault of the server's
	TopicTooSoon      Topic = "too-soon"      // after the last request
	TopicQuota        Topic = "quota"         // tasks a day
	TopicLimit        Topic = "limit"         // tasks in progress
	TopicDeadline     Topic = "deadline"      // tasks would finish too late
	TopicDisk         Topic = "disk"          // too little space is allowed
	TopicMemory       Topic = "memory"        // the host's, not a card's
	TopicBandwidth    Topic = "bandwidth"     // the measured download rate is too low
	TopicUnsuited     Topic = "unsuited"      // no version accepts the device
	TopicGPURequired  Topic = "gpu-required"  // the project has only GPU apps, and the request no such card
	TopicDriver       Topic = "driver"        // too old for any version
	TopicSwitchedOff  Topic = "switched-off"  // by the account's preferences
	TopicAppSelection Topic = "app-selection" // the account has selected other apps
	TopicPairing      Topic = "pairing"       // tasks are paired among hosts of one type
	TopicSoftware     Topic = "software"      // VirtualBox, Docker, WSL or a newer client is needed
	TopicNoWork       Topic = "no-work"       // the feeder is empty
)

// Topics that give no reason.
const (
	TopicNoneSent     Topic = "none-sent"     // only that nothing was sent
	TopicDriverAdvice Topic = "driver-advice" // a newer driver would allow more versions; it bars no task
	TopicPreferences  Topic = "preferences"   // the computing preferences could not be read
	TopicResent       Topic = "resent"
	TopicExpired      Topic = "expired" // a lost task was not sent again
	TopicRemark       Topic = "remark"  // known, and of no consequence for work
)

// Refuses reports whether the topic is a reason for sending no work.
func (t Topic) Refuses() bool {
	return !slices.Contains([]Topic{"", TopicNoneSent, TopicDriverAdvice, TopicPreferences, TopicResent, TopicExpired, TopicRemark}, t)
}

// topics has parts of the messages of servers since version 5, in lower case. The first match counts.
var topics = []struct {
	topic Topic
	parts []string
}{
	{TopicResent, []string{"resent lost "}},
	{TopicExpired, []string{"resend lost "}},
	{TopicRemark, []string{
		"is no longer usable", "will delete file", "tasks from other applications", "applications other than those selected", "work from other applications",
		"will require a minimum", "can't find host record", "already reported", "remove app_info.xml file", "may be required for some tasks",
		"missing cpu type", "missing os name",
	}},
	{TopicPreferences, []string{"invalid global pref", "invalid computing pref", "global preferences are invalid", "parse global pref"}},
	{TopicAccount, []string{"account key", "security key", "code signing key", "not accepting requests from this host"}},
	{TopicPlatform, []string{"support computers of type", "support operating system", "support cpu type", "computer type is not supported", "platform '"}},
	{TopicBadRequest, []string{"error in request", "incomplete request", "syntax error in app_info"}},
	{TopicDown, []string{"for maintenance", "server error", "server can't ", "encountered internal error", "create host record", "project is down"}},
	{TopicTooSoon, []string{"too recent", "another scheduler instance"}},
	{TopicQuota, []string{"daily quota", "daily job limit"}},
	{TopicLimit, []string{"limit on tasks in progress", "limit of", "per-cpu limit"}},
	{TopicDeadline, []string{"finish in time"}},
	{TopicDisk, []string{"disk space", "preferences for maximum disk", "preferences for minimum disk"}},
	{TopicBandwidth, []string{"download bandwidth"}},
	{TopicGPURequired, []string{"is required to run tasks", "computer has no nvidia gpu", "computer has no ati gpu"}},
	{TopicUnsuited, []string{"video ram", "doesn't have a usable version", "doesn't have a version", "unknown app name", "compute capability", "double precision", "cpu lacks"}},
	{TopicMemory, []string{"mb ram", "mb of ram", "enough memory", "limit memory usage", "mb of memory", "bytes of memory"}},
	{TopicDriverAdvice, []string{"driver to use all"}},
	{TopicDriver, []string{"driver to process", "or later is needed", "newer driver"}},
	{TopicSwitchedOff, []string{"set to not accept them"}},
	{TopicAppSelection, []string{"applications you have selected", "science/location preferences"}},
	{TopicPairing, []string{"committed to other platforms"}},
	{TopicSoftware, []string{"virtualbox", "docker", "podman", "wsl", "newer boinc", "newer version of boinc", "software is too old", "or higher of the boinc"}},
	{TopicNoWork, []string{"no tasks available", "no jobs available", "no work available", "tasks are available for", "work is available for", "no work from project"}},
	{TopicNoneSent, []string{"no tasks sent", "no work sent"}},
}

// Statement is what a server's message says.
type Statement struct {
	Topic Topic // "" for a project's own words
	// Resource is set where the message names just one.
	Resource Resource
	// Number is the tasks of a quota or limit, or the seconds to wait; 0 if none is given.
	Number float64
}

var statedNumber = regexp.MustCompile(`(?:quota of|limit of|limit \(|please wait) ?(\d+)`)

// Classify reads a server's message, as sent or as the Manager has translated it.
func Classify(text string) Statement {
	lower := strings.Join(strings.Fields(strings.ToLower(text)), " ")
	s := Statement{Topic: topicOf(lower)}
	// A translation may keep English words, such as a product's name, that would mislead.
	if translated := topicOf(strings.ToLower(strings.Join(locale.Gloss(text), "; "))); translated != "" {
		s.Topic = translated
	}
	if s.Topic == TopicQuota || s.Topic == TopicLimit || s.Topic == TopicTooSoon {
		if m := statedNumber.FindStringSubmatch(lower); m != nil {
			s.Number, _ = strconv.ParseFloat(m[1], 64)
		}
	}
	if s.Topic.Refuses() || s.Topic == TopicDriverAdvice {
		s.Resource = resourceIn(text, s.Topic)
	}
	return s
}

// Statement reads the message.
func (m Message) Statement() Statement { return Classify(m.Text()) }

func topicOf(lower string) Topic {
	for _, t := range topics {
		if slices.ContainsFunc(t.parts, func(part string) bool { return strings.Contains(lower, part) }) {
			return t.topic
		}
	}
	return ""
}

func resourceIn(text string, topic Topic) (only Resource) {
	for i, name := range [...]string{"CPU", "NVIDIA", "ATI GPU", "Intel GPU", "Apple GPU"} {
		// Elsewhere the CPU is named as a measure, as in a limit per CPU.
		if !strings.Contains(text, name) || i == 0 && topic != TopicSwitchedOff && !strings.Contains(text, "for CPU") {
			continue
		}
		if only != "" {
			return ""
		}
		only = Resources()[i]
	}
	return only
}
