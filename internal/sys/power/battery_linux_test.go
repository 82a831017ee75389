package power

import (
	"strings"
	"testing"
	"testing/fstest"
)

func TestOnBattery(t *testing.T) {
	for attributes, want := range map[string]bool{
		"": false,
		"AC/type=Mains AC/online=0 BAT0/type=Battery BAT0/status=Discharging": true,
		"BAT0/type=Battery BAT0/status=Discharging usb/type=USB usb/online=1": false,
		"AC/type=Mains AC/online=0 BAT0/type=Battery BAT0/status=Full":        false,
		"mouse/type=Battery mouse/status=Discharging mouse/scope=Device":      false,
	} {
		supplies := fstest.MapFS{}
		for attribute := range strings.FieldsSeq(attributes) {
			name, value, _ := strings.Cut(attribute, "=")
			supplies[name] = &fstest.MapFile{Data: []byte(value + "\n")}
		}
		if onBattery(supplies) != want {
			t.Errorf("%s: want %v", attributes, want)
		}
	}
}
