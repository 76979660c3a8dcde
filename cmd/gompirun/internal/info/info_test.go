package info

import (
	"regexp"
	"strings"
	"testing"

	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/internal/sys/numa"
	"github.com/gompirun/gompi/internal/sys/numa/numatest"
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
	wantLines(t, b.String(), `^processor +\S.* [1-9]\d* cores$`, `^simd +none, of \[none`, `^numa`, `^tcp +available$`, `^emu +4 `, `^cuda`, `^opencl`)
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

func TestNodes(t *testing.T) {
	nodes, err := numa.Read(numatest.Tiered())
	if err != nil {
		t.Fatal(err)
	}
	nodes[1].Usable = false
	var b strings.Builder
	describeNodes(&b, nodes)
	wantLines(t, b.String(),
		`^numa:0 +CPUs 0-1,4, 64.0 GiB, 32.0 GiB free, distances 10 21 13 24, 100 GB/s, 90 ns$`,
		`^numa:1 +CPUs 2-3, .*, not allowed to this process$`, `^numa:2 +no CPUs, 16.0 GiB, `)
}
