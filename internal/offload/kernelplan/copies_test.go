package kernelplan

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gompirun/gompi/internal/offload/driver"
)

func TestUnitsAreAlignedAndAsWideAsPossible(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := driver.Move{Size: rapid.OneOf(rapid.IntRange(1, 70), rapid.IntRange(1<<31, 1<<40)).Draw(t, "size"), Srcs: 1, Dsts: rapid.IntRange(1, 3).Draw(t, "dsts")}
		operands := slices.Repeat([]driver.Addr{1<<41 + driver.Addr(rapid.IntRange(0, 31).Draw(t, "skew"))}, 1+m.Dsts)
		operands[rapid.IntRange(0, m.Dsts).Draw(t, "odd one")] += driver.Addr(rapid.IntRange(0, 32).Draw(t, "drift"))
		got := MoveOf(m, 0, operands)
		widest := driver.Addr(VectorBytes)
		for slices.ContainsFunc(operands, func(addr driver.Addr) bool { return addr%widest != operands[0]%widest }) {
			widest /= 2
		}
		if driver.Addr(got.Unit) != widest || int(got.Sources) != m.Srcs || int(got.Destinations) != m.Dsts {
			t.Fatalf("%+v became %+v, want units of %d", m, got, widest)
		}
		tail := int(got.Loose) - int(got.Head)
		if got.Units*uint64(got.Unit)+uint64(got.Loose) != uint64(m.Size) || tail < 0 || tail >= int(got.Unit) || got.Head >= got.Unit {
			t.Fatalf("%+v does not cover %d bytes with as few loose ones as possible", got, m.Size)
		}
		if got.Units > 0 && (operands[0]+driver.Addr(got.Head))%widest != 0 {
			t.Fatalf("%+v has units that are not aligned at %#x", got, operands[0])
		}
	})
}
