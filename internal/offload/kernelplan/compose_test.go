package kernelplan

import (
	"fmt"
	"testing"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// hostMemory plays a device: addresses are offsets into it, and portable Go runs the launches.
type hostMemory struct {
	t     *testing.T
	bytes []byte
}

func (m hostMemory) launch(v Variant, dsts, srcs []driver.Addr, count int) {
	if len(dsts) > driver.MaxOperands || len(srcs) > driver.MaxOperands {
		m.t.Fatalf("a launch with %d sources and %d destinations", len(srcs), len(dsts))
	}
	pointers := func(operands []driver.Addr, size int) (ps []unsafe.Pointer) {
		for _, addr := range operands {
			ps = append(ps, unsafe.Pointer(&m.bytes[addr:][:count*v.Scale*size][0]))
		}
		return ps
	}
	pass := fold.Pass{FromPartial: v.Stage == FromPartial, ToPartial: v.Stage == ToPartial, Ranks: v.Ranks}
	lookup(m.t, v.Kind, v.Code).Fold(pass, pointers(dsts, v.DstSize), pointers(srcs, v.SrcSize), count*v.Scale)
}

// checkComposition folds into the sources themselves, where their sizes allow.
func checkComposition(t *testing.T, k *fold.Kernel, pass fold.Pass, sources, destinations, count int) {
	const limit = 4096
	dstSize, srcSize := k.Widths(pass)
	slot := count * max(srcSize, dstSize)
	var srcs, dsts []driver.Addr
	var inputs [][]byte
	for i := range sources {
		srcs = append(srcs, driver.Addr(i*slot))
	}
	for i := range destinations {
		if srcSize != dstSize {
			i += sources
		}
		dsts = append(dsts, driver.Addr(i*slot))
	}
	var p Composition
	p.plan(k, pass, dsts, srcs, count, limit)
	if most := max(limit, groups(sources)*pieceMultiple*k.PartialSize); p.ScratchBytes() > most {
		t.Fatalf("%d bytes of scratch, want at most %d", p.ScratchBytes(), most)
	}
	scratch := driver.Addr((sources + destinations) * slot)
	size := int(scratch) + p.ScratchBytes()
	m := hostMemory{t, unsafe.Slice((*byte)(unsafe.Pointer(&make([]uint64, size/8+1)[0])), size)}
	for i, src := range srcs {
		inputs = append(inputs, m.bytes[src:][:count*srcSize])
		foldtest.Fill(inputs[i], k, pass.FromPartial, uint64(i))
	}
	want := foldtest.Reference(k, pass, inputs)
	p.Run(scratch, m.launch)
	for i, dst := range dsts {
		if err := foldtest.Diff(m.bytes[dst:][:len(want)], want, k, pass.ToPartial); err != nil {
			t.Fatalf("%+v, %d sources, destination %d of %d: %v", pass, sources, i, destinations, err)
		}
	}
}

// This also holds every variant to the fold that it stands for.
func TestCompositionGivesTheBitsOfOneFold(t *testing.T) {
	for _, k := range fold.Builtins() {
		t.Run(fmt.Sprint(k.Type.Kind, "/", k.Code), func(t *testing.T) {
			for _, pass := range foldtest.Passes(19) {
				checkComposition(t, k, pass, 2, 33, 40)
				checkComposition(t, k, pass, 17, 17, 40)
			}
		})
	}
}

func TestCompositionInPiecesAndLevels(t *testing.T) {
	for _, kind := range []fold.Kind{fold.BFloat16, fold.Complex64} {
		for _, sources := range []int{32, 49, 256, 257, 300} {
			for _, pass := range foldtest.Passes(sources) {
				checkComposition(t, lookup(t, kind, fold.Avg), pass, sources, 18, 2*pieceMultiple+8)
			}
		}
	}
}

func lookup(t *testing.T, kind fold.Kind, code fold.Code) *fold.Kernel {
	t.Helper()
	k, err := fold.Lookup(kind, code)
	if err != nil {
		t.Fatal(err)
	}
	return k
}
