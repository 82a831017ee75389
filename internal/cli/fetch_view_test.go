package cli

import (
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/internal/client/api"
)

func TestFetchTellsOfARequestThatMustWait(t *testing.T) {
	var text strings.Builder
	NewFetch(&api.Fetched{Exchanges: []api.Exchange{{Project: "url", ProjectName: "Alpha"}}, Postponed: "url", PostponedFor: 600}).WriteText(&text)
	if !strings.Contains(text.String(), "A further request is wanted, and Alpha allows none for 10 min") {
		t.Errorf("got\n%s", &text)
	}
}
