package words

import (
	"regexp"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func TestEveryReasonOfWorkFetchIsWordedAndDocumented(t *testing.T) {
	root := sharedtest.Root(t)
	codes := regexp.MustCompile(`Code = "([a-z-]+)"`).FindAllStringSubmatch(sharedtest.Read(t, root, "fetch", "reason.go"), -1)
	if len(codes) == 0 {
		t.Fatal("no codes found")
	}
	manual := sharedtest.Read(t, root, "docs", "work-fetch.md")
	s := &fetch.Snapshot{CPUs: 2, Projects: []fetch.Project{{Name: "alpha"}}}
	for _, m := range codes {
		ask := fetch.Ask{Resource: wire.CPU, Class: fetch.None, Reason: fetch.Reason{Code: fetch.Code(m[1])}}
		if text := Reason(s, ask); text == m[1] || strings.Contains(text, "%!") {
			t.Errorf("%s is worded %q", m[1], text)
		}
		if !strings.Contains(manual, "`"+m[1]+"`") {
			t.Errorf("%s is not in the manual", m[1])
		}
	}
}
