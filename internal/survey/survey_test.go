package survey

import (
	"regexp"
	"strings"
	"testing"

	"github.com/gompirun/gompi/accel/emu"
)

func wantLines(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, p := range patterns {
		if !regexp.MustCompile("(?m)" + p).MatchString(text) {
			t.Errorf("no line matches %q in:\n%s", p, text)
		}
	}
}

func TestHost(t *testing.T) {
	t.Setenv("GOMPI_SIMD", "none")
	var b strings.Builder
	if err := Write(&b); err != nil {
		t.Fatal(err)
	}
	wantLines(t, b.String(), `^processor +\S.* [1-9]\d* cores$`, `^simd +none, of \[none`, `^tcp +available$`, `^emu +4 `, `^cuda`)
	t.Setenv("GOMPI_SIMD", "mmx")
	if err := Write(&b); err == nil {
		t.Error("a bad setting is no error")
	}
}

func TestDeviceAndItsTable(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	d, err := emu.Open(1)
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	var b strings.Builder
	if err := describe(&b, d); err != nil {
		t.Fatal(err)
	}
	wantLines(t, b.String(), `^emu:1 .* 8 GiB`, `bytes +64 +4096 `, `down, µs( +\d+\.\d){8}$`, `device sum, GB/s( +\d+){5}$`)
}
