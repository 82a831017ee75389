package selection

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
)

func TestEveryCheckHasWordsOfItsOwn(t *testing.T) {
	source := sharedtest.Read(t, sharedtest.Root(t), filepath.FromSlash("fetch/selection/check.go"))
	checks := regexp.MustCompile(`Check = "([a-z0-9-]+)"`).FindAllStringSubmatch(source, -1)
	unknown := Failure{Check: "unheard-of", Need: 3 << 20, Have: 2 << 20}.Text()
	for _, match := range checks {
		f := Failure{Check: Check(match[1]), Need: 3 << 20, Have: 2 << 20}
		if text := f.Text() + f.Change(); f.Text() == unknown || strings.Contains(text, "%!") {
			t.Errorf("%s: %s", f.Check, text)
		}
	}
	if len(checks) < 50 {
		t.Errorf("found only %d checks", len(checks))
	}
}
