package appconfig

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
)

var (
	badValue = define("config-bad-value", finding.Warning,
		"`0,5`, `true`, `4.0`, `010`, `nvidia`, quotes, an empty value. Repaired if the meaning is clear, and otherwise an error")
	outOfRange = define("config-out-of-range", finding.Error,
		"Such as a negative `gpu_usage`")
	clockTime = define("config-clock-time", finding.Warning,
		"An hour such as `14.59`, which the client reads as a decimal")
)

const quotes = `"'“”„‘’«»`

var (
	expected = map[valueType]string{
		flag: "0 or 1", whole: "one whole number", decimal: "a number with a decimal point and no separators",
		word: "the name as BOINC spells it, without quotes",
	}
	flagWords = map[string]string{"true": "1", "yes": "1", "on": "1", "false": "0", "no": "0", "off": "0"}
	typeWords = map[string]string{
		"nvidia": "NVIDIA", "cuda": "NVIDIA", "ati": "ATI", "amd": "ATI",
		"intel": "intel_gpu", "intel_gpu": "intel_gpu", "apple": "apple_gpu", "apple_gpu": "apple_gpu",
	}
	// 1,500 could be a thousand and a half or one and a half, so it is not matched.
	decimalComma = regexp.MustCompile(`^(?:0?,\d+|\d+,(?:\d{1,2}|\d{4,}))$`)
	fraction     = regexp.MustCompile(`^1\s*/\s*([1-9]\d?)$`)
	clock        = regexp.MustCompile(`^(\d\d?):([0-5]\d)$`)
	clockLike    = regexp.MustCompile(`^(?:(0\d)\.([0-5]\d)|(\d\d?)\.(15|30|45|59))$`)
)

func (c *checker) checkValues() {
	c.walk(func(e *boincxml.Element, t *tag) {
		for child := range e.Children() {
			if inner := t.children[child.Name]; inner != nil && inner.typ != block && inner.typ != opaque {
				c.checkValue(child, inner)
			}
		}
	})
}

func (c *checker) checkValue(e *boincxml.Element, t *tag) {
	typed := e.Text()
	if t.typ == flag && e.SelfClosed() {
		return
	}
	message := fmt.Sprintf("<%s> is %s, and takes %s.", t.name, quoted(typed), expected[t.typ])
	switch want, ok := meantValue(t, e.Parent.Name, typed); {
	case typed == "" && (t.typ == whole || t.typ == decimal):
		// 0 mostly means "not set", but is also the number of a card.
		c.report(e.Start, badValue.fault(t.name, "<"+t.name+"> is empty, which the stock client reads as 0.", "Give it a value, or remove it.").
			errorIf(t.name == "device_num" || strings.HasPrefix(t.name, "ignore_")))
	case !ok && t.name == "device_num":
		c.report(e.Start, badValue.fault(t.name, message+" The stock client ignores it, and so excludes every card.", "Write one <exclude_gpu> for each card.").errorIf(true))
	case !ok || typed == "" && t.typ == flag:
		c.report(e.Start, badValue.fault(t.name, message+" The stock client ignores it.", "Write "+expected[t.typ]+".").errorIf(true))
	case want != typed:
		c.report(e.Start, badValue.fault(t.name, message, "").meaning(want), e.SetText(want))
	}
}

// meantValue returns typed as the stock client needs it, if its meaning is clear.
func meantValue(t *tag, parent, typed string) (want string, ok bool) {
	if t.name == "cmdline" {
		return typed, true
	}
	want = strings.TrimSpace(strings.Trim(typed, quotes))
	switch t.typ {
	case word:
		// CUDA is an accepted spelling everywhere but in an exclusion.
		if t.name == "type" && (want != "CUDA" || parent == "exclude_gpu") {
			want = cmp.Or(typeWords[strings.ToLower(want)], want)
		}
		return want, true
	case flag:
		want = cmp.Or(flagWords[strings.ToLower(want)], want)
	case decimal:
		want = meantDecimal(t.name, want)
	}
	if x, err := strconv.ParseFloat(want, 64); t.typ != decimal && err == nil && x == math.Trunc(x) {
		if stock, ok := stockValue(whole, want); !ok || stock != formatNumber(x) {
			want = formatNumber(x) // 4.0, or 010
		}
	}
	_, ok = stockValue(t.typ, want)
	return want, ok
}

func meantDecimal(name, typed string) string {
	if strings.HasSuffix(name, "_pct") || strings.HasSuffix(name, "cpu_usage_limit") || strings.HasSuffix(name, "suspend_cpu_usage") {
		typed = strings.TrimSpace(strings.TrimSuffix(typed, "%"))
	}
	if m := clock.FindStringSubmatch(typed); m != nil && strings.HasSuffix(name, "_hour") {
		return clockHours(m[1], m[2])
	}
	if m := fraction.FindStringSubmatch(typed); m != nil {
		n, _ := strconv.Atoi(m[1])
		return formatNumber(GPUUsageFor(n))
	}
	if decimalComma.MatchString(typed) {
		return strings.Replace(typed, ",", ".", 1)
	}
	return typed
}

func clockHours(hours, minutes string) string {
	h, _ := strconv.ParseFloat(hours, 64)
	m, _ := strconv.ParseFloat(minutes, 64)
	return formatNumber(math.Round((h+m/60)*100) / 100)
}

// GPUUsageFor returns the gpu_usage at which that many tasks share a GPU. It is
// rounded down, as a sum just over 1 would leave the last task out.
func GPUUsageFor(tasks int) float64 { return math.Floor(1000/float64(tasks)) / 1000 }

// TasksPerGPU is the inverse of [GPUUsageFor], and at least 1.
func TasksPerGPU(usage float64) int {
	if usage <= 0 {
		return 1
	}
	return int(max(1, min(1/usage+1e-9, 1000)))
}

// bounds returns the values that make sense for a tag.
func bounds(name string) (low, high float64) {
	switch {
	case name == "gpu_usage":
		return 0.001, 64
	case name == "device_num":
		return -1, 63 // the Manager writes -1 for every device
	case name == "day_of_week":
		return 0, 6
	case strings.HasSuffix(name, "_hour"):
		return 0, 24
	case strings.HasSuffix(name, "_pct"), strings.HasSuffix(name, "cpu_usage_limit"):
		return 0, 100
	case strings.HasSuffix(name, "max_concurrent"), strings.HasPrefix(name, "work_buf"), strings.HasPrefix(name, "ignore_"),
		name == "cpu_usage", name == "avg_ncpus", name == "ngpus", name == "count":
		return 0, math.Inf(1)
	}
	return math.Inf(-1), math.Inf(1)
}

func (c *checker) checkRange(e *boincxml.Element, t *tag) {
	x, ok := e.Float()
	if !ok || t.typ != whole && t.typ != decimal {
		return
	}
	if low, high := bounds(t.name); x < low || x > high {
		want := formatNumber(low) + " to " + formatNumber(high)
		if math.IsInf(high, 1) {
			want = formatNumber(low) + " or more"
		}
		c.report(e.Start, outOfRange.fault(t.name, fmt.Sprintf("<%s> is %s, and must be %s.", t.name, e.Text(), want), "Correct the value."))
	}
	if m := clockLike.FindStringSubmatch(e.Text()); m != nil && strings.HasSuffix(t.name, "_hour") && m[2] != "00" {
		want := clockHours(m[1]+m[3], m[2]+m[4])
		c.report(e.Start, clockTime.fault(t.name,
			fmt.Sprintf("<%s> is %s, which looks like a time of day. The stock client reads it as hours with decimals.", t.name, e.Text()),
			fmt.Sprintf("For %s write %s.", strings.Replace(e.Text(), ".", ":", 1), want)).meaning(want))
	}
}
