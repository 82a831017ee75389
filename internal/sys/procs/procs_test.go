package procs

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"testing/fstest"
)

type tree struct{ fstest.MapFS }

func (t tree) put(name, format string, args ...any) {
	t.MapFS[name] = &fstest.MapFile{Data: fmt.Appendf(nil, format, args...)}
}

func (t tree) process(pid, parent, nice, user, system, reaped int) {
	t.put(fmt.Sprint(pid, "/stat"), "%d (a) b (c) S %d 0 0 0 0 0 0 0 0 0 %d %d %d 0 20 %d 1 0 0 0 2 0", pid, parent, user, system, reaped, nice)
}

func TestLoadLeavesOutOursAndTheNiced(t *testing.T) {
	proc := tree{fstest.MapFS{}}
	load := Load{Family: &Family{Proc: proc, Head: 10}}
	expect := func(what string, want float64, user, nice, system, idle int) {
		t.Helper()
		proc.put("stat", "cpu  %d %d %d %d 0 0 0 0 0 0\ncpu0 1\n", user, nice, system, idle)
		if got, err := load.Read(); err != nil || math.Abs(got-want) > 1e-9 {
			t.Errorf("%s: %v, %v", what, got, err)
		}
	}
	proc.process(1, 0, 0, 9, 9, 9)
	proc.process(10, 1, 0, 0, 0, 0)
	proc.process(11, 10, 0, 0, 0, 0)
	proc.process(12, 11, 19, 0, 0, 0)
	proc.process(13, 11, 0, 0, 0, 0)
	expect("at first", 0, 1000, 1000, 1000, 1000)
	proc.process(12, 11, 19, 400, 100, 0)
	proc.process(13, 11, 0, 300, 0, 0)
	expect("ours, niced or not, beside 20%", 0.2, 1450, 1400, 1150, 1000)
	expect("another's niced, beside 10%", 0.1, 1550, 2000, 1150, 1300)
	delete(proc.MapFS, "13/stat")
	proc.process(11, 10, 0, 0, 0, 800)
	expect("one of ours has ended", 0, 2050, 2000, 1150, 1800)

	proc.put("12/status", "Name:\ta\nVmSwap:\t    12 kB\n")
	if got := load.Family.SwappedBytes(12); got != 12<<10 {
		t.Errorf("%d bytes in swap", got)
	}
	proc.put("stat", "")
	if _, err := load.Read(); err == nil {
		t.Error("an empty file was read")
	}
}

func TestRunning(t *testing.T) {
	proc := tree{fstest.MapFS{}}
	for i, p := range [][2]string{
		{"systemd", "/sbin/init\x00"},
		{"MainThread", `Z:\Steam Library\Cyberpunk2077.exe` + "\x00--launcher\x00"},
		{"a-rather-long-n", "/bin/sh\x00-e\x00./a-rather-long-name.sh\x00"},
		{"chrome", "/opt/chrome --type=gpu /tmp/x\x00"},
		{"vim", "vim\x00blender\x00"},
		{"zombie", ""},
	} {
		proc.put(fmt.Sprint(i+1, "/comm"), "%s\n", p[0])
		proc.put(fmt.Sprint(i+1, "/cmdline"), "%s", p[1])
	}
	running := []string{"cyberpunk2077.EXE", `C:\Games\Cyberpunk2077.exe`, "a-rather-long-name.sh", "/opt/chrome", "vim"}
	got, err := Running(proc, slices.Concat(running, []string{"blender", "zombie", "a-rather-long-novel", "Cyberpunk", ""}))
	if err != nil || !slices.Equal(got, running) {
		t.Errorf("%q, %v", got, err)
	}
	delete(proc.MapFS, "1/comm")
	delete(proc.MapFS, "1/cmdline")
	if got, err := Running(proc, running); !errors.Is(err, ErrHidden) || len(got) != len(running) {
		t.Errorf("under hidepid: %q, %v", got, err)
	}
}
