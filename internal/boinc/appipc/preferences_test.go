package appipc

import "testing"

func TestApplicationsGetTheirVenuesPreferences(t *testing.T) {
	const prefs = `<resource_share>50</resource_share>
<venue name="home"><project_specific><n>2</n></project_specific></venue>
<project_specific>
<n>1</n>
</project_specific>
<venue name="work"><no_cpu>1</no_cpu><project_specific><n>3</n></project_specific></venue>
<venue name="school"><no_cpu>1</no_cpu></venue>`
	for venue, want := range map[string]string{"": "<n>1</n>", "home": "<n>2</n>", "work": "<n>3</n>", "school": "<n>1</n>", "other": "<n>1</n>"} {
		if got := ProjectSpecific(prefs, venue); got != want {
			t.Errorf("venue %q gets %q, want %q", venue, got, want)
		}
	}
	if got := ProjectSpecific("<resource_share>50</resource_share>", "home"); got != "" {
		t.Errorf("without any, it gets %q", got)
	}
}
