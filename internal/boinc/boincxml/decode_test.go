package boincxml

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	_ "github.com/fetchagent/fetchagent/internal/testkit/sharedtest" // seeds rapid
)

type note struct {
	Level string `boinc:"level,attr"`
	Text  string `boinc:",text"`
}

type Part struct {
	Size int64   `boinc:"size,omit"`
	Rate float64 `boinc:"rate"`
}

type sample struct {
	Part
	Name  string   `boinc:"name"`
	On    bool     `boinc:"on"`
	Flag  bool     `boinc:"flag,flag"`
	Card  *Part    `boinc:"card,deep"`
	Names []string `boinc:"list>name"`
	Notes []note   `boinc:"note"`
}

func decodeSample(t interface{ Fatal(...any) }, src string) (sample, []ValueError) {
	doc, err := Parse(src, "r")
	if err != nil {
		t.Fatal(err)
	}
	var got sample
	bad := Decode(doc.Root, &got)
	return got, bad
}

func TestDecode(t *testing.T) {
	got, bad := decodeSample(t, `<r><size>12.000000</size><name>a</name><name>b</name><on/><x><name>c</name></x>
		<card><rate>1</rate></card><card><extra><size>7</size></extra></card>
		<rate>0,5</rate><rate>NaN</rate><size>1e30</size><flag>true</flag></r>`)
	if diff := cmp.Diff(sample{Part: Part{Size: 12}, Name: "b", On: true, Card: &Part{Size: 7}}, got); diff != "" {
		t.Error(diff)
	}
	if len(bad) != 4 || bad[0].Error() != `<rate> is "0,5", not a number` {
		t.Errorf("bad values: %v", bad)
	}
}

func TestEncodeRoundTrips(t *testing.T) {
	text := rapid.Map(rapid.StringOf(rapid.SampledFrom([]rune("ab<>&;#\"'/![]- \né"))), strings.TrimSpace)
	rapid.Check(t, func(t *rapid.T) {
		want := sample{
			Part:  Part{Size: rapid.Int64().Draw(t, "size"), Rate: rapid.Float64().Draw(t, "rate")},
			Name:  text.Draw(t, "name"),
			On:    rapid.Bool().Draw(t, "on"),
			Flag:  rapid.Bool().Draw(t, "flag"),
			Names: rapid.SliceOf(text).Draw(t, "names"),
			Notes: []note{{text.Draw(t, "level"), text.Draw(t, "text")}},
		}
		got, bad := decodeSample(t, string(Encode("r", &want)))
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" || bad != nil {
			t.Fatal(diff, bad)
		}
	})
}
