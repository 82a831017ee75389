package api

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/fetchagent/fetchagent/probe"
)

func TestEveryHostCanCrossTheSocket(t *testing.T) {
	hosts := map[string]probe.Host{"none": {}, "nothing known": {Devices: []probe.Device{{}}, Observations: []probe.Observation{{}}}}
	for _, name := range probe.BuiltinNames() {
		host, err := probe.Builtin(name)
		if err != nil {
			t.Fatal(err)
		}
		hosts[name] = host
	}
	for name, want := range hosts {
		text, err := json.Marshal(Snapshot{Host: want})
		var got Snapshot
		if err == nil {
			err = json.Unmarshal(text, &got)
		}
		if diff := cmp.Diff(want, got.Host, cmpopts.EquateEmpty()); err != nil || diff != "" {
			t.Error(name, err, diff)
		}
	}
}
