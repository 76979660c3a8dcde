package cuda

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"testing"
	"unsafe"

	"github.com/gompirun/gompi/kernels"
)

func TestImagesHoldExactlyTheEntries(t *testing.T) {
	families, byIndex := map[string][]string{}, map[int]entry{}
	for e := range allEntries {
		other, seen := byIndex[e.index()]
		if e.index() >= entries || seen && other != e {
			t.Fatalf("%s has index %d of %d, as has %s", e.name(), e.index(), entries, other.name())
		}
		if !seen {
			byIndex[e.index()] = e
			families[e.family()] = append(families[e.family()], e.name())
		}
	}
	for family, want := range families {
		image, err := kernels.Image(family)
		if err != nil {
			t.Fatal(err)
		}
		targets := unpack(image)
		names := slices.Sorted(maps.Keys(targets))
		if !slices.Equal(names, []string{"compute_75", "sm_100", "sm_120", "sm_80", "sm_90"}) {
			t.Errorf("%s is compiled for %v", family, names)
		}
		slices.Sort(want)
		for target, code := range targets {
			got := ptxEntries(code)
			if target != "compute_75" {
				got = elfEntries(t, code)
			}
			slices.Sort(got)
			if !slices.Equal(got, want) {
				t.Errorf("%s for %s has\n%v, want\n%v", family, target, got, want)
			}
		}
	}
}

// ptxEntries lists the kernels whose one parameter has the size of foldArgs.
func ptxEntries(ptx []byte) (names []string) {
	pattern := fmt.Sprintf(`\.entry (\w+)\(\s*\.param \.align 8 \.b8 \w+\[%d\]\s*\)`, unsafe.Sizeof(foldArgs{}))
	for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(ptx, -1) {
		names = append(names, string(match[1]))
	}
	return names
}

func elfEntries(t *testing.T, cubin []byte) (names []string) {
	// Some targets keep a CUDA version where package elf insists on that of ELF.
	binary.LittleEndian.PutUint32(cubin[20:], uint32(elf.EV_CURRENT))
	f, err := elf.NewFile(bytes.NewReader(cubin))
	if err != nil {
		t.Fatal(err)
	}
	symbols, err := f.Symbols()
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range symbols {
		if elf.ST_TYPE(s.Info) == elf.STT_FUNC && elf.ST_BIND(s.Info) == elf.STB_GLOBAL {
			names = append(names, s.Name)
		}
	}
	return names
}

// unpack returns the members of a fat binary by target. Each has a header, and then an LZ4 block.
func unpack(image []byte) map[string][]byte {
	le := binary.LittleEndian
	targets := map[string][]byte{}
	for rest := image[le.Uint16(image[6:]):]; len(rest) > 0; {
		kind, header, padded := le.Uint16(rest), uint64(le.Uint32(rest[4:])), le.Uint64(rest[8:])
		compressed, arch := le.Uint32(rest[16:]), le.Uint32(rest[28:])
		prefix := map[uint16]string{1: "compute_", 2: "sm_"}[kind]
		targets[fmt.Sprint(prefix, arch)] = expandLZ4(rest[header:][:compressed])
		rest = rest[header+padded:]
	}
	return targets
}

func expandLZ4(in []byte) (out []byte) {
	length := func(nibble byte) int {
		n := int(nibble)
		for more := nibble == 15; more; in = in[1:] {
			n, more = n+int(in[0]), in[0] == 255
		}
		return n
	}
	for {
		token := in[0]
		in = in[1:]
		literals := length(token >> 4)
		out, in = append(out, in[:literals]...), in[literals:]
		if len(in) == 0 {
			return out
		}
		back := int(binary.LittleEndian.Uint16(in))
		in = in[2:]
		for range length(token&15) + 4 {
			out = append(out, out[len(out)-back])
		}
	}
}
