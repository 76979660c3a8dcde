package exprtest

import (
	"fmt"
	"math/rand/v2"
	"reflect"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/kernels/expr"
)

// Structs with padding, or with sizes that are no power of two.
type (
	padded struct {
		A int8
		B float64
		C uint16
	}
	mixed struct {
		A float32
		B bool
		C int16
		D uint32
	}
	shorts struct {
		A    uint8
		B, C int16
	}
)

var elements = []func(seed uint64) *fold.Kernel{
	random[float32], random[padded], random[uint8], random[mixed], random[int16], random[[3]int8], random[float64],
	random[shorts], random[int32], random[[5]float32], random[uint64], random[complex64], random[conversions],
	random[[7]uint8], random[[32]float64],
}

// Layouts is the number of element types that successive seeds of Random go through.
const Layouts = 15

// Random returns an operator that depends on seed alone.
func Random(seed uint64) *fold.Kernel { return elements[seed%Layouts](seed) }

// A source makes random values out of those that it has made before.
type source struct {
	*rand.Rand
	values map[reflect.Type][]expr.Part
	all    []func() expr.Value[int64] // each converts a value
}

func add[T any](s *source, v expr.Value[T]) {
	t := reflect.TypeFor[T]()
	s.values[t] = append(s.values[t], v)
	s.all = append(s.all, func() expr.Value[int64] { return expr.Convert[int64](v) })
}

// recent favours the end of a list, which makes expressions deep.
func recent[E any](s *source, list []E) E {
	return list[max(s.IntN(len(list)), s.IntN(len(list)))]
}

func pick[T any](s *source) expr.Value[T] {
	if made := s.values[reflect.TypeFor[T]()]; len(made) > 0 {
		return recent(s, made).(expr.Value[T])
	}
	return expr.Convert[T](recent(s, s.all)())
}

func pickBool(s *source) expr.Value[bool] {
	if len(s.values[reflect.TypeFor[bool]()]) == 0 {
		return pick[int8](s).Lt(pick[int8](s))
	}
	return pick[bool](s)
}

// grow adds a value of type T or a comparison of two, or brings one over to another type.
// Twin is a type of T's size.
func grow[T, Twin any](s *source) {
	a, b, c := pick[T](s), pick[T](s), pick[T](s)
	if s.IntN(6) == 0 {
		b = expr.Convert[T](expr.Const(float64(s.IntN(40)-8) / float64(1+s.IntN(3))))
	}
	switch s.IntN(12) {
	case 0, 1:
		add(s, comparisons(a, b)[s.IntN(6)])
	case 2:
		add(s, expr.Select(pickBool(s), a, b))
	case 3:
		add(s, expr.Bitcast[Twin](a))
	case 4:
		[]func(){
			func() { add(s, expr.Convert[int8](a)) }, func() { add(s, expr.Convert[uint16](a)) },
			func() { add(s, expr.Convert[uint32](a)) }, func() { add(s, expr.Convert[int64](a)) },
			func() { add(s, expr.Convert[float32](a)) }, func() { add(s, expr.Convert[float64](a)) },
		}[s.IntN(6)]()
	default:
		all := operations(a, b, c)
		add(s, all[s.IntN(len(all))])
	}
}

func growBool(s *source) {
	a, b, c := pickBool(s), pickBool(s), pickBool(s)
	add(s, []expr.Value[bool]{a.And(b), a.Or(b), a.Xor(b), a.Not(), a.Eq(b), expr.Select(a, b, c), a.Ne(expr.Const(true))}[s.IntN(7)])
}

// A scalar has what depends on the type of one part of an element.
type scalar struct {
	typ  reflect.Type
	grow func(s *source)
	give func(s *source) expr.Part
}

var scalars = []scalar{
	number[int8, uint8](), number[uint8, int8](), number[int16, uint16](), number[uint16, int16](),
	number[int32, float32](), number[uint32, float32](), number[float32, int32](),
	number[int64, float64](), number[uint64, float64](), number[float64, uint64](),
	scalarOf(growBool, pickBool),
}

func scalarOf[F any](grow func(*source), give func(*source) expr.Value[F]) scalar {
	return scalar{typ: reflect.TypeFor[F](), grow: grow, give: func(s *source) expr.Part { return give(s) }}
}

// take adds one part of x, which is an F.
func take[F, T any](s *source, x expr.Value[T], part int) {
	if whole, ok := expr.Part(x).(expr.Value[F]); ok {
		add(s, whole)
	} else {
		add(s, expr.Index[F](x, part))
	}
}

// number gives results that depend on much of what was made, and are seldom a constant.
func number[F, Twin any]() scalar {
	return scalarOf(grow[F, Twin], func(s *source) expr.Value[F] {
		made := s.values[reflect.TypeFor[F]()]
		mix := expr.Convert[F](expr.Convert[int8](recent(s, s.all)().Xor(recent(s, s.all)())))
		x, y := made[0].(expr.Value[F]), made[1].(expr.Value[F])
		return expr.Select(pickBool(s).Xor(x.Lt(y)), pick[F](s), recent(s, made[:2]).(expr.Value[F]).Sub(mix))
	})
}

// partsOf returns the types of t's parts, or t if it has none.
func partsOf(t reflect.Type) (parts []reflect.Type) {
	switch t.Kind() {
	case reflect.Struct:
		for f := range t.Fields() {
			parts = append(parts, f.Type)
		}
	case reflect.Array:
		for range t.Len() {
			parts = append(parts, t.Elem())
		}
	case reflect.Complex64:
		parts = []reflect.Type{reflect.TypeFor[float32](), reflect.TypeFor[float32]()}
	default:
		parts = []reflect.Type{t}
	}
	return parts
}

func random[T any](seed uint64) *fold.Kernel {
	takes := []func(*source, expr.Value[T], int){ // in the order of scalars
		take[int8, T], take[uint8, T], take[int16, T], take[uint16, T], take[int32, T], take[uint32, T], take[float32, T],
		take[int64, T], take[uint64, T], take[float64, T], take[bool, T],
	}
	byType := map[reflect.Type]int{}
	for i, sc := range scalars {
		byType[sc.typ] = i
	}
	parts := partsOf(reflect.TypeFor[T]())
	return Kernel[T](expr.MustDefine(fmt.Sprint("random ", seed), func(x, y expr.Value[T]) expr.Value[T] {
		s := &source{Rand: rand.New(rand.NewPCG(seed, 1)), values: map[reflect.Type][]expr.Part{}}
		for i, t := range parts {
			takes[byType[t]](s, x, i)
			takes[byType[t]](s, y, i)
		}
		for range 20 + s.IntN(40) {
			scalars[byType[parts[s.IntN(len(parts))]]].grow(s)
			scalars[s.IntN(len(scalars))].grow(s)
		}
		var results []expr.Part
		for _, t := range parts {
			results = append(results, scalars[byType[t]].give(s))
		}
		if whole, ok := results[0].(expr.Value[T]); ok {
			return whole
		}
		return expr.Make[T](results...)
	}))
}
