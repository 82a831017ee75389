package appconfig

import "github.com/fetchagent/fetchagent/finding"

// The codes of findings. Each comment says what Found and Want hold. [Check] sees
// only content, so the first two are for a caller that knows where a file lies.
const (
	WrongFileName   finding.Code = "config-wrong-file-name"    // the name; the one that the client looks for
	WrongFolder     finding.Code = "config-wrong-folder"       // nothing; Tag is the root
	ByteOrderMark   finding.Code = "config-byte-order-mark"    // nothing
	UTF16           finding.Code = "config-utf16"              // nothing
	OddBlank        finding.Code = "config-odd-blank"          // the code point, as U+00A0
	CurlyQuotes     finding.Code = "config-curly-quotes"       // the declaration; the same with straight quotes
	StrayText       finding.Code = "config-stray-text"         // the text
	MissingRoot     finding.Code = "config-missing-root"       // the root of another kind of file, if it has one
	BrokenTag       finding.Code = "config-broken-tag"         // the tag as typed; as it should be
	Attribute       finding.Code = "config-attribute"          // what follows the name inside the tag
	UnclosedComment finding.Code = "config-unclosed-comment"   // nothing
	UnclosedTag     finding.Code = "config-unclosed-tag"       // what stands for the closing tag, if anything; the closing tag
	StrayClosingTag finding.Code = "config-stray-closing-tag"  // nothing
	MisspeltTag     finding.Code = "config-misspelt-tag"       // nothing; the tag that was meant
	UnknownTag      finding.Code = "config-unknown-tag"        // the block; the kind of file that has such a tag, if any
	MisplacedTag    finding.Code = "config-misplaced-tag"      // the block that it is in; the one that it belongs in
	RepeatedTag     finding.Code = "config-repeated-tag"       // the earlier value; the one that counts
	BadValue        finding.Code = "config-bad-value"          // the value; what was meant, if that is clear
	OutOfRange      finding.Code = "config-out-of-range"       // the value; the range
	ClockTime       finding.Code = "config-clock-time"         // the value; the hours that it would be as a time of day
	MissingTag      finding.Code = "config-missing-tag"        // the block; the value that a repair adds, if any
	NoEffect        finding.Code = "config-no-effect"          // the version, which uses no GPU
	UnknownProject  finding.Code = "config-unknown-project"    // the URL; the nearest, if one is near
	UnknownApp      finding.Code = "config-unknown-app"        // the name; the nearest
	UnknownClass    finding.Code = "config-unknown-plan-class" // the name; the nearest
	UnknownDevice   finding.Code = "config-unknown-device"     // the type or number; the nearest type
	Undeclared      finding.Code = "config-undeclared"         // the app or file that app_info.xml does not declare above
	URLInAppInfo    finding.Code = "config-url-in-app-info"    // the file
	MissingFile     finding.Code = "config-missing-file"       // the file that app_info.xml names
)

// Finding is one thing wrong with a file.
type Finding struct {
	Code     finding.Code
	Severity finding.Severity
	Line     int    // from 1; 0 when it is about the whole file
	Tag      string // the element concerned
	// Found and Want are described with each code. For a name that the host
	// does not have they are that name and the nearest, and Choices lists all.
	Found, Want string
	Choices     []string
	// Expects is the kind of value that Tag takes, for BadValue.
	Expects Expectation
	// Repairable says that [Report.Repaired] mends it.
	Repairable bool
	// Effect is what this fault alone makes the stock client read differently,
	// and Discards that it then takes nothing at all from the file.
	Effect   []Difference
	Discards bool
}

// Expectation is a kind of value.
type Expectation uint8

// The kinds of value.
const (
	ExpectsFlag   = Expectation(flag)
	ExpectsWhole  = Expectation(whole)
	ExpectsNumber = Expectation(decimal)
	ExpectsName   = Expectation(word)
)

// Host is what a file's names are checked against. What is left nil is not checked.
type Host struct {
	Projects []Project
	// Project is the URL of the one in whose directory the file lies.
	Project string
	// Devices lists the device numbers of each GPU type.
	Devices map[string][]int
	// HasFile reports whether the project's directory has a file.
	HasFile func(name string) bool
}

// Project is an attached project, with the app versions that the client has seen.
type Project struct {
	URL      string
	Apps     []string
	Versions []AppVersion
}
