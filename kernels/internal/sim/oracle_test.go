package sim_test

import (
	"encoding/binary"
	"math"
	"math/big"
	"testing"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
	"github.com/gompirun/gompi/internal/fold/ir"
	"github.com/gompirun/gompi/internal/test/exprtest"
)

// The oracle takes one element at a time, as encodings, and computes exactly where it can.

func floatOf(t ir.Type, bits uint64) float64 {
	if t.Size == 4 {
		return float64(math.Float32frombits(uint32(bits)))
	}
	return math.Float64frombits(bits)
}

func encode(t ir.Type, f float64) uint64 {
	if t.Size == 4 {
		return uint64(math.Float32bits(float32(f)))
	}
	return math.Float64bits(f)
}

func round(t ir.Type, exact *big.Float) uint64 {
	if t.Size == 4 {
		f, _ := exact.Float32()
		return uint64(math.Float32bits(f))
	}
	f, _ := exact.Float64()
	return math.Float64bits(f)
}

func integerOf(t ir.Type, bits uint64) *big.Int {
	if t.Class == ir.Signed && bits&t.SignBit() != 0 {
		return big.NewInt(int64(bits | ^t.Ones()))
	}
	return new(big.Int).SetUint64(bits)
}

func wrap(t ir.Type, i *big.Int) uint64 {
	return new(big.Int).And(i, new(big.Int).SetUint64(t.Ones())).Uint64()
}

func truth(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

func onIntegers(s ir.Step, from ir.Type, a, b uint64) uint64 {
	x, y, z := integerOf(from, a), integerOf(from, b), new(big.Int)
	order := x.Cmp(y)
	switch s.Op {
	case ir.Add:
		z.Add(x, y)
	case ir.Sub:
		z.Sub(x, y)
	case ir.Mul:
		z.Mul(x, y)
	case ir.Div:
		if b != 0 {
			z.Quo(x, y)
		}
	case ir.Shl:
		z.Lsh(x, uint(min(b, 100)))
	case ir.Shr:
		z.Rsh(x, uint(min(b, 100)))
	case ir.Min, ir.Max:
		return [2]uint64{a, b}[truth(order > 0 == (s.Op == ir.Min))]
	case ir.Convert:
		z = x
		if s.Type.Class == ir.Float {
			return round(s.Type, new(big.Float).SetInt(x))
		}
	default:
		return truth(order < 0 && s.Op != ir.Eq || order == 0 && s.Op != ir.Lt)
	}
	return wrap(s.Type, z)
}

func toInteger(t ir.Type, f float64) uint64 {
	if math.IsNaN(f) {
		return 0
	}
	lowest, highest := uint64(0), t.Ones()
	if t.Class == ir.Signed {
		lowest, highest = t.SignBit(), t.SignBit()-1
	}
	switch i, _ := big.NewFloat(max(-1e30, min(f, 1e30))).Int(nil); {
	case i.Cmp(integerOf(t, lowest)) < 0:
		return lowest
	case i.Cmp(integerOf(t, highest)) > 0:
		return highest
	default:
		return wrap(t, i)
	}
}

// onFloats relies on float64 having digits enough for one operation on float32, except FMA.
func onFloats(s ir.Step, from ir.Type, a, b, c uint64) uint64 {
	x, y, z := floatOf(from, a), floatOf(from, b), floatOf(from, c)
	switch s.Op {
	case ir.Eq, ir.Lt, ir.Le:
		return truth(x < y && s.Op != ir.Eq || x == y && s.Op != ir.Lt)
	case ir.Quiet:
		return [2]uint64{a, encode(from, math.Float64frombits(ir.NaN64))}[truth(math.IsNaN(x))]
	case ir.Convert:
		if s.Type.Class != ir.Float {
			return toInteger(s.Type, x)
		}
		return encode(s.Type, x)
	case ir.FMA:
		if all := x*0 + y*0 + z*0; math.IsNaN(all) {
			return encode(from, math.FMA(x, y, z))
		}
		exact := new(big.Float).SetPrec(5000)
		return round(from, exact.Add(exact.Mul(big.NewFloat(x), big.NewFloat(y)), big.NewFloat(z)))
	}
	return encode(from, [...]float64{
		ir.Add: x + y, ir.Sub: x - y, ir.Mul: x * y, ir.Div: x / y, ir.Min: min(x, y), ir.Max: max(x, y), ir.Sqrt: math.Sqrt(x),
	}[s.Op])
}

func combine(p *ir.Program, dst, x, y []byte) {
	values := make([]uint64, len(p.Steps))
	for i, s := range p.Steps {
		a, b, c, from := values[s.Args[0]], values[s.Args[1]], values[s.Args[2]], p.Steps[s.Args[0]].Type
		switch s.Op {
		case ir.Left, ir.Right:
			var word [8]byte
			copy(word[:s.Type.Size], [2][]byte{x, y}[s.Op][s.Imm:])
			values[i] = binary.LittleEndian.Uint64(word[:])
		case ir.Const, ir.Bitcast, ir.And, ir.Or, ir.Xor, ir.Select:
			values[i] = [...]uint64{ir.Const: s.Imm, ir.Bitcast: a, ir.And: a & b, ir.Or: a | b, ir.Xor: a ^ b, ir.Select: [2]uint64{c, b}[a&1]}[s.Op]
		default:
			if from.Class == ir.Float {
				values[i] = onFloats(s, from, a, b, c)
			} else {
				values[i] = onIntegers(s, from, a, b)
			}
		}
	}
	for _, out := range p.Outputs {
		copy(dst[out.Offset:][:p.Steps[out.Step].Type.Size], binary.LittleEndian.AppendUint64(nil, values[out.Step]))
	}
}

func operand(k *fold.Kernel, count int, seed uint64) []byte {
	b := make([]byte, max(count*k.Type.Size, 16))[:count*k.Type.Size]
	foldtest.Fill(b, k, false, seed)
	return b
}

// check returns how many different results it saw.
func check(t *testing.T, k *fold.Kernel, count int) int {
	t.Helper()
	x, y, want := operand(k, count, 1), operand(k, count, 2), make([]byte, count*k.Type.Size)
	seen := map[string]bool{}
	for at := 0; at < len(want); at += k.Type.Size {
		combine(k.Program, want[at:], x[at:], y[at:])
		seen[string(want[at:at+k.Type.Size])] = true
	}
	for where := range 3 { // apart, in x, in y
		operands := [][]byte{operand(k, count, 3), operand(k, count, 1), operand(k, count, 2)}
		k.Fold(fold.Pass{}, pointers(operands[where]), pointers(operands[1:]...), count)
		if err := foldtest.Diff(operands[where], want, k, false); err != nil {
			t.Errorf("into operand %d: %v", where, err)
		}
	}
	return len(seen)
}

func TestEveryOperation(t *testing.T) {
	for _, k := range append(exprtest.Every(), exprtest.Samples()...) {
		check(t, k, 5000)
	}
}

func TestRandomOperators(t *testing.T) {
	const operators = 10 * exprtest.Layouts
	dull := 0
	for seed := range operators {
		if check(t, exprtest.Random(uint64(seed)), 150+seed%5/4*1000) < 20 {
			dull++
		}
	}
	if dull > operators/10 {
		t.Errorf("%d of %d random operators give few different results, and so test little", dull, operators)
	}
}
