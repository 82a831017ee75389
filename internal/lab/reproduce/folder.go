package reproduce

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/text/output"
)

// folderOf writes a guessed project for people to edit, so with nothing that is a default.
func folderOf(p *selection.Project) map[string][]byte {
	// Entries are plain data, which always has a form in JSON.
	catalog, _ := json.MarshalIndent(map[string][]map[string]json.RawMessage{
		"apps": output.List(p.Apps, sparse), "app_versions": output.List(p.Versions, sparse), "jobs": output.List(p.Jobs, sparse),
	}, "", "  ")
	files := map[string][]byte{
		"catalog.json": append(catalog, '\n'),
		"config.xml": fmt.Appendf(nil, "<boinc>\n  <config>\n    <long_name>%s</long_name>\n    <daily_result_quota>%d</daily_result_quota>\n  </config>\n</boinc>\n",
			boincxml.Escape(p.Config.Name), p.Config.DailyQuota),
	}
	if p.Classes == nil {
		return files
	}
	lines := func(c selection.PlanClass) []string {
		return slices.Collect(strings.Lines(string(boincxml.Encode("plan_class", &c))))
	}
	usual, spec := lines(selection.NewPlanClass("")), "<plan_classes>\n"
	for _, c := range p.Classes {
		spec += strings.Join(slices.DeleteFunc(lines(c), func(line string) bool { return slices.Contains(usual[1:len(usual)-1], line) }), "")
	}
	files["plan_class_spec.xml"] = []byte(spec + "</plan_classes>\n")
	return files
}

func sparse[T any](entry T) (fields map[string]json.RawMessage) {
	text, _ := json.Marshal(entry)
	_ = json.Unmarshal(text, &fields)
	maps.DeleteFunc(fields, func(_ string, value json.RawMessage) bool {
		return slices.Contains([]string{"0", `""`, "false"}, string(value))
	})
	return fields
}
