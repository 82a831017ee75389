package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

// ConfigFinding is a finding in a configuration file.
type ConfigFinding struct {
	finding.Finding
	File       string  `json:"file"`
	Line       *int    `json:"line"`
	Tag        *string `json:"tag"`
	Suggestion *string `json:"suggestion"`
	Repairable bool    `json:"repairable"`
}

// configFault returns a fault with its file and line, and the fix.
func configFault(path string, f appconfig.Finding) (fault, fix string) {
	cause, fix := configMarkupFault(f)
	if cause == "" {
		cause, fix = configSettingFault(f)
	}
	if f.Line > 0 {
		path = fmt.Sprintf("%s:%d", path, f.Line)
	}
	return path + ": " + cause, fix
}

// OwnConfigFault words a fault in a file of fetchagent's own, which the stock client never reads.
func OwnConfigFault(path string, f appconfig.Finding) string {
	fault, fix := configFault(path, f)
	return fault + " " + fix
}

func configFinding(path string, f appconfig.Finding) ConfigFinding {
	fault, fix := configFault(path, f)
	out := ConfigFinding{
		Finding: finding.Finding{Code: f.Code, Severity: f.Severity, Message: strings.TrimSpace(fault + " " + configEffect(f)), Fix: fix},
		File:    path, Line: output.OrNull(f.Line), Tag: output.OrNull(f.Tag), Repairable: f.Repairable,
	}
	if f.Code != appconfig.UnknownTag && f.Code != appconfig.OutOfRange && f.Code != appconfig.RepeatedTag {
		out.Suggestion = output.OrNull(f.Want)
	}
	return out
}

// typed quotes what someone typed, cut to a readable length.
func typed(s string) string {
	if runes := []rune(s); len(runes) > 80 {
		s = string(runes[:77]) + "..."
	}
	return `"` + s + `"`
}

func configMarkupFault(f appconfig.Finding) (cause, fix string) {
	switch f.Code {
	case appconfig.WrongFileName:
		return fmt.Sprintf("The file is named %s, and the stock client looks only for %s, so it never reads it.", f.Found, f.Want),
			fmt.Sprintf("Rename it to %s. Windows hides an ending such as .txt unless told to show it.", f.Want)
	case appconfig.WrongFolder:
		place := "the data directory itself"
		if kind := appconfig.Kind(f.Tag); kind == appconfig.KindAppConfig || kind == appconfig.KindAppInfo {
			place = "the project's own folder, under projects/"
		}
		return "The stock client does not look for this file here, so it never reads it.", "Move it to " + place + "."
	case appconfig.ByteOrderMark:
		return "The file starts with a byte-order mark (BOM).", `Save it as "UTF-8" without a BOM.`
	case appconfig.UTF16:
		return `The file's encoding is UTF-16, which Notepad calls "Unicode".`, `Save it as "UTF-8" without a BOM.`
	case appconfig.OddBlank:
		what := "an invisible character"
		if f.Found == "U+00A0" {
			what = "a no-break space"
		}
		return fmt.Sprintf("Here is %s (%s), as comes with text copied from a web page; more may follow.", what, f.Found), "Type the blanks again as ordinary spaces."
	case appconfig.CurlyQuotes:
		return "The XML declaration has curly quotes, which the stock client overlooks but other programs reject.", "Write " + f.Want + " or remove the line."
	case appconfig.StrayText:
		return fmt.Sprintf("The text %s is neither a value nor a comment.", typed(f.Found)), "Remove it, or put it between <!-- and -->."
	case appconfig.MissingRoot:
		if f.Found != "" {
			return fmt.Sprintf("A file of this name must hold <%s>, and this holds <%s>.", f.Tag, f.Found), fmt.Sprintf("Move <%s> to the file that is meant for it.", f.Found)
		}
		return fmt.Sprintf("There is no <%s> tag.", f.Tag), fmt.Sprintf("Save the settings as plain text between <%s> and </%[1]s>.", f.Tag)
	case appconfig.BrokenTag:
		return fmt.Sprintf("%s is a mistyped tag or comment.", typed(f.Found)), "Write " + f.Want + "."
	case appconfig.Attribute:
		return fmt.Sprintf("The tag <%s> has %s after its name, which the stock client ignores.", f.Tag, f.Found), "Put each value between tags of its own."
	case appconfig.UnclosedComment:
		return "A comment starts here and is not closed, so what follows may or may not be meant to count.", "Start the comment with <!-- and end it with -->."
	case appconfig.UnclosedTag:
		if f.Found != "" {
			return fmt.Sprintf("%s stands where %s should close <%s>.", f.Found, f.Want, f.Tag), "Write " + f.Want + "."
		}
		return fmt.Sprintf("<%s> is never closed.", f.Tag), "Add " + f.Want + "."
	case appconfig.StrayClosingTag:
		return fmt.Sprintf("</%s> closes nothing.", f.Tag), "Remove it, or add the opening tag."
	case appconfig.MisspeltTag:
		return fmt.Sprintf("There is no tag <%s> here; <%s> must be meant.", f.Tag, f.Want), fmt.Sprintf("Write <%s> and </%[1]s>.", f.Want)
	case appconfig.UnknownTag:
		return unknownTagFault(f)
	case appconfig.MisplacedTag:
		return fmt.Sprintf("<%s> is outside <%s>, where it belongs.", f.Tag, f.Want), fmt.Sprintf("Move it between <%s> and </%[1]s>, unless it is there too.", f.Want)
	}
	return "", ""
}

func unknownTagFault(f appconfig.Finding) (cause, fix string) {
	cause = fmt.Sprintf("The stock client knows no <%s> here, and ignores it.", f.Tag)
	switch {
	case f.Found == "exclude_gpu":
		return cause + " The exclusion then covers more than was meant: without <device_num> every card, and without <app> every app.",
			"Use only <url>, <device_num>, <type> and <app> in an exclusion."
	case f.Want == string(appconfig.KindPreferences):
		return cause, "It is a preference: move it to global_prefs_override.xml."
	case f.Want != "":
		return cause, "Move it to " + f.Want + ".xml."
	}
	return cause, "Remove it, unless another version of the client reads it."
}

var expectations = map[appconfig.Expectation]string{
	appconfig.ExpectsFlag:   "0 or 1",
	appconfig.ExpectsWhole:  "one whole number",
	appconfig.ExpectsNumber: "a number with a decimal point and no separators",
	appconfig.ExpectsName:   "the name as BOINC spells it, without quotes",
}

func configSettingFault(f appconfig.Finding) (cause, fix string) {
	switch f.Code {
	case appconfig.RepeatedTag:
		switch {
		case f.Want != "" && f.Repairable:
			return fmt.Sprintf("An exclusion takes one <%s>, and this has several.", f.Tag), "Write one <exclude_gpu> for each."
		case f.Want != "":
			return fmt.Sprintf("<%s> is set to %s and then to %s. The stock client takes the last.", f.Tag, typed(f.Found), typed(f.Want)), "Remove the one that you do not want."
		case f.Repairable:
			return fmt.Sprintf("This is a second <%s> block.", f.Tag), "Move its content into the first."
		}
		return fmt.Sprintf("This is a second <%s> block for %s. The stock client lets it reset the first one's limit.", f.Tag, typed(f.Found)), "Merge the two."
	case appconfig.BadValue:
		return badValueFault(f)
	case appconfig.OutOfRange:
		return fmt.Sprintf("<%s> is %s, and must be %s.", f.Tag, f.Found, f.Want), "Correct the value."
	case appconfig.ClockTime:
		return fmt.Sprintf("<%s> is %s, which looks like a time of day. The stock client reads it as hours with decimals.", f.Tag, f.Found),
			fmt.Sprintf("For %s write %s.", strings.Replace(f.Found, ".", ":", 1), f.Want)
	case appconfig.MissingTag:
		if f.Want != "" {
			return fmt.Sprintf("<%s> has no <%s>, and counts only with both of its numbers.", f.Found, f.Tag), fmt.Sprintf("Add <%s>%s</%[1]s>.", f.Tag, f.Want)
		}
		return fmt.Sprintf("<%s> has no <%s>, so the stock client cannot use it.", f.Found, f.Tag), fmt.Sprintf("Add <%s>.", f.Tag)
	case appconfig.Undeclared:
		return fmt.Sprintf("No <%s> above declares %s, so the stock client drops this version and its tasks.", f.Tag, typed(f.Found)),
			cmp.Or(didYouMean(f), fmt.Sprintf("Add <%s><name>%s</name></%[1]s> before the version.", f.Tag, f.Found))
	case appconfig.NoEffect:
		return fmt.Sprintf("<%s> has no effect, as %s is not a GPU version.", f.Tag, typed(f.Found)), "Remove it, or name a GPU version."
	case appconfig.URLInAppInfo:
		return fmt.Sprintf("%s has a URL, so the stock client drops it and every version that uses it.", typed(f.Found)), "Remove the URLs, and put the file in the project's directory."
	case appconfig.MissingFile:
		return fmt.Sprintf("%s is not in the project's directory, so the stock client drops every version that uses it.", typed(f.Found)), "Put the file there, or correct the name."
	}
	what := map[string]string{"url": "attached project", "type": "GPU type", "plan_class": "version with the plan class"}[f.Tag]
	if f.Code == appconfig.UnknownApp && f.Choices == nil {
		return typed(f.Found) + " looks like a title or a list. The stock client takes it for one short name, so it would have no effect.",
			"Write one app's short name, as the project's tasks have it in client_state.xml."
	} else if f.Code == appconfig.UnknownApp {
		what = "app named"
	}
	return fmt.Sprintf("The client knows no %s %s, so this has no effect.", cmp.Or(what, "device numbered"), typed(f.Found)),
		cmp.Or(didYouMean(f), "It knows: "+cmp.Or(strings.Join(output.List(f.Choices, typed), ", "), "none")+".")
}

func didYouMean(f appconfig.Finding) string {
	if f.Want == "" {
		return ""
	}
	return "Write " + f.Want + ", if that is what you meant."
}

func badValueFault(f appconfig.Finding) (cause, fix string) {
	cause = fmt.Sprintf("<%s> is %s, and takes %s.", f.Tag, typed(f.Found), expectations[f.Expects])
	switch {
	case f.Tag == "cpu_usage" && f.Want != "" && strings.Trim(f.Found, "0.") == "":
		return "<cpu_usage> is 0, which the stock client takes for not set.", "Write " + f.Want + "."
	case f.Want != "":
		return cause, "Write " + f.Want + "."
	case f.Found == "" && f.Expects != appconfig.ExpectsFlag:
		return fmt.Sprintf("<%s> is empty, which the stock client reads as 0.", f.Tag), "Give it a value, or remove it."
	case f.Tag == "device_num":
		return cause + " The stock client ignores it, and so excludes every card.", "Write one <exclude_gpu> for each card."
	}
	return cause + " The stock client ignores it.", "Write " + expectations[f.Expects] + "."
}

// settingInWords turns "app pulsar: gpu_usage" into "pulsar's gpu_usage".
func settingInWords(name string) string {
	if strings.HasPrefix(name, "exclude_gpu ") {
		return "an exclusion"
	}
	if owner, tag, ok := strings.Cut(name, ": "); ok {
		return strings.TrimPrefix(owner, "app ") + "'s " + tag
	}
	return name
}

// configEffect words what the stock client does because of one fault.
func configEffect(f appconfig.Finding) string {
	const shown = 3
	switch {
	case f.Code == appconfig.WrongFileName, f.Code == appconfig.WrongFolder:
		return ""
	case f.Discards:
		return "The stock client discards the whole file."
	case len(f.Effect) == 0:
		return ""
	}
	var dropped, misread []string
	everyCard := false
	for _, d := range f.Effect {
		switch {
		case d.Stock == "":
			dropped = append(dropped, settingInWords(d.Setting))
		case d.Stock == appconfig.EveryDevice && d.Meant != "":
			everyCard = true
		case d.Meant != "":
			misread = append(misread, fmt.Sprintf("reads %s as %s", settingInWords(d.Setting), d.Stock))
		}
	}
	if len(dropped) > shown {
		dropped = append(dropped[:shown], words.Count(len(dropped)-shown, "more setting"))
	}
	misread = misread[:min(len(misread), shown)]
	if everyCard {
		misread = append(misread, "excludes every card, not only the one meant")
	}
	if dropped != nil {
		misread = append(misread, "drops "+words.And(dropped))
	}
	if misread == nil {
		return "The stock client misreads it."
	}
	return "The stock client " + words.And(misread) + "."
}
