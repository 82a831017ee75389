package boinc

import "testing"

func TestProjectDirName(t *testing.T) {
	for url, want := range map[string]string{
		"http://127.0.0.1:8080/tiny/": "127.0.0.1_8080_tiny", "https://a.example/b/../../c": "a.example_b_.._.._c", "http://../": "_..", "": "_",
	} {
		if got := ProjectDirName(url); got != want {
			t.Errorf("%q: got %q, want %q", url, got, want)
		}
	}
}
