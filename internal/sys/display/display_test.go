package display

import (
	"maps"
	"strings"
	"testing"
	"testing/fstest"
)

func TestCards(t *testing.T) {
	sys := fstest.MapFS{}
	for attribute := range strings.FieldsSeq(`
		desk/class=0x030000 desk/drm/card0/card0-DP-1/status=connected desk/drm/card0/card0-HDMI-A-1/status=disconnected
		spare/class=0x030000 spare/drm/card1/card1-DP-2/status=disconnected
		spare/drm/card1/card1-Writeback-1/status=unknown spare/drm/card1/card1-Writeback-1/enabled=disabled
		blind/class=0x030000 blind/drm/card2/card2-VGA-1/status=unknown blind/drm/card2/card2-VGA-1/enabled=enabled
		mute/class=0x030000 mute/drm/card3/dev=226:3
		tesla/class=0x030200 disk/class=0x010802`) {
		name, value, _ := strings.Cut(attribute, "=")
		sys["bus/pci/devices/"+name] = &fstest.MapFile{Data: []byte(value + "\n")}
	}
	if got := Cards(sys); !maps.Equal(got, map[string]bool{"desk": true, "spare": false, "blind": true, "tesla": false}) {
		t.Error(got)
	}
}
