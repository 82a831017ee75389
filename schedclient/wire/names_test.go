package wire

import (
	"runtime"
	"testing"
)

func TestNamesThatWindowsTakesForOthers(t *testing.T) {
	for name, aliased := range map[string]bool{
		"app_info.xml.": true, "app_info.xml ": true, "sub. /in": true, "APP_IN~1.XML": true, "app_info.xml::$DATA": true, "sub/nul": true,
		"./in": false, "a/./b": false, "a b.txt": false, "data~1.tar.gz": false, "long_name~1": false, ".hidden": false,
	} {
		if err := checkName("file", name); (err != nil) != (aliased && runtime.GOOS == "windows") {
			t.Errorf("%q: %v", name, err)
		}
	}
}
