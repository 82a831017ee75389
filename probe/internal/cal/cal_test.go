package cal

import (
	"testing"
	"unsafe"
)

func TestLayoutsAreCs(t *testing.T) {
	var a attributes
	got := [...]uintptr{unsafe.Sizeof(a), unsafe.Offsetof(a.doublePrecision), unsafe.Offsetof(a.pitchAlignment), unsafe.Sizeof(limits{}), unsafe.Sizeof(status{})}
	if want := [...]uintptr{68, 36, 60, 16, 16}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
