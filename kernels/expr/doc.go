// Package expr is a small language for reduction operators that are written once and run
// both on the host and on devices.
//
// [Define] calls a Go function once, with two symbolic elements, and records how it combines
// them. The result is an ordinary [reduce.Op]. On the host it is interpreted, a tile
// of elements at a time. A GPU's driver compiles it when it is first used there, so no
// toolkit is needed. Both give the same bits, and every NaN that an operator returns is the
// positive quiet NaN without a payload.
//
// An element is an integer, a float, a bool or a complex number, or a struct or array of
// such, of at most 256 bytes. A definition has at most 4096 distinct operations. Go's own
// loops, conditions and functions run while it is being defined: use [Select] for a choice
// that depends on the elements.
//
// Integers wrap. Floats round to nearest even after every operation and keep subnormals; a
// product and a sum are fused only by [Value.FMA]. No operation can fail at run time.
//
// Go's compiler checks that operands have one type. What it cannot check, such as the square
// root of an integer, makes Define fail with the file and line.
//
// Values never change, and belong to the call of Define that they came from, except for
// constants. Any number of goroutines may define and use operators at once.
package expr
