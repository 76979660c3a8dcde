package cuda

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

func (m hostMemory) launch(v variant, dsts, srcs []driver.Addr, count int) {
	if len(dsts) > maxOperands || len(srcs) > maxOperands {
		m.t.Fatalf("a launch with %d sources and %d destinations", len(srcs), len(dsts))
	}
	pointers := func(operands []driver.Addr, size int) (ps []unsafe.Pointer) {
		for _, addr := range operands {
			ps = append(ps, unsafe.Pointer(&m.bytes[addr:][:count*v.scale*size][0]))
		}
		return ps
	}
	pass := fold.Pass{FromPartial: v.stage == fromPartial, ToPartial: v.stage == toPartial, Ranks: v.ranks}
	kernel(m.t, v.kind, v.code).Fold(pass, pointers(dsts, v.dstSize), pointers(srcs, v.srcSize), count*v.scale)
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
	var p composition
	p.plan(k, pass, dsts, srcs, count, limit)
	if most := max(limit, groups(sources)*pieceMultiple*k.PartialSize); p.scratchBytes() > most {
		t.Fatalf("%d bytes of scratch, want at most %d", p.scratchBytes(), most)
	}
	p.scratch = driver.Addr((sources + destinations) * slot)
	m := hostMemory{t, words(int(p.scratch) + p.scratchBytes())}
	for i, src := range srcs {
		inputs = append(inputs, m.bytes[src:][:count*srcSize])
		foldtest.Fill(inputs[i], k, pass.FromPartial, uint64(i))
	}
	want := foldtest.Reference(k, pass, inputs)
	p.run(m.launch)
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
			for _, pass := range passes(19) {
				checkComposition(t, k, pass, 2, 33, 40)
				checkComposition(t, k, pass, 17, 17, 40)
			}
		})
	}
}

func TestCompositionInPiecesAndLevels(t *testing.T) {
	for _, kind := range []fold.Kind{fold.BFloat16, fold.Complex64} {
		for _, sources := range []int{32, 49, 256, 257, 300} {
			for _, pass := range passes(sources) {
				checkComposition(t, kernel(t, kind, fold.Avg), pass, sources, 18, 2*pieceMultiple+8)
			}
		}
	}
}
