package cuda

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold/exact"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
	"github.com/gompirun/gompi/kernels"
)

const fewMovesSize = unsafe.Offsetof(moveArgs{}.moves) + smallMoves*(unsafe.Sizeof(kernelplan.Move{})+3*unsafe.Sizeof(driver.Addr(0)))

// parameterSizes is how many bytes the host prepares for the one parameter of each form.
var parameterSizes = [forms]uintptr{
	twoSources:       unsafe.Sizeof(foldArgs{}),
	manySources:      unsafe.Sizeof(partsArgs{}),
	scan:             unsafe.Sizeof(foldArgs{}),
	guardedFold:      unsafe.Sizeof(guardedArgs{}),
	fewMoves:         fewMovesSize,
	manyMoves:        unsafe.Sizeof(moveArgs{}),
	fewGuardedMoves:  fewMovesSize,
	manyGuardedMoves: unsafe.Sizeof(moveArgs{}),
	guardEnter:       unsafe.Sizeof(driver.Guard{}),
	guardLeave:       unsafe.Sizeof(driver.Guard{}),
	copyBoxes:        unsafe.Sizeof(boxArgs{}),
}

func TestImagesHoldExactlyTheEntries(t *testing.T) {
	families, byIndex := map[string]map[string]int{}, map[int]entry{}
	for e := range allEntries {
		other, seen := byIndex[e.index()]
		if e.index() >= entries || seen && other != e {
			t.Fatalf("%s has index %d of %d, as has %s", e.name(), e.index(), entries, other.name())
		}
		byIndex[e.index()] = e
		if families[e.family()] == nil {
			families[e.family()] = map[string]int{}
		}
		families[e.family()][e.name()] = int(parameterSizes[e.form])
	}
	families[exactFamily] = map[string]int{}
	for terms := range exact.Kinds {
		families[exactFamily][accumulatorName(terms)] = int(unsafe.Sizeof(accumulateArgs{}))
	}
	for family, want := range families {
		image, err := kernels.Image(family)
		if err != nil {
			t.Fatal(err)
		}
		targets := unpack(image)
		names := slices.Sorted(maps.Keys(targets))
		if !slices.Equal(names, []string{"compute_75", "sm_100", "sm_120", "sm_75", "sm_80", "sm_90"}) {
			t.Errorf("%s is compiled for %v", family, names)
		}
		for target, code := range targets {
			var got map[string]int
			if target == "compute_75" {
				got = ptxEntries(code)
			} else {
				got = elfEntries(t, code)
			}
			if !maps.Equal(got, want) {
				t.Errorf("%s for %s has\n%v, want\n%v", family, target, got, want)
			}
		}
	}
}

var ptxEntry = regexp.MustCompile(`\.entry (\w+)\(\s*\.param \.align 8 \.b8 \w+\[(\d+)\]\s*\)`)

// ptxEntries returns the size of the one parameter of each kernel.
func ptxEntries(ptx []byte) map[string]int {
	sizes := map[string]int{}
	for _, match := range ptxEntry.FindAllSubmatch(ptx, -1) {
		sizes[string(match[1])], _ = strconv.Atoi(string(match[2])) // it is all digits
	}
	return sizes
}

// elfEntries is ptxEntries for machine code.
func elfEntries(t *testing.T, cubin []byte) map[string]int {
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
	sizes := map[string]int{}
	for _, s := range symbols {
		if elf.ST_TYPE(s.Info) == elf.STT_FUNC && elf.ST_BIND(s.Info) == elf.STB_GLOBAL {
			sizes[s.Name] = parameterSize(t, f.Section(".nv.info."+s.Name))
		}
	}
	return sizes
}

// parameterSize reads a kernel's attributes. Each is a format, a name and a 16-bit value, which in
// one format is the length of the data that follows.
func parameterSize(t *testing.T, attributes *elf.Section) int {
	const formatWithData, nameParameterSize = 4, 0x19
	rest, err := attributes.Data()
	if err != nil {
		t.Fatal(err)
	}
	for len(rest) > 0 {
		format, name, value := rest[0], rest[1], int(binary.LittleEndian.Uint16(rest[2:]))
		if name == nameParameterSize {
			return value
		}
		rest = rest[4:]
		if format == formatWithData {
			rest = rest[value:]
		}
	}
	return 0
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
