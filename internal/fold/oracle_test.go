package fold_test

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/big"
	"slices"
	"testing"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
	"github.com/gompirun/gompi/internal/fold/minifloat"
)

// The oracle works on one item at a time, in math/big and float64, on a
// little-endian machine. It shares only minifloat with the code under test.

var le = binary.LittleEndian

func TestPortableMatchesOracle(t *testing.T) {
	count := 200
	if brief() {
		count = 40
	}
	for _, k := range fold.Builtins() {
		for _, n := range []int{1, 2, 3, 6, 7, 13} {
			for _, p := range passes(k, []int{n, 300}[n%2]) {
				srcs, size := sources(k, p.FromPartial, n, count), itemSize(k, p.FromPartial)
				var want []byte
				for at := 0; at < count*size; at += size {
					var items [][]byte
					for _, src := range srcs {
						items = append(items, src[at:at+size])
					}
					want = append(want, oracle(k, p, items)...)
				}
				if err := foldtest.Diff(foldtest.Reference(k, p, srcs), want, k, p.ToPartial); err != nil {
					t.Errorf("%d sources, %+v: %v", n, p, err)
				}
			}
		}
	}
}

func oracle(k *fold.Kernel, p fold.Pass, items [][]byte) []byte {
	switch kind := k.Type.Kind; {
	case kind <= fold.Uint64:
		return integerOracle(k, p, items)
	case kind == fold.Complex64:
		return complexOracle(fold.Float32, k.Code, p, items)
	case kind == fold.Complex128:
		return complexOracle(fold.Float64, k.Code, p, items)
	case kind >= fold.LocInt32:
		return locOracle(k, items)
	default:
		return floatOracle(k, p, items)
	}
}

func each[T any](items [][]byte, decode func([]byte) T) []T {
	values := make([]T, len(items))
	for i, item := range items {
		values[i] = decode(item)
	}
	return values
}

func integerOracle(k *fold.Kernel, p fold.Pass, items [][]byte) []byte {
	size := k.Type.Size
	modulus := new(big.Int).Lsh(big.NewInt(1), uint(8*size))
	wrap := func(x *big.Int) *big.Int {
		x = new(big.Int).Mod(x, modulus)
		if k.Type.Kind >= fold.Int8 && k.Type.Kind <= fold.Int64 && x.Bit(8*size-1) == 1 {
			x.Sub(x, modulus)
		}
		return x
	}
	values := each(items, func(item []byte) *big.Int {
		var word [8]byte
		copy(word[:], item)
		x := new(big.Int).SetUint64(le.Uint64(word[:]))
		if k.Code == fold.And || k.Code == fold.Or || k.Code == fold.Xor {
			x.SetInt64(int64(x.Sign()))
		}
		return wrap(x)
	})
	var result *big.Int
	switch k.Code {
	case fold.Min:
		result = slices.MinFunc(values, (*big.Int).Cmp)
	case fold.Max:
		result = slices.MaxFunc(values, (*big.Int).Cmp)
	default:
		op := map[fold.Code]func(z, x, y *big.Int) *big.Int{
			fold.Sum: (*big.Int).Add, fold.Avg: (*big.Int).Add, fold.Prod: (*big.Int).Mul,
			fold.And: (*big.Int).And, fold.Or: (*big.Int).Or, fold.Xor: (*big.Int).Xor,
			fold.BitAnd: (*big.Int).And, fold.BitOr: (*big.Int).Or, fold.BitXor: (*big.Int).Xor,
		}[k.Code]
		result = wrap(tree(values, func(x, y *big.Int) *big.Int { return op(new(big.Int), x, y) }))
	}
	if k.Code == fold.Avg && !p.ToPartial {
		result.Quo(result, big.NewInt(int64(p.Ranks)))
	}
	return le.AppendUint64(nil, result.Mod(result, modulus).Uint64())[:size]
}

func decode(kind fold.Kind, b []byte) float64 {
	switch kind {
	case fold.Float16:
		return float64(minifloat.Float16(le.Uint16(b)).Float32())
	case fold.BFloat16:
		return float64(minifloat.BFloat16(le.Uint16(b)).Float32())
	case fold.Float8E4M3:
		return float64(minifloat.Float8E4M3(b[0]).Float32())
	case fold.Float8E5M2:
		return float64(minifloat.Float8E5M2(b[0]).Float32())
	case fold.Float32, fold.LocFloat32:
		return float64(math.Float32frombits(le.Uint32(b)))
	default:
		return math.Float64frombits(le.Uint64(b))
	}
}

func encode(kind fold.Kind, x float64) []byte {
	switch kind {
	case fold.Float16:
		return le.AppendUint16(nil, uint16(minifloat.NewFloat16(float32(x))))
	case fold.BFloat16:
		return le.AppendUint16(nil, uint16(minifloat.NewBFloat16(float32(x))))
	case fold.Float8E4M3:
		return []byte{byte(minifloat.NewFloat8E4M3(float32(x)))}
	case fold.Float8E5M2:
		return []byte{byte(minifloat.NewFloat8E5M2(float32(x)))}
	case fold.Float32:
		return le.AppendUint32(nil, math.Float32bits(float32(x)))
	default:
		return le.AppendUint64(nil, math.Float64bits(x))
	}
}

// rounded rounds x to the partial results of kind. A float64 has enough bits that
// one operation on float32s, rounded twice, is as if rounded once.
func rounded(kind fold.Kind, x float64) float64 {
	if kind != fold.Float64 {
		kind = fold.Float32
	}
	return decode(kind, encode(kind, x))
}

// compareFloats orders numbers, with -0 below +0.
func compareFloats(x, y float64) int {
	return cmp.Or(cmp.Compare(x, y), cmp.Compare(math.Copysign(1, x), math.Copysign(1, y)))
}

func floatOracle(k *fold.Kernel, p fold.Pass, items [][]byte) []byte {
	from, to := k.Type.Kind, k.Type.Kind
	if p.FromPartial && from != fold.Float64 {
		from = fold.Float32
	}
	if p.ToPartial && to != fold.Float64 {
		to = fold.Float32
	}
	result := tree(each(items, func(b []byte) float64 { return decode(from, b) }), func(x, y float64) float64 {
		switch {
		case math.IsNaN(x) || math.IsNaN(y):
			return math.NaN()
		case k.Code == fold.Sum || k.Code == fold.Avg:
			return rounded(from, x+y)
		case k.Code == fold.Prod:
			return rounded(from, x*y)
		case (compareFloats(x, y) < 0) == (k.Code == fold.Min):
			return x
		default:
			return y
		}
	})
	if k.Code == fold.Avg && !p.ToPartial {
		result = rounded(from, result/float64(p.Ranks))
	}
	return encode(to, result)
}

func complexOracle(part fold.Kind, code fold.Code, p fold.Pass, items [][]byte) []byte {
	r := func(x float64) float64 { return rounded(part, x) }
	values := each(items, func(b []byte) [2]float64 { return [2]float64{decode(part, b), decode(part, b[len(b)/2:])} })
	z := tree(values, func(x, y [2]float64) [2]float64 {
		if code == fold.Prod {
			return [2]float64{r(r(x[0]*y[0]) - r(x[1]*y[1])), r(r(x[0]*y[1]) + r(x[1]*y[0]))}
		}
		return [2]float64{r(x[0] + y[0]), r(x[1] + y[1])}
	})
	if code == fold.Avg && !p.ToPartial {
		z[0], z[1] = z[0]/float64(p.Ranks), z[1]/float64(p.Ranks)
	}
	return append(encode(part, z[0]), encode(part, z[1])...)
}

// locOracle needs no tree: the items have a total order, and the first wins.
func locOracle(k *fold.Kernel, items [][]byte) []byte {
	kind, direction := k.Type.Kind, 1
	if k.Code == fold.MaxLoc {
		direction = -1
	}
	byValue := func(a, b []byte) int {
		switch kind {
		case fold.LocInt32:
			return direction * cmp.Compare(int32(le.Uint32(a)), int32(le.Uint32(b)))
		case fold.LocInt64:
			return direction * cmp.Compare(int64(le.Uint64(a)), int64(le.Uint64(b)))
		}
		x, y := decode(kind, a), decode(kind, b)
		if math.IsNaN(x) || math.IsNaN(y) {
			return cmp.Compare(x, y) // NaN first, and equal to itself
		}
		return direction * compareFloats(x, y)
	}
	best := slices.Clone(slices.MinFunc(items, func(a, b []byte) int {
		return cmp.Or(byValue(a, b), cmp.Compare(int64(le.Uint64(a[8:])), int64(le.Uint64(b[8:]))))
	}))
	if kind == fold.LocInt32 || kind == fold.LocFloat32 {
		clear(best[4:8])
	}
	return best
}
