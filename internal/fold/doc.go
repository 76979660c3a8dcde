// Package fold is the arithmetic of a reduction on the host: many sources in,
// one or more destinations out, in one pass.
//
// Sources are combined in adjacent pairs, (0,1), (2,3) and so on. An odd one out is carried up,
// and this repeats; the lower source is always the left operand. Portable Go defines the result.
// The assembly in package simd gives the same bits, except for the sign and payload of a NaN.
//
// Generics end at [TypeOf], [Resolve] and [Func]; below them an operand is an
// address and a count. Callers own all operands, and nothing is kept after a
// call returns. Everything may run concurrently, provided that no call writes
// an operand which another is using.
package fold
